"""Parquet files, the manifest that says which are live, lazy batches and the DuckDB connection."""

from affstore.warehouse.transactions import Transaction, Warehouse

__all__ = ["Transaction", "Warehouse"]

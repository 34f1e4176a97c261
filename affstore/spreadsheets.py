"""CSV that is safe to open in a spreadsheet."""

import json

import polars as pl

# Starts as a formula does, and is not just a signed number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"


def as_text(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run."""
    return pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then("'" + text).otherwise(text)


def csv_text(rows: pl.DataFrame, *, header: bool = True) -> str:
    """Lists and structs are written as JSON."""
    names = pl.select(as_text(pl.lit(pl.Series(rows.columns)))).to_series()
    columns = [_flat(column).alias(name) for column, name in zip(rows.iter_columns(), names, strict=True)]
    table = pl.DataFrame(columns).with_columns(as_text(pl.col(pl.String)).name.keep())
    return table.write_csv(include_header=header)


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime):
        return column
    write = (lambda cell: json.dumps(cell, default=str)) if column.dtype.is_nested() else str
    return pl.Series([None if cell is None else write(cell) for cell in column.to_list()], dtype=pl.String)

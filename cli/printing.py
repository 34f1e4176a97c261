"""Rows on stdout: a table for people, JSON or CSV for programs."""

import json
import math
import shutil
import sys
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import polars as pl

_MOST_TABLE_ROWS = 2000


def print_rows(rows: "pl.DataFrame", output: str | None) -> None:
    if output == "json":
        _print_json(rows)
    elif output == "csv":
        from affstore.spreadsheets import csv_text

        for start in range(0, max(1, len(rows)), 50_000):
            click.echo(csv_text(rows.slice(start, 50_000), header=start == 0), nl=False)
    else:
        _print_table(rows)


def _print_json(rows: "pl.DataFrame") -> None:
    sys.stdout.write("[")
    for place, row in enumerate(rows.iter_rows(named=True)):
        sys.stdout.write((",\n " if place else "") + json.dumps(_plain(row), default=str, ensure_ascii=False))
    click.echo("]")


def _plain(value: Any) -> Any:
    """JSON has no NaN, no infinity and no decimals."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if hasattr(value, "as_integer_ratio") and not isinstance(value, int | float):
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_table(rows: "pl.DataFrame") -> None:
    """Align whole cells, however wide: a run id that is cut or folded cannot be pasted."""
    from rich.cells import cell_len

    terminal = sys.stdout.isatty()
    shown = rows.head(_MOST_TABLE_ROWS) if terminal else rows
    columns = []
    for column in shown.iter_columns():
        cells = [_cell(column.name), *map(_cell, column.to_list())]
        width, right = max(map(cell_len, cells)), column.dtype.is_numeric()
        pads = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append([pad + cell if right else cell + pad for pad, cell in zip(pads, cells, strict=True)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if terminal and len(rows) <= 10 and max(map(cell_len, lines)) > shutil.get_terminal_size().columns:
        width = max(cell_len(name) for name in rows.columns)
        for place in range(1, len(rows) + 1):  # too wide for the window: one field a line
            click.echo("".join(f"{cells[0].strip():{width}}  {cells[place].strip()}\n" for cells in columns))
        return
    click.secho(lines[0], bold=True)
    click.echo("".join(f"{line}\n" for line in lines[1:]), nl=False)
    if len(shown) < len(rows):
        click.echo(f"... and {len(rows) - len(shown):,} more rows; --csv and --json give all.", err=True)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    # A control character in someone's data must not reach the terminal.
    return text if (text := str(value)).isprintable() else repr(text)[1:-1]

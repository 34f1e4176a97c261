"""A table's cells as text, and as LaTeX."""

import re
from typing import NamedTuple

import polars as pl

from affstore.reports.parts import Table, printable

_MOST_ROWS_ON_A_PAGE = 40
_LATEX = str.maketrans(
    {special: "\\" + special for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # which the \\ before a row would take as its own
)


class Cells(NamedTuple):
    header: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]


def cells(rows: pl.DataFrame) -> Cells:
    numeric = [dtype != pl.String for dtype in rows.dtypes]
    texts = zip(*map(_column_text, rows.iter_columns()), strict=True)
    return Cells([printable(name) for name in rows.columns], numeric, list(texts))


def latex(table: Table) -> str:
    """A table to \\input. One that is too wide shrinks to the line, and a long one runs over pages."""
    header, numeric, rows = cells(table.rows)
    columns = "".join("r" if right else "l" for right in numeric)
    head, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in (header, *rows))
    caption = rf"\caption{{{_escaped(printable(table.caption))}}}"
    top = [r"\toprule", head, r"\midrule"]
    if len(rows) > _MOST_ROWS_ON_A_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"{\scriptsize\setlength{\tabcolsep}{3pt}"]
        lines += [
            rf"\begin{{longtable}}{{{columns}}}",
            caption + r" \\",
            *top,
            r"\endfirsthead",
            *top,
            r"\endhead",
        ]
        lines += [*body, r"\bottomrule", r"\end{longtable}}"]
    else:
        lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}", r"\centering", caption]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            *top,
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def _column_text(column: pl.Series) -> list[str]:
    values = column.to_list()
    is_p = column.name == "p" or column.name.startswith("p (")
    decimals = 3 if not column.dtype.is_float() or all(abs(value or 0) < 100 for value in values) else 1

    def text(value: str | float | None) -> str:
        if value is None or isinstance(value, str):
            return "\N{EN DASH}" if value is None else printable(value)
        if isinstance(value, int):
            return f"{value:,}"
        return "<0.001" if is_p and value < 0.001 else f"{value:z,.{decimals}f}"

    return [text(value) for value in values]

"""`report`: gathers the sections, and writes the page and the files beside it."""

import logging
import re
from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from affstore.errors import OptionError, listing
from affstore.experiments.references import Runs
from affstore.progress import track
from affstore.reports import drawing, tables
from affstore.reports.label_section import label_section
from affstore.reports.parts import Figure, Part, Table, printable
from affstore.reports.runs_section import runs_section
from affstore.reports.source import Source
from affstore.spreadsheets import csv_text
from affstore.version import __version__
from affstore.warehouse import Warehouse
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.queries import connect

log = logging.getLogger("affstore")
_IS_REPORT = re.compile(r"UTC by affstore \S+, from data with the fingerprint <code>")
_FILES = re.compile(r'<meta name="affstore-files" content="([^"]*)">')
_MOST_CELLS = 12_000  # of one table on the page
_COMMAND = re.compile("`((?:affstore |compare |--)[^`]*)`")  # Other backticks are part of a name.


def report(warehouse: Warehouse, runs: Runs, dataset: str, options: Mapping[str, Any]) -> Path:
    """`options` holds every one of the `ReportOptions`."""
    page = Path(options["output"] or f"{_file_name(dataset)}-report.html").expanduser().resolve()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise OptionError(f"--output names a file that ends in .html, not {page}.")
    if warehouse.root.resolve() in page.parents:
        raise OptionError(f"{page} is inside the store's warehouse. Choose another place with --output.")
    earlier = page.read_text(encoding="utf-8", errors="replace") if page.exists() else None
    if earlier is not None and not _IS_REPORT.search(earlier):
        _check_replaceable([page], options["replace"])
    with (
        warehouse.snapshot(dataset) as snapshot,
        connect(snapshot.root, {dataset: snapshot.dataset}, runs.deleted()) as queries,
    ):
        source = Source(snapshot.dataset, queries, options["dimension"], options["sequence"])
        parts = [*label_section(source), *runs_section(source, runs, options["run"])]
    parts = [part for part in parts if not isinstance(part, Table) or part.records]
    _name_files(parts)
    files, pictures = _render(parts, options)
    folder, ours = page.with_suffix(""), _written_beside(earlier, files)
    _check_replaceable([folder / name for name in files if name not in ours], options["replace"])
    html = _page(snapshot.dataset, parts, pictures, sorted({*ours, *files}))
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8")
        if files:
            _write_beside(folder, files)
    except OSError as error:
        raise OptionError(
            f"The report cannot be written ({error}). Choose another place with --output."
        ) from None
    return page


def _written_beside(earlier: str | None, wanted: Collection[str]) -> list[str]:
    """The files that an earlier report on this page wrote. One from 0.1.0 does not list them."""
    if earlier is None or not _IS_REPORT.search(earlier):
        return []
    listed = _FILES.search(earlier)
    return listed[1].split() if listed else list(wanted)


def _check_replaceable(paths: Sequence[Path], replace: bool) -> None:
    taken = [path for path in paths if path.exists()]
    if taken and not replace:
        raise OptionError(
            f"The report would overwrite {listing(taken, 3)}, which no earlier report wrote. "
            "Choose another place with --output, or pass --replace."
        )


def _file_name(text: str) -> str:
    """Letters, digits, `_` and `-`, short enough for any file system."""
    return re.sub(r"[^\w-]", "_", text).lstrip("-").encode()[:120].decode(errors="ignore") or "_"


def _name_files(parts: Sequence[Part]) -> None:
    taken = set()
    for part in parts:
        if isinstance(part, Table | Figure):
            part.name = _file_name(part.name)
            while (part.kind, part.name.casefold()) in taken:  # `a/b` and `a b` must not share a file
                part.name += "_"
            taken.add((part.kind, part.name.casefold()))


def _render(parts: Sequence[Part], options: Mapping[str, Any]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files that were asked for, and each figure's SVG for the page."""
    files: dict[str, bytes] = {}
    pictures, lacking = {}, []
    figures = [part for part in parts if isinstance(part, Figure)]
    for figure in track(figures, "Drawing", len(figures)):
        drawn = drawing.render(figure, ["svg", *options["figures"]])
        pictures[figure.name] = b64encode(drawn.files.pop("svg")).decode()
        files |= {f"{figure.name}.{kind}": content for kind, content in drawn.files.items()}
        lacking += [figure.name] if drawn.files and drawn.lacks_glyphs else []
    if lacking:
        log.warning(
            "The installed fonts lack some characters in the files for %s. The page is not affected. "
            "For Chinese, Japanese or Korean, install Noto Sans CJK.",
            listing(lacking, 3),
        )
    for table in (part for part in parts if isinstance(part, Table)):
        if "csv" in options["tables"]:
            files[f"{table.name}.csv"] = csv_text(table.rows).encode()
        if "latex" in options["tables"]:
            files[f"{table.name}.tex"] = tables.latex(table).encode()
    return files, pictures


def _page(dataset: Dataset, parts: Sequence[Part], pictures: Mapping[str, str], beside: Sequence[str]) -> str:
    def first_cells(table: Table) -> tables.Cells:
        return tables.cells(table.rows.head(max(1, _MOST_CELLS // len(table.records[0]))))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("affstore.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cells": first_cells, "printable": printable, "commands": _COMMAND.split}
    entries = dataset.sequences.values()
    return environment.get_template("report.html").render(
        dataset=dataset,
        parts=parts,
        pictures=pictures,
        beside=beside,
        subjects=len({entry.subject for entry in entries} - {None}),
        units=sum(entry.units for entry in entries),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by affstore {__version__}",
    )


def _write_beside(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    log.info("Wrote %d files to %s.", len(files), folder)
    if others := sorted(path.name for path in folder.iterdir() if path.name not in files):
        log.warning("That folder also holds files that this report did not write: %s.", listing(others, 3))

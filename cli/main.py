"""The `affstore` command: its subcommands, its notes, and the one place where failures are caught."""

import errno
import gc
import io
import logging
import os
import sys
from typing import Any

import click
from affstore_cli import data, ingest, models, reports, training

from affstore import AffstoreError, __version__


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), err=True)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        log, notes = logging.getLogger("affstore"), _Notes()
        level = log.level
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except AffstoreError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("Memory ran out. The store is as it was.") from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly when `| head` has had enough
            full = error.errno == errno.ENOSPC or "requested and" in str(error)  # NumPy gives no errno
            advice = (
                ". The disk is full, and nothing is half stored: make room and try again." if full else ""
            )
            raise click.ClickException(f"{error}{advice}") from None
        finally:
            log.removeHandler(notes)
            log.setLevel(level)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.option("--store", metavar="DIR", help="The store. Default: $AFFSTORE_STORE, else the current folder.")
@click.version_option(__version__, prog_name="affstore")
def main(store: str | None) -> None:
    """Store, describe and model recordings of emotion and pain.

    A run is named by its id, the start of its id, name@alias or name/version. An option that is marked ...
    can be given several times.

    \b
    Example:
      affstore demo
    """


for command in (
    *(training.demo, ingest.ingest, data.ls, data.stats, data.sql, data.levels),
    *(training.train, training.sweep, reports.report, reports.compare, training.ui),
    *(models.predict, models.score, models.retrain),
    *(ingest.export, data.rm, data.check),
):
    main.add_command(command)


def run() -> None:
    """The entry point. Imports make many lasting objects, which the collector need not keep visiting."""
    gc.set_threshold(200_000)
    # Idle BLAS threads otherwise spin for tens of milliseconds, on the cores that the search needs next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    for stream in (sys.stdout, sys.stderr):
        # Redirected, Windows would use its code page, and turn the line breaks inside CSV cells into others.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")
    try:
        main(windows_expand_args=False)  # a pattern such as "f*" is ours to match, even if a file fits it
    finally:
        gc.freeze()

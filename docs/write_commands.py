"""Rewrite commands.md from the commands' own help: python docs/write_commands.py"""

from pathlib import Path

import click
from affstore_cli.main import main

INTRODUCTION = """# Commands

`affstore [--store DIR] COMMAND`. The store is `--store`, else `AFFSTORE_STORE`, else the current folder.

Rows go to stdout, as a table or with `--json` or `--csv`. Progress and notes go to stderr. An expected
failure is a short message and exit code 1. This page is each command's `--help`.
"""


def page() -> str:
    root = click.Context(main, info_name="affstore", terminal_width=110, **main.context_settings)
    helps = {
        name: command.get_help(click.Context(command, root, name)) for name, command in main.commands.items()
    }
    return INTRODUCTION + "".join(f"\n## {name}\n\n```text\n{text}\n```\n" for name, text in helps.items())


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(page(), encoding="utf-8")

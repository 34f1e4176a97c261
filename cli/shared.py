"""What the commands have in common: the store, and options that mean the same everywhere."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from affstore import Store

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def open_store() -> "Store":
    context = click.get_current_context()
    if jobs := context.params.get("jobs"):
        os.environ.setdefault("POLARS_MAX_THREADS", str(jobs))  # read once, as Polars loads
    from affstore import Store

    return Store(context.find_root().params["store"])


def together(*decorators: Decorator) -> Decorator:
    """Make one decorator of several, which appear in the help in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


class GroupedCommand(click.Command):
    """A command whose help lists its options under the headings that `under` gave them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", "Other options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def under(heading: str, *options: Decorator) -> Decorator:
    """Put options under a heading in the help of a `GroupedCommand`."""

    def decorate(command: Any) -> Any:
        before = len(getattr(command, "__click_params__", ()))
        command = together(*options)(command)
        for option in command.__click_params__[before:]:
            option.heading = heading
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user typed. The library holds the defaults."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value for name, value in options.items() if source(name) != click.core.ParameterSource.DEFAULT
    }


# A command with these takes `output`, and passes it to `printing.print_rows`.
output_options = together(
    click.option("--json", "output", flag_value="json", help="Print the rows as one JSON array."),
    click.option("--csv", "output", flag_value="csv", help="Print the rows as CSV."),
)
worker_options = together(
    click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Use at most N local cores."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, which shares the folders."
    ),
)

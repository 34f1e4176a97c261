"""What the commands have in common: the store, and options that mean the same everywhere."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from affstore.options.declaration import Option, declared, flag

if TYPE_CHECKING:
    from affstore import Store

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def open_store() -> "Store":
    context = click.get_current_context()
    if context.params.get("jobs"):
        os.environ.setdefault("POLARS_MAX_THREADS", str(context.params["jobs"]))  # read once, as Polars loads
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
    """A command whose help lists its options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            record = option.get_help_record(ctx) if isinstance(option, click.Option) else None
            if record:
                sections.setdefault(getattr(option, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def flags(group: type) -> Decorator:
    """Give a command a flag for each option that the `Store` method of its name declares."""
    return together(
        *(_flag(name, option) for name, option in declared(group).items() if not option.python_only)
    )


class _Flag(click.Option):
    def __init__(self, *arguments: Any, heading: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


def _flag(name: str, option: Option) -> Decorator:
    settings: dict[str, Any] = {"cls": _Flag, "heading": option.heading, "help": option.description}
    names = [flag(name)]
    if option.scalar is bool:
        names[0] += f"/--no-{names[0][2:]}" if option.negatable else ""
        return click.option(*names, is_flag=True, default=None, **settings)
    kind: Any = option.scalar
    if option.choices:
        kind = click.Choice(option.choices)
    elif option.minimum is not None or option.maximum is not None:
        kind = click.IntRange(option.minimum or 0, option.maximum)
    metavar = option.metavar or "|".join(filter(None, option.choices))
    if option.short:
        names.append(option.short)
    return click.option(
        *names,
        type=kind,
        metavar=metavar + ("..." if option.repeatable else ""),
        multiple=option.repeatable,
        **settings,
    )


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

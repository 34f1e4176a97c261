"""How options are declared: as a TypedDict whose fields are `Annotated[type, Option(...)]`.

A method that takes `**options: Unpack[Group]` is then checked by type checkers and completed by editors.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from affstore.errors import OptionError, unknown
from affstore.options import checks

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    default: Any = None
    # Takes the option's name and value, and returns the value in its one form. By default the type decides.
    check: Callable[[str, Any], Any] | None = None
    minimum: int | None = None
    maximum: int | None = None
    # The rest is for the command line.
    heading: str = "Options"
    short: str | None = None
    negatable: bool = False
    python_only: bool = False
    # Filled in from the TypedDict's field.
    type: Any = None

    @property
    def description(self) -> str:
        if self.default in (None, ()) or self.type is bool:
            return self.help
        return f"{self.help} Default: {self.default}."

    @property
    def repeatable(self) -> bool:
        return any(get_origin(member) is Sequence for member in _members(self.type))

    @property
    def choices(self) -> tuple[str, ...]:
        literals = [member for member in _members(self.type) if get_origin(member) is Literal]
        return get_args(literals[0]) if literals else ()

    @property
    def scalar(self) -> Any:
        """bool, int or float if the option takes only that, and otherwise str."""
        members = set(_members(self.type)) - {NoneType}
        return members.pop() if members in ({bool}, {int}, {float}) else str

    def parse(self, name: str, value: Any) -> Any:
        value = checks.plain(value)
        if self.check:
            return self.check(name, value)
        if self.repeatable:
            return checks.several([self._parse_one(name, one) for one in checks.several(value)])
        return self._parse_one(name, value)

    def _parse_one(self, name: str, value: Any) -> Any:
        if self.choices:
            return checks.choice(name, value, self.choices)
        if self.scalar is bool:
            return checks.switch(name, value)
        if self.scalar is int:
            return checks.whole_number(name, value, self.minimum or 0, self.maximum)
        if self.scalar is float:
            return checks.number(name, value)
        return checks.text(name, value)


@cache
def declared(group: type) -> dict[str, Option]:
    fields = get_type_hints(group, include_extras=True)
    return {name: replace(get_args(field)[1], type=get_args(field)[0]) for name, field in fields.items()}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(group: type, given: Mapping[str, Any], spell: Callable[[str], str] = flag) -> dict[str, Any]:
    """Check the options that were given. None counts as not given. `spell` names an option in a message."""
    options = declared(group)
    for name in given:
        if name not in options:
            raise OptionError(unknown("option", name, options))
    return {
        name: options[name].parse(spell(name), value) for name, value in given.items() if value is not None
    }


def defaults(group: type) -> dict[str, Any]:
    return {
        name: None if option.default is None else option.parse(name, option.default)
        for name, option in declared(group).items()
    }


def resolve(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of the group: as it was given, or else its default."""
    return defaults(group) | parse(group, given)


def shows_options(method: Method) -> Method:
    """Spell out a method's `**options` in its signature and docstring, for `help()` and for notebooks."""
    signature = inspect.signature(method)
    *named, rest = signature.parameters.values()
    options = declared(get_args(rest.annotation)[0])
    keywords = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default, annotation=option.type)
        for name, option in options.items()
    ]
    method.__signature__ = signature.replace(parameters=[*named, *keywords])  # type: ignore[attr-defined]
    entries = [
        textwrap.fill(f"{name}: {option.description}", 100, initial_indent="    ", subsequent_indent=" " * 8)
        for name, option in options.items()
    ]
    method.__doc__ = "\n".join([inspect.cleandoc(method.__doc__ or ""), "", "Options:", *entries])
    return method


def _members(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, or the type itself."""
    yield from get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]

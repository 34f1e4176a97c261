"""Makes one text of an openSMILE config and its includes, with its own input and output taken out."""

import re
from collections.abc import Iterator
from pathlib import Path

from affstore.errors import InputError

_COMMENTS = re.compile(r"^\s*/\*.*?\*/\s*?$", re.M | re.S)
_INCLUDE = re.compile(r"\\\{(.*)\}")
_OPTION = re.compile(r"\\cm\[(\w+)(?:\(\w\))?(?:\{(.*?)\})?.*\]")
_SECTION = re.compile(r"\[\s*(.*?)\s*:\s*(.*?)\s*\]")
_END_TYPE = r"c\w*(Source|Sink)"
_END_INSTANCE = re.compile(rf"instance\[.*\]\.type\s*=\s*{_END_TYPE}\b")
_LEVEL = re.compile(r"(reader|writer)\.dmLevel\s*=\s*(.*)")
_DEEPEST = 20


def prepared(path: Path, shared: Path) -> str:
    """The result reads the sound that Python gives it, and hands back the level `func`.

    `shared` is openSMILE's folder of standard includes. Comments and layout are dropped, so that they
    do not make it another config.
    """
    kept, written, read = [], set(), []
    end = None
    for line in _lines(path, shared, {}):
        if section := _SECTION.match(line):
            end = re.fullmatch(_END_TYPE, section[2])
        if (level := _LEVEL.fullmatch(line)) and level[1] == "writer":
            written.add(level[2])
        elif level and end:
            read.append(level[2])
        if not (end or _END_INSTANCE.match(line)):
            kept.append(line)
    if "func" not in written:
        if len(set(read)) != 1:
            raise InputError(
                f"{path} does not say which features to take. It needs a level called func, or one sink."
            )
        kept += [
            *("[componentInstances:cComponentManager]", "instance[affstore].type=cVectorConcat"),
            *("[affstore:cVectorConcat]", f"reader.dmLevel={read[0]}", "writer.dmLevel=func"),
            "includeSingleElementFields=1",
        ]
    # The data memory must be declared before the source is.
    start = ["[componentInstances:cComponentManager]", "instance[dataMemory].type=cDataMemory"]
    return "\n".join([*start, r"\{\cm[source{?}:input]}", *kept, r"\{\cm[sink{?}:output]}", ""])


def _lines(path: Path, shared: Path, defaults: dict[str, str], depth: int = 0) -> Iterator[str]:
    """Command-line options take their `defaults`, each of which is given where the option first comes."""
    if not path.is_file():
        raise InputError(f"There is no openSMILE config {path}.")
    if depth > _DEEPEST:
        raise InputError(f"The openSMILE config {path} includes itself.")
    for line in map(str.strip, _COMMENTS.sub("", path.read_text("utf-8-sig", "replace")).splitlines()):
        if not line or line.startswith((";", "#", "%", "//")):
            continue
        line = _OPTION.sub(lambda option: defaults.setdefault(option[1], option[2] or ""), line)
        if not (include := _INCLUDE.fullmatch(line)):
            yield re.sub(r"\s*=\s*", "=", line, count=1)
        elif include[1] != "?":  # a config that is written for Python has such slots for input and output
            places = (path.parent / include[1], shared / Path(include[1]).name)
            yield from _lines(next(filter(Path.is_file, places), places[0]), shared, defaults, depth + 1)

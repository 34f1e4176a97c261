"""ELAN's annotation files (.eaf)."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from affstore.errors import InputError
from affstore.formats.annotations import Annotation, annotation_table
from affstore.formats.dialect import Dialect
from affstore.formats.table import Table
from affstore.formats.tools import ELAN

# Milliseconds, by the id of a time slot or of an annotation.
Slots = dict[str, float]
Spans = dict[str, tuple[float, float]]


def is_xml(first_line: str) -> bool:
    return first_line.startswith(("<?xml", "<!DOCTYPE", "<ANNOTATION_DOCUMENT"))


def read_eaf(path: Path, dialect: Dialect) -> Table:
    root, lines = _parse(path)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{path} is XML or HTML, but not an ELAN file. Export it as CSV.")
    for header in root.iterfind("HEADER"):
        if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise InputError(f"{path} counts time in {unit}. Export it from ELAN as tab-delimited text.")
    tiers = {tier.get("TIER_ID", ""): tier for tier in root.iterfind("TIER")}
    slots = _aligned_slots(path, root, lines)
    spans: Spans = {}
    for tier in sorted(tiers.values(), key=lambda tier: _depth(tier, tiers)):
        _place_alignable(tier, slots, spans)
        _place_references(tier, spans)
    annotations = []
    for tier in root.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        for element in tier.iterfind("ANNOTATION/*"):
            if _id(element) not in spans:
                raise InputError(
                    f"{path}, line {lines[element]}: an annotation on the tier {name!r} has no time, "
                    "and lies within none that has. Align or remove it in ELAN."
                )
            start, end = spans[_id(element)]
            value = element.findtext("ANNOTATION_VALUE", "")
            annotations.append(Annotation(lines[element], name, start / 1000, end / 1000, value))
    return annotation_table(str(path), ELAN, list(tiers), annotations, dialect)


def _parse(path: Path) -> tuple[Element, dict[Element, int]]:
    """Return the document and the line of each element."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    lines = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def refuse_doctype(*_: object) -> None:
        # Entities, which can name other files or expand without end, need a DOCTYPE.
        raise InputError(f"{path} has a DOCTYPE, which ELAN never writes, so it is not read.")

    parser.StartElementHandler = start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        with path.open("rb") as handle:
            parser.ParseFile(handle)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two are about encodings
        raise InputError(f"{path} is not a readable ELAN file: {error}.") from error
    return builder.close(), lines


def _aligned_slots(path: Path, root: Element, lines: dict[Element, int]) -> Slots:
    slots = {}
    for slot in root.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]"):
        value = slot.attrib["TIME_VALUE"]
        if not value.isdecimal():
            raise InputError(f"{path}, line {lines[slot]}: {value[:40]!r} is not a time in milliseconds.")
        slots[slot.get("TIME_SLOT_ID", "")] = float(value)
    return slots


def _id(annotation: Element) -> str:
    return annotation.get("ANNOTATION_ID", "")


def _depth(tier: Element, tiers: dict[str, Element]) -> int:
    """Count a tier's ancestors, whose times must be known before its own."""
    depth = 0
    while (parent := tier.get("PARENT_REF")) in tiers and depth < len(tiers):
        tier, depth = tiers[parent], depth + 1
    return depth


def _place_alignable(tier: Element, slots: Slots, spans: Spans) -> None:
    """Slots with no time are spread evenly between those on either side, as ELAN shows them."""
    ends = {
        _id(element): (element.get("TIME_SLOT_REF1", ""), element.get("TIME_SLOT_REF2", ""))
        for element in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")
    }
    following = dict(ends.values())
    for first in [slot for slot in following if slot in slots]:
        between, last = [], following.pop(first)
        while last not in slots and last in following:
            between.append(last)
            last = following.pop(last)
        if last in slots:
            step = (slots[last] - slots[first]) / (len(between) + 1)
            slots.update({slot: slots[first] + step * n for n, slot in enumerate(between, 1)})
    for name, (start, end) in ends.items():
        if start in slots and end in slots:
            spans[name] = slots[start], slots[end]


def _place_references(tier: Element, spans: Spans) -> None:
    """An annotation that refers to another has its span. Several divide it evenly, in their order."""
    children: dict[str, list[Element]] = defaultdict(list)
    for element in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
        children[element.get("ANNOTATION_REF", "")].append(element)
    for parent, elements in children.items():
        if parent in spans:
            start, end = spans[parent]
            edges = [start + (end - start) * n / len(elements) for n in range(len(elements))] + [end]
            for n, name in enumerate(_in_order(elements)):
                spans[name] = edges[n], edges[n + 1]


def _in_order(siblings: list[Element]) -> list[str]:
    following = {element.get("PREVIOUS_ANNOTATION"): _id(element) for element in siblings}
    order: list[str] = []
    while (previous := order[-1] if order else None) in following:
        order.append(following.pop(previous))
    return order if len(order) == len(siblings) else list(map(_id, siblings))

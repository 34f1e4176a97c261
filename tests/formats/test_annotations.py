"""ELAN and Praat files."""

import pytest

from affstore import InputError


def rows(table):
    assert table.names == ["tier", "start", "end", "value"]
    return [
        (a, *b, c)
        for a, b, c in zip(table.text(0), table.numbers([1, 2]).tolist(), table.text(3), strict=True)
    ]


def eaf(times, *tiers):
    values = ["" if time is None else f' TIME_VALUE="{time}"' for time in times]
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}"{value}/>' for n, value in enumerate(values))
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds"/>\n'
        f"<TIME_ORDER>{slots}</TIME_ORDER>\n{''.join(tiers)}</ANNOTATION_DOCUMENT>"
    )


def tier(name, *annotations, parent=None):
    reference = f' PARENT_REF="{parent}"' if parent else ""
    return f'<TIER TIER_ID="{name}"{reference}>{"".join(annotations)}</TIER>'


def annotation(kind, value, attributes):
    inside = f'ANNOTATION_ID="id-{value}" {attributes}><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
    return f"<ANNOTATION><{kind}_ANNOTATION {inside}</{kind}_ANNOTATION></ANNOTATION>\n"


def aligned(value, start, end):
    return annotation("ALIGNABLE", value, f'TIME_SLOT_REF1="t{start}" TIME_SLOT_REF2="t{end}"')


def referring(value, parent, previous=None):
    after = f' PREVIOUS_ANNOTATION="id-{previous}"' if previous else ""
    return annotation("REF", value, f'ANNOTATION_REF="id-{parent}"{after}')


def test_eaf(parse):
    table = parse(
        eaf([250, 1500, 4000], tier("mood", aligned("é &amp; a", 0, 1), aligned("", 1, 2)), tier("gaze"))
    )
    assert rows(table) == [("mood", 0.25, 1.5, "é & a"), ("mood", 1.5, 4, None)]
    assert (table.tool, table.heading.classes) == ("ELAN", {0: ["mood", "gaze"]})
    assert table.blocks[0].lines.tolist() == [4, 5]
    assert parse(eaf([], tier("mood"))).blocks == []


def test_eaf_subdivisions_share_their_parents_time(parse):
    text = eaf(
        [0, None, None, 8000],
        tier("gloss", referring("two", "b", "one"), referring("one", "b"), parent="word"),
        tier("sound", aligned("x", 0, 1), aligned("y", 1, 2), aligned("z", 2, 3), parent="word"),
        tier("word", aligned("a", 0, 2), aligned("b", 2, 3), parent="turn"),
        tier("turn", aligned("all", 0, 3)),
        tier("note", referring("n", "two"), parent="gloss"),
    )
    assert {value: (start, end) for _, start, end, value in rows(parse(text))} == {
        **{"all": (0, 8), "a": (0, 4), "b": (4, 8), "x": (0, 2), "y": (2, 4), "z": (4, 8)},
        **{"one": (4, 6), "two": (6, 8), "n": (6, 8)},
    }


GRID = [
    *(("File type", '"ooTextFile"'), ("Object class", '"TextGrid"'), ("xmin", 0), ("xmax", 9)),
    *(("tiers?", "<exists>"), ("size", 2), ("item []:\nitem [1]:\nclass", '"IntervalTier"')),
    *(("name", '"mood"'), ("xmin", 0), ("xmax", 9), ("intervals: size", 3)),
    *(("intervals [1]:\nxmin", 0), ("xmax", "5e-1"), ("text", '""')),
    *(("intervals [2]:\nxmin", 0.5), ("xmax", 4), ("text", '"says ""no!""\nxmin = 3"')),
    *(("intervals [3]:\nxmin", 4), ("xmax", 9), ("text", '"ré"')),
    *(("item [2]:\nclass", '"TextTier"'), ("name", '"bell"'), ("xmin", 0), ("xmax", 9)),
    *(("points: size", 1), ("points [1]:\nnumber", 2.25), ("mark", '"ding"')),
]
LONG = "".join(f"{key} = {value} \n" for key, value in GRID)
SHORT = "".join(f"{key} = {value}\n" for key, value in GRID[:2]) + "".join(
    f"{value} ! 7 is a comment\n" for _, value in GRID[2:]
)


@pytest.mark.parametrize("text", [LONG, SHORT], ids=["long", "short"])
def test_textgrid(parse, text):
    expected = [("mood", 0.5, 4, 'says "no!"\nxmin = 3'), ("mood", 4, 9, "ré"), ("bell", 2.25, 2.25, "ding")]
    assert (parse(text).tool, rows(parse(text))) == ("Praat", expected)
    with pytest.raises(InputError, match="--label-encoding utf-16"):
        parse(text.encode("utf-16"), flag_prefix="--label-")
    assert rows(parse(text.encode("utf-16"), encoding="utf-16")) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            eaf([0, None], tier("mood", aligned("a", 0, 1))),
            "line 4: an annotation on the tier 'mood' has no time",
        ),
        (eaf([0], tier("a", referring("x", "x"), parent="a")), "has no time"),
        (eaf(["soon"]), "'soon' is not a time"),
        (eaf([]).replace("milliseconds", "PAL-frames"), "counts time in PAL-frames"),
        (eaf([]).replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'), "DOCTYPE"),
        (eaf([])[:-9], "not a readable ELAN file"),
        ('<?xml version="1.0"?><session/>', "not an ELAN file"),
        (LONG[:-20], "cut short"),
        (LONG.replace("points: size = 1", "points: size = 0"), "counts is wrong"),
        (LONG.replace("xmax = 4", "xmax = 4,5"), "expected a number, but found '4,5'"),
        (LONG.replace('"bell"', '"mood"'), "second tier is named 'mood'"),
        (LONG.replace('"TextGrid"', '"Pitch 1"'), "holds a Praat Pitch"),
        ('"Praat chronological TextGrid text file"\n0 9\n', "chronological.*Save as text"),
        (b"ooBinaryFile\x08TextGrid" + bytes(40), "binary format.*Save as text"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_file_is_refused(parse, content, message):
    with pytest.raises(InputError, match=message):
        parse(content)


def test_a_table_with_the_same_columns_is_no_tools(parse):
    assert parse("tier,start,end,value\nmood,0,1.5,glad\n").tool is None

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from affstore import InputError

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
cells = st.one_of(st.just(0.0), st.just(float("nan")), st.floats(allow_infinity=False))
rows = st.lists(
    st.tuples(st.text("a ,%{}'\"\\\né?", min_size=1, max_size=6), cells, cells), min_size=1, max_size=5
)
HEADER = (
    "% note\n@RELATION r\n\n@attribute name string\n@Attribute 'a b' REAL\n@attribute m[1] numeric\n@data\n"
)


def quoted(text, mark):
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark).replace("\n", "\\n") + mark


@seeded
@given(rows, st.sampled_from("'\""), st.sampled_from([",", " , "]), st.booleans(), st.booleans())
def test_rows_round_trip(parse, rows, mark, comma, sparse, comments):
    lines = []
    for name, *values in rows:
        row = [quoted(name, mark), *("?" if np.isnan(value) else repr(value) for value in values)]
        entries = (f"{index} {cell}" for index, cell in enumerate(row) if cell != "0.0")
        lines.append("{" + comma.join(entries) + "}" if sparse else comma.join(row))
    table = parse(HEADER + ("\n% it's a comment, really\n\n" if comments else "\n").join(lines))
    assert table.names == ["name", "a b", "m[1]"]
    assert table.text(0) == [name for name, *_ in rows]
    assert_array_equal(table.numbers([1, 2]), [values for _, *values in rows])


def test_opensmile_dialect(parse):
    table = parse(
        "@relation x\r\n@attribute f numeric\r\n@attribute emotion unknown\r\n@attribute class numeric\r\n"
        "@data\r\n\r\n1.5e+001,unassigned,NULL\r\n2,unassigned,? % late\r\n"
    )
    assert_array_equal(table.numbers([0, 2]), [[15, np.nan], [2, np.nan]])
    assert table.text(1) == ["unassigned"] * 2


def test_an_omitted_nominal_is_its_first_level(parse):
    table = parse(
        "@relation r\n@attribute y {'low one', high}\n@attribute x real\n@data\n{1 2}\n{0 high}\n{}\n"
    )
    assert table.text(0) == ["low one", "high", "low one"]
    assert_array_equal(table.numbers([1])[:, 0], [2, 0, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,1,2\n\nb,1\n", "line 10 has 2 values but the header declares 3"),
        (HEADER + "a,1,x\n", "line 8: 'x' in column 'm\\[1\\]'"),
        (HEADER + "{3 1}\n", "line 8: '3 1' is not an index from 0 to 2"),
        (HEADER + "{1 1, 2\n", "no closing brace"),
        (HEADER + "a,1,2,{5}\n", "weight"),
        (HEADER.removesuffix("@data\n"), "no @data line"),
        (HEADER.replace("@data\n", "a,1,2\n"), "line 7: expected"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text).numbers([1, 2])


def test_declared_classes_keep_their_order_and_bind_only_a_column_that_is_read(parse):
    text = (
        "@relation r\n@attribute x real\n@attribute y {low, 'so so', high}\n@attribute dummy {0,1}\n"
        "@attribute emotion unknown\n@data\n1,high,0,a\n2,?,7,b\n3,'so so',0,c\n"
    )
    table = parse(text)
    assert table.heading.classes == {1: ["low", "so so", "high"], 2: ["0", "1"]}
    assert table.text(1) == ["high", None, "so so"]
    assert table.blocks[0].are_numeric([0, 1, 2]) == [True, False, True]
    assert_array_equal(table.numbers([0])[:, 0], [1, 2, 3])
    for read in (lambda: table.text(2), lambda: table.numbers([0, 2])):
        with pytest.raises(InputError, match=r"table.dat, line 8: '7' in column 'dummy'.*declares: 0, 1"):
            read()
    assert_array_equal(parse(text, missing=("7",)).numbers([2])[:, 0], [0, np.nan, 0])

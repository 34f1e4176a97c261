import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from affstore import InputError
from affstore.formats import lines
from affstore.formats.clock import parse_seconds

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
numbers = st.one_of(st.floats(allow_infinity=False), st.integers(-999, 999).map(float))
matrices = st.integers(2, 5).flatmap(
    lambda width: st.lists(st.lists(numbers, min_size=width, max_size=width), min_size=1, max_size=6)
)
words = st.text('ab ,;"\n\t|é語', min_size=1, max_size=8).map(lambda text: f"x{text}x")


@seeded
@given(
    matrices,
    st.sampled_from([",", ", ", ",  ", ";", "\t", "|", " ", "   "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_numbers_round_trip(parse, rows, separator, newline, final_newline):
    names = [f"f{column}" for column in range(len(rows[0]))]
    text = newline.join(separator.join(map(str, row)) for row in [names, *rows]) + newline * final_newline
    table = parse(text)
    assert table.names == names
    assert_array_equal(table.numbers(), rows)


@seeded
@given(matrices)
def test_decimal_commas_round_trip(parse, rows):
    body = "".join(";".join(map(repr, row)).replace(".", ",") + "\n" for row in rows)
    assert_array_equal(parse(";".join("abcde"[: len(rows[0])]) + "\n" + body).numbers(), rows)


@seeded
@given(st.lists(st.tuples(words, st.floats(-9, 9)), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_quoted_text_round_trips(parse, rows, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("note", "x"), *rows])
    table = parse(written.getvalue(), separator=separator)
    assert table.text(0) == [note for note, _ in rows]
    assert_array_equal(table.numbers([1])[:, 0], [x for _, x in rows])


@seeded
@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59_999))
def test_clock_text_round_trips(hours, minutes, milliseconds):
    seconds = hours * 3600 + minutes * 60 + milliseconds / 1000
    assert parse_seconds(f"{hours}:{minutes:02}:{milliseconds / 1000:06.3f}") == pytest.approx(seconds)
    assert parse_seconds(f"1 days {hours}:{minutes}:{milliseconds / 1000}") == pytest.approx(seconds + 86400)


def test_chunk_edges_cut_neither_a_row_nor_a_quoted_cell(parse, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK", 23)
    table = parse("note,x\n" + "".join(f'"one,\ntwo {row}",{row}.5\n' for row in range(90)))
    assert len(table.blocks) > 20
    assert table.text(0) == [f"one,\ntwo {row}" for row in range(90)]
    assert table.blocks[-1].lines[-1] == 180


def test_padded_exponents(parse):
    table = parse("   4.0000000e+000   1.5e+001\n   2.0000000e+000  -3.0e-001\n")
    assert not table.named
    assert_array_equal(table.numbers(), [[4, 15], [2, -0.3]])


def test_missing_cells(parse):
    table = parse("a,b,c\n1,,NA\n?,nan,#N/A\n-inf,TRUE,\N{MINUS SIGN}2\n")
    assert_array_equal(table.numbers(), [[1, np.nan, np.nan], [np.nan] * 3, [-math.inf, 1, -2]])


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2,3,4,5,6,7,8,Phase\n0.5,0,0,0,0,0,0,0,D\n", [*"12345678", "Phase"], 1),
        ("0,1,2\n0.5,0.1,0.2\n", ["0", "1", "2"], 1),
        ("0\n0.5\n0.25\n", ["column_1"], 3),
        ("0,1\n0.04,0.5\n", ["column_1", "column_2"], 2),
        (",0,1\n0,5,6\n1,7,8\n", ["", "0", "1"], 2),
        ('"a" "b"\n"1" 0.5 2\n"2" 1.5 3\n', ["", "a", "b"], 2),
        ("# a b\n1 2\n3 4\n", ["a", "b"], 2),
        ("# made by\n# some tool\na,b\n1,2\n", ["a", "b"], 1),
        ("sep=;\na;b\n1,5;2\n", ["a", "b"], 1),
        ("Study 4,,\n,,\na,b,c\n1,2,3\n", ["a", "b", "c"], 1),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", ""], 2),
        ("tags,a,b\nx;y,1,2\nx;z,3,4\n", ["tags", "a", "b"], 2),
        ("'Devel_03';0.1;0.5\n'Devel_03';0.2;0.7\n", ["column_1", "column_2", "column_3"], 2),
        ("Rest\nHold on\nRest\n", ["column_1"], 3),
        ("0\n1\n1\n", ["column_1"], 3),
        ("1,0\n2,0\n3,4\n4,0\n", ["column_1", "column_2"], 4),
    ],
)
def test_the_header_is_found(parse, text, names, rows):
    table = parse(text)
    assert (table.names, len(table.text(0))) == (names, rows)


@pytest.mark.parametrize(
    ("text", "message", "way_out", "expected"),
    [
        ("0,5\n0,25\n1,5\n", "decimal comma, or two columns", {"decimal": ","}, [[0.5], [0.25], [1.5]]),
        ("a\tb\n1,234\t5\n", "line 2.*decimals or thousands", {"decimal": "."}, [[1234, 5]]),
        ("a;b\n1.234;5,5\n", "line 2.*decimals or thousands", {"decimal": ","}, [[1234, 5.5]]),
        ("0,1,2\n5,9,4\n", "could be a header or data", {"header": "none"}, [[0, 1, 2], [5, 9, 4]]),
        ("1,2,3\n4.5,5.5,6.5\n", "header or data", {"header": "none"}, [[1, 2, 3], [4.5, 5.5, 6.5]]),
        ("about 1.5\n2\n3\n", "header or data", {"header": "first"}, [[2], [3]]),
        ("t 0.0 x y\n1 2 3\n4 5 6\n", "4 names.*3 values", {"header": "ignore"}, [[1, 2, 3], [4, 5, 6]]),
        ("a,a\n1,2\n", "more than one column named 'a'", {"header": "ignore"}, [[1, 2]]),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}, [[1, 2]]),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [[1, 2]]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}, [[1, 2]]),
    ],
)
def test_a_doubtful_file_is_refused_with_a_way_out_that_works(parse, text, message, way_out, expected):
    with pytest.raises(InputError, match=message):
        parse(text).numbers()
    assert_array_equal(parse(text, **way_out).numbers(), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3\n5,6\n7,8\n", "line 4 has 1 values where the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 values"),
        ("a,b\n1,2\n3,4o\n", "line 3: '4o' in column 'b' is not a number"),
        ("a,b\n1,2\n3,1_000\n", "'1_000' in column 'b' is not a number"),
        ('a,b\n1,2\n1,2\n3,"4\n5,6\n', "line 4: a quote"),
        ("", "no data rows"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text).numbers()


def test_limits(parse):
    with pytest.raises(InputError, match="limit is 100,000"):
        parse("1.5," * 100_000 + "1\n")
    for rows_before in (0, 99):
        with pytest.raises(InputError, match=f"line {rows_before + 1} is longer than the limit"):
            parse("1.5,2\n" * rows_before + "1" * (lines.MAX_LINE + 1))


def test_a_header_shows_two_columns_however_long_the_file_is(parse):
    assert parse("trial,pain\n" + "1,1\n1,0\n" * 20).names == ["trial", "pain"]
    with pytest.raises(InputError, match="decimal comma, or two columns"):
        parse("pain\n" + "1,1\n1,0\n" * 20)

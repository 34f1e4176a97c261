"""What the user says about a file, and the refusals that ask for it."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from affstore import InputError
from affstore.formats.clock import parse_seconds

NAN = np.nan


def test_the_header_may_be_given_by_its_line(parse, sheet):
    notes = ['a 5" screen', "", *["1,2,3,4"] * 20_000]
    table = parse("\n".join([*notes, "7;b", "0,5;2", "3;4"]), header="20003")
    assert (table.names, table.heading.separator, table.heading.title_lines) == (["7", "b"], ";", 20_002)
    assert_array_equal(table.numbers(), [[0.5, 2], [3, 4]])
    assert table.blocks[0].lines.tolist() == [20_004, 20_005]
    table = parse(sheet([[1, 2, 3, 4]] * 150 + [["a", "b"], [5, 6]]), header="151")
    assert (table.names, table.numbers().tolist()) == (["a", "b"], [[5, 6]])


@pytest.mark.parametrize("line", ["0", "2", "9"])
def test_the_headers_line_must_hold_something(parse, sheet, line):
    for content in ("note\n\na,b\n1,2\n", sheet([["note"], [], ["a", "b"], [1, 2]])):
        with pytest.raises(InputError, match=rf"nothing on \w+ {line}, where --header"):
            parse(content, header=line)


@pytest.mark.parametrize("notes", ["rate,4\ngain,2\n", "4,2,1,0,0\nx\n", "x,x\n0.5,1\n", "1.5\n2.5\n"])
def test_a_preamble_that_is_not_understood_names_the_option(parse, notes):
    text = notes + "a,b\n" + "0.5,1.5\n" * 9
    with pytest.raises(InputError, match="--label-header LINE"):
        parse(text, flag_prefix="--label-").numbers()
    assert parse(text, header="3").names == ["a", "b"]


def test_text_markers_are_missing_in_every_container(parse, read, sheet):
    rows = [["no face", "no face"], ["0.5", "2"], ["no face", "3"], ["no face", "no face"]]
    body = "".join(",".join(row) + "\n" for row in rows)
    missing = {"missing": ("no face",)}
    for table in (
        parse("a,b\n" + body, **missing),
        parse(body, **missing),
        parse(body.replace(",", " ").replace("no face", "lost"), missing=("lost",)),
        parse(body.replace(",", ";").replace(".", ","), **missing),
        parse(sheet(rows), **missing),
        parse(
            "@attribute a real\n@attribute b real\n@data\n" + body.replace("no face", "'no face'"), **missing
        ),
        read(pl.DataFrame(rows, ["a", "b"], orient="row"), **missing),
    ):
        assert table.blocks[0].are_numeric([0, 1]) == [True, True]
        assert_array_equal(table.numbers(), [[NAN, NAN], [0.5, 2], [NAN, 3], [NAN, NAN]])
        assert table.text(0)[0] in table.heading.markers


def test_a_marker_that_is_a_number_is_missing_whatever_lies_beside_it(parse):
    for other in ("2", "NA"):
        assert np.isnan(parse(f"a,b\n-9,{other}\n1,1\n", missing=("-9",)).numbers()[0, 0])


@pytest.mark.parametrize(("prefix", "flag"), [("--", "--feature-missing"), ("--label-", "--missing")])
def test_other_text_names_the_option(parse, prefix, flag):
    with pytest.raises(InputError, match=f"'gone'.* pass {flag} TEXT"):
        parse("a,b\n1,lost\n2,gone\n", missing=("lost",), flag_prefix=prefix).numbers()


def test_an_encoding_meant_for_the_labels_names_their_option(parse):
    with pytest.raises(InputError, match="only the label files are utf-16, give --label-encoding utf-16"):
        parse("a,b\n1,2\n", encoding="utf-16")
    for encoding in ("utf-16", "utf-16-le"):
        with pytest.raises(InputError, match="such as --label-encoding utf-16"):
            parse("a,b\n1,2\n".encode(encoding), flag_prefix="--label-")


@pytest.mark.parametrize("header", ["auto", "first", "none", "ignore", "1"])
@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"separator": "comma"}])
@pytest.mark.parametrize(
    "text",
    [
        "frame,a,b\n1,0,11,1,21\n2,0,12,1,22\n",
        "frame, a, b\n1, 0,11, -1,2e-05\n2, 0, 1,22\n3, 0,5, 1,5\n",
        "frame,a\n1,0,5\n2,1,25\n",
    ],
)
def test_commas_cannot_both_separate_and_mark_decimals(parse, text, header, options):
    with pytest.raises(InputError, match="both the separator and the decimal mark") as refusal:
        parse(text, header=header, **options)
    assert "ignore" not in str(refusal.value)


def test_decimal_commas_show_without_a_header(parse):
    for text in ("1,0,05\n2,0,25\n", "1,-0,5\n2,0,25\n"):
        with pytest.raises(InputError, match="looks like one number"):
            parse(text)
    assert parse("7,01,5\n7,02,9\n", decimal=".").text(1) == ["01", "02"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Calm,Glad,Sad\n0\n2\n", {"header": "ignore"}, [[0], [2]]),
        ("a,b\n1,2,0.5\n", {"header": "ignore"}, [[1, 2, 0.5]]),
        ("label,pixels\n1,0,255,7,9\n", {"header": "ignore"}, [[1, 0, 255, 7, 9]]),
        ("a,b\n1,2,3\n", {"header": "ignore", "decimal": "."}, [[1, 2, 3]]),
        ('a,b,c\n1,2,"0,5"\n', {"decimal": ","}, [[1, 2, 0.5]]),
        ("001,4,10\n002,5,20\n", {}, [[1, 4, 10], [2, 5, 20]]),
    ],
)
def test_other_commas_are_not_suspected(parse, text, options, expected):
    assert_array_equal(parse(text, **options).numbers(), expected)


def test_whole_numbers_with_a_space_after_each_comma(parse):
    assert parse("a, b\n1, 2\n3, 4\n").names == ["a", "b"]


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize(
    "text",
    ['"a","b"\n"57",5,6\n"60",7,8\n"3",9,1\n', "frame,b\n1,5,6.0\n2,7,8\n3,9,1\n"],
    ids=["quoted", "bare"],
)
def test_r_row_names(parse, text, separator):
    table = parse(text.replace(",", separator))
    assert (table.names[0], table.names[2]) == ("", "b")
    assert_array_equal(table.numbers([1, 2]), [[5, 6], [7, 8], [9, 1]])


@pytest.mark.parametrize(
    "text",
    [
        "id,a\n57,0.5,2\n58,1.5,3\n",
        "frame,a\n1,0.5,2\n2,0.25,3\n3,0.75,1\n",
        '"id","a"\n"57","0.5","2"\n"58","1.5","3"\n',
        '"id","a"\n"57",0.5,2\n"57",1.5,3\n',
    ],
)
def test_a_header_that_lacks_a_name_is_not_taken_for_row_names(parse, text):
    with pytest.raises(InputError, match=r"2 names.*3 values"):
        parse(text)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        *(("0 days", 0), ("2 days", 172_800), ("1 day, 0:00:01", 86_401), ("-00:01.5", -1.5)),
        *(("-1 days +23:59:59.500000", -0.5), ("-1 day, 23:59:58", -2)),
        *(("", None), ("-", None), ("days", None), ("3 days ago", None), ("12", None)),
    ],
)
def test_durations(cell, seconds):
    assert parse_seconds(cell) == seconds

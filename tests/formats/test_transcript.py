import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affstore import InputError
from affstore.formats.dialect import Dialect
from affstore.formats.transcript import read_transcript

lines = st.tuples(
    st.integers(0, 10**6), st.integers(0, 10**6), st.sampled_from(["WELL", "<LAUGH>", "I'M", ""])
)


def times(path):
    return [
        row for block in read_transcript(path, Dialect()).blocks for row in block.numbers([0, 1]).tolist()
    ]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(turns=st.lists(st.lists(lines, max_size=4), max_size=4))
def test_words_round_trip_and_pauses_do_not(tmp_path_factory, turns):
    path = tmp_path_factory.getbasetemp() / "transcript.txt"
    bodies = ("".join(f"{start} {end} {word}\n" for start, end, word in turn) for turn in turns)
    path.write_text("".join(f"---recording 7 turn 3---\n{body}.\n" for body in bodies))
    assert times(path) == [[start, end] for turn in turns for start, end, word in turn if word]


def test_plain_timings_need_no_words_and_other_lines_are_refused(tmp_path):
    path = tmp_path / "timings.txt"
    path.write_text("0 250\n250 900\n")
    assert times(path) == [[0, 250], [250, 900]]
    path.write_text("0 250\nWELL\n")
    with pytest.raises(InputError, match="line 2: expected a start and an end"):
        times(path)

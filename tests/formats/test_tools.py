"""Each tool is known by its whole signature, and by nothing less."""

import pickle
from fnmatch import fnmatchcase

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from affstore import InputError
from affstore.names import normalised

NAN = np.nan
FACEREADER = (
    "Video analysis {} log\n\nFace Model\tGeneral\nStart time\t3/4/2024 09:15:00.000\nFrame rate\t10\n\n"
)
DETAILED = FACEREADER.format("detailed") + "Video Time\tHappy\tValence\tMouth\t\n"
IMOTIONS_OLD = "#Study : Taste, part 2\n#Version : 7\n\nName\tAge\tEventSource\tTimestamp\tValence\n"
IMOTIONS_NEW = (
    '#INFO,,,,,\n#Study name,"Taste; ""two""",,,,\n#Sensor info,5" screen\n'
    + "#Sensor info,camera,4,,,\n" * 90
    + ",,,,,\n#METADATA,,,,,\n#Unit,ms,,,,\n,,,,,\n#DATA,,,,,\n"
    + "Row,Timestamp,EventSource,Joy,EventSource,Joy\n"
)
BORIS_OLD = (
    "Observation id,visit\n\nMedia file(s)\n\nPlayer #1,v.avi\n\nTime offset (s),0\n\n"
    "variable,value\nage,4\n\nTime,Media file path,Total length,FPS,Subject,Behavior,Comment,Status\n"
)
CARMA = "Time of Rating,today\nMultimedia File,v.avi\nMinimum Value,-4\nSecond,Rating\n%%%%%%,%%%%%%\n"
DARMA = "Time of Rating,now,,\nMultimedia File,v.avi,,\nMagnitude,100,,\nSecond,X,Y,{}\n%%%,%%%,%%%,%%%\n"
DEEPLABCUT = "scorer,net,net,net\nbodyparts,ear,ear,ear\ncoords,x,y,likelihood\n"


def roles(table):
    columns = {normalised(name): name for name in table.names}
    found = {
        role: [columns[n] for n in names if n in columns] for role, names in table.heading.tool.roles.items()
    }
    return {role: names[0] for role, names in found.items() if names}


def bookkeeping(table):
    globs = table.heading.tool.bookkeeping
    return [name for name in table.names if any(fnmatchcase(normalised(name), glob) for glob in globs)]


def cells(text, separator):
    return [line.split(separator) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("header", "tool"),
    [
        ("frame,timestamp,confidence,success,AU04_r", "OpenFace"),
        ("timestamp,confidence,success,pose_Rx", "OpenFace"),
        ("face,confidence,gaze_0_x", "OpenFace"),
        ("frame,timestamp,confidence,success,pulse", None),
        ("frame,confidence,success,gaze_x,x0", None),
        ("confidence,success,AU04_r", None),
        ("face,confidence,rating", None),
        ("FaceScore,FaceRectX,frame", "py-feat"),
        ("FaceScore,valence,frame", None),
        ("Video Time,Neutral,Happy,Sad,Angry,Surprised,Scared,Disgusted", "FaceReader"),
        ("Video Time,Happy,Sad", None),
        ("StudyName,EventSource,Timestamp,Joy", "iMotions"),
        ("Name,EventSource,Timestamp,Joy", None),
        ("Observation id,Subject,Behavior,Behavior type,Start (s),Stop (s)", "BORIS"),
        ("Observation id,Subject,Behavior,Behavior type,Time", "BORIS"),
        ("Time,Media file path,Subject,Behavior,Status", "BORIS"),
        ("Time,Subject,Behavior,Status", None),
        ("Observation id,Subject,Behavior,Time", None),
        ("Time_Relative_hmsf,Behavior,Event_Type", "Observer XT"),
        ("Time,Behavior,Event_Type", None),
        ("Filename,Number of Steps,Second,Rating", "CARMA"),
        ("Second,Rating", None),
    ],
)
def test_column_names_are_a_signature_in_any_container(parse, read, sheet, header, tool):
    names = header.split(",")
    row = [0.5] * len(names)
    text = f"{header}\n{','.join(map(str, row))}\n"
    assert parse(text).tool == parse(sheet([names, row])).tool == tool
    assert read(pl.DataFrame([row], names, orient="row")).tool == tool
    assert parse(text, header="ignore").tool is None
    assert (parse(header).tool, parse(header).blocks) == (tool, [])


@pytest.mark.parametrize(
    "text",
    [
        "Video analysis detailed log\n\nwhen\tHappy\n0\t0.5\n",
        "#Study : Taste\nTimestamp\tJoy\n0\t0.5\n",
        "#INFO\nTimestamp,Joy\n0,0.5\n",
        "Observation id,score\n1,0.5\n",
        "Time of Rating,Rating\n1,0.5\n",
        "scorer,x,y\nann,1.5,2\nbob,3,4\n",
        "1700000000\n1700000004\n1700000008\n",
        "1700000000\n4\n1800000000\n",
        "1700000000\n5\n0.5\n",
        "1700000000,1700000000\n4,4\n0.5,0.5\n",
        "1700000000,1700000001,1700000002\n32,32,32\n1,2,3\n",
        "1700000000\n",
    ],
)
def test_part_of_a_preamble_is_no_signature(parse, text):
    table = parse(text)
    assert (table.tool, table.heading.rate, table.heading.start_time) == (None, None, None)


@pytest.mark.parametrize(
    ("top", "separator"),
    [
        *((top, "\t") for top in (DETAILED, IMOTIONS_OLD)),
        *((top, ",") for top in (IMOTIONS_NEW, BORIS_OLD, CARMA, DEEPLABCUT, "1700000000\n4\n")),
    ],
    ids=range(7),
)
def test_a_tools_file_may_have_no_rows(parse, sheet, top, separator):
    for table in (parse(top), parse(sheet(cells(top, separator)))):
        assert table.blocks == []
        assert pickle.loads(pickle.dumps(table.heading.tool)) == table.heading.tool is not None


def test_py_feat(parse):
    table = parse("FaceScore,AU01,valence,Identity,Identity_12,input,frame\n0.9,0.1,0.2,P,0.3,v.avi,0\n")
    assert roles(table) == {"frame": "frame", "confidence": "FaceScore"}
    assert bookkeeping(table) == ["Identity", "Identity_12", "input"]


def test_facereader_failed_frames_are_missing(parse, sheet):
    rows = "00:00:00.000" + "\tFIND_FAILED" * 3 + "\t\n00:00:00.100\t0.5\t-0.25\tOpen\t\n"
    text = DETAILED + rows + "00:00:00.200" + "\tFIT_FAILED" * 3 + "\t\n"
    by_excel = "".join(";".join([*row, *[""] * 5][:5]) + "\n" for row in cells(text, "\t"))
    for content in (text, by_excel.replace("rate", "rate:"), sheet(cells(text, "\t"))):
        table = parse(content)
        assert (table.tool, roles(table)) == ("FaceReader", {"time": "Video Time"})
        assert table.blocks[0].are_numeric([1, 2, 3]) == [True, True, False]
        assert_array_equal(table.numbers([1, 2]), [[NAN, NAN], [0.5, -0.25], [NAN, NAN]])
        assert "END" not in table.heading.markers


def test_facereader_state_log(parse):
    table = parse(FACEREADER.format("state") + "Video Time\tState\n00:00:00.000\tSad\n00:00:02.000\tEND\n")
    assert table.heading.tool.state_log
    assert (table.text(1), "END" in table.heading.markers) == (["Sad", "END"], True)


def test_facereaders_markers_are_its_own(parse):
    with pytest.raises(InputError, match="'FIT_FAILED' in column 'a' is not a number"):
        parse("t,a\n0,0.5\n1,FIT_FAILED\n").numbers()


def test_imotions(parse, sheet):
    old = parse(IMOTIONS_OLD + "ann\t30\tcamera\t33\t0.5\n")
    assert (old.heading.tool.time_unit, old.heading.tool.interleaved) == ("ms", True)
    assert (roles(old), bookkeeping(old)) == ({"time": "Timestamp"}, ["Name", "Age", "EventSource"])
    text = IMOTIONS_NEW + "1,0.5,1,70.5,,\n2,33.5,,,1,1\n"
    for new in (parse(text), parse(sheet(cells(text, ",")))):
        assert new.names == ["Row", "Timestamp", "EventSource", "Joy", "EventSource_2", "Joy_2"]
        assert bookkeeping(new) == ["Row", "EventSource", "EventSource_2"]
        assert_array_equal(new.numbers([1, 3, 5]), [[0.5, 70.5, NAN], [33.5, NAN, 1]])


@pytest.mark.parametrize("stamp", ["1709543700.000000", "2024-03-04 09:15:00"])
def test_e4(parse, stamp):
    one = parse(f"{stamp}\n4.000000\n0.25\n0.5\n")
    three = parse(f"{stamp}, {stamp}, {stamp}\n32.000000, 32.000000, 32.000000\n-1,2,63\n", header="first")
    beats = parse(f"{stamp}, IBI\n7.5,0.75\n", header="first")
    for table, rate, values in (
        (one, 4, [[0.25], [0.5]]),
        (three, 32, [[-1, 2, 63]]),
        (beats, None, [[7.5, 0.75]]),
    ):
        assert (table.tool, table.heading.start_time, table.heading.rate) == ("Empatica E4", 1709543700, rate)
        assert_array_equal(table.numbers(), values)
    assert (one.named, three.named, beats.names) == (False, False, ["time", "IBI"])


def test_deeplabcut(parse, sheet):
    rows = "0,1.5,2.5,0.9\n1,,,\n"
    merged = sheet(cells(DEEPLABCUT + rows, ","), "B1:D1", "B2:D2")
    for table in (parse(DEEPLABCUT + rows), parse(merged)):
        assert (table.names, bookkeeping(table)) == (
            ["frame", "ear_x", "ear_y", "ear_likelihood"],
            ["ear_likelihood"],
        )
        assert_array_equal(table.numbers(), [[0, 1.5, 2.5, 0.9], [1, NAN, NAN, NAN]])
    two = parse("scorer,n,n\nindividuals,ann,bob\nbodyparts,ear,ear\ncoords,x,x\n0,1.5,2.5\n")
    assert two.names == ["frame", "ann_ear_x", "bob_ear_x"]


def test_boris(parse):
    old = parse(BORIS_OLD + "1.5,v.avi,9,25,,nod,,START\n2.5,v.avi,9,25,,nod,,STOP\n")
    assert roles(old) == {"time": "Time", "status": "Status", "value": "Behavior", "actor": "Subject"}
    assert old.text(7) == ["START", "STOP"]
    header = "Observation id,status,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s)\n"
    found = roles(parse(header + "v,married,ann,nod,STATE,1.5,2.5,1\n"))
    assert (found["time"], found["end"], found["status"]) == ("Start (s)", "Stop (s)", "Behavior type")


def test_observer(parse):
    names = ["Time_Relative_hmsf", "Time_Relative_sf", "Duration_sf", "Observation", "Behavior", "Event_Type"]
    table = parse('"' + '";"'.join(names) + '"\n"00:00:01,500";"1,5";"2,25";"v";"nod";"State start"\n')
    assert list(roles(table).values()) == [names[n] for n in (1, 2, 5, 4, 3)]
    assert_array_equal(table.numbers([1, 2]), [[1.5, 2.25]])


def test_carma_and_darma(parse, sheet):
    text = CARMA + "1,0.5\n2,NaN\n"
    for table in (parse(text), parse(sheet(cells(text, ",")))):
        assert (table.tool, roles(table)) == ("CARMA", {"time": "Second"})
        assert_array_equal(table.numbers(), [[1, 0.5], [2, NAN]])
    for button in ("Button", "B"):
        table = parse(DARMA.format(button) + "0.5,10,-20,0\n")
        assert (table.tool, bookkeeping(table)) == ("DARMA", [button])
        assert_array_equal(table.numbers(), [[0.5, 10, -20, 0]])


def test_the_user_overrules_a_preamble(parse):
    text = CARMA + "1,0.5\n2,1.5\n"
    assert parse(text, header="4").tool == "CARMA"
    elsewhere = parse(text, header="6")
    assert (elsewhere.tool, elsewhere.names) == (None, ["1", "0.5"])
    plain = parse("1700000000\n4\n0.5\n", header="none")
    assert (plain.tool, len(plain.numbers())) == (None, 3)

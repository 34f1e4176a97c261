"""Labels that come as events, in every way of writing them."""

import numpy as np
import pytest

from affstore import InputError

FRAMES = "time,x\n0,5\n1,3\n2,6\n3,2\n4,7\n"
INTERVALS = {
    "header": "start,end,tier,value\n2.5,4,mood,sad\n0,2,mood,glad\n1,2,pain,3\n",
    "no header": "2.5\t4\tmood\tsad\n0\t2\tmood\tglad\n1\t2\tpain\t3\n",
    "onset and offset": "onset,offset,tier,annotation\n2.5,4,mood,sad\n0,2,mood,glad\n1,2,pain,3\n",
    "ELAN": "".join(
        f"{tier}\t\t00:00:0{start:.3f}\t{start}\t00:00:0{end:.3f}\t{end}\t{end - start}\t{value}\n"
        for tier, start, end, value in [("mood", 0, 2, "glad"), ("mood", 2.5, 4, "sad"), ("pain", 1, 2, 3)]
    ),
    "ELAN by column": "Begin Time - msec\tEnd Time - msec\tDuration - msec\tmood\tpain\n"
    "0\t2000\t2000\tglad\t\n1000\t2000\t1000\t\t3\n2500\t4000\t1500\tsad\t\n",
}


@pytest.mark.parametrize("export", INTERVALS)
def test_interval_labels(paired, export):
    assert paired(FRAMES, INTERVALS[export]).values == {
        "mood": ["glad", "glad", None, "sad", None],
        "pain": [None, 3, None, None, None],
    }


def test_background_and_the_longest_label_of_a_unit(paired):
    labels = "start,end,value\n0,0.5,a\n0.5,1.9,b\n2,2.2,a\n"
    found = paired(FRAMES, labels, label="mood", background="none", units=2)
    assert found.values == {"mood": ["b", "none", "none"]}


def test_boris_behaviours_that_overlap_become_dimensions(paired, notes):
    labels = (
        "Observation id,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s)\n"
        "o1,No focal subject,guard,STATE,0,2,2\n"
        "o1,No focal subject,sigh,STATE,1,3,2\no1,cat,sigh,POINT,4,4,\n"
    )
    with pytest.raises(InputError, match=r"line 3: sigh, guard overlap.*--tier-column Behavior"):
        paired(FRAMES, labels)
    found = paired(FRAMES, labels, tier_column="Behavior", background="no")
    assert found.values == {"guard": ["guard"] * 2 + ["no"] * 3, "sigh": ["no", "sigh", "sigh", "no", "no"]}
    assert found.subject is None
    assert "1 event has no duration" in notes.text


def test_intervals_need_timed_features(paired):
    with pytest.raises(InputError, match="--feature-rate"):
        paired(["x", 5, 3, 6, 2, 7], INTERVALS["header"])


def test_intervals_that_miss_the_recording_are_not_taken_for_background(paired, notes):
    features, early_in_ms = "time,x\n0,1\n30,2\n60,3\n", "start,end,value\n200,900,wince\n"
    with pytest.raises(InputError, match="--label-time-unit"):
        paired(features, early_in_ms, background="none")
    assert paired(features, early_in_ms, background="none", align="time").values == {"value": ["none"] * 3}
    assert "before or after all the units" in notes.text


TEN = "time,x\n" + "".join(f"{second},{second * 7 % 5}\n" for second in range(10))
MOOD = [None, "glad", "glad", None, None, "sad", "sad", "sad", None, "glad"]
SPANS = [("glad", 1, 3), ("sad", 5, 8), ("glad", 9, 9.5)]


def rows(template, head=""):
    return head + "".join(template.format(v=v, s=s, e=e, d=e - s, n=n) for n, (v, s, e) in enumerate(SPANS))


BORIS = "Observation id,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s)\n"
FORMS = {
    "start and end": (rows("{s},{e},{v}\n", "start,end,mood\n"), {}),
    "from and to": (rows("x;{s};{e};{v}\n", "coder;from;to;mood\n"), {}),
    "start and duration": (rows("{s},{d},{v}\n", "time,duration,mood\n"), {}),
    "onset and duration": (rows("{s}\t{d}\t{v}\n", "onset\tduration\tmood\n"), {}),
    "a named end": (
        rows("{v},{e},{s}\n", "mood,bis,von\n"),
        {"label_time_column": "von", "end_column": "bis"},
    ),
    "a named duration": (
        rows("{s}000,{d}e3,{v}\n", "at,len,mood\n"),
        {"label_time_column": "at", "duration_column": "len", "label_time_unit": "ms"},
    ),
    "START and STOP": (rows("{s},{v},START\n{e},{v},STOP\n", "time,mood,what\n"), {}),
    "a named status": (
        rows("{e},{v},offset\n{s},{v},onset\n", "time,mood,edge\n"),
        {"status_column": "edge", "label": "mood"},
    ),
    "Observer": (
        rows(
            "{s};{d};o;child;{v};State start\n{e};0;o;child;{v};State stop\n",
            "Time_Relative_sf;Duration_sf;Observation;Subject;Behavior;Event_Type\n",
        ),
        {"label": "mood"},
    ),
    "BORIS": (rows("o,child,{v},STATE,{s},{e},{d}\n", BORIS), {"label": "mood=Behavior"}),
    "Audacity": (rows("{s}\t{e}\t{v}\n"), {"label": "mood"}),
    "the label first": (rows("{v},{s},{e},{d},{n}\n"), {"label": "mood"}),
    "ELAN with a participant and a file": (rows("mood\t01\t{s}\t{e}\t{d}\t{v}\ta.eaf\n"), {}),
    "no header, and a confidence": (rows("{s};{e};{v};1\n"), {"label": "mood=3", "label_time_column": 1}),
    "a log with pauses": (rows("{s},{v}\n{e},\n", "time,mood\n"), {"end_column": "next"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_writing_events_gives_the_same_labels(paired, form):
    text, options = FORMS[form]
    assert paired(TEN, text, **options).values["mood"] == MOOD


def test_elan_and_praat_files(paired):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t * 1000:.0f}"/>' for span in SPANS for t in span[1:]
    )
    annotations = rows(
        '<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{s}" TIME_SLOT_REF2="t{e}">'
        "<ANNOTATION_VALUE>{v}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
    )
    eaf = (
        f'<?xml version="1.0"?><ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds"/><TIME_ORDER>{slots}'
        f'</TIME_ORDER><TIER TIER_ID="mood">{annotations}</TIER></ANNOTATION_DOCUMENT>'
    )
    grid = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n10\n<exists>\n1\n"IntervalTier"\n'
    grid += rows('{s}\n{e}\n"{v}"\n', '"mood"\n0\n10\n3\n')
    assert paired(TEN, eaf).values == paired(TEN, grid).values == {"mood": MOOD}


@pytest.mark.parametrize(
    "text", ["1 sit 1 4\n2 walk 5 8\n", "pain,0,4,3\nfear,4,10,7\n", "0,4,sad,0.9\n4,9,glad,1\n"]
)
def test_a_headerless_file_that_could_mean_two_things_is_refused(paired, text):
    with pytest.raises(InputError, match=r"more than one way.*--end-column"):
        paired(TEN, text)


def test_a_time_and_a_large_rating_are_no_interval(paired):
    text = "".join(f"a,{second},{70 + second % 3}\n" for second in range(10))
    with pytest.raises(InputError, match="does not name its labels"):
        paired(TEN, text)
    assert paired(TEN, text, label="hr=3", label_time_column=2).values["hr"][:4] == [70, 71, 72, 70]


def test_a_label_that_is_called_duration_or_holds_start_and_stop_is_a_label(paired):
    assert paired(FRAMES, "time,duration\n0,3\n1,1\n2,3\n3,2\n4,1\n").values == {"duration": [3, 1, 3, 2, 1]}
    phases = paired(FRAMES, "time,phase\n0,start\n1,start\n2,stop\n3,stop\n4,start\n").values["phase"]
    assert phases == ["start", "start", "stop", "stop", "start"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,a,START\n2,a,STOP\n3,a,START\n", "line 4: a starts, but never stops"),
        ("1,a,START\n2,b,STOP\n", "line 3: b stops, but has not started"),
    ],
)
def test_unpaired_starts_and_stops_are_refused(paired, text, message):
    with pytest.raises(InputError, match=message):
        paired(TEN, "time,act,status\n" + text)


def test_a_log_of_state_changes_lasts_until_the_next_row(paired, notes):
    found = paired(TEN, "time,mood\n0,calm\n1.2,glad\n2.4,calm\n3.3,sad\n8.5,calm\n")
    assert found.values["mood"] == ["calm"] * 2 + ["glad", "calm"] + ["sad"] * 5 + ["calm"]
    assert "log of state changes" in notes.text


def test_sampled_classes_are_not_held_across_a_gap_or_past_the_end(paired):
    found = paired(TEN, "time,mood\n0,a\n1,b\n2,a\n3,b\n4,a\n7,b\n")
    assert found.values["mood"] == ["a", "b", "a", "b", "a", None, None, "b", None, None]


def test_uneven_rows_that_repeat_could_be_either_and_are_refused(paired):
    text = "time,mood\n0,calm\n1.2,calm\n2,sad\n6.5,calm\n9,sad\n"
    with pytest.raises(InputError, match=r"--end-column next.*--align time"):
        paired(TEN, text)
    assert paired(TEN, text, end_column="next").values["mood"] == ["calm"] * 2 + ["sad"] * 5 + [
        "calm"
    ] * 2 + ["sad"]


NUMBERED = "frame,x\n" + "".join(f"{frame},{frame * 7 % 5}\n" for frame in range(1, 11))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("t_start,t_end,y\n1,4,a\n5,10,b\n", {"label_time_unit": "frames"}),
        ("start_frame,end_frame,y\n1,4,a\n5,10,b\n", {}),
        ("start_frame,end_frame,y\n1,5,a\n5,11,b\n", {}),
        ("first,last,y\n1,4,a\n5,10,b\n", {"label_frame_column": "first", "end_column": "last"}),
        ("frame,duration,y\n1,4,a\n5,6,b\n", {}),
        ("frame,y\n1,a\n5,b\n", {"end_column": "next"}),
        ("start,end,y\n1,4,a\n5,10,b\n", {"label_time_unit": "samples"}),
        ("start,end,y\n0,3,a\n4,9,b\n", {"label_time_unit": "samples0"}),
    ],
)
def test_events_in_frames_or_samples(paired, text, options):
    assert paired(NUMBERED, text, **options).values == {"y": ["a"] * 4 + ["b"] * 6}


def test_events_that_may_be_in_frames_name_the_option(paired):
    with pytest.raises(InputError, match="--label-time-unit frames"):
        paired(NUMBERED, "start,end,y\n1,4,a\n5,10,b\n")


def test_one_file_of_samples_serves_every_recording(store, raw, stored):
    signal = [(n * 7 % 5, n * 3 % 4) for n in range(10)]
    folder = raw(
        {"s/rec1.txt": signal, "s/rec2.txt": signal[::-1], "y.txt": "1 sit 1 4\n1 walk 7 10\n2 walk 3 8\n"},
        " ",
    )
    events = {"sequence_column": 1, "label": "act=2", "label_time_column": 3, "end_column": 4}
    files = {"feature_files": "s/rec{sequence}.txt", "label_files": "y.txt", "feature_rate": 2}
    store.ingest(folder, "d", **files, **events, label_time_unit="samples")
    assert stored("1").values == {"act": ["sit"] * 4 + [None] * 2 + ["walk"] * 4}
    assert stored("2").values == {"act": [None] * 2 + ["walk"] * 6 + [None] * 2}
    store.ingest(folder, "seconds", **files, **events, label_time_unit="samples", units=1)
    assert stored("1", "seconds").values == {"act": ["sit", "sit", None, "walk", "walk"]}


@pytest.mark.parametrize("options", [{}, {"sequence_column": "Observation id"}])
def test_one_boris_export_serves_every_recording(store, raw, stored, notes, options):
    events = BORIS + "a,kid,smile,STATE,1,3,2\nb,kid,frown,STATE,0,1,1\nz,kid,frown,STATE,0,1,1\n"
    folder = raw({"f/a.csv": FRAMES, "f/b.csv": FRAMES, "f/c.csv": FRAMES, "e.csv": events})
    store.ingest(
        folder, "d", feature_files="f/{sequence}.csv", label_files="e.csv", background="no", **options
    )
    assert [stored(name).values["behavior"][:3] for name in "abc"] == [
        ["no", "smile", "smile"],
        ["frown", "no", "no"],
        [None] * 3,
    ]
    assert "Skipped the labels of 1 sequence with no features (z)" in notes.text


PATTERNS = {"feature_files": "f/{sequence}.csv", "label_files": "e/{sequence}.csv"}


def coded(raw, folder, **events):
    files = {f"{folder}/f/{name}.csv": FRAMES for name in events}
    return raw(files | {f"{folder}/e/{name}.csv": text for name, text in events.items()}) / folder


def test_a_behaviour_that_never_occurs_is_background_however_the_files_arrive(store, raw, stored):
    events = {
        "a": BORIS + "o,kid,smile,STATE,1,3,2\n",
        "b": BORIS + "o,kid,talk,STATE,0,1,1\n",
        "c": BORIS,
        "d": "",
    }
    options = PATTERNS | {"tier_column": "Behavior", "background": "no"}
    together = store.ingest(coded(raw, "all", **events), "d", **options)
    assert stored("b").values == {"smile": ["no"] * 5, "talk": ["talk"] + ["no"] * 4}
    assert stored("c").values == stored("d").values == {"smile": ["no"] * 5, "talk": ["no"] * 5}
    for name, text in events.items():
        apart = store.ingest(coded(raw, name, **{name: text}), "apart", **(options if name == "a" else {}))
    assert apart["fingerprint"][0] == together["fingerprint"][0]


def test_several_coded_subjects_have_their_own_dimensions_in_every_recording(store, raw, stored):
    both = BORIS + "o,child,smile,STATE,1,3,2\no,parent,smile,STATE,2,5,3\n"
    folder = coded(raw, "x", a=both, b=BORIS + "o,child,smile,STATE,0,1,1\n")
    store.ingest(folder, "d", **PATTERNS, tier_column="Behavior", background="no")
    assert stored("a").values == {
        "child smile": ["no", "smile", "smile", "no", "no"],
        "parent smile": ["no", "no", "smile", "smile", "smile"],
    }
    assert stored("b").values == {"child smile": ["smile"] + ["no"] * 4, "parent smile": ["no"] * 5}


def test_one_coded_subject_a_recording_makes_one_dimension(store, raw, stored):
    one, other = (BORIS + f"o,{name},smile,STATE,1,3,2\n" for name in ("kid1", "kid2"))
    store.ingest(coded(raw, "x", a=one, b=other), "d", **PATTERNS)
    assert list(stored("b").values) == ["behavior"]
    with pytest.raises(InputError, match="it had one coded subject"):
        store.ingest(coded(raw, "y", c=one + "o,mum,smile,STATE,3,4,1\n"), "d")


def test_a_tier_with_no_values_says_when_it_is_on(paired):
    found = paired(FRAMES, "talk\t\t1000\t3000\t2000\t\n", label_time_unit="ms", background="no")
    assert found.values == {"talk": ["no", "talk", "talk", "no", "no"]}


def test_times_alone_say_when_the_named_label_is_on(paired):
    assert paired(FRAMES, "start,end\n1,3\n", label="pain", background="no").values["pain"][:3] == [
        "no",
        "pain",
        "pain",
    ]


def test_an_event_whose_label_is_missing_is_not_background(paired):
    found = paired(FRAMES, "start,end,y\n0,1,a\n1,3,unsure\n", missing="unsure", background="no")
    assert found.values == {"y": ["a", None, None, "no", "no"]}


def test_tiers_that_differ_only_in_case_are_pointed_out(paired, notes):
    paired(FRAMES, "tier,start,end,value\nmood,0,1,a\nMOOD,2,3,b\n")
    assert "differ only in case, and were kept apart: MOOD, mood" in notes.text


def test_the_features_unit_of_time_does_not_shrink_the_events_in_silence(paired):
    features = [("timestamp", "x"), *zip(np.arange(300) * 100 / 3, np.arange(300) * 7 % 5, strict=True)]
    events = "start,end,y\n0,3,calm\n3,10,glad\n"
    with pytest.raises(InputError, match=r"unlikely to be seconds.*--time-unit"):
        paired(features, events)
    with pytest.raises(InputError, match="--label-time-unit"):
        paired(features, events, time_unit="ms")
    assert (
        paired(features, events, time_unit="ms", label_time_unit="s").values["y"]
        == ["calm"] * 90 + ["glad"] * 210
    )


def two_files(store, raw, a, b, **options):
    files = {"f/a.csv": TEN, "f/b.csv": TEN.replace(",0", ",9"), "e/a.csv": a, "e/b.csv": b}
    store.ingest(raw(files), "d", replace=True, **PATTERNS, **options)


def eaf(**tiers):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t}000"/>' for t in range(10))
    text = f'<?xml version="1.0"?><ANNOTATION_DOCUMENT><HEADER/><TIME_ORDER>{slots}</TIME_ORDER>'
    for tier, events in tiers.items():
        text += f'<TIER TIER_ID="{tier}">'
        for start, end, value in events:
            text += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{tier}{start}" TIME_SLOT_REF1="t{start}" '
                f'TIME_SLOT_REF2="t{end}"><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        text += "</TIER>"
    return text + "</ANNOTATION_DOCUMENT>"


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("start\tend\ty\n0\t0.5\t1,2\n1\t2\t1,20\n", {}, ["1,2", "1,20"]),
        ("start;end;y\n0;0.5;1,2\n1;2;1,20\n", {}, ["1,2", "1,20"]),
        (eaf(y=[(0, 1, "1,2"), (1, 2, "1,20")]), {}, ["1,2", "1,20"]),
        ('start,end,y\n0,1,"1,200"\n1,2,950\n', {}, ["1,200", "950"]),
        ('start,end,y\n0,1,"1,200"\n1,2,950\n', {"decimal": "."}, [1200, 950]),
        ("start\tend\ty\n0\t0,5\t1,5\n1\t2\t2\n", {}, [1.5, 2]),
        ("start;end;y\n0;1;1,5\n1;2;2\n", {}, [1.5, 2]),
        ("start;end;y\n0;1;1.5\n1;2;2\n", {}, [1.5, 2]),
    ],
)
def test_a_comma_marks_decimals_only_where_the_file_or_the_user_says_so(paired, text, options, values):
    assert paired(FRAMES, text, **options).values["y"][:2] == values


@pytest.mark.parametrize("text", ["start,end,y\n0,1,{}\n1,2,1\n", "y\n{}\n1\n1\n2\n2\n"])
def test_spellings_of_one_number_do_not_merge_in_silence(paired, notes, text):
    paired(FRAMES, text.format("1"))
    assert "several ways" not in notes.text
    paired(FRAMES, text.format("01"))
    assert "--classes y. First: 01 and 1" in notes.text


@pytest.mark.parametrize(
    ("head", "names"), [("subject,behavior", ["a behavior", "b behavior"]), ("tier,value", ["a", "b"])]
)
def test_a_log_keeps_subjects_and_tiers_apart(paired, head, names):
    found = paired(TEN, f"time,{head}\n0,a,play\n1,b,watch\n3,a,cry\n7,b,hold\n").values
    assert found == {names[0]: ["play"] * 3 + ["cry"] * 7, names[1]: [None] + ["watch"] * 6 + ["hold"] * 3}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("start,length,y\n1,2,a\n5,1,b\n7,1,a\n", {"label": "y"}),
        ("start,length,y\n1,2,a\n5,1,b\n7,1,a\n", {}),
        ("time,y,edge\n1,a,in\n3,a,out\n4,b,in\n8,b,out\n", {}),
        ("1;3.04;0;1\n3;5;1;1\n", {"label": "y=3", "label_time_column": 1}),
        ("time,subject,behavior\n0,a,x\n1,b,y\n3,a,x\n7,b,z\n", {}),
        ("time,y\n0,a\n2,b\n4,a\n", {}),
    ],
)
def test_rows_that_may_not_be_a_log_are_refused(paired, text, options):
    with pytest.raises(InputError, match=r"--end-column next.*--duration-column or --status-column"):
        paired(TEN, text, **options)


def test_a_log_by_frame_names_both_ways_out(paired):
    text = "frame,y\n1,a\n3,b\n8,a\n"
    with pytest.raises(InputError, match=r"--end-column next.*--align frame"):
        paired(NUMBERED, text)
    assert paired(NUMBERED, text, align="frame").values["y"][:3] == ["a", None, "b"]


def test_an_onset_is_a_time_only_if_it_rises(paired):
    assert paired(TEN, "onset,y\n0,a\n2,b\n7,a\n").values == {"y": ["a"] * 2 + ["b"] * 5 + ["a"] * 3}
    assert paired(FRAMES, "onset,y\n0,a\n0,b\n0,a\n1,a\n1,b\n").values["onset"] == [0, 0, 0, 1, 1]


def test_the_files_of_a_kind_are_read_alike(store, raw, stored):
    log = "time,y\n0,a\n2,b\n7,a\n"
    two_files(store, raw, "time,y\n0,b\n", log)
    assert stored("a").values == {"y": ["b"] * 10}
    with pytest.raises(InputError, match="must be read alike"):
        two_files(store, raw, log, "time,y\n0,a\n1,a\n2,b\n3,b\n")


def test_samples_in_a_name_need_their_unit(paired):
    text = "start_sample,end_sample,y\n1,4,a\n5,10,b\n"
    with pytest.raises(InputError, match="--label-time-unit samples"):
        paired(NUMBERED, text)
    assert paired(NUMBERED, text, label_time_unit="samples").values == {"y": ["a"] * 4 + ["b"] * 6}


@pytest.mark.parametrize(
    ("on", "off", "options"),
    [
        ("on", "off", {}),
        ("Started", "Stopped", {"label": "mood"}),
        ("1", "0", {"status_column": "state"}),
        ("TRUE", "FALSE", {"status_column": "state"}),
    ],
)
def test_starts_and_stops_in_other_words(paired, on, off, options):
    text = rows(f"{{s}},{{v}},{on}\n{{e}},{{v}},{off}\n", "time,mood,state\n")
    assert paired(TEN, text, **options).values == {"mood": MOOD}


def test_on_and_off_that_do_not_take_turns_are_classes(paired):
    found = paired(FRAMES, "time,y,light\n0,a,on\n1,a,on\n2,a,off\n3,b,off\n4,b,on\n")
    assert found.values["light"] == ["on", "on", "off", "off", "on"]


@pytest.mark.parametrize("status", ["", "EVENT"])
def test_an_odd_status_is_an_error_at_its_line(paired, status):
    with pytest.raises(InputError, match=r"line 4: the status is .* Write START, STOP or POINT"):
        paired(TEN, f"time,y,status\n1,a,START\n3,a,STOP\n4,b,{status}\n", label="y")


def test_a_status_alone_says_when_the_named_label_is_on(paired):
    found = paired(FRAMES, "time,status\n1,START\n3,STOP\n", label="smile", background="no")
    assert found.values == {"smile": ["no", "smile", "smile", "no", "no"]}


def test_a_stop_may_say_less_than_its_start_if_it_fits_only_one(paired):
    head = "time,y,force,status\n1,a,2,START\n"
    assert paired(FRAMES, head + "3,a,,STOP\n").values["force"] == [None, 2, 2, None, None]
    with pytest.raises(InputError, match="several have started"):
        paired(FRAMES, head + "2,a,3,START\n3,a,,STOP\n4,a,,STOP\n")


def test_praats_table_is_in_seconds(paired):
    assert paired(TEN, rows("{s},mood,{v},{e}\n", "tmin,tier,text,tmax\n")).values == {"mood": MOOD}


def test_t_with_a_unit_is_a_time_only_as_two_words(paired):
    assert paired("t_min,x\n0,5\n1,3\n", "y\n0\n1\n").time == [0, 60]
    assert paired("tmin,x\n0,5\n1,3\n", "y\n0\n1\n").time == [None, None]


def test_elans_second_time_is_an_end_only_if_it_cannot_be_a_duration(store, raw, stored):
    doubtful = "mood\t\t1.0\t2.0\tglad\n"
    with pytest.raises(InputError, match="--end-column 4 or --duration-column 4"):
        two_files(store, raw, doubtful, doubtful)
    two_files(store, raw, doubtful, rows("mood\t\t{s}\t{e}\t{v}\n"))
    assert (stored("a").values["mood"][:3], stored("b").values["mood"]) == ([None, "glad", None], MOOD)


@pytest.mark.parametrize(("time", "option"), [("{d}", "duration_column"), ("{e}", "end_column")])
def test_an_option_says_what_elans_second_time_is(paired, time, option):
    assert paired(TEN, rows(f"mood\t\t{{s}}\t{time}\t{{v}}\n"), **{option: 4}).values == {"mood": MOOD}


def test_a_value_that_equals_the_duration_is_refused(paired):
    text = "pain\t\t1.0\t3.0\t2\n"
    with pytest.raises(InputError, match="more than one way"):
        paired(FRAMES, text)
    found = paired(FRAMES, text, label_time_column=3, end_column=4, tier_column=1)
    assert found.values == {"pain": [None, 2, 2, None, None]}


@pytest.mark.parametrize("cell", ["", "8..0"])
def test_a_bad_time_in_a_headerless_file_is_named(paired, cell):
    text = rows("mood\t\t{s}\t{e}\t{d}\t{v}\n").replace("\t8\t", f"\t{cell}\t")
    with pytest.raises(InputError, match="line 2: column 4 should hold a time"):
        paired(TEN, text)


def test_an_empty_annotation_is_no_class_where_another_file_has_values(store, raw, stored):
    two_files(store, raw, eaf(pain=[(1, 3, "")]), eaf(pain=[(1, 3, 2)]), background="0")
    assert [stored(name).values["pain"][:3] for name in "ab"] == [[0, None, None], [0, 2, 2]]


def test_an_empty_tier_is_nothing_without_a_background(paired):
    text = eaf(mood=[(1, 3, "glad")], laugh=[])
    assert list(paired(FRAMES, text).values) == ["mood"]


@pytest.mark.parametrize("others", [{}, {"mood": [(1, 3, "glad")]}])
def test_an_empty_tier_is_a_dimension_under_a_background(paired, others):
    assert paired(FRAMES, eaf(laugh=[], **others), background="none").values["laugh"] == ["none"] * 5


@pytest.mark.parametrize(
    ("label", "values"),
    [("Start", {"Start": [7, 0]}), ("joy=joy_r2", {"joy": [2, 4]}), ("joy=joy_r*", {"joy": [1.5, 2]})],
)
def test_label_picks_renames_and_fuses_tiers(paired, label, values):
    text = eaf(Start=[(0, 1, 7)], joy_r1=[(0, 1, 1)], joy_r2=[(0, 1, 2), (1, 2, 4)])
    assert paired("time,x\n0,5\n1,3\n", text, label=label, background="0", levels="mean").values == values


def test_every_column_of_events_is_a_dimension_or_is_named(paired, notes):
    found = paired(FRAMES, "start,end,label,value,comment\n0,1,smile,0.8,hm\n1,2,cry,0.3,\n")
    assert {name: trace[0] for name, trace in found.values.items()} == {"label": "smile", "value": 0.8}
    assert "Left out of the events' labels: comment" in notes.text


@pytest.mark.parametrize("who", ["participant", "actor"])
def test_whoever_acts_is_kept_apart(paired, who):
    found = paired(FRAMES, f"start,end,{who},code\n0,1,child,smile\n1,2,parent,smile\n")
    assert [found.values[f"{name} code"][0] for name in ("child", "parent")] == ["smile", None]


def test_a_named_rating_is_never_an_end(paired):
    found = paired(TEN, "time,joy,fear\n0,0.5,0.1\n4,5.5,0.3\n8,12,0.2\n")
    assert found.values["joy"] == [0.5] * 4 + [5.5] * 4 + [12] * 2


def test_an_event_with_no_end_is_refused_unless_it_is_a_point(paired):
    with pytest.raises(InputError, match="line 3: the event has no end"):
        paired(FRAMES, "start,end,y\n0,1,a\n2,NA,b\n", background="no")
    found = paired(FRAMES, BORIS + "o,kid,a,STATE,0,1,1\no,kid,b,POINT,2,NA,NA\n", background="no")
    assert found.values == {"behavior": ["a"] + ["no"] * 4}


def test_a_dataset_remembers_that_its_labels_are_logs(store, raw, stored):
    store.ingest(coded(raw, "x", a="time,mood\n0,calm\n0.3,glad\n2.5,calm\n3,sad\n"), "d", **PATTERNS)
    store.ingest(coded(raw, "y", b="time,mood\n0,sad\n1,calm\n"), "d")
    assert stored("b").values == {"mood": ["sad"] + ["calm"] * 4}

"""The corpora whose folders are understood as they come.

They follow public loader code, and have not been run on licensed copies.
"""

from dataclasses import replace

from affstore.formats.dialect import Dialect
from affstore.ingest.description import Files, Layout, Reading

NO_HEADER = Dialect(header="none")

# AVEC 2011 and 2012. The * after the split also takes the s of "tests".
_RECORDING = "{split:train|devel|test}*{number:digits}"
_DIMENSIONS = ("arousal", "expectancy", "power", "valence")
_FRAME_LABELS = Reading(NO_HEADER, row_per_frame=True)
_VIDEO = Files(
    "features",
    (
        "*{split:train|devel|test}*video*{number:digits}.*",
        f"*video*{_RECORDING}.*",
        f"*video*/**/*{_RECORDING}.*",
        f"*video*/**/*{_RECORDING}*.*",
    ),
    Reading(rate=49.979, row_per_frame=True),
    set="video",
    modality="video",
)
_TIMINGS = (
    Files("timings", ("{split:train|devel|test}*_transcript{number:digits}.txt",), modality="audio"),
    Files(
        "timings",
        ("{split:train|devel|test}*_wordTimings{number:digits}.txt",),
        modality="audio",
        fallback=True,
    ),
)
# openSMILE's frameTime counts from the start of each word, so it is no clock.
_WORDS = Reading(exclude=("frameTime", "frameIndex", *_DIMENSIONS))
_AUDIO = Files(
    "features", (f"*{_RECORDING}.arff", f"*{_RECORDING}*.arff"), _WORDS, set="audio", modality="audio"
)

AVEC_2011 = Layout(
    "avec2011",
    (
        Files(
            "labels",
            (f"audio_labels_{_RECORDING}_{{dimension}}.dat",),
            Reading(NO_HEADER),
            modality="audio",
        ),
        Files(
            "labels",
            (f"video_labels_{_RECORDING}_{{dimension}}.dat",),
            _FRAME_LABELS,
            modality="video",
        ),
        *_TIMINGS,
        # Any ARFF is audio if it says so, or else if it does not say that it is video.
        replace(
            _AUDIO,
            patterns=("*{split:train|devel|test}*audio*{number:digits}.arff", f"audio/**/*{_RECORDING}.arff"),
        ),
        _VIDEO,
        _AUDIO,
    ),
    signs=(
        f"{{modality:audio|video}}_labels_{_RECORDING}_*.dat",
        "{split:train|devel|tests}_audio{number:digits}.arff",
    ),
    sequence="{split}{number:0>3}",
    levels={"*": "as-is:0,1"},
)

AVEC_2012 = Layout(
    "avec2012",
    (
        Files(
            "labels",
            (f"labels_continuous_{_RECORDING}_{{dimension}}.dat",),
            _FRAME_LABELS,
            modality="video",
        ),
        *_TIMINGS,
        Files(
            "features",
            ("{split:train|devel|test}*_words{number:digits}.arff",),
            # The third column is the word's duration.
            replace(_WORDS, labels=_DIMENSIONS, exclude=(*_WORDS.exclude, "3")),
            set="audio",
            modality="audio",
        ),
        _VIDEO,
    ),
    signs=(
        f"labels_continuous_{_RECORDING}_*.dat",
        "{split:train|devel|tests}_words{number:digits}.arff",
    ),
    sequence="{split}{number:0>3}",
    levels={"*": "mean"},
    zeros_withheld=True,
)

_FRAME = "{subject}/{sequence}/{sequence}{frame:digits}"

UNBC = Layout(
    "unbc",
    (
        Files(
            "features",
            (f"{_FRAME}_aam.txt",),
            Reading(frame_content="points"),
            set="landmarks",
        ),
        Files("labels", (f"PSPI/{_FRAME}_facs.txt",), Reading(labels=("pain=1",))),
        Files(
            "labels",
            (f"FACS/{_FRAME}_facs.txt",),
            Reading(labels=("pain=1",), frame_content="action units"),
            fallback=True,
        ),
    ),
    signs=(f"{_FRAME}_aam.txt", f"{{kind:PSPI|FACS}}/{_FRAME}_facs.txt"),
    levels={"*": "0"},
)

RECOLA = Layout(
    "recola",
    (
        Files("labels", ("emotional_behaviour/{dimension}/{subject}.csv",)),
        *(
            Files(
                "features",
                (f"RECOLA-{folder}*features/{{subject}}.*",),
                Reading(time_first=True),
                set=folder.lower(),
            )
            for folder in ("Audio", "Video", "Biosignals")
        ),
    ),
    signs=("emotional_behaviour/*/P*.csv", "RECOLA-*features/P*.arff"),
    sequence="{subject}",
    levels={"*": "mean"},
)

_PART = "{split:train|dev|test}_{number:digits}"
_RATED = "{dimension:arousal|valence}"

AVEC_2016 = Layout(
    "avec2016",
    (
        Files("labels", (f"ratings_gold_standard/{_RATED}/{_PART}.*", f"gs_1/{_RATED}/{_PART}.*")),
        Files("labels", (f"*individual/{_RATED}/{_PART}.*",), fallback=True),
        # 2016 has features with a window chosen for each dimension.
        Files(
            "features",
            (f"features_{{set}}/{{window:arousal|valence}}/{_PART}.*",),
            set="{set}_{window}",
        ),
        Files("features", (f"features_{{set}}/{_PART}.*",)),
        Files(
            "features",
            (f"features/{{kind:audio|video|physio}}/{{set}}/{_PART}.*",),
            set="{kind}_{set}",
        ),
    ),
    signs=(f"{{kind:ratings_gold_standard|ratings_individual|gs_1}}/{_RATED}/{_PART}.*",),
    sequence="{split}_{number}",
    levels={"*": "mean"},
)

_CHAT = "{split:Train|Devel|Test}_{number}.csv"

SEWA = Layout(
    "sewa",
    (
        Files(
            "labels",
            (f"labels/{_CHAT}",),
            Reading(names=("name", "timestamp", "arousal", "valence", "liking"), time_unit="s"),
        ),
        # Turn files hold start and end times, not features.
        Files("skipped", (f"*turns/{_CHAT}",)),
        Files("features", (f"{{set}}/{_CHAT}",), Reading(names=("name", "timestamp"), time_unit="s")),
    ),
    signs=(
        "labels/{split:Train|Devel}_{number:digits}.csv",
        "{split:Train|Devel|Test}_{culture:DE|HU|CN}_{number:digits}.csv",
    ),
    sequence="{split}_{number}",
    levels={"*": "mean"},
    units="labels",
    unlabelled_units="0.1",
)

_MILLISECONDS = Reading(time_unit="ms")

MUSE = Layout(
    "muse",
    (
        Files("labels", ("label_segments/{dimension}/{sequence}.csv",), _MILLISECONDS),
        Files(
            "features",
            (
                "feature_segments/{set}/{sequence}.csv",
                "feature_segments/label_aligned/{set}/{sequence}.csv",
            ),
            _MILLISECONDS,
        ),
    ),
    signs=("feature_segments/label_aligned/*/*.csv", "feature_segments/*/*.csv"),
    units="labels",
    partition_file="metadata/partition.csv",
    zeros_withheld=True,
)

MUSE_HUMOR = Layout(
    "muse-humor",
    (
        Files(
            "labels",
            ("label_segments/**/{subject}/{sequence}.csv",),
            replace(_MILLISECONDS, labels=("humor=last",)),
        ),
        Files("features", ("feature_segments/{set}/{subject}/{sequence}.csv",), _MILLISECONDS),
    ),
    signs=("feature_segments/*/*/*.csv",),
    levels={"*": "as-is:0,1"},
    units="labels",
    unlabelled_units="2",
    partition_file="metadata/partition.csv",
)

_CLIP = "{split:Train|Validation}_Set/{sequence}.txt"
_EXPRESSIONS = ("Neutral", "Anger", "Disgust", "Fear", "Happiness", "Sadness", "Surprise", "Other")

AFF_WILD_2 = Layout(
    "affwild2",
    (
        Files("labels", (f"VA_*/{_CLIP}",), Reading(missing=("-5",), row_per_frame=True)),
        Files(
            "labels",
            (f"EXPR_*/{_CLIP}",),
            # The header lists the classes, above one column of their numbers.
            Reading(
                Dialect(header="ignore"),
                labels=("expression=1",),
                missing=("-1",),
                row_per_frame=True,
                class_names=_EXPRESSIONS,
            ),
        ),
        Files("labels", (f"AU_*/{_CLIP}",), Reading(missing=("-1",), row_per_frame=True)),
    ),
    signs=(f"{{task:VA|EXPR|AU}}_*/{_CLIP}",),
    levels={"valence": "mean", "arousal": "mean", "expression": "as-is", "*": "as-is:0,1"},
)

LAYOUTS = {
    layout.name: layout
    for layout in (AVEC_2012, AVEC_2011, UNBC, RECOLA, AVEC_2016, SEWA, MUSE, MUSE_HUMOR, AFF_WILD_2)
}
ALIASES = {
    "avec2015": "avec2016",
    "avec2018-ges": "avec2016",
    "avec2017": "sewa",
    "avec2018-ces": "sewa",
    "avec2019": "sewa",
    "aff-wild2": "affwild2",
}

"""The corpora whose folders are understood as they come.

They follow public loader code, and have not been run on licensed copies.
"""

from dataclasses import dataclass, field, replace

from affstore.errors import OptionError
from affstore.ingest.spec import FileSpec


@dataclass
class Layout:
    name: str
    # A file belongs to the first kind and pattern that it matches.
    files: tuple[FileSpec, ...] = ()
    # Any one of these patterns tells that a folder has this layout. The surest comes first.
    signs: tuple[str, ...] = ()
    # The sequence's name, made of the patterns' names.
    sequence: str = "{sequence}"
    # Level rules by dimension, where "*" stands for any.
    levels: dict[str, str] = field(default_factory=dict)
    # What the units are, and what they are for a sequence with no labels.
    units: str = "features"
    unlabelled_units: str = "features"
    # A table whose first column is a sequence or subject and whose last is its split.
    partition_file: str | None = None
    # The test split has zeros in place of its withheld labels.
    zeros_withheld: bool = False

    def __post_init__(self) -> None:
        self.files = tuple(replace(kind, layout=self.name) for kind in self.files)


# Tables, or the user's own patterns.
NO_LAYOUT = Layout("table")

# AVEC 2011 and 2012. The * after the split also takes the s of "tests".
_RECORDING = "{split:train|devel|test}*{number:digits}"
_DIMENSIONS = ("arousal", "expectancy", "power", "valence")
_VIDEO = FileSpec(
    "features",
    (
        "*{split:train|devel|test}*video*{number:digits}.*",
        f"*video*{_RECORDING}.*",
        f"*video*/**/*{_RECORDING}.*",
        f"*video*/**/*{_RECORDING}*.*",
    ),
    rate=49.979,
    row_per_frame=True,
    set="video",
    modality="video",
)
_TIMINGS = (
    FileSpec("timings", ("{split:train|devel|test}*_transcript{number:digits}.txt",), modality="audio"),
    FileSpec(
        "timings",
        ("{split:train|devel|test}*_wordTimings{number:digits}.txt",),
        modality="audio",
        fallback=True,
    ),
)
# openSMILE's frameTime counts from the start of each word, so it is no clock.
_NOT_FEATURES = ("frameTime", "frameIndex", *_DIMENSIONS)
_AUDIO = FileSpec(
    "features",
    (f"*{_RECORDING}.arff", f"*{_RECORDING}*.arff"),
    exclude=_NOT_FEATURES,
    set="audio",
    modality="audio",
)

AVEC_2011 = Layout(
    "avec2011",
    (
        FileSpec(
            "labels",
            (f"audio_labels_{_RECORDING}_{{dimension}}.dat",),
            header="none",
            modality="audio",
        ),
        FileSpec(
            "labels",
            (f"video_labels_{_RECORDING}_{{dimension}}.dat",),
            header="none",
            row_per_frame=True,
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
        FileSpec(
            "labels",
            (f"labels_continuous_{_RECORDING}_{{dimension}}.dat",),
            header="none",
            row_per_frame=True,
            modality="video",
        ),
        *_TIMINGS,
        FileSpec(
            "features",
            ("{split:train|devel|test}*_words{number:digits}.arff",),
            # The third column is the word's duration.
            exclude=(*_NOT_FEATURES, "3"),
            label_columns=_DIMENSIONS,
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
        FileSpec(
            "features",
            (f"{_FRAME}_aam.txt",),
            frame_content="points",
            set="landmarks",
        ),
        FileSpec("labels", (f"PSPI/{_FRAME}_facs.txt",), label_columns=("pain=1",)),
        FileSpec(
            "labels",
            (f"FACS/{_FRAME}_facs.txt",),
            label_columns=("pain=1",),
            frame_content="action units",
            fallback=True,
        ),
    ),
    signs=(f"{_FRAME}_aam.txt", f"{{kind:PSPI|FACS}}/{_FRAME}_facs.txt"),
    levels={"*": "0"},
)

RECOLA = Layout(
    "recola",
    (
        FileSpec("labels", ("emotional_behaviour/{dimension}/{subject}.csv",)),
        *(
            FileSpec(
                "features",
                (f"RECOLA-{folder}*features/{{subject}}.*",),
                time_first=True,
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
        FileSpec("labels", (f"ratings_gold_standard/{_RATED}/{_PART}.*", f"gs_1/{_RATED}/{_PART}.*")),
        FileSpec("labels", (f"*individual/{_RATED}/{_PART}.*",), fallback=True),
        # 2016 has features with a window chosen for each dimension.
        FileSpec(
            "features",
            (f"features_{{set}}/{{window:arousal|valence}}/{_PART}.*",),
            set="{set}_{window}",
        ),
        FileSpec("features", (f"features_{{set}}/{_PART}.*",)),
        FileSpec(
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
        FileSpec(
            "labels",
            (f"labels/{_CHAT}",),
            names=("name", "timestamp", "arousal", "valence", "liking"),
            time_unit="s",
        ),
        # Turn files hold start and end times, not features.
        FileSpec("skipped", (f"*turns/{_CHAT}",)),
        FileSpec("features", (f"{{set}}/{_CHAT}",), names=("name", "timestamp"), time_unit="s"),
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

MUSE = Layout(
    "muse",
    (
        FileSpec("labels", ("label_segments/{dimension}/{sequence}.csv",), time_unit="ms"),
        FileSpec(
            "features",
            (
                "feature_segments/{set}/{sequence}.csv",
                "feature_segments/label_aligned/{set}/{sequence}.csv",
            ),
            time_unit="ms",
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
        FileSpec(
            "labels",
            ("label_segments/**/{subject}/{sequence}.csv",),
            time_unit="ms",
            label_columns=("humor=last",),
        ),
        FileSpec("features", ("feature_segments/{set}/{subject}/{sequence}.csv",), time_unit="ms"),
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
        FileSpec("labels", (f"VA_*/{_CLIP}",), label_missing=("-5",), row_per_frame=True),
        FileSpec(
            "labels",
            (f"EXPR_*/{_CLIP}",),
            # The header lists the classes, above one column of their numbers.
            header="ignore",
            label_columns=("expression=1",),
            label_missing=("-1",),
            row_per_frame=True,
            class_names=_EXPRESSIONS,
        ),
        FileSpec("labels", (f"AU_*/{_CLIP}",), label_missing=("-1",), row_per_frame=True),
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


def layout_named(name: str) -> Layout:
    known = {**LAYOUTS, NO_LAYOUT.name: NO_LAYOUT}
    name = ALIASES.get(name.lower(), name.lower())
    if name not in known:
        raise OptionError(f"No layout {name!r}. The layouts are: {', '.join([*known, *ALIASES])}.")
    return known[name]

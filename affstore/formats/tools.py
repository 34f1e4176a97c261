"""What each tool's columns mean. `signatures` says when a table is a tool's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Tool:
    """A tool's conventions. Every column name in it is normalised."""

    name: str
    # For each role, the columns that may play it. The first that is present does.
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    time_unit: str | None = None
    # Globs for the columns that are never features or labels.
    bookkeeping: tuple[str, ...] = ()
    # Columns that are named like labels, but are the tool's measurements.
    estimates: tuple[str, ...] = ()
    # Text that means missing or unlabelled.
    markers: tuple[str, ...] = ()
    # Several sensors write the rows, which may be a little out of time order.
    interleaved: bool = False
    # A row lasts until the next.
    state_log: bool = False


# It has no time unit: most files are in seconds, but some with the same columns are in milliseconds.
OPENFACE = Tool(
    "OpenFace",
    {
        "time": ("timestamp",),
        "frame": ("frame",),
        "face": ("faceid", "face"),
        "confidence": ("confidence",),
        "success": ("success",),
    },
)

PY_FEAT = Tool(
    "py-feat",
    {"frame": ("frame",), "confidence": ("facescore",)},
    bookkeeping=("input", "approxtime", "identity", "identity[0-9]*"),
    estimates=("valence", "arousal"),
)

FACEREADER = Tool(
    "FaceReader",
    {"time": ("videotime",)},
    time_unit="s",
    bookkeeping=("participantname", "analysisindex"),
    estimates=("valence", "arousal"),
    markers=("FIT_FAILED", "FIND_FAILED", "NotAnalyzed"),
)
FACEREADER_STATES = replace(FACEREADER, markers=(*FACEREADER.markers, "END"), state_log=True)

IMOTIONS = Tool(
    "iMotions",
    {"time": ("timestamp",)},
    time_unit="ms",
    bookkeeping=(
        *("name", "age", "gender", "group", "respondent*", "studyname", "exportdate"),
        *("stimulusname", "sourcestimuliname", "stimtype", "slidetype", "slideevent", "duration"),
        *("collectionphase", "eventsource*"),
        *("row", "rownumber", "samplenumber*", "frameno", "frameindex", "nooffaces", "numberoffaces"),
        *("fixationseq", "fixationindex*", "saccadeseq", "saccadeindex*"),
        *("mediatime", "frametime", "*timesignal", "timestamp?*", "?*timestamp*"),
        *("fixationstart", "fixationend", "saccadestart", "saccadeend"),
    ),
    estimates=("valence", "arousal", "engagement", "attention"),
    interleaved=True,
)

E4 = Tool("Empatica E4")
E4_BEATS = replace(E4, roles={"time": ("time",)}, time_unit="s")

DEEPLABCUT = Tool("DeepLabCut", {"frame": ("frame",)}, bookkeeping=("*likelihood",))

BORIS_TABULAR = Tool(
    "BORIS",
    {
        "time": ("time",),
        "status": ("behaviortype", "status"),
        "value": ("behavior",),
        "actor": ("subject",),
        "recording": ("observationid",),
    },
    time_unit="s",
    bookkeeping=(
        *("observationdate", "observationtype", "observationduration*", "observationinterval*"),
        *("description", "source", "media*", "fps*", "image*", "comment*"),
        *("totallength", "totalduration", "codingduration", "timeoffsets", "durations"),
    ),
)
# Here a column called Status can only be one of the study's own variables.
BORIS_AGGREGATED = replace(
    BORIS_TABULAR,
    roles={**BORIS_TABULAR.roles, "time": ("starts",), "end": ("stops",), "status": ("behaviortype",)},
)

OBSERVER = Tool(
    "Observer XT",
    {
        "time": ("timerelativesf", "timerelativehmsf"),
        "duration": ("durationsf", "durationhmsf"),
        "status": ("eventtype",),
        "value": ("behavior",),
        "actor": ("subject",),
        "recording": ("observation",),
    },
    time_unit="s",
    bookkeeping=(
        *("datetimeabsolute*", "datedmy", "datemdy", "dateymd", "timeabsolute*", "timerelative*"),
        *("durationhms*", "resultcontainer", "eventlog", "comment"),
    ),
)

CARMA = Tool(
    "CARMA",
    {"time": ("second",)},
    time_unit="s",
    bookkeeping=(
        *("filename", "lowerlabel", "upperlabel"),
        *("minimumvalue", "midpointvalue", "maximumvalue", "numberofsteps"),
    ),
)
DARMA = Tool("DARMA", {"time": ("second",)}, time_unit="s", bookkeeping=("button", "b"))

ELAN = Tool(
    "ELAN", {"tier": ("tier",), "time": ("start",), "end": ("end",), "value": ("value",)}, time_unit="s"
)
PRAAT = replace(ELAN, name="Praat")

"""Raw files in, checked sequences out.

`options` and the dataset's `memory` of its `spec` make a `plan` of files, which `discovery` finds and pairs.
The `reader` turns each file into `streams`: `columns`, `features` and `event_columns` say what its columns
are, and `grouping`, `clocks`, `labels` and `events` what its rows are. `alignment` lines the streams up,
which gives each unit its `windows` of rows. `summaries` makes features of those, and `sequences` builds what
is stored. The paths and the `sequence_table` may add `sequence_labels`. `screening`, `likeness` and `checks`
judge the whole before `pipeline` commits it.
Sequences that come as a file for each frame are read by `frame_files`, and sound and video by `recordings`.
"""

from affstore.ingest.likeness import unlike_features
from affstore.ingest.memory import time_columns
from affstore.ingest.pipeline import ingest, read_features

__all__ = ["ingest", "read_features", "time_columns", "unlike_features"]

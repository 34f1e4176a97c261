"""UA of the papers' systems and of `auto` on six real tasks, with --cv 5.

    python benchmarks/accuracy.py DATA

DATA holds the folders ceap-360vr, pad-game, face-grammar and gesture-phase; docs/benchmarks.md gives their
sources. Gesture phases, which have five levels, are shown apart.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from affstore import Store

EXPRESSIONS = ("affirmative", "negative", "doubt_question")
TASKS = [
    ("ceap", "arousal"),
    ("ceap", "valence"),
    ("pad", "arousal"),
    *(("face " + name, name) for name in EXPRESSIONS),
]


def ingest(store: Store, data: Path) -> None:
    store.ingest(data / "ceap-360vr/ceap.csv", "ceap", label=["arousal", "valence"])
    store.ingest(
        data / "pad-game/Arousal",
        "pad",
        feature_files="Traces_Perceptor_{round}_{subject}.txt",
        label_files="Traces_Arousal_{round}_{subject}.txt",
        label="arousal",
        separator="_",
        trim=1,
        levels="sequence-mean",
    )
    for name in EXPRESSIONS:
        files = {
            "feature_files": f"datapoints/{{subject}}_{name}.txt",
            "label_files": f"targets/{{subject}}_{name}.txt",
        }
        store.ingest(data / "face-grammar", f"face {name}", label=name, header="ignore", **files)
    store.ingest(
        data / "gesture-phase", "gesture", feature_files="processed/{subject:1}{story}_va3.csv", label="Phase"
    )


def scores(store: Store, dataset: str, dimension: str) -> list[float]:
    papers, start = store.train(dataset, dimension=dimension, cv=5), time.perf_counter()
    auto = store.train(dataset, dimension=dimension, cv=5, system="auto")
    row = [*(100 * papers["ua"]), 100 * auto["ua"][0], time.perf_counter() - start]
    show(dataset if dimension in dataset else f"{dataset} {dimension}", row)
    return row


def show(name: str, row: list[float]) -> None:
    print(
        "|",
        " | ".join(
            [name, *(f"{value:.1f}" for value in row[:5]), f"{row[4] - max(row[:4]):+.1f}", f"{row[5]:.0f} s"]
        ),
        "|",
        flush=True,
    )


def main(data: Path) -> None:
    with TemporaryDirectory() as folder:
        store = Store(folder)
        ingest(store, data)
        print("| task | one-stage | a | b | c | auto | against the best | auto's time |\n" + "|---" * 8 + "|")
        show("mean of the six", np.mean([scores(store, *task) for task in TASKS], axis=0).tolist())
        scores(store, "gesture", "Phase")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)

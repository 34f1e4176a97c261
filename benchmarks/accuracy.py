"""The papers' systems, `auto` and a rival on real tasks, with --cv 5: UA for levels, and CCC for values.

    python benchmarks/accuracy.py DATA

DATA holds the folders ceap-360vr, pad-game, face-grammar and gesture-phase; docs/benchmarks.md gives their
sources. Gesture phases, which have five levels, are shown apart.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import balanced_accuracy_score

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


def rival(store: Store, dataset: str, dimension: str, target: str, scale_by: str | None) -> float:
    """Rolling statistics and LightGBM, on the same folds, as a researcher would write it."""
    data = store.arrays(dataset, dimension, as_frame=True)
    frame = data.features.to_pandas()
    features = frame[data.feature_names]
    if scale_by:
        own = features.groupby(frame[scale_by])
        features = (features - own.transform("mean")) / own.transform("std").replace(0, 1)
    windows = [features.groupby(frame["sequence"]).rolling(n, 1, center=True) for n in (5, 17, 65)]
    summaries = [one.droplevel(0) for window in windows for one in (window.mean(), window.std())]
    table = pd.concat([features, *summaries], axis=1).to_numpy()
    query = "select value from labels where dataset = ? and dimension = ? order by sequence, unit"
    truth = data.levels if target == "level" else store.sql(query, [dataset, dimension])["value"].to_numpy()
    folds, predicted = np.unique(frame["subject"], return_inverse=True)[1] % 5, np.empty_like(truth)
    settings = {"colsample_bytree": 0.3, "max_bin": 63, "random_state": 0, "n_jobs": 1, "verbosity": -1}
    for fold in np.unique(folds):
        train, held_out = folds != fold, folds == fold
        model = LGBMRegressor(**settings)
        if target == "level":
            model = LGBMClassifier(class_weight="balanced", **settings)
        found = model.fit(table[train], truth[train]).predict(table[held_out])
        if target == "value":  # CCC punishes answers that vary too little
            found = truth[train].mean() + (found - found.mean()) * truth[train].std() / found.std()
        predicted[held_out] = found
    if target == "level":
        return balanced_accuracy_score(truth, predicted)
    spread = truth.var() + predicted.var() + (truth.mean() - predicted.mean()) ** 2
    return 2 * np.cov(truth, predicted, ddof=0)[0, 1] / spread


def scores(store: Store, dataset: str, dimension: str, target: str) -> list[float]:
    options = {"dimension": dimension, "target": target, "cv": 5, "track": False}
    score = "ua" if target == "level" else "ccc"
    papers, start = store.train(dataset, **options)[score], time.perf_counter()
    auto, seconds = store.train(dataset, system="auto", **options)[score][0], time.perf_counter() - start
    rivals = [rival(store, dataset, dimension, target, scale_by) for scale_by in (None, "subject")]
    row = [*papers, *rivals, auto, seconds]
    show(dataset if dimension in dataset else f"{dataset} {dimension}", row, target)
    return row


def show(name: str, row: list[float], target: str) -> None:
    cells = [f"{100 * value:.1f}" if target == "level" else f"{value:.3f}" for value in row[:-1]]
    print("|", " | ".join([name, *cells, f"{row[-1]:.0f} s"]), "|", flush=True)


def main(data: Path) -> None:
    with TemporaryDirectory() as folder:
        store = Store(folder)
        ingest(store, data)
        print("| task | one-stage | a | b | c | rival | rival, scaled by subject | auto | auto's time |")
        print("|---" * 9 + "|")
        for target, tasks in (("level", TASKS), ("value", TASKS[:2])):
            show("mean", np.mean([scores(store, *task, target) for task in tasks], axis=0).tolist(), target)
        scores(store, "gesture", "Phase", "level")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)

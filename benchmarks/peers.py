"""What an expert would write instead of using affstore. Each function is run as a whole process."""

import json
import sys
from pathlib import Path

import numpy as np

KS = range(2, 21)


def sweep(folder: str, settings: str) -> None:
    """scikit-learn's scaler and PCA, one exact FAISS search a fold, hmmlearn, and batched MLflow logging."""
    import faiss
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    options, features, facts = (
        json.loads(settings),
        np.load(f"{folder}/features.npy"),
        np.load(f"{folder}/facts.npz"),
    )
    sequences, subjects, levels = facts["sequences"], facts["subjects"], facts["levels"]
    by_subject = options.get("cv") == "subject"
    confusions: dict[tuple[str, str, int], np.ndarray] = {}
    for held_out in (
        [subjects == subject for subject in np.unique(subjects)] if by_subject else [facts["devel"]]
    ):
        pool = np.flatnonzero(~held_out)
        if "sample" in options:
            pool = np.sort(
                np.random.default_rng(0).choice(pool, round(options["sample"] * len(pool)), replace=False)
            )
        vectors = features
        if options.get("scale") != "none":
            vectors = StandardScaler().fit(vectors[pool]).transform(vectors)
        if (components := options.get("components", 100)) != "none":
            vectors = PCA(components, random_state=0).fit(vectors[pool]).transform(vectors)
        index = faiss.IndexFlatL2(vectors.shape[1])
        index.add(vectors[pool])
        found = pool[index.search(vectors, KS[-1])[1]]
        for dimension, truth in zip(facts["dimensions"].tolist(), levels, strict=True):
            for (system, k), predicted in _systems(truth[found], truth, sequences, held_out).items():
                counts = np.bincount(truth[held_out] * 2 + predicted, minlength=4).reshape(2, 2)
                confusions[dimension, system, k] = confusions.get((dimension, system, k), 0) + counts
    rows = [
        {"dimension": dimension, "system": system, "k_min": k, "wa": counts.trace() / counts.sum()}
        | {"ua": (counts.diagonal() / counts.sum(axis=1)).mean()}
        for (dimension, system, k), counts in confusions.items()
    ]
    _log(folder, options, rows)
    print(json.dumps(rows))


def _systems(neighbours: np.ndarray, truth: np.ndarray, sequences: np.ndarray, held_out: np.ndarray) -> dict:
    from hmmlearn.hmm import CategoricalHMM

    def table(rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
        counts = np.bincount(rows * width + columns, minlength=2 * width).reshape(2, width) + 1
        return counts / counts.sum(axis=1, keepdims=True)

    train, everything = ~held_out, np.ones_like(held_out)
    pairs = train[1:] & (sequences[1:] == sequences[:-1])
    hmm = CategoricalHMM(2)
    hmm.startprob_ = table(0 * truth[train], truth[train], 2)[0]
    hmm.transmat_ = table(truth[:-1][pairs], truth[1:][pairs], 2)
    lengths = {
        id(units): np.unique(sequences[units], return_counts=True)[1] for units in (everything, held_out)
    }

    def decode(symbols: np.ndarray, width: int, units: np.ndarray) -> np.ndarray:
        hmm.emissionprob_, hmm.n_features = table(truth[train], symbols[train], width), width
        return hmm.predict(symbols[units, None], lengths[id(units)])

    zeros, said, predictions = (neighbours == 0).cumsum(axis=1), {"b": 0, "c": 0}, {}
    for channels, k in enumerate(reversed(KS), start=1):
        vote, path = (2 * zeros[:, k - 1] < k).astype(int), decode(zeros[:, k - 1], k + 1, everything)
        predictions["one-stage", k], predictions["a", k] = vote[held_out], path[held_out]
        for system, channel in (("b", path), ("c", vote)):
            said[system] = said[system] + 1 - channel
            predictions[system, k] = decode(np.asarray(said[system]), channels + 1, held_out)
    return predictions


def _log(folder: str, options: dict, rows: list[dict]) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(f"sqlite:///{folder}/peer.db")
    for key in dict.fromkeys((row["dimension"], row["system"]) for row in rows):
        own = [row for row in rows if (row["dimension"], row["system"]) == key]
        run_id = client.create_run("0", run_name=" ".join(key)).info.run_id
        metrics = [Metric(name, row[name], 0, row["k_min"]) for row in own for name in ("wa", "ua")]
        client.log_batch(run_id, metrics, [Param(name, str(value)) for name, value in options.items()])
        client.set_terminated(run_id)


def ingest_avec(raw: str, out: str) -> None:
    import pandas as pd

    totals = []
    for path in sorted(Path(raw, "audio").glob("*.arff")):
        with path.open() as handle:
            names = [
                line.split()[1] for line in iter(handle.readline, "@data\n") if line.startswith("@attribute")
            ]
            table = pd.read_csv(handle, names=names, usecols=names[1:-1], dtype=np.float32)
        sequence = path.stem.replace("_audio", "")
        labels = {
            file.stem.rpartition("_")[2]: np.loadtxt(file)
            for file in Path(raw, "labels").glob(f"*_{sequence}_*")
        }
        pd.concat([table, pd.DataFrame(labels)], axis=1).to_parquet(Path(out, f"{sequence}.parquet"))
        totals.append(
            [len(table), table.iloc[:, -1].to_numpy().sum(dtype=float), sum(map(np.sum, labels.values()))]
        )
    print(json.dumps(np.sum(totals, axis=0).tolist()))


def ingest_unbc(raw: str, out: str) -> None:
    import pandas as pd

    totals = []
    for folder in sorted(Path(raw, "AAM_landmarks").glob("*/*")):
        paths, labels = (
            sorted(folder.iterdir()),
            Path(raw, "Frame_Labels/PSPI", folder.parent.name, folder.name),
        )
        points = np.array([np.loadtxt(path, np.float32).ravel() for path in paths])
        pain = np.array([np.loadtxt(labels / path.name.replace("_aam", "_facs")) for path in paths])
        pd.DataFrame(points).rename(columns=str).assign(pain=pain).to_parquet(
            Path(out, f"{folder.name}.parquet")
        )
        totals.append([len(points), points[:, -1].sum(dtype=float), pain.sum()])
    print(json.dumps(np.sum(totals, axis=0).tolist()))


if __name__ == "__main__":
    {"sweep": sweep, "avec": ingest_avec, "unbc": ingest_unbc}[sys.argv[1]](*sys.argv[2:])

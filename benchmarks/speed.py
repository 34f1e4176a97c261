"""Time affstore beside its peers, each as a whole process, and check that their answers agree.

python benchmarks/speed.py [CASE ...] [--repeats N] [--scratch DIR]
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import numpy as np

import affstore
from affstore.synthetic import write_avec2011, write_unbc
from affstore.workers import cores

AFFSTORE = [Path(sys.executable).with_name("affstore")]
PEER = [sys.executable, Path(__file__).with_name("peers.py")]
# A small process of its own does the measuring, as a child's peak memory starts from its parent's.
MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


class Outcome(NamedTuple):
    ours: list[Timing]
    peer: list[Timing]
    agreement: str = ""


def run(*words: Any) -> Timing:
    done = subprocess.run([sys.executable, "-c", MEASURE, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    *printed, last = done.stdout.splitlines()
    seconds, peak = map(float, last.split())
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), "\n".join(printed))


def flags(options: dict[str, Any]) -> list[Any]:
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def sweep(name: str, options: dict[str, Any], tolerance: float, scratch: Path, repeats: int) -> Outcome:
    folder = corpora.made(scratch / name.lower(), partial(corpora.write_both, corpus=getattr(corpora, name)))
    ours = [*AFFSTORE, "--store", folder, "sweep", "d", "--k", "2:20", "--json", *flags(options)]
    peer = [*PEER, "sweep", folder, json.dumps(options)]
    if not (folder / "peer.db").exists():  # neither side is timed creating its MLflow database or compiling
        run(
            sys.executable,
            "-c",
            "import mlflow, sys; mlflow.MlflowClient(sys.argv[1])",
            f"sqlite:///{folder}/peer.db",
        )
    run(*ours, "--where", "subject in ('S01', 'S02', 'S21')")
    mine, theirs = zip(*((run(*ours), run(*peer)) for _ in range(repeats)), strict=True)
    scores = [
        {
            (row["dimension"], row["system"], row["k_min"]): (row["wa"], row["ua"])
            for row in json.loads(side[0].printed)
        }
        for side in (mine, theirs)
    ]
    assert scores[0].keys() == scores[1].keys()
    gaps = np.abs([np.subtract(scores[0][key], scores[1][key]) for key in scores[0]])
    assert gaps.mean() <= tolerance, f"the scores differ by {gaps.mean():.4f} on average"
    return Outcome(
        list(mine), list(theirs), f"scores differ by {gaps.mean():.4f} (mean), {gaps.max():.4f} (most)"
    )


def ingest(name: str, write: Callable[[Path], None], scratch: Path, repeats: int) -> Outcome:
    raw = corpora.made(scratch / name, lambda folder: write(folder / "raw")) / "raw"
    out, outcome = scratch / "out", Outcome([], [], "same units, feature sum and label sum")
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        outcome.ours.append(run(*AFFSTORE, "--store", out, "ingest", raw, "--dataset", "d"))
        outcome.peer.append(run(*PEER, name, raw, out))
    query = "select count(*), sum(vector[-1]), (select sum(value) from labels) from features('d')"
    np.testing.assert_allclose(
        affstore.Store(out).sql(query).row(0), json.loads(outcome.peer[0].printed), 1e-7
    )
    return outcome


def alone(name: str, words: list[Any], scratch: Path, repeats: int) -> Outcome:
    folder = corpora.made(scratch / name.lower(), partial(corpora.write_store, corpus=getattr(corpora, name)))
    return Outcome([run(*AFFSTORE, "--store", folder, *words) for _ in range(repeats)], [])


def stream(scratch: Path, repeats: int) -> Outcome:
    """System b on the pain set: the time of one unit, at the 99th percentile."""
    store = affstore.Store(corpora.made(scratch / "pain", partial(corpora.write_both, corpus=corpora.PAIN)))
    live = store.model(store.train("d", system="b", decoder="online", lag=5)["run_id"][0]).stream()
    seconds = []
    for row in store.arrays("d", split="devel").features[: 1000 * repeats]:
        start = time.perf_counter()
        live.push(row)
        seconds.append(time.perf_counter() - start)
    return Outcome([Timing(float(np.quantile(seconds, 0.99)), np.nan, "")], [])


CASES: dict[str, Callable[[Path, int], Outcome]] = {
    "audio": partial(sweep, "AUDIO", {}, 0.01),  # at this width scikit-learn's PCA is randomised
    "pain-raw": partial(sweep, "PAIN", {"cv": "subject", "scale": "none", "components": "none"}, 0.002),
    "pain": partial(sweep, "PAIN", {"cv": "subject"}, 0.002),
    "video-tenth": partial(sweep, "VIDEO_TENTH", {"components": 1000, "sample": 0.3}, 0.01),
    "ingest-avec": partial(
        ingest, "avec", partial(write_avec2011, subjects=21, sequences=3, units=505, features=1941)
    ),
    "ingest-unbc": partial(ingest, "unbc", partial(write_unbc, subjects=25, sequences=8, units=242)),
    "stats": partial(alone, "LABELS", ["stats", "d"]),
    "sql": partial(alone, "LABELS", ["sql", "select * from label_entropy"]),
    "help": partial(alone, "LABELS", ["--help"]),
    "stream": stream,
}
# These need 23 GB of disk, so they run only when named.
LARGE: dict[str, Callable[[Path, int], Outcome]] = {
    "video-full": partial(
        alone, "VIDEO", ["sweep", "d", "--k", "2:20", "--components", 1000, "--sample", 0.03]
    ),
    "video-full-pool": partial(alone, "VIDEO", ["sweep", "d", "--k", "2:20"]),
}


def same_blas_kernel() -> str:
    """FAISS brings its own OpenBLAS, which may not know this processor and fall back to a slow kernel."""
    script = """import numpy, scipy.linalg, {} threadpoolctl
print(*{{one['architecture'] for one in threadpoolctl.threadpool_info() if 'architecture' in one}})"""
    if kernel := run(sys.executable, "-c", script.format("")).printed:
        os.environ["OPENBLAS_CORETYPE"] = kernel
    assert run(sys.executable, "-c", script.format("faiss,")).printed == kernel, (
        "the two sides' BLAS kernels differ"
    )
    return kernel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=" ".join(CASES | LARGE))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "affstore-benchmarks"))
    arguments = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for package in ("affstore", "cli"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print(f"{cores()} cores, BLAS kernel {same_blas_kernel()}, median of {arguments.repeats}\n")
    print("| case | affstore | peer | ratio | agreement |\n|---|---|---|---|---|")
    for name in arguments.cases:
        ours, peer, agreement = (CASES | LARGE)[name](arguments.scratch.resolve(), arguments.repeats)
        medians = [statistics.median(one.seconds for one in side) for side in (ours, peer) if side]
        cells = [
            f"{seconds:.3g} s, {max(one.megabytes for one in side):,.0f} MiB".removesuffix(", nan MiB")
            for seconds, side in zip(medians, (ours, peer), strict=False)
        ]
        cells += [f"{medians[1] / medians[0]:.1f}x", agreement] if peer else ["", "", ""]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

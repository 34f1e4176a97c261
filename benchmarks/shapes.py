"""Time every command on a small dataset and on awkward shapes, to show up work that grows too fast.

    python benchmarks/shapes.py [--api] [SHAPE ...]

The data is synthetic. With --api the Python methods are timed in this process, without start-up.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from affstore import Store, make_dataset

# A dataset's shape, its level rule, and how many runs its store holds already.
SHAPES: dict[str, tuple[dict[str, int], str, int]] = {
    "small": ({}, "mean", 0),
    "many-short": ({"subjects": 100, "sequences": 25, "units": 20}, "mean", 0),
    "long": ({"subjects": 4, "sequences": 1, "units": 25_000}, "mean", 0),
    "wide": ({"features": 6000, "units": 80}, "mean", 0),
    "many-levels": ({}, "quantiles:50", 0),
    "many-runs": ({}, "mean", 200),
}


def measure(folder: Path, shape: str, api: bool) -> dict[str, float]:
    (sizes, rule, runs), store, seconds = SHAPES[shape], Store(folder), {}
    make_dataset(seed=1, **sizes).write_csv(raw := folder / "raw.csv")

    def timed(command: str, *arguments: Any, **options: Any) -> None:
        words = [Path(sys.executable).with_name("affstore"), "--store", folder, command, *arguments]
        words += [word for name, value in options.items() for word in (f"--{name}", value)]
        start = time.perf_counter()
        if api:
            getattr(store, command)(*arguments, **options)
        else:
            subprocess.run(list(map(str, words)), check=True, capture_output=True)
        seconds[command] = time.perf_counter() - start

    timed("ingest", raw, dataset="d", label="arousal")
    timed("levels", "d", "arousal", rule)
    for seed in range(runs // 4):
        store.train("d", seed=seed)
    timed("train", "d")
    timed("sweep", "d", k="2:20")
    run = store.sql("select run_id from results where command = 'train' and system = 'b'").item(0, 0)
    timed("predict", run, raw)
    timed("score", run, "d")
    timed("retrain", run)
    timed("report", "d", output=folder / "report.html")
    timed("ls", "d")
    timed("stats", "d")
    timed("sql", "select system, avg((level = predicted)::int) from predictions group by all")
    timed("export", "d", folder / "out.parquet")
    timed("check")
    timed("rm", "d")
    return seconds


def main(words: list[str]) -> None:
    columns = {}
    for shape in [word for word in words if word != "--api"] or SHAPES:
        with TemporaryDirectory() as folder:
            columns[shape] = measure(Path(folder), shape, "--api" in words)
    print("| seconds |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for command in next(iter(columns.values())):
        print(f"| `{command}` |", " | ".join(f"{one[command]:.1f}" for one in columns.values()), "|")


if __name__ == "__main__":
    main(sys.argv[1:])

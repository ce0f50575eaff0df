"""Time the command line and the library on one data folder, from start-up to 300,000 rows.

Usage: python benchmarks/commands.py FOLDER, a folder as for run.py.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from measure import timed

from taxopath import Classifier


def seconds(work: partial, runs: int = 5) -> float:
    return timed(work, runs, patience=5)[0]


def main(folder: Path, scratch: Path) -> None:
    def command(*arguments: object, **env: str) -> partial:
        line = [sys.executable, "-m", "taxopath", *map(str, arguments)]
        return partial(subprocess.run, line, env=os.environ | env, check=True, capture_output=True)

    model, test = scratch / "model", pl.read_parquet(folder / "test.parquet")
    train = "train", folder / "train.parquet", "--taxonomy", folder / "taxonomy.csv", "-o", model
    text = "predict", "--text", "Gravitational waves from merging black holes"
    print("| Command | Seconds |\n|---|--:|")
    for name, work, runs in [
        ("`--help`", command("--help"), 5),
        ("One text, first run", command(*text, NUMBA_CACHE_DIR=str(scratch / "first")), 1),
        ("One text", command(*text), 5),
        ("`train`, first run", command(*train, NUMBA_CACHE_DIR=str(scratch / "second")), 1),
        ("`train`", command(*train), 2),
        ("One text with that model", command(*text, "-m", model), 5),
        (f"`evaluate`, {len(test):,} rows", command("evaluate", folder / "test.parquet", "-m", model), 2),
    ]:
        print(f"| {name} | {seconds(work, runs):.2f} |", flush=True)
    print(f"\nThe model takes {sum(file.stat().st_size for file in model.iterdir()) / 1e6:.0f} MB.\n")

    loaded = Classifier.load(model)
    hint = loaded.taxonomy_.children()[0]
    print("| Rows | `classify` | With a hint | With the top 5 | `predict` to CSV | To xlsx |\n|" + "--:|" * 6)
    for n_rows in (1, 1000, 300_000):
        rows = test.drop("id", "label").sample(n_rows, with_replacement=True, seed=0)
        rows.write_csv(scratch / "new.csv")
        library = [partial(loaded.classify, rows, **options) for options in ({}, {"hints": hint}, {"top_k": 5})]
        outputs = [scratch / f"answers.{kind}" for kind in ("csv", "xlsx")]
        commands = [command("predict", scratch / "new.csv", "-m", model, "-o", output) for output in outputs]
        times = (f"{s * 1000:.2g} ms" if s < 0.1 else f"{s:.2f} s" for s in map(seconds, library + commands))
        print(f"| {n_rows:,} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))

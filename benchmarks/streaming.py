"""The peak memory and the rate of `taxopath predict`, on a file and on one ten times as long.

Usage: python benchmarks/streaming.py FOLDER MODEL [--rows N] [--formats csv parquet jsonl], a folder as for run.py.
The rows are drawn from its test split, each with an id of its own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import polars as pl
from measure import timed

from taxopath import Classifier

# The command reports its own peak, since `getrusage` would count this process's too.
COMMAND = "import atexit, measure, taxopath.cli; atexit.register(lambda: print(measure.peak_mb())); taxopath.cli.main()"


def documents(folder: Path, n_rows: int, seed: int = 0) -> pl.DataFrame:
    test = pl.read_parquet(folder / "test.parquet").drop("id", "label")
    ids = pl.format("P-2026-{}", pl.int_range(n_rows) + 10**7 * (seed + 1)).alias("id")
    return test.sample(n_rows, with_replacement=True, seed=seed).select(ids, pl.all())


def write(rows: pl.DataFrame, path: Path) -> Path:
    {".csv": rows.write_csv, ".parquet": rows.write_parquet, ".jsonl": rows.write_ndjson}[path.suffix](path)
    with path.open("r+b") as file:
        os.fsync(file.fileno())  # or the command would be timed while its input still goes to disk
    return path


def predict(*arguments: object) -> tuple[float, float]:
    """The command's seconds, with start-up, and its peak memory in MB."""
    line, start = [sys.executable, "-c", COMMAND, "predict", *map(str, arguments)], perf_counter()
    result = subprocess.run(line, cwd=Path(__file__).parent, check=True, capture_output=True, text=True)
    return perf_counter() - start, float(result.stdout)


def main(folder: Path, model: Path, n_rows: int, formats: list[str], scratch: Path) -> None:
    rows, loaded = documents(folder, n_rows), Classifier.load(model)
    short = rows.head(n_rows // 10)
    loaded.classify(rows.head(1000))
    library = len(short) / timed(lambda: loaded.classify(short), runs=3, patience=10)[0]
    print(f"`classify` answers {library:,.0f} rows a second.\n")
    print(f"| In and out | MB, {len(short):,} rows | MB, {n_rows:,} | Growth | Rows a second | Of the library's |")
    print("|---|" + "--:|" * 5)
    for kind in formats:
        source, output = scratch / f"documents.{kind}", scratch / f"answers.{kind}"
        _, before = predict(write(short, source), "-m", model, "-o", output)
        seconds, after = predict(write(rows, source), "-m", model, "-o", output)
        rate = n_rows / seconds
        cells = f"{before:.0f} | {after:.0f} | {after / before - 1:.0%} | {rate:,.0f} | {rate / library:.0%}"
        print(f"| {kind} | {cells} |", flush=True)
        source.unlink()
        output.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet", "jsonl"])
    given = parser.parse_args()
    with TemporaryDirectory() as temporary:
        main(given.folder, given.model.absolute(), given.rows, given.formats, Path(temporary))

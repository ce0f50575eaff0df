"""Train and time one tool on one data folder, in a process of its own so that the peak memory is its alone.

Usage: measure.py TOOL FOLDER RESULT.json
"""

import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import polars as pl


def timed(work: Callable[[], Any], runs: int, patience: float) -> tuple[float, Any]:
    """The best time of up to `runs` runs, stopping once `patience` seconds are spent, and the last result."""
    times, result = [], None
    while len(times) < runs and sum(times) < patience:
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def peak_mb() -> float:
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def taxopath_trainer(folder: Path, train: pl.DataFrame) -> Callable:
    from taxopath import Classifier, Taxonomy

    taxonomy = Taxonomy.read(folder / "taxonomy.csv")

    def fit(table: pl.DataFrame) -> Callable:
        return Classifier(taxonomy=taxonomy).fit(table.drop("label"), table["label"]).classify

    fit(train.head(100))(train.head(1))  # compiles or loads the kernels
    return fit


def main(tool: str, folder: Path, result: Path) -> None:
    train, valid, test = (pl.read_parquet(folder / f"{split}.parquet") for split in ("train", "valid", "test"))
    if tool == "Taxopath":
        fit = taxopath_trainer(folder, train)
    else:
        from peers import PEERS

        fit = PEERS[tool]
        if not tool.startswith("fastText"):
            import sklearn.feature_extraction.text  # noqa: F401 (start-up is not part of the training time)
    train_seconds, predict = timed(lambda: fit(train), runs=1, patience=1)
    peak = peak_mb()
    test = test.drop("label")
    predict_seconds, answers = timed(lambda: predict(test), runs=5, patience=5)
    figures = {"train_seconds": train_seconds, "per_second": len(test) / predict_seconds, "peak_mb": peak}
    if tool == "Taxopath":
        figures["predicted"] = answers["predicted"].to_list()
    else:
        several = train["label"].str.contains("; ").any()
        figures |= {"test": answers, "valid": predict(valid.drop("label")) if several else None}
    result.write_text(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))

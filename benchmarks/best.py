"""Train `linear` and `best` on each data folder, and print the table for docs/best.md.

Usage: python benchmarks/best.py FOLDER... [--field COLUMN]... [--method NAME]...

A folder is as for run.py. The figures are on its test split.
"""

import argparse
from pathlib import Path

import polars as pl
from measure import timed
from run import MEASURES

from taxopath import Classifier


def row(folder: Path, method: str, fields: list[str] | None) -> str:
    train, test = (pl.read_parquet(folder / f"{split}.parquet") for split in ("train", "test"))
    model, documents = Classifier(folder / "taxonomy.csv", method, fields=fields), test.drop("label")
    train_seconds, _ = timed(lambda: model.fit(train.drop("label"), train["label"]), runs=1, patience=1)
    predict_seconds, _ = timed(lambda: model.classify(documents), runs=3, patience=1)
    figures = model.evaluate(documents, test["label"])
    cells = [f"{figures[key]:.4f}" for key in (*MEASURES, "macro_auroc", "calibration_error")]
    cells += [f"{train_seconds:.1f}", f"{len(test) / predict_seconds:,.0f}"]
    return f"| `{folder.name}` | `{method}` | {' | '.join(cells)} | {', '.join(model.describe().get('members', ()))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--field", action="append", help="read only these columns")
    parser.add_argument("--method", action="append", help="in place of linear and best")
    arguments = parser.parse_args()
    print(
        "| Set | Method | Micro-F1 | Macro-F1 | Exact | AUROC | Calibration error | Train, s | Documents / s | Kept |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|---|")
    for folder in arguments.folders:
        for method in arguments.method or ("linear", "best"):
            print(row(folder, method, arguments.field), flush=True)


if __name__ == "__main__":
    main()

"""How many rows `precision` answers and how often they are right, and how well `check` finds wrong codes.

python benchmarks/trust.py FOLDER... [--split valid]
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from taxopath import Classifier, read_documents


def promised(model: Classifier, documents: pl.DataFrame, paths: list, hint_level: int, precision: float) -> str:
    """The share answered, and for each depth the share of rows that end there and how many of them are right."""
    taxonomy = model.taxonomy_
    rows = [row for row, own in enumerate(paths) if len(own[0]) > hint_level]
    hints = [paths[row][0][hint_level - 1] for row in rows] if hint_level else None
    codes = model.classify(documents[rows], hints, precision=precision)["predicted"]
    depths = np.array([len(taxonomy.path(code)) if code else 0 for code in codes])
    right = np.array([any(code in path for path in paths[row]) for row, code in zip(rows, codes, strict=True)])
    ends = [depths == depth for depth in range(1, taxonomy.depth + 1)]
    cells = [
        f"{right[own].mean():.3f} of {own.sum():,}" if own.any() and depth >= hint_level else "–"
        for depth, own in enumerate(ends)
    ]
    return f"{np.mean(depths > hint_level):.0%} | {' | '.join(cells)}"


def swaps_found(model: Classifier, documents: pl.DataFrame, paths: list) -> float:
    """Of 5 % of labels swapped for a random other code, the share among the most doubted 10 %."""
    rng, codes = np.random.default_rng(0), [own[0][-1] for own in paths]
    swapped = rng.choice(len(codes), len(codes) // 20, replace=False)
    for row in swapped:
        codes[row] = rng.choice([code for code in model.classes_ if all(code != path[-1] for path in paths[row])])
    chances = model.classify(documents, check=codes)["checked_probability"].fill_null(1).to_numpy()
    return np.isin(swapped, np.argsort(chances, kind="stable")[: len(codes) // 10]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--models", type=Path, help="A folder of trained models, named as the data's folders.")
    asked = parser.parse_args()
    for folder in asked.folders:
        if asked.models:
            model = Classifier.load(asked.models / folder.name)
        else:
            past = read_documents(folder / "train.parquet")
            model = Classifier(folder / "taxonomy.csv").fit(past, past["label"])
        documents = read_documents(folder / f"{asked.split}.parquet", taxonomy=model.taxonomy_)
        paths = [[model.taxonomy_.path(code) for code in label.split("; ")] for label in documents["label"]]
        for hint_level in range(min(model.taxonomy_.depth, 3)):
            for precision in (0.8, 0.9, 0.95):
                figures = promised(model, documents, paths, hint_level, precision)
                print(f"| {folder.name} | {hint_level} | {precision} | {figures} |")
        print(f"{folder.name}: {swaps_found(model, documents, paths):.1%} of the swapped codes are found.")


if __name__ == "__main__":
    main()

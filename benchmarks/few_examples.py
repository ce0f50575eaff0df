"""Micro-F1 on a test split by the number of examples, beside a linear SVM: the table and plot for docs/best.md.

Usage: python benchmarks/few_examples.py FOLDER [--plot FILE.png]

A folder is as for run.py. Every tool gets the same random draws from its training split.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from peers import svm
from run import accuracy, chosen

from taxopath import Classifier, Taxonomy
from taxopath.methods.embedding.encoder import Encoder

#: The number of draws of each size. No examples and all of them are one draw each.
DRAWS = {30: 5, 100: 5, 300: 3, 1000: 3, 3000: 1}
SVM = "Linear SVM"
COLOURS = {"best": "#0072B2", "embedding": "#009E73", "linear": "#E69F00", SVM: "#777777"}


def encode_each_text_once() -> None:
    """A vector depends on its encoder and its text alone, so this changes only the time."""
    encode, kept = Encoder.encode, {}

    def remembering(self: Encoder, texts: Sequence[str], *more: Any) -> np.ndarray:
        known = kept.setdefault((self.recipe, len(self.graph)), {})
        new = [text for text in texts if text not in known]
        known.update(zip(new, encode(self, new, *more), strict=True))
        return np.array([known[text] for text in texts])

    Encoder.encode = remembering


def micro_f1(tool: str, taxonomy: Taxonomy, train: pl.DataFrame, test: pl.DataFrame) -> float:
    if tool != SVM:
        examples = (train.drop("label"), train["label"]) if len(train) else ([], [])
        predicted = Classifier(taxonomy, tool).fit(*examples).classify(test.drop("label"))["predicted"].to_list()
    elif len(train):
        predicted = chosen(svm(train)(test), None)
    else:
        return np.nan
    return accuracy(taxonomy, test["label"], predicted)["micro_f1"]


def plot(means: dict[int, list[float]], file: Path) -> None:
    figure = Figure((6, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (tool, colour), curve in zip(COLOURS.items(), zip(*means.values(), strict=True), strict=True):
        axes.plot(list(means), curve, "o-", color=colour, label=tool, markersize=4)
    axes.set_xscale("symlog", linthresh=30, linscale=0.5)
    axes.set_xticks(list(means), [f"{size:,}" for size in means])
    axes.set(xlabel="Examples", ylabel="Micro-F1", xlim=(-4, 1.3 * max(means)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    encode_each_text_once()
    taxonomy = Taxonomy.read(arguments.folder / "taxonomy.csv")
    train, test = (pl.read_parquet(arguments.folder / f"{split}.parquet") for split in ("train", "test"))
    print(f"| Examples | Draws | {' | '.join(COLOURS)} |\n|{'--:|' * (2 + len(COLOURS))}")
    means = {}
    for size, n_draws in {0: 1, **{n: k for n, k in DRAWS.items() if n < len(train)}, len(train): 1}.items():
        draws = [train[np.sort(np.random.default_rng(seed).permutation(len(train))[:size])] for seed in range(n_draws)]
        scores = np.array([[micro_f1(tool, taxonomy, draw, test) for draw in draws] for tool in COLOURS])
        means[size] = scores.mean(axis=1).tolist()
        cells = [f"{own.mean():.3f}" + (f" ± {own.std(ddof=1):.3f}" if n_draws > 1 else "") for own in scores]
        print(f"| {size:,} | {n_draws} | {' | '.join(cells).replace('nan', '')} |", flush=True)
    if arguments.plot:
        plot(means, arguments.plot)


if __name__ == "__main__":
    main()

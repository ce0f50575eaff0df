"""Train on ten times a collection, and on a taxonomy of 50,000 nodes.

Usage: python benchmarks/scale.py FOLDER [--only rows|nodes], with a folder of Chinese titles as for run.py.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from measure import peak_mb, timed

from taxopath import Classifier, Node, Taxonomy

_HAN = np.arange(0x4E00, 0x9FA0)


def with_fresh_words(titles: pl.Series, copy: int) -> pl.Series:
    """Each copy swaps another third of the characters among themselves, so most of its pairs and triples are new."""
    rng = np.random.default_rng(copy)
    swapped = rng.choice(_HAN, len(_HAN) // 3 * bool(copy), replace=False)
    table = dict(zip(swapped.tolist(), rng.permutation(swapped).tolist(), strict=True))
    return pl.Series("title", [title.translate(table) for title in titles])


def copies(folder: Path, n_copies: int) -> tuple[Taxonomy, pl.DataFrame, pl.DataFrame]:
    train, test = (pl.read_parquet(folder / f"{split}.parquet")["title", "label"] for split in ("train", "test"))
    grown = pl.concat(train.with_columns(with_fresh_words(train["title"], copy)) for copy in range(n_copies))
    return Taxonomy.read(folder / "taxonomy.csv"), grown, test


def invented(n_rows: int = 250_000) -> tuple[Taxonomy, pl.DataFrame, pl.DataFrame]:
    """20 × 50 × 49 leaves. A title has a word of each node on its path, and five of any."""
    rng, shape = np.random.default_rng(0), (20, 50, 49)
    paths = [path for depth in (1, 2, 3) for path in np.ndindex(*shape[:depth])]
    codes = {path: ".".join(map(str, path)) for path in paths}
    taxonomy = Taxonomy(Node(code, parents=(codes[path[:-1]],) if path[:-1] else ()) for path, code in codes.items())
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (2 * len(paths), 8))]
    places = {path: 2 * place for place, path in enumerate(paths)}

    def row(leaf: tuple[int, ...]) -> tuple[str, str]:
        own = [places[leaf[:depth]] + rng.integers(2) for depth in (1, 2, 3)]
        return " ".join(words[i] for i in (*own, *rng.integers(len(words), size=5))), codes[leaf]

    leaves = map(tuple, rng.integers(shape, size=(n_rows + 20_000, 3)).tolist())
    rows = pl.DataFrame(list(map(row, leaves)), schema=["title", "label"], orient="row")
    return taxonomy, rows[:n_rows], rows[n_rows:]


def measure(name: str, folder: Path, n_copies: int) -> str:
    taxonomy, train, test = copies(folder, n_copies) if n_copies else invented()
    Classifier().fit(train.head(100)[["title"]], train.head(100)["label"])  # loads the kernels
    seconds, model = timed(lambda: Classifier(taxonomy).fit(train[["title"]], train["label"]), 1, 1)
    predicting, codes = timed(lambda: model.predict(test[["title"]]), 3, 5)
    exact = np.mean(codes == test["label"].to_numpy())
    figures = f"{seconds:.1f} | {peak_mb():,.0f} | {len(test) / predicting:,.0f} | {exact:.3f}"
    return f"| {name} | {len(train):,} | {len(taxonomy):,} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["rows", "nodes"])
    asked = parser.parse_args()
    runs = {"rows": [(asked.folder.name, 1), ("Ten times that", 10)], "nodes": [("Invented", 0)]}
    print("| Data | Rows | Nodes | Train, s | Peak, MB | Documents / s | Exact |\n|---|" + "--:|" * 6)
    for name, n_copies in runs.get(asked.only) or [*runs["rows"], *runs["nodes"]]:
        with ProcessPoolExecutor(1, get_context("spawn")) as alone:  # so that the peak is its own
            print(alone.submit(measure, name, asked.folder, n_copies).result(), flush=True)


if __name__ == "__main__":
    main()

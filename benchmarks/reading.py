"""Time `read_documents` against pandas on generated files, and `Taxonomy.read` on a SKOS file.

Usage: python benchmarks/reading.py [--rows 300000] [--xlsx-rows 30000] [--concepts 30000] [--repeats 3]

pandas only parses the file. Taxopath also finds the columns, resolves the labels and checks the ids.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from taxopath import Node, Taxonomy, read_documents

CODES = [f"{top}{number:02}" for top in "ABCDEFGH" for number in range(1, 41)]
# openpyxl is what pandas uses by default.
PANDAS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": partial(pd.read_excel, engine="openpyxl")}


def documents(n_rows: int, *, abstracts: bool) -> pl.DataFrame:
    """Chinese titles of 20 characters, or English titles with abstracts of 1,000, some with quotes and line breaks."""
    rng = np.random.default_rng(0)

    def texts(vocabulary: list[str], n_words: int, separator: str) -> pl.Series:
        words = pl.Series(vocabulary).gather(rng.integers(len(vocabulary), size=n_rows * n_words, dtype=np.uint32))
        return words.reshape((n_rows, n_words)).arr.join(separator)

    columns = {"id": "P" + pl.int_range(n_rows, eager=True).cast(pl.String), "year": rng.integers(2001, 2026, n_rows)}
    if abstracts:
        words = ["".join(rng.choice(list("etaoinshrdlu"), size)) for size in rng.integers(2, 11, 5000)]
        words += ['"so-called"', "naïve", "end.\n", *[f"{word}," for word in words[:300]]]
        phrases = [" ".join(words[i] for i in row) for row in rng.integers(len(words), size=(100_000, 10))]
        columns |= {"title": texts(phrases, 1, " "), "abstract": texts(phrases, 14, " ")}
    else:
        columns["title"] = texts([chr(0x4E00 + i) for i in range(3000)], 20, "")
    return pl.DataFrame(columns | {"label": texts(CODES, 1, "")})


def skos(n_concepts: int) -> str:
    lines = ["@prefix skos: <http://www.w3.org/2004/02/skos/core#> .", "@prefix : <https://example.org/> ."]
    for i in range(n_concepts):
        parent = f" ; skos:broader :c{i // 10 - 1}" if i >= 10 else ""
        names = f'skos:prefLabel "Concept {i}"@en, "Begriff {i}"@de ; skos:altLabel "Topic {i}"@en'
        lines.append(f':c{i} a skos:Concept ; skos:notation "C{i}" ; {names}{parent} .')
    return "\n".join(lines)


def best_seconds(calls: list[Callable[[], object]], repeats: int) -> list[float]:
    """The calls take turns, so that a busy moment hits them alike."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return np.min([[seconds(call) for call in calls] for _ in range(repeats)], axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"--rows": 300_000, "--xlsx-rows": 30_000, "--concepts": 30_000, "--repeats": 3}.items():
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    taxonomy = Taxonomy([*map(Node, "ABCDEFGH"), *(Node(code, parents=(code[0],)) for code in CODES)])

    print("| File | Rows | Taxopath | pandas | Ratio |\n|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for kind in ("titles", "abstracts"):
            frame = documents(options.rows, abstracts=kind == "abstracts")
            paths = {extension: Path(folder, f"{kind}.{extension}") for extension in PANDAS}
            frame.write_csv(paths["csv"])
            frame.write_parquet(paths["parquet"])
            frame.head(options.xlsx_rows).write_excel(paths["xlsx"])
            for extension, path in paths.items():
                n_rows = min(options.xlsx_rows, options.rows) if extension == "xlsx" else options.rows
                calls = [partial(read_documents, path, taxonomy=taxonomy), partial(PANDAS[extension], path)]
                ours, theirs = best_seconds(calls, options.repeats)
                print(f"| {extension}, {kind} | {n_rows:,} | {ours:.3f} s | {theirs:.3f} s | {ours / theirs:.2f} |")
        if options.concepts:
            path = Path(folder, "concepts.ttl")
            path.write_text(skos(options.concepts), encoding="utf-8")
            [ours] = best_seconds([partial(Taxonomy.read, path)], options.repeats)
            print(f"| SKOS (Turtle) | {options.concepts:,} | {ours:.3f} s | | |")


if __name__ == "__main__":
    main()

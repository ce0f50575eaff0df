"""How faithful explanations are and what they cost: the tables in docs/explanations.md.

python benchmarks/explanations.py MODEL FILE [--rows N] [--time]
"""

import argparse
import random
import re
import timeit
from functools import partial

import numpy as np
import polars as pl

from taxopath import Classifier, read_documents

TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def without(document: dict, places: list[tuple[str, int, int]]) -> dict:
    cells = {field: list(text) for field, text in document.items()}
    for field, start, end in places:
        cells[field][start:end] = " " * (end - start)
    return {field: "".join(cell) for field, cell in cells.items()}


def faithfulness(model: Classifier, documents: pl.DataFrame) -> str:
    """The share of the text that is cited. Then the answer's mean probability: as it is, without the cited words, and
    without as many characters of other words, drawn at random (or all the others, if there are too few)."""
    rng, answers = random.Random(0), model.classify(documents, explain=True)
    rows = documents.select(pl.col(model.fields_).fill_null("")).to_dicts()
    versions, codes, shares = [], [], []
    for row, code, cited in zip(rows, answers["predicted"], answers["explanation"].to_list(), strict=True):
        if not code:
            continue
        named = [(place["field"], place["start"], place["end"]) for place in cited]
        others = [(field, *word.span()) for field, rest in without(row, named).items() for word in TOKEN.finditer(rest)]
        rng.shuffle(others)
        size = sum(end - start for _, start, end in named)
        n_others = np.searchsorted(np.cumsum([0] + [end - start for _, start, end in others]), size)
        versions.append([row, without(row, named), without(row, others[:n_others])])
        codes.append(model.taxonomy_.ids[code.split("; ")[0]])
        shares.append(size / sum(map(len, row.values())))
    chances = [model.predict_node_proba(list(own))[range(len(codes)), codes] for own in zip(*versions, strict=True)]
    return " | ".join([f"{len(codes):,}", f"{np.mean(shares):.0%}", *(f"{own.mean():.2f}" for own in chances)])


def cost(model: Classifier, documents: pl.DataFrame) -> str:
    """Microseconds a row, plain and explained, in the best of five runs."""
    number = max(1, 100 // len(documents))
    runs = [partial(model.classify, documents, explain=explain) for explain in (False, True)]
    plain, explained = np.min([[timeit.timeit(run, number=number) for run in runs] for _ in range(5)], axis=0)
    each = 1e6 / number / len(documents)
    return f"{len(documents):,} | {plain * each:,.1f} | {explained * each:,.1f} | {explained / plain:.1f}x"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    classifier = Classifier.load(arguments.model, n_jobs=1)
    frame = read_documents(arguments.file)
    frame = frame.sample(min(arguments.rows, len(frame)), shuffle=True, seed=0)
    for line in (
        [cost(classifier, frame[:1]), cost(classifier, frame)] if arguments.time else [faithfulness(classifier, frame)]
    ):
        print(f"| {line} |")

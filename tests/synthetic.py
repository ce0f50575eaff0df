"""Invented collections in which the right answer is known."""

import random
from pathlib import Path

from taxopath import Node, Taxonomy

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
FILLER = ["we", "study", "the", "new", "method", "for", "results", "of", "in", "data", "with", "analysis"]


def tree(*codes):
    """Dotted codes, each under its prefix."""
    return Taxonomy(Node(code, f"Name {code}", tuple(filter(None, [code.rpartition(".")[0]]))) for code in codes)


#: Leaves at depths 1, 2 and 4, an only child (B.1.1), and a leaf that gets no examples (B.3).
UNEVEN = tree("A", "B", "B.1", "B.1.1", "B.1.1.1", "B.1.1.2", "B.2", "B.3", "C", "C.1", "C.2")
LABELS = ["C.2", "A", "B.1.1.2", "B.2", "C", "B.1.1.1", "C.1"]  # C is an inner node


def words(label, n=6):
    """The words that only this label's documents use."""
    rng = random.Random(label)
    return ["".join(rng.choices("bcdfghjklmnpqrstvwz", k=7)) for _ in range(n)]


def clear(label):
    return " ".join(words(label))


def text(rng, label, labels, n_words, signal):
    """Each word is the label's own with the chance `signal`, and else any label's, or filler."""
    return " ".join(
        rng.choice(words(label) if rng.random() < signal else rng.choice([words(rng.choice(labels)), FILLER]))
        for _ in range(n_words)
    )


def collection(n_rows, labels=LABELS, seed=0, signal=0.7, abstract_words=20):
    """Documents as dicts, and their labels."""
    rng = random.Random(seed)
    own = [labels[row % len(labels)] for row in range(n_rows)]
    documents = [
        {"title": text(rng, label, labels, 6, signal), "abstract": text(rng, label, labels, abstract_words, signal)}
        for label in own
    ]
    return documents, own

"""The title paper's four tables: the model behind each cell, and the AUROC that the paper gives for it."""

from itertools import product
from typing import Any, NamedTuple


class Cell(NamedTuple):
    row: dict[str, Any]  # the cells that lead its row
    column: str
    method: str
    settings: dict[str, Any]
    published: float | None


class Table(NamedTuple):
    title: str
    cells: list[Cell]


_CLASSICAL = {
    "extra-tree": 52.4,
    "complement-nb": 52.5,
    "gaussian-nb": 52.9,
    "knn": 53.2,
    "random-forest": 56.4,
    "adaboost": 59.8,
    "lightgbm": 63.9,
    "xgboost": 66.8,
}
_FEATURES = {"tokens": "Tokens", "tfidf": "TF-IDF", "lsa": "LSA", "lda": "LDA"}
_RECURRENT, _WIDTHS, _LAYERS = ("rnn", "lstm", "gru"), (128, 256, 512), (1, 2, 3, 4)
_VECTORS = {"lookup": "Lookup", "word2vec": "word2vec", "fasttext": "fastText"}
_NETWORKS: list[tuple[str, dict[str, Any]]] = [
    *((method, {"layers": 2}) for method in _RECURRENT),
    *((method, {"pooling": pooling}) for pooling in ("last", "first") for method in ("bert", "electra")),
]
# The figures are in the paper's order, with a line for each model or, in table 3, for each number of layers.
_TABLE_2 = """
    61.7 56.0 59.7 55.3  54.1 62.8 54.1 49.8  52.8 51.0 50.7 50.4
    85.9 85.1 83.3 82.9  86.8 85.7 85.2 85.4  90.4 89.4 87.5 75.8
    85.4 87.1 88.0 87.7  90.2 88.8 89.0 88.2  92.2 88.9 89.2 88.0
"""
_TABLE_3 = """
    93.0 93.1 92.7  93.1 93.1 93.6  93.6 93.4 93.6
    91.5 92.9 88.4  92.5 93.7 90.8  92.6 93.8 92.6
    53.7 93.2 81.3  53.1 93.7 87.5  91.2 93.1 92.2
    52.6 93.5 74.4  50.3 93.3 84.4  53.7 93.7 89.9
"""
_TABLE_4 = """
    55.1 60.7 55.9  59.3 55.5 53.4  65.7 66.9 62.9
    79.1 83.8 89.7  88.5 89.9 89.3  86.0 89.0 87.1
    88.3 88.0 77.5  88.2 88.4 74.0  86.6 89.1 88.6
    88.9 92.3 91.8  82.8 90.2 92.0  56.7 80.7 54.3
    91.3 92.1 92.4  90.8 92.3 91.9  50.0 50.0 50.0
    92.8 91.8 91.2  91.9 91.8 91.2  91.6 89.9 90.0
    93.0 91.7 91.7  92.6 92.3 91.8  92.7 89.9 89.6
"""


def _classical() -> list[Cell]:
    return [
        Cell({"Method": method}, column, method, {"features": features}, figure if features == "tokens" else None)
        for (method, figure), (features, column) in product(_CLASSICAL.items(), _FEATURES.items())
    ]


def _recurrent() -> list[Cell]:
    return [
        Cell({"Method": method, "Width": width}, f"Layers: {n}", method, {"width": width, "layers": n}, float(figure))
        for (method, width, n), figure in zip(product(_RECURRENT, _WIDTHS, _LAYERS), _TABLE_2.split(), strict=True)
    ]


def _electra() -> list[Cell]:
    cells = []
    for (n, heads, width), figure in zip(product(_LAYERS, (8, 16, 32), _WIDTHS), _TABLE_3.split(), strict=True):
        settings = {"layers": n, "heads": heads, "width": width}
        cells.append(Cell({"Layers": n, "Heads": heads}, f"Width: {width}", "electra", settings, float(figure)))
    return cells


def _embeddings() -> list[Cell]:
    cells, points = [], product(_NETWORKS, _WIDTHS, _VECTORS)
    for ((method, own), width, vectors), figure in zip(points, _TABLE_4.split(), strict=True):
        row = {"Method": method, "Pooling": own.get("pooling"), "Embedding width": width}
        settings = own | {"embedding_width": width, "vectors": vectors}
        cells.append(Cell(row, _VECTORS[vectors], method, settings, float(figure)))
    return cells


TABLES = {
    1: Table("Classical models", _classical()),
    2: Table("Recurrent networks", _recurrent()),
    3: Table("ELECTRA with first-token pooling", _electra()),
    4: Table("Embeddings and pooling", _embeddings()),
}

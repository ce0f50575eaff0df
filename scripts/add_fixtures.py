"""Train a small model of each method that has none in tests/models/methods, and record its answers.

Those that are there are never made again: they stand for the models that users have saved.
"""

import json
import lzma
import random
import sys
import tarfile
from contextlib import chdir
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import encoders
from huggingface_hub import constants
from onnx import numpy_helper
from saved import ARCHIVES, DOCUMENTS
from synthetic import UNEVEN, collection

from taxopath import Classifier
from taxopath.methods import METHODS, method_class

SMALL = {"width": 8, "embedding_width": 8, "head_width": 8, "heads": 2, "decoder_heads": 2, "tokens": 24}
SMALL |= {"precision": "full", "encoder": "encoder", "trees": 4, "topics": 8, "max_tokens": 6, "min_leaf": 3, "bins": 8}
NETWORKS = {"epochs": 25, "rate": 0.02, "min_count": 3}
#: Between them, the classical methods have every kind of features.
FEATURES = {"gaussian-nb": "lsa", "extra-tree": "tokens", "random-forest": "lda"}
#: Most of a small model is its table of letters, whose entries of eight bytes count up.
PACKING = [{"id": lzma.FILTER_DELTA, "dist": 8}, {"id": lzma.FILTER_LZMA2}]


def examples(n_rows: int, seed: int) -> tuple[list[dict[str, str]], list[str]]:
    """Invented words, some with accents or in Chinese characters. A few rows have two labels."""
    documents, labels = collection(n_rows, seed=seed, signal=0.5, abstract_words=6)
    rng = random.Random(seed)
    for row, (document, label) in enumerate(zip(documents, labels, strict=True)):
        own = "".join(chr(0x4E00 + 50 * UNEVEN.ids[label] + i) for i in range(3))
        document["title"] += rng.choice(["", f" {own}", f", Étude {label}"])
        labels[row] += "; B.2" * (label == "A" and row % 3 == 0)
    return documents, labels


def trained(method: str) -> Classifier:
    own = SMALL | (NETWORKS if METHODS[method][0].startswith("neural") else {"terms": 150})
    known = {field.name for field in fields(method_class(method).settings_class)}
    settings = {key: value for key, value in own.items() if key in known}
    settings |= {"features": FEATURES[method]} if method in FEATURES else {}
    return Classifier(UNEVEN, method, settings=settings, n_jobs=1).fit(*examples(98, 0), valid=examples(56, 1))


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def add(method: str) -> None:
    trained(method).save(method)
    model = Classifier.load(method)
    answers = model.classify(DOCUMENTS)
    recorded = {
        "predicted": answers["predicted"].to_list(),
        "confidence": answers["confidence"].to_list(),
        "shares": model.predict_proba(DOCUMENTS).astype(float).round(4).tolist(),
        "trained_on": examples(98, 0)[0][0],
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in recorded.items())
    (ARCHIVES / f"{method}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    with lzma.open("packed", "wb", filters=PACKING) as file, tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(method, filter=anonymous)
    (ARCHIVES / f"{method}.tar.xz").write_bytes(Path("packed").read_bytes())


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        constants.HF_ASSETS_CACHE = folder
        graph = encoders.graph()
        graph.graph.initializer[0].CopyFrom(numpy_helper.from_array(encoders.TABLE[:64], "table"))
        encoders.write_encoder(Path("encoder"), graph)
        for method in METHODS:
            if not (ARCHIVES / f"{method}.tar.xz").exists():
                add(method)
                print("Added", method, flush=True)

"""The peers, each on its fastest documented path from raw text to ranked labels.

A peer is a function that trains and returns a predictor, which gives each document its best (label, score) pairs.
This file runs in the peers' environment and imports nothing from Taxopath.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Ranked = list[list[tuple[str, float]]]
Predictor = Callable[[pl.DataFrame], Ranked]
TOP = 5


def joined(table: pl.DataFrame) -> pl.Series:
    fields = [name for name in ("title", "abstract") if name in table.columns]
    return table.select(pl.concat_str(fields, separator=" ", ignore_nulls=True)).to_series()


def is_chinese(table: pl.DataFrame) -> bool:
    return table["title"].head(1000).str.contains(r"\p{Han}").mean() > 0.5


def words(table: pl.DataFrame, chinese: bool) -> list[str]:
    """Lower-case text for the tools that split at spaces. Each Chinese character is a word."""
    text = joined(table).str.to_lowercase().str.replace_all(r"[^\w ]+", " ")
    return (text.str.replace_all(r"\p{Han}", " $0 ") if chinese else text).to_list()


def label_matrix(table: pl.DataFrame) -> tuple[list[str], Any]:
    from sklearn.preprocessing import MultiLabelBinarizer

    binarizer = MultiLabelBinarizer(sparse_output=True)
    matrix = binarizer.fit_transform(table["label"].str.split("; ").to_list())
    return list(binarizer.classes_), matrix.astype(np.float32)


def sklearn_features(train: pl.DataFrame) -> tuple[Any, Callable[[pl.DataFrame], Any]]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    grams = {"analyzer": "char", "ngram_range": (1, 3)} if is_chinese(train) else {"ngram_range": (1, 2)}
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32, **grams)
    features = tfidf.fit_transform(joined(train).to_list()).sorted_indices()
    return features, lambda table: tfidf.transform(joined(table).to_list()).sorted_indices()


def pecos_features(train: pl.DataFrame) -> tuple[Any, Callable[[pl.DataFrame], Any]]:
    from pecos.utils.featurization.text.vectorizers import Tfidf

    chinese = is_chinese(train)

    def corpus(table: pl.DataFrame) -> list[str]:
        return joined(table).str.to_lowercase().to_list() if chinese else words(table, chinese)

    grams = {"analyzer": "char", "ngram_range": (1, 3)} if chinese else {"ngram_range": (1, 2)}
    texts = corpus(train)
    tfidf = Tfidf.train(texts, {"min_df_cnt": 2, "sublinear_tf": True, **grams})
    return tfidf.predict(texts), lambda table: tfidf.predict(corpus(table))


def pecos(train: pl.DataFrame, featurize: Callable) -> Predictor:
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    features, transform = featurize(train)
    labels, matrix = label_matrix(train)
    clusters = Indexer.gen(LabelEmbeddingFactory.create(matrix, features, method="pifa"))
    with tempfile.TemporaryDirectory() as folder:
        XLinearModel.train(features, matrix, C=clusters).save(folder)
        model = XLinearModel.load(folder, is_predict_only=True)

    def predict(table: pl.DataFrame) -> Ranked:
        scores = model.predict(transform(table), only_topk=TOP)  # each row's best comes first
        pairs = list(zip([labels[i] for i in scores.indices.tolist()], scores.data.tolist(), strict=True))
        return [pairs[start:end] for start, end in zip(scores.indptr, scores.indptr[1:], strict=False)]

    return predict


def fasttext(train: pl.DataFrame, loss: str) -> Predictor:
    from fasttext import train_supervised

    chinese = is_chinese(train)
    tags = "__label__" + train["label"].str.replace_all("; ", " __label__") + " "
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.txt")
        lines = (tags + pl.Series(words(train, chinese))).shuffle(seed=0)  # fastText learns in the file's order
        file.write_text("\n".join(lines), encoding="utf-8")
        passes = 10 if len(train) > 20_000 else 50
        model = train_supervised(
            str(file), wordNgrams=2, lr=0.8, epoch=passes, loss=loss, thread=os.cpu_count(), verbose=0
        )
    top = TOP if train["label"].str.contains("; ").any() else 1

    def predict(table: pl.DataFrame) -> Ranked:
        return [
            [(tag.removeprefix("__label__"), score) for tag, score in zip(tags, scores.tolist(), strict=True)]
            for tags, scores in zip(*model.predict(words(table, chinese), k=top), strict=True)
        ]

    return predict


def omikuji(train: pl.DataFrame) -> Predictor:
    from omikuji import Model

    def rows(matrix: Any) -> Any:
        for start, end in zip(matrix.indptr, matrix.indptr[1:], strict=False):
            yield list(zip(matrix.indices[start:end].tolist(), matrix.data[start:end].tolist(), strict=True))

    features, transform = sklearn_features(train)
    labels, matrix = label_matrix(train)
    bonsai = Model.default_hyper_param()
    bonsai.cluster_balanced, bonsai.cluster_k, bonsai.max_depth = False, 100, 3
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.txt")
        with file.open("w") as lines:
            print(*features.shape, len(labels), file=lines)
            for own, pairs in zip(rows(matrix), rows(features), strict=True):
                print(",".join(str(i) for i, _ in own), *(f"{i}:{value:.5f}" for i, value in pairs), file=lines)
        model = Model.train_on_data(str(file), bonsai)
    return lambda table: [
        [(labels[i], score) for i, score in model.predict(pairs, top_k=TOP)] for pairs in rows(transform(table))
    ]


def svm(train: pl.DataFrame) -> Predictor:
    from joblib import parallel_config
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    features, transform = sklearn_features(train)
    labels, matrix = label_matrix(train)
    with parallel_config(backend="threading"):  # liblinear releases the GIL
        model = OneVsRestClassifier(LinearSVC(), n_jobs=-1).fit(features.astype(np.float64), matrix)
    weights = np.ascontiguousarray(np.vstack([one.coef_ for one in model.estimators_], dtype=np.float32).T)
    biases = np.concatenate([one.intercept_ for one in model.estimators_])

    def predict(table: pl.DataFrame) -> Ranked:
        margins = transform(table) @ weights + biases
        best = np.argsort(-margins)[:, :TOP]
        scores = np.exp(np.take_along_axis(margins, best, axis=1))
        return [
            [(labels[i], score) for i, score in zip(ids, row, strict=True)]
            for ids, row in zip(best.tolist(), scores.tolist(), strict=True)
        ]

    return predict


PEERS: dict[str, Callable[[pl.DataFrame], Predictor]] = {
    "PECOS, own TF-IDF": partial(pecos, featurize=pecos_features),
    "PECOS": partial(pecos, featurize=sklearn_features),
    "fastText, hierarchical softmax": partial(fasttext, loss="hs"),
    "fastText, softmax": partial(fasttext, loss="softmax"),
    "Omikuji Bonsai": omikuji,
    "LinearSVC": svm,
}
#: These fit one dense model per label, which takes hours or all the memory past 1,000 labels.
FLAT = {"fastText, softmax", "LinearSVC"}

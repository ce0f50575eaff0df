"""One `Classifier` among several threads, and in a spawned process."""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from operator import methodcaller

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from saved import FAMILIES, unpacked
from synthetic import collection

from taxopath import Classifier

DOCUMENTS, LABELS = collection(14, seed=5, signal=0.3, abstract_words=3)
CALLS = [
    methodcaller("classify", DOCUMENTS),
    methodcaller("classify", DOCUMENTS[::-1], "B", top_k=3, levels=True),
    methodcaller("classify", DOCUMENTS[:3], explain=True),
    methodcaller("classify", DOCUMENTS, precision=0.5, check=LABELS),
    methodcaller("classify", DOCUMENTS[5:], precision=0.6, shorten=False, group_by=1),
    methodcaller("predict_proba", DOCUMENTS, "C"),
    methodcaller("predict_node_proba", DOCUMENTS[:9]),
    methodcaller("evaluate", DOCUMENTS, LABELS),
]


@pytest.fixture
def restless():
    """Threads take turns as often as they can."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("method", FAMILIES)
@pytest.mark.usefixtures("restless")
def test_threads_that_share_a_fresh_model_get_what_one_thread_gets(method, tmp_path):
    folder = unpacked(method, tmp_path)
    alone, shared = Classifier.load(folder), Classifier.load(folder)
    expected = [call(alone) for call in CALLS]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda call: call(shared), CALLS * 2))
    for one, other in zip(found, expected * 2, strict=True):
        (assert_frame_equal if hasattr(one, "schema") else np.testing.assert_equal)(one, other)


def test_a_spawned_worker_gives_the_same_answers(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for method in ("linear", "best", "hmt", "knn"):
            model = Classifier.load(unpacked(method, tmp_path))
            expected = [call(model) for call in CALLS[2:5]]  # it travels with whatever use has cached
            for call, answers in zip(CALLS[2:5], expected, strict=True):
                assert_frame_equal(pool.submit(call, model).result(), answers)
                assert_frame_equal(call(model), answers)

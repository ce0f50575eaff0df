import threading
from itertools import count, islice

import pytest

from taxopath import TaxopathError
from taxopath.pipeline import read_ahead


@pytest.mark.parametrize("items", [[], [None, 0, ""], range(1000)])
def test_items_keep_their_order(items):
    assert list(read_ahead(items)) == list(items)


@pytest.mark.parametrize("depth", [1, 3])
def test_the_reader_runs_ahead_by_its_depth_and_is_closed_with_the_caller(depth):
    made, is_ahead, is_closed = [], threading.Event(), threading.Event()

    def numbers():
        try:
            for number in count():
                made.append(number)
                if len(made) == 2 + depth:
                    is_ahead.set()
                yield number
        finally:
            is_closed.set()

    items = read_ahead(numbers(), depth)
    assert list(islice(items, 2)) == [0, 1]
    assert is_ahead.wait(30)
    items.close()
    assert is_closed.wait(30)
    assert len(made) == 2 + depth


def test_an_error_comes_after_the_items_before_it():
    def failing():
        yield from (1, 2)
        raise TaxopathError("line 3")

    items = read_ahead(failing(), 5)
    assert list(islice(items, 2)) == [1, 2]
    with pytest.raises(TaxopathError, match="line 3"):
        next(items)


def test_a_stuck_reader_does_not_hold_the_caller():
    freed = threading.Event()

    def stuck():
        yield 1
        freed.wait()

    items = read_ahead(stuck())
    assert next(items) == 1
    items.close()
    freed.set()

import threading
from itertools import count, islice

import pytest

from taxopath import TaxopathError
from taxopath.runtime.pipeline import read_ahead, write_behind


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


def test_items_are_made_here_and_written_elsewhere():
    written, here = [], threading.get_ident()

    def write(items):
        written.extend((*item, threading.get_ident() != here) for item in items)

    write_behind(write, ((number, threading.get_ident() == here) for number in range(100)))
    assert written == [(number, True, True) for number in range(100)]


def test_a_failed_write_stops_the_making():
    numbers = count()

    def write(items):
        list(islice(items, 3))
        raise OSError("full")

    with pytest.raises(OSError, match="full"):
        write_behind(write, numbers)
    assert next(numbers) <= 4


def test_a_writer_never_takes_a_failure_for_the_end():
    is_whole, is_over = threading.Event(), threading.Event()

    def write(items):
        try:
            list(items)
            is_whole.set()
        finally:
            is_over.set()

    with pytest.raises(ZeroDivisionError):
        write_behind(write, (1 / number for number in (2, 1, 0)))
    assert is_over.wait(30)
    assert not is_whole.is_set()

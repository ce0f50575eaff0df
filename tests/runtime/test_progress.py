import pytest

from taxopath.runtime.progress import scaled, tracking


def test_steps_add_up():
    totals = []
    with tracking(totals.append) as advance:
        advance(0.25)
        scaled(advance, 0.5)(0.5)
    assert totals == [0.25, 0.5, 1]


def test_threads_still_at_work_are_stopped_after_an_interruption():
    with pytest.raises(KeyboardInterrupt), tracking(None) as advance:
        raise KeyboardInterrupt
    with pytest.raises(InterruptedError):
        advance(0.1)

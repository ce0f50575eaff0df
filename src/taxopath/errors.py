"""The one exception that users see, and the wording that messages share."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any


class TaxopathError(ValueError):
    """Bad input. The message says where, what and what to do, and never quotes a document's text."""


class NotFittedError(TaxopathError, AttributeError):
    """A `Classifier` was used before it was trained. Its bases are those of scikit-learn's error of this name."""


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise TaxopathError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def checked_seed(seed: Any) -> int:
    return whole_number("The seed", seed or 0, 0, 2**32 - 1)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join items as `a, b and c`, counting those past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(n: int, noun: str) -> str:
    """`1 row` or `1,200 rows`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"

"""The one exception that users see, and the wording that messages share."""

from collections.abc import Iterable


class TaxopathError(ValueError):
    """Bad input. The message says where, what and what to do, and never quotes a document's text."""


class NotFittedError(TaxopathError, AttributeError):
    """A `Classifier` was used before it was trained. Its bases are those of scikit-learn's error of this name."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join items as `a, b and c`, counting those past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(n: int, noun: str) -> str:
    """`1 row` or `1,200 rows`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"

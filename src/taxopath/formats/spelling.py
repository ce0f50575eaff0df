"""How people write labels: folding their spelling, and splitting cells and paths."""

import json
import re
import unicodedata
from collections.abc import Callable

#: What tables hold in place of an empty cell, folded.
PLACEHOLDERS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "--", "/", "无"})

_PUNCTUATION = str.maketrans("‘’“”‐‑–—−。", "''\"\"-----.", "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # any but one between digits: `1 2` is not `12`
_STEP = re.compile(r"-{0,2}[>＞]+|→|›|::")
_SEPARATOR = re.compile(r"([;；|｜\r\n])")
_COMMA = re.compile(r"([,，、])")
_SPACED_CODES = re.compile(r"(?:[^\s\d.-]*[\d.-]\S*(?:\s+|$))++")  # as in `hep-th math.AG`
_MOST_PIECES = 12  # into which separators cut a name that stands among other labels
_QUOTED = re.compile(r"""'([^'\\]*)'|"([^"\\]*)\"""")
_PRINTED_LIST = re.compile(rf"[\[(]\s*(?:(?:{_QUOTED.pattern})[\s,]*)+[\])]")


def fold(text: str) -> str:
    """The form in which labels are compared, whatever their case, character width and spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    return _SPACE.sub("", tidy(text.casefold()))


def tidy(text: str) -> str:
    """Text without stray white space, or the `="0123"` with which exports keep Excel from dropping zeros."""
    text = " ".join(text.split())
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def split_path(text: str) -> list[str]:
    """The steps of `A > B > C`. Empty ones at the end are dropped."""
    steps = [tidy(step) for step in _STEP.split(text)]
    while steps and not steps[-1]:
        steps.pop()
    return steps


def split_labels(text: str, is_known: Callable[[str], bool]) -> list[str]:
    """The labels in a cell. Text that `is_known` is never split, and nor is an item of a list like `["A", "B"]`."""
    text = text.strip()
    if not text or is_known(text):
        return [text] if text else []
    if (items := list_items(text)) is not None:
        return items
    labels = []
    for piece in _split(text, _SEPARATOR, is_known):
        labels += [piece] if is_known(piece) else _split_weakly(piece, is_known)
    return labels


def _split_weakly(text: str, is_known: Callable[[str], bool]) -> list[str]:
    """Commas and spaces also occur within names, so they separate only where every piece is known."""
    pieces = (
        text.split() if _SPACED_CODES.fullmatch(text) and not _COMMA.search(text) else _split(text, _COMMA, is_known)
    )
    return pieces if all(map(is_known, pieces)) else [text]


def _split(text: str, separator: re.Pattern[str], is_known: Callable[[str], bool]) -> list[str]:
    """Cut at each separator, but not within the longest known text that starts at a piece."""
    parts = separator.split(text)  # piece, separator, piece, ...
    pieces, start = [], 0
    while start < len(parts):
        ends = range(min(len(parts), start + 2 * _MOST_PIECES - 1), start + 1, -2)
        end = next((end for end in ends if is_known("".join(parts[start:end]).strip())), start + 1)
        pieces.append("".join(parts[start:end]).strip())
        start = end + 1
    return list(filter(None, pieces))


def list_items(text: str) -> list[str] | None:
    """The items of a list as JSON, Python or NumPy prints it."""
    if _PRINTED_LIST.fullmatch(text):
        items = [single or double for single, double in _QUOTED.findall(text)]
    elif text.startswith("["):
        try:
            items = json.loads(text, parse_int=str, parse_float=str)
            "".join(items).encode()
        except (ValueError, TypeError, RecursionError):
            return None
    else:
        return None
    return [item.strip() for item in items if item.strip()]


def is_quotable(text: str) -> bool:
    """Whether text is too short to be a document's, so that a message may quote it."""
    steps = split_path(text)
    return len(text) <= 200 and all(len(step.encode()) <= 45 and step.count(" ") < 4 for step in steps)

"""Work out parents from the codes alone. The order of the rows plays no part."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from taxopath.errors import TaxopathError
from taxopath.taxonomy import Node

log = logging.getLogger(__name__)

_LONGEST_CODE = 100
_PART = re.compile(r"[0-9]+|[^\W\d_]+")
_FILLER = re.compile(r"(?<=[0-9A-Z])(?:-XX|xx)$")  # as in MSC's 03-XX and 03Bxx
_ADD_PARENTS = 'Add a "parent" column, and leave it empty for a flat list.'

#: For each start that codes share, the runs of digits that follow it: `PE` has `1`, `2` and `10`.
Runs = dict[str, set[str]]
Reading = Literal["padded", "tree", "likely tree", "count", "flat", "unclear"]


def with_parents_from_codes(nodes: Sequence[Node], source: str) -> list[Node]:
    """Put each code under the longest one that it extends, cutting codes only where the whole list bears that out."""
    codes = {node.code for node in nodes if len(node.code) <= _LONGEST_CODE}
    if unpadded := _without_filling_zeros(codes):
        log.warning(
            "%s: codes that end in zeros, such as %s, are read as the parents of those that start alike. "
            'If they are not, add a "parent" column.',
            source,
            min(code for code in unpadded if unpadded[code] != code),
        )
        stems, cut_digits, cut_letters = unpadded, True, False
    else:
        stems = {code: _FILLER.sub("", code) for code in codes}
        cut_digits = _digits_nest(set(stems.values()), {stems.get(node.code): node for node in nodes}, source)
        cut_letters = _letters_nest(set(stems.values()))
    owners = {stem: code for code, stem in sorted(stems.items())}
    has_dots = any("." in stem for stem in owners)
    paired = _paired_decimals(owners)

    def parents(code: str) -> tuple[str, ...]:
        starts = _starts(stems.get(code, ""), digits=cut_digits, letters=cut_letters, hyphens=not has_dots)
        found = [owners[start] for start in starts if start in owners and owners[start] != code]
        return (code[:-2],) if code in paired else tuple(found[-1:])

    return [replace(node, parents=parents(node.code)) for node in nodes]


def _starts(code: str, *, digits: bool, letters: bool, hyphens: bool) -> Iterator[str]:
    """Each beginning of a code that may be its parent, from the shortest. After a dot, only whole parts count."""
    for part in _PART.finditer(code):
        if (digits if part[0].isdigit() else letters) and not re.search(r"[._-]", code[: part.start()]):
            yield from (code[:end] for end in range(part.start() + 1, part.end()))
        # Beside dots, a hyphen before a letter is part of a word: `math-ph` is not under `math`.
        if part.end() < len(code) and (hyphens or not re.match(r"-[^\W\d_]", code[part.end() :])):
            yield code[: part.end()]
            if code[part.end()] == ".":
                yield code[: part.end() + 1]  # `1.` above `1.1.`


def _paired_decimals(codes: Collection[str]) -> set[str]:
    """Codes such as `01.0101` under `01.01`, if the list has two digits after the dot for each level."""
    decimals = {code: code.partition(".")[2] for code in codes if "." in code}
    longer = {code for code, digits in decimals.items() if len(digits) == 4}
    in_pairs = all(re.fullmatch("([0-9]{2}){1,2}", digits) for digits in decimals.values())
    return longer if in_pairs and all(code[:-2] in codes for code in longer) else set()


def _last_runs(codes: Collection[str], pattern: str) -> Runs:
    runs: Runs = defaultdict(set)
    for code in codes:
        if match := re.fullmatch(rf"([^._-]*?)({pattern})", code):
            runs[match[1]].add(match[2])
    return {start: run for start, run in runs.items() if len(set(map(len, run))) > 1}


def _strays(run: set[str]) -> list[str]:
    """Those that do not extend one of the next shorter length."""
    lengths = sorted(set(map(len, run)))
    shorter = dict(zip(lengths[1:], lengths, strict=False))
    return sorted(part for part in run if len(part) in shorter and part[: shorter[len(part)]] not in run)


def _letters_nest(codes: set[str]) -> bool:
    """True of `Q`, `QA` and `QB`; not of words that happen to start alike."""
    runs = _last_runs(codes, "[A-Z]+").values()
    n_longer = sum(len(part) > shortest for run in runs for shortest in [min(map(len, run))] for part in run)
    return n_longer > 1 and not any(map(_strays, runs))


def _digits_nest(codes: set[str], nodes: dict[str | None, Node], source: str) -> bool:
    """Whether `11` is under `1`, or beside it."""
    runs = _last_runs(codes, "[0-9]+")
    readings = {start: _reading(run) for start, run in sorted(runs.items())}
    found = set(readings.values())
    if "padded" in found:
        return True
    if any(re.search(r"[0-9][._-][0-9]", code) for code in codes):
        return False  # dotted codes divide only at the dots
    is_tree = bool(found & {"tree", "likely tree"})
    if is_tree == ("count" in found) and (is_tree or "unclear" in found):
        child, parent = next(
            (start + part, start + part[:end])
            for start, run in sorted(runs.items())
            for part in _strays(run) + sorted(run)
            for end in range(1, len(part))
            if readings[start] != "flat" and part[:end] in run
        )
        raise TaxopathError(f'{nodes[child].where}: "{child}" could be under "{parent}" or beside it. {_ADD_PARENTS}')
    if is_tree and "tree" not in found:
        log.warning(
            '%s: each code is put under the shorter one that it starts with. If not so, add a "parent" column.', source
        )
    return is_tree


def _reading(run: set[str]) -> Reading:
    """What runs of digits of different lengths look like."""
    lengths = sorted(set(map(len, run)))
    longer = [part for part in run if len(part) > lengths[0]]
    if any(part.startswith("0") for part in longer):
        # Nobody counts `1`, `02`; but `01` ... `99`, `100` is a count.
        return "padded" if any(part[:end] in run for part in longer for end in lengths if end < len(part)) else "flat"
    numbers = {int(part) for part in run}
    carry = 10 ** lengths[0]
    if {carry - 1, carry} <= numbers and len(numbers) >= 0.8 * (max(numbers) - min(numbers) + 1):
        return "count"
    extending = [part for part in longer if any(part[:end] in run for end in lengths if end < len(part))]
    if 2 * len(extending) < len(longer):
        return "flat"
    if _strays(run) or 2 * len(numbers) > max(numbers):
        return "unclear"
    if lengths[1] - lengths[0] > 1:
        return "tree"
    parents = {part[:-1] for part in longer if not part.endswith("0")}
    return "likely tree" if len(parents) > 1 else "unclear"


def _without_filling_zeros(codes: set[str]) -> dict[str, str]:
    """Codes of one width that are filled with zeros, as Dewey's `500` and `510`, without them; else nothing."""
    heads = {code.partition(".")[0] for code in codes}
    widths = set(map(len, heads))
    if len(widths) != 1 or not all(re.fullmatch("[0-9]{3,}", head) for head in heads):
        return {}
    width = widths.pop()
    step = 1 if width % 2 else 2
    tops = {head[:step].ljust(width, "0") for head in heads}
    is_count = len(heads) == int(max(heads)) - int(min(heads)) + 1 and len(codes) == len(heads)
    if not tops < codes or len(tops) < 2 or (is_count and len(heads) < 1000):
        return {}
    filled = {head[:end].ljust(width, "0"): head[:end] for head in heads for end in range(width, 0, -step)}
    return {code: filled.get(code, code) for code in codes}

"""Find the nodes that a piece of text names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property

import polars as pl

from taxopath.formats.spelling import fold, split_path
from taxopath.taxonomy import LABEL_SEPARATOR, Taxonomy

Codes = tuple[str, ...]

_NUMBER = re.compile(r"([0-9]+)(?:\.([0-9]+))?")
# A number as a program prints it: it has no zeros that could be part of a code.
_PRINTED_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9])?")


class Lookup:
    """A taxonomy's indexes. Each is built on first use, and exact codes need none."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self._above: dict[str, frozenset[str]] = {}

    def find(self, text: str) -> Codes:
        """The nodes that text could mean as a code, a name, a code with its name, or a path."""
        return (text,) if text in self._taxonomy else self._named(text) or self._by_path(text)

    def find_below(self, text: str, parents: Iterable[str]) -> Codes:
        """The nodes that text could mean one level down from `parents`, or else further down."""
        parents, named = set(parents), self._all_named(text) or self._by_path(text)
        return (
            tuple(code for code in named if not parents.isdisjoint(self._taxonomy[code].parents))
            or tuple(code for code in named if not parents.isdisjoint(self.above(code)))
            # A level may give only its own part of the code, as `DBI` does in `BIO.DBI`.
            or tuple(
                code
                for parent in sorted(parents)
                if fold(text) not in self._codes
                for joint in ("", ".")
                for code in self._codes.get(fold(parent + joint + text), ())
                if parent in self._taxonomy[code].parents
            )
        )

    def same_number(self, text: str) -> Codes:
        """The codes that a spreadsheet would store as this number: `1.1` for `1.1`, `1.10` and `01.1`."""
        return self._numbers.get(number_key(text), ())

    def above(self, code: str) -> frozenset[str]:
        if code not in self._above:
            self._above[code] = frozenset(self._taxonomy.ancestors(code))
        return self._above[code]

    def suggestions(self, text: str) -> list[str]:
        """Codes and names that are spelled almost like the text."""
        last = fold((split_path(text) or [text])[-1])
        close = get_close_matches(last, self._spellings, n=3, cutoff=0.75)
        close = [key for key in close if abs(len(key) - len(last)) <= abs(len(close[0]) - len(last))]
        return list(self.same_number(last.replace(",", "."))) or [self._spellings[key] for key in close]

    @cached_property
    def exact_codes(self) -> pl.Enum:
        return pl.Enum(self._taxonomy.codes)

    @cached_property
    def has_joined_codes(self) -> bool:
        """Whether any code holds the separator that joins codes."""
        return any(LABEL_SEPARATOR in code for code in self._taxonomy.codes)

    def _named(self, text: str) -> Codes:
        key = fold(text)
        return (
            self._codes.get(key)
            or self._names.get(key)
            or self._aliases.get(key)
            or self._codes_with_names.get(_letters(key), ())
        )

    def _all_named(self, text: str) -> Codes:
        """As `_named`, but a code does not hide a name: where the parent is known, that decides."""
        first = (text,) if text in self._taxonomy else self._named(text)
        return tuple(dict.fromkeys((*first, *self._names.get(fold(text), ()))))

    def _by_path(self, text: str) -> Codes:
        for steps in (split_path(text), text.strip("/").split("/")):
            if steps and steps != [text] and (found := self._walk(steps)):
                return found
        return ()

    def _walk(self, steps: Sequence[str]) -> Codes:
        """A path starts at the top if it can, and else anywhere."""
        starts = self._all_named(steps[0])
        for found in (tuple(code for code in starts if not self._taxonomy[code].parents), starts):
            for step in steps[1:]:
                found = found and self.find_below(step, found)
            if found:
                return found
        return ()

    @cached_property
    def _codes(self) -> dict[str, Codes]:
        return _index((fold(code), code) for code in self._taxonomy.codes)

    @cached_property
    def _names(self) -> dict[str, Codes]:
        return _index((fold(node.name), node.code) for node in self._taxonomy.nodes)

    @cached_property
    def _aliases(self) -> dict[str, Codes]:
        return _index((fold(alias), node.code) for node in self._taxonomy.nodes for alias in node.aliases)

    @cached_property
    def _codes_with_names(self) -> dict[str, Codes]:
        """`P01 Optics`, `P01 - Optics` and `Optics (P01)`. A code that is a path of names has no such form."""
        pairs = [(_letters(fold(node.code)), _letters(fold(node.name)), node.code) for node in self._taxonomy.nodes]
        return _index((key, code) for a, b, code in pairs if a and not a.endswith(b) for key in (a + b, b + a))

    @cached_property
    def _numbers(self) -> dict[str, Codes]:
        return _index((number_key(code), code) for code in self._taxonomy.codes)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(text): text for node in self._taxonomy.nodes for text in (node.name, node.code)}


def number_key(text: str) -> str:
    """A number without its leading and trailing zeros; `""` for other text."""
    match = _NUMBER.fullmatch(text)
    return f"{match[1].lstrip('0')}.{(match[2] or '').rstrip('0')}" if match else ""


def may_have_lost_zeros(text: str) -> bool:
    """True of `101` and `101.0`, but not of `0101` or `1.10`, whose zeros somebody meant."""
    return bool(_PRINTED_NUMBER.fullmatch(text))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _index(pairs: Iterable[tuple[str, str]]) -> dict[str, Codes]:
    index: dict[str, dict[str, None]] = defaultdict(dict)
    for key, code in pairs:
        if key:
            index[key][code] = None
    return {key: tuple(codes) for key, codes in index.items()}

"""What one row's label cells mean: in a given taxonomy, or in the tree that the labels themselves span."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from taxopath.errors import listed
from taxopath.formats.labels.recoding import Recoding
from taxopath.formats.lookup import Codes, may_have_lost_zeros
from taxopath.formats.spelling import PLACEHOLDERS, fold, is_quotable, list_items, split_labels, split_path
from taxopath.taxonomy import LABEL_SEPARATOR, MAX_DEPTH, PATH_SEPARATOR, Taxonomy

#: Characters in a name that no taxonomy vouches for. Longer text is prose from the wrong column.
MAX_NAME = 200


class Cell(NamedTuple):
    text: str
    #: Whether the file stored it as a number, which has no leading or trailing zeros.
    is_number: bool = False


@dataclass(slots=True)
class Meaning:
    """A row's codes, primary one first, and what there is to report."""

    codes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    #: A number as it stood and the code that it was taken for.
    restored: tuple[str, str] | None = None


class CellError(Exception):
    """A fault in one of a row's cells. The reader adds the place."""

    def __init__(self, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.column = column


class Resolver(ABC):
    """What both ways of reading share."""

    def __init__(self, recoding: Recoding | None) -> None:
        self._recoding = recoding

    @abstractmethod
    def labels(self, cells: Sequence[Cell]) -> Meaning:
        """Read cells that each hold labels."""

    @abstractmethod
    def levels(self, cells: Sequence[Cell]) -> Meaning:
        """Read cells that each hold one level, from the top down."""

    def join(self, codes: list[str]) -> str:
        """One text that reads back as these codes: joined by `"; "`, or else as a JSON list."""
        text = LABEL_SEPARATOR.join(codes)
        if re.search(r"[;；|｜\[(]", "".join(codes)) and split_labels(text, self._is_node) != codes:
            return json.dumps(codes, ensure_ascii=False)
        return text

    def _is_node(self, text: str) -> bool:
        return False

    def _is_known(self, text: str) -> bool:
        return self._is_node(text) or (self._recoding is not None and self._recoding.get(text) is not None)

    def _recoded(self, label: str) -> list[str] | None:
        new = self._recoding.get(label) if self._recoding else None
        return None if new is None else split_labels(new, self._is_node)

    def _filled(self, cells: Sequence[Cell]) -> Sequence[Cell]:
        """The levels down to the last filled one, which must have no gap."""
        blank = [not key or (key in PLACEHOLDERS and not self._is_known(key)) for key in (fold(c.text) for c in cells)]
        depth = blank.index(True) if True in blank else len(cells)
        if not all(blank[depth:]):
            raise CellError("this level is empty, but a lower one is filled. Fill it in.", depth)
        return cells[:depth]


class InTaxonomy(Resolver):
    def __init__(self, taxonomy: Taxonomy, recoding: Recoding | None) -> None:
        super().__init__(recoding)
        self._taxonomy, self._lookup = taxonomy, taxonomy.lookup

    def labels(self, cells: Sequence[Cell]) -> Meaning:
        return self._read(cells, nested=False)

    def levels(self, cells: Sequence[Cell]) -> Meaning:
        return self._read(self._filled(cells), nested=True)

    def join(self, codes: list[str]) -> str:
        text = LABEL_SEPARATOR.join(codes)
        is_misread = self._lookup.has_joined_codes and self._split(text) != codes
        return json.dumps(codes, ensure_ascii=False) if is_misread else text

    def _read(self, cells: Sequence[Cell], *, nested: bool) -> Meaning:
        meaning = Meaning()
        above: list[str] = []
        for column, cell in enumerate(cells):
            found: list[str] = []
            for label, candidates in self._candidates(cell, meaning):
                if above:
                    below = self._lookup.find_below(label, above)
                    fitting = (c for c in candidates if c in above or not self._lookup.above(c).isdisjoint(above))
                    candidates = below or tuple(fitting) or (() if nested else candidates)
                elif nested and len(candidates) > 1 and not cell.is_number:
                    candidates = tuple(code for code in candidates if not self._taxonomy[code].parents) or candidates
                if len(candidates) > 1:
                    raise CellError(self._ambiguity(label, candidates), column)
                if not candidates:
                    path = [earlier.text.strip() for earlier in cells[:column]] if nested else []
                    meaning.unknown.append(PATH_SEPARATOR.join([*path, label]))
                found += candidates
            if meaning.unknown and nested:
                break
            meaning.codes += found
            above = found
        if len(meaning.codes) > 1:
            implied = frozenset().union(*map(self._lookup.above, meaning.codes))
            meaning.codes = [code for code in dict.fromkeys(meaning.codes) if code not in implied]
        if not all(map(is_quotable, meaning.unknown)):
            # The short pieces of prose are as confidential as the long ones.
            meaning.unknown = [max(meaning.unknown, key=lambda label: (not is_quotable(label), len(label)))]
        return meaning

    def _candidates(self, cell: Cell, meaning: Meaning) -> list[tuple[str, Codes]]:
        """Each label in a cell, with the nodes that it could mean."""
        found = []
        for label in self._split(cell.text):
            numbers = self._same_number(label, cell.is_number)
            if len(numbers) == 1 and numbers[0] != label:
                if numbers[0] != label.removesuffix(".0"):
                    meaning.restored = label, numbers[0]
                label = numbers[0]
            if len(numbers) > 1:
                found.append((label, numbers))
            elif (recoded := self._recoded(label)) is not None:
                found += [(new, self._lookup.find(new) or self._lookup.same_number(new)) for new in recoded]
            elif (codes := self._lookup.find(label)) or fold(label) not in {"", *PLACEHOLDERS}:
                found.append((label, codes))
        return found

    def _split(self, text: str) -> list[str]:
        if text in self._taxonomy:
            return [text]
        codes = list_items(text) or ([text] if self._lookup.has_joined_codes else text.split(LABEL_SEPARATOR))
        if all(code in self._taxonomy for code in codes):
            return codes
        if re.fullmatch(r"\d+,\d+", text) and self._lookup.same_number(text.replace(",", ".")):
            return [text]  # `1,2` may be the code `1.2` with a decimal comma
        return split_labels(text, self._is_known)

    def _same_number(self, label: str, is_number: bool) -> Codes:
        """The codes, current or retired, that a label may have been before it was made a number."""
        if not is_number and (not may_have_lost_zeros(label) or label in self._taxonomy):
            return ()
        if not is_number and self._recoded(label) is not None:
            return ()
        retired = self._recoding.same_number(label) if self._recoding else ()
        return tuple(dict.fromkeys((*self._lookup.same_number(label), *retired)))

    def _is_node(self, text: str) -> bool:
        return bool(self._lookup.find(text) or (may_have_lost_zeros(text) and self._lookup.same_number(text)))

    def _ambiguity(self, label: str, codes: Codes) -> str:
        if re.fullmatch(r"[\d.]+", label):
            quoted = listed(f'"{code}"' for code in codes)
            return f"the number {label} fits the codes {quoted}. Store the codes as text, with their zeros."
        nodes = listed(
            f'"{path}"' if (path := self._taxonomy.path_name(code)) == code else f'"{path}" ({code})' for code in codes
        )
        return f'"{label}" names {len(codes)} nodes: {nodes}. Give the code or the path.'


class AsPaths(Resolver):
    """With no taxonomy, a label's code is its path, in the spelling first seen."""

    def __init__(self, recoding: Recoding | None) -> None:
        super().__init__(recoding)
        self._codes: dict[tuple[str, ...], str] = {}

    def labels(self, cells: Sequence[Cell]) -> Meaning:
        return self._meaning([path for column, cell in enumerate(cells) for path in self._paths(cell.text, column)])

    def levels(self, cells: Sequence[Cell]) -> Meaning:
        cells = list(self._filled(cells))
        while len(cells) > 1 and fold(cells[-1].text) == fold(cells[-2].text):
            cells.pop()
        paths: list[list[str]] = [[]]
        for column, cell in enumerate(cells):
            if len(paths) > 1:
                raise CellError(
                    "this level has several labels, so it is unclear which the next one lies under. "
                    "Give --taxonomy, or write the labels as paths in one column.",
                    column - 1,
                )
            above = paths[0] if paths else []
            # A level may spell out its whole path.
            paths = [p if p[:-1] == above else above + p for p in self._paths(cell.text, column)] or [above]
        return self._meaning(paths)

    def _paths(self, text: str, column: int) -> list[list[str]]:
        paths = []
        for label in split_labels(text, self._is_known):
            recoded = self._recoded(label)
            paths += [split_path(new) for new in ([label] if recoded is None else recoded) if fold(new)]
        if any(len(step) > MAX_NAME for path in paths for step in path):
            raise CellError(
                f"a label is longer than {MAX_NAME} characters. Name the right column with --label-column.", column
            )
        if any("" in path or len(path) > MAX_DEPTH for path in paths):
            raise CellError(f'a path has an empty step, or over {MAX_DEPTH}. Write it as "A > B > C".', column)
        return paths

    def _meaning(self, paths: list[list[str]]) -> Meaning:
        lineages = [self._lineage(path) for path in paths if path]
        implied = {code for lineage in lineages for code in lineage[:-1]}
        return Meaning([code for code in dict.fromkeys(lineage[-1] for lineage in lineages) if code not in implied])

    def _lineage(self, path: list[str]) -> list[str]:
        keys, codes = tuple(map(fold, path)), list[str]()
        for depth, step in enumerate(path, 1):
            codes.append(self._codes.setdefault(keys[:depth], PATH_SEPARATOR.join([*codes[-1:], step])))
        return codes

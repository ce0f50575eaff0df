"""Decide which of a file's columns hold the labels."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.columns import is_answer_header, quoted
from taxopath.formats.headers import header_key, is_unnamed
from taxopath.formats.levels import Level, named_levels, numbered_levels
from taxopath.formats.table import Table
from taxopath.taxonomy import Taxonomy

log = logging.getLogger(__name__)

YES = ("1", "1.0", "1.00", "1,0", "true", "yes", "y", "x", "✓", "✔", "√", "是")
NO = ("0", "0.0", "0.00", "0,0", "false", "no", "n", "否", "")
#: The review page's export has each row's code, and whether a `PERSON` or the model chose it.
FINAL_CODE, CHOSEN_BY, PERSON = "final_code", "chosen_by", "person"


def _keys(headers: str) -> frozenset[str]:
    return frozenset(map(header_key, headers.split(", ")))


# Headers that can only mean the label. Beside one of these, the loose ones are not considered.
_CLEAR = _keys(
    "label, labels, Label Code, Label Codes, Label Path, True Label, Gold Label, 标签, 申请代码, 学科代码, 学科分类代码"
)
_USUAL = _keys(
    "category, categories, Category Code, Category Path, class, classes, Class Code, classification, classifications, "
    "Classification Code, Classification Codes, Subject Code, Subject Codes, Discipline Code, Application Code, "
    "FoR, FoR Code, FoR Codes, Field of Research, Fields of Research, JEL, JEL Code, JEL Codes, MSC, MSC Code, "
    "MSC Codes, ASJC, ASJC Code, ASJC Codes, ERC Panel, NIH Spending Categorization, NIH_SPENDING_CATS, "
    "spending_categories_desc, 类别, 分类, 类目, 分类号, 分类代码, 类别代码, 中图分类号, 学科分类"
)
_LOOSE = _keys(
    "code, codes, subject, subjects, Subject Area, Subject Areas, topic, topics, discipline, disciplines, area, areas, "
    "Research Area, Research Areas, panel, theme, themes, program, programme, Program(s), WoS Categories, WC, "
    "Web of Science Categories, Label Name, Label Names, Category Name, Class Name, primary_topic.display_name, "
    "学科, 学科名称, 所属学科, 领域, 代码"
)
_ANY = _CLEAR | _USUAL | _LOOSE
# Headers of a database's export that rule out another there. Zotero's `Code` is for statutes.
_OUTRANKS = {
    "primarytopic": "topics",
    "woscategories": "researchareas",
    "webofsciencecategories": "researchareas",
    "manualtags": "code",
}
_COUNTED_STEMS = _ANY | {"cat"}
# Yes-or-no facts about a document, which say nothing of its subject.
_FLAG_HEADER = re.compile(
    r"(is|has|was)[ _-].*|是否.*|.*[ _-]flag|.*\?|flag|fold|split|test|train|valid|active|new|renewal|resubmi\w+|"
    r"(fund|award|grant|accept|approv|reject|review|select|check|includ|exclud|publish)ed|eligible|open[ _-]?access",
    re.IGNORECASE,
)


class LabelColumns(NamedTuple):
    """Where the labels are.

    The kinds: `one` column; one for each of the `levels`; 0/1 `flags`, one for each label; or `several` columns whose
    headers leave open whether they are levels or further labels. In a review's export, `chooser` is the column that
    says who chose each code.
    """

    names: tuple[str, ...]
    kind: Literal["one", "levels", "flags", "several"] = "one"
    chooser: str | None = None


def is_label_header(name: str) -> bool:
    return header_key(name) in _ANY or bool(numbered_levels([name]) or _counted(name))


def find_label_columns(
    table: Table,
    taken: Collection[str],
    label_column: str | Sequence[str] | None,
    taxonomy: Taxonomy | None = None,
) -> LabelColumns | None:
    """The columns named in `label_column`, or else those with a usual header that are not `taken`.

    A `taxonomy` tells the 0/1 columns of labels from other 0/1 columns. In a review's export the final codes outrank
    every header, and keep their `chooser` even when they are asked for by name.
    """
    by_key = {header_key(name): name for name in reversed(table.cells.columns)}
    final, chooser = _of_export(table)
    if label_column:
        asked = _asked(table, [label_column] if isinstance(label_column, str) else label_column, by_key)
        if final and chooser and final not in asked.names:
            log.warning(
                '%s: the labels are from %s, as asked, and not the decisions of the review in "%s".',
                *(table.source, quoted(asked.names), final),
            )
        return asked._replace(chooser=chooser) if final in asked.names else asked
    if final and chooser:
        return LabelColumns((final,), chooser=chooser)
    if final and "finalname" in by_key:  # falling back on `label` would train on the codes from before the review
        raise TaxopathError(
            f'{table.source}: this export has lost its column "{CHOSEN_BY}", so people\'s codes cannot be told from '
            "the model's. Export it again, or name the labels with --label-column."
        )
    free = [name for name in table.cells.columns if name not in taken and not is_answer_header(name)]
    outranked = {_OUTRANKS.get(header_key(name)) for name in table.cells.columns}
    choices = _choices([n for n in free if header_key(n) not in outranked and _may_hold_labels(table, n)])
    if len(choices) > 1:
        options = listed(" + ".join(f'"{name}"' for name in choice.names) for choice in choices)
        example = " ".join(f'--label-column "{name}"' for name in choices[0].names)
        raise TaxopathError(f"{table.source}: {options} could each be the label. Choose one, as in {example}.")
    return choices[0] if choices else _flags(table, free, taxonomy)


def is_export_without(table: Table, names: Collection[str]) -> bool:
    """Whether this is a review's export that lacks the columns or has them empty. They were then named for the older
    files that it is trained on with."""
    keys, (final, chooser) = set(map(header_key, names)), _of_export(table)
    own = (cells for cells in table.cells if header_key(cells.name) in keys and cells.name != final)
    return bool(final and chooser) and not any((cells != "").any() for cells in own)


def _of_export(table: Table) -> tuple[str | None, str | None]:
    """The headers of the final codes and their choosers. The exact ones outrank a sheet's own `Final code`."""
    names = table.cells.columns
    by_key = {header_key(name): name for name in reversed(names)}
    final, chooser = (name if name in names else by_key.get(header_key(name)) for name in (FINAL_CODE, CHOSEN_BY))
    return final, chooser


def flag_text(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase()


def _asked(table: Table, asked: Sequence[str], by_key: Mapping[str, str]) -> LabelColumns:
    headers = table.cells.columns
    names = tuple(dict.fromkeys(name if name in headers else by_key.get(header_key(name), name) for name in asked))
    if missing := [name for name in names if name not in headers]:
        raise TaxopathError(
            f"{table.source}: there is no column {quoted(missing)}. Give --label-column one of {quoted(headers)}."
        )
    if len(names) == 1:
        return LabelColumns(names)
    for levels in (numbered_levels(names), named_levels(names)):
        if len(levels) == len(names):
            return _of_levels(levels)
    flags = all(_holds_flags(table.cells[name]) is not False for name in names)
    return LabelColumns(names, "flags" if flags else "several")


def _choices(free: Sequence[str]) -> list[LabelColumns]:
    """Every reading of the headers that deserves to be considered."""
    clear = any(header_key(name) in _CLEAR for name in free)
    levels = numbered_levels(free) or named_levels(free)
    in_levels = {name for level in levels for name in level}
    if clear and not numbered_levels(free) and not any(header_key(name) in _CLEAR for name in in_levels if name):
        levels = []  # `Division` and `Group` may as well be an organisation's
    choices = [_of_levels(levels)] if levels else []

    groups: dict[str, list[tuple[int, str]]] = {}
    for name in free:
        if name not in in_levels and (counted := _counted(name)):
            groups.setdefault(counted[0], []).append((counted[1], name))
    clear = clear or not _CLEAR.isdisjoint(groups)
    for stem, members in groups.items():
        if stem in _LOOSE and (clear or levels):
            continue
        names = tuple(name for _, name in sorted(members))
        if len(dict(members)) < len(members):  # one header twice
            choices += [LabelColumns((name,)) for name in names]
        else:
            choices.append(LabelColumns(names, "several" if len(names) > 1 else "one"))
    return choices


def _counted(header: str) -> tuple[str, int] | None:
    """The stem and place of a label header: `label`, `Label 2` and `Secondary label` give 0, 2 and 2."""
    key = header_key(header)
    if key in _ANY:
        return key, 0
    if key[:-1] in _COUNTED_STEMS and key[-1] in "123456789":
        return key[:-1], int(key[-1])
    if (sub := re.fullmatch(r"sub(.+)([1-9])", key)) and sub[1] in _ANY:  # after `Category` and any `Category 2`
        return sub[1], 10 + int(sub[2])
    for prefix, place in (("primary", 1), ("main", 1), ("第一", 1), ("secondary", 2), ("第二", 2)):
        if key.startswith(prefix) and key.removeprefix(prefix) in _ANY:
            return key.removeprefix(prefix), place
    return None


def _of_levels(levels: Sequence[Level]) -> LabelColumns:
    names = tuple(name for level in levels if (name := level.code or level.name))
    return LabelColumns(names, "levels" if len(names) > 1 else "one")


def _holds_flags(cells: pl.Series) -> bool | None:
    """Whether most filled cells say yes or no; None if all are empty. The reader refuses the others by line."""
    filled = flag_text(cells.filter(cells != "").head(1000))
    return None if filled.is_empty() else bool(filled.is_in(YES + NO).sum() * 2 > len(filled))


def _may_hold_labels(table: Table, name: str) -> bool:
    """False of a share such as `FoR 1 %`, and of a pivot table's `Classification`, which is one of the labels."""
    if "%" in name:
        return False
    if header_key(name) in _CLEAR or header_key(name) not in _ANY or not _holds_flags(table.cells[name]):
        return True
    at = table.cells.columns.index(name)
    around = table.cells.columns[max(at - 2, 0) : at + 3]
    return sum(bool(_holds_flags(table.cells[other])) for other in around) < 3


def _flags(table: Table, free: Sequence[str], taxonomy: Taxonomy | None) -> LabelColumns | None:
    """A pivot table: the 0/1 columns that name nodes or, with no taxonomy, a block of them that labels most rows."""
    holds = {name: _holds_flags(table.cells[name]) for name in free if not is_unnamed(name)}
    flags = [name for name in holds if holds[name]]
    if taxonomy is not None:
        names = [name for name in holds if holds[name] is not False and taxonomy.lookup.find(name)]
        if len(names) < 2 or not flags:
            return None
        reason = "name no node"
    else:
        # Where a blank means no, a label may be all blank.
        has_blanks = any((table.cells[name] == "").any() for name in flags)
        names = _block(table, [name for name in holds if holds[name] is not False] if has_blanks else flags)
        reason = "stand apart from the other labels"
    if not names:
        return None
    if others := [name for name in flags if name not in names and not _FLAG_HEADER.fullmatch(name)]:
        log.warning(
            "%s: the 0/1 columns %s %s, and are not read. If they are labels, name every one with --label-column.",
            table.source,
            quoted(others),
            reason,
        )
    return LabelColumns(tuple(names), "flags")


def _block(table: Table, flags: Collection[str]) -> list[str]:
    """The longest run of adjacent 0/1 columns, if it labels most rows."""
    runs = groupby(table.cells.columns, lambda name: name in flags and not _FLAG_HEADER.fullmatch(name))
    names = max((list(run) for is_flag, run in runs if is_flag), key=len, default=[])
    if len(names) < 2:
        return []
    marks = pl.DataFrame([flag_text(table.cells[name]).is_in(YES) for name in names])
    per_row = marks.sum_horizontal()
    if (per_row > 0).sum() < (0.75 if len(names) > 2 else 1) * len(per_row):
        return []
    for name in (names[0], names[-1]):
        if marks[name].any() and len(per_row) >= 10 and (per_row - marks[name] == 1).all():
            raise TaxopathError(
                f'{table.source}: every row has one label without the 0/1 column "{name}", so that may not be a '
                "label. Give --taxonomy, or --label-column for each column of labels."
            )
    return names

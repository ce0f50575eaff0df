"""Read the labels and hints of tables, batch by batch. Each distinct cell is resolved once."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from taxopath.errors import TaxopathError, counted, listed
from taxopath.formats.labels.columns import NO, PERSON, YES, LabelColumns, flag_text
from taxopath.formats.labels.recoding import Recode, Recoding
from taxopath.formats.labels.resolvers import AsPaths, Cell, CellError, InTaxonomy, Meaning
from taxopath.formats.spelling import PLACEHOLDERS, fold, is_quotable, split_path
from taxopath.formats.table import Table
from taxopath.taxonomy import Taxonomy

log = logging.getLogger(__name__)

# A row's key is its cells joined by `_NEXT`, each behind a mark that says how it was stored.
_NEXT, _NUMBER = "\0\1", "\0\2"
_SHOWN_LABELS, _SHOWN_LINES = 10, 5
# So many different texts without a known label are the wrong column, which would take minutes to search.
_HOPELESS = 500
_NO_LABEL = "No NIH Category available."  # NIH RePORTER


@dataclass
class _Rows:
    """How many rows have something in common, and where the first of them are."""

    count: int = 0
    places: list[tuple[str, str, int]] = field(default_factory=list)

    def add(self, table: Table, count: int, lines: Sequence[int]) -> None:
        self.count += count
        self.places += [(table.source, table.unit, line) for line in lines[:_SHOWN_LINES]]
        self.places = self.places[: 2 * _SHOWN_LINES]

    def describe(self, *, with_source: bool = True) -> str:
        source, unit, _ = self.places[0]
        lines = sorted(line for other, _, line in self.places if other == source)[:_SHOWN_LINES]
        more = [f"{self.count - len(lines):,} more"] if self.count > len(lines) else []
        return f"{source * with_source} {unit}{'s' * (self.count > 1)} {listed([*lines, *more])}".strip()


class LabelReader:
    """Resolves the labels and hints of one or more files. Call `finish` after the last batch.

    With no taxonomy, a label's code is its path (`A > B > C`), in the spelling first seen. `recode` maps retired codes
    to current ones; it is a mapping, or a file with the columns `old` and `new`.
    """

    def __init__(self, taxonomy: Taxonomy | None, *, skip_unknown: bool = False, recode: Recode | None = None) -> None:
        self._taxonomy, self._skip_unknown = taxonomy, skip_unknown
        recoding = None if recode is None else Recoding(recode, taxonomy)
        self._resolver = AsPaths(recoding) if taxonomy is None else InTaxonomy(taxonomy, recoding)
        self._codes = None if taxonomy is None or recoding else taxonomy.lookup.exact_codes
        self._met_codes = False
        self._meanings: dict[Callable, dict[str, Meaning]] = {}
        self._are_levels: dict[tuple[str, ...], bool] = {}
        self._unknown: dict[str, _Rows] = {}
        self._unknown_rows, self._restored_rows = _Rows(), _Rows()
        self._unknown_sources: dict[str, None] = {}
        self._restored_example = ("", "")
        self._unchecked: Counter[str] = Counter()
        self._suggestions: dict[str, list[str]] = {}
        if recoding and taxonomy is not None:
            plain = InTaxonomy(taxonomy, None)
            for old, new, where in recoding.entries.values():
                try:
                    unknown = plain.labels([Cell(new)]).unknown
                except CellError as error:
                    raise TaxopathError(f"{where}: {error}") from None
                if unknown:
                    raise TaxopathError(
                        f'{where}: {self._quote(unknown[0])}, the new code for "{old}", is not in the taxonomy'
                        f"{self._suggest(unknown[0])}. Correct it, or leave it empty to drop the label."
                    )

    def labels(self, table: Table, columns: LabelColumns) -> pl.Series:
        """Each row's codes joined by `"; "`: empty for no label, and null where a label is unknown."""
        if columns.chooser:
            table = self._chosen_by_people(table, columns.names, columns.chooser)
        if self._are_codes(table, columns):
            self._met_codes = True
            return table.cells[columns.names[0]].alias("label")
        keys, meanings = self.meanings(table, columns)
        texts = [None if meaning.unknown else self._resolver.join(meaning.codes) for meaning in meanings.values()]
        return _replaced(keys, list(meanings), texts).alias("label")

    def meanings(self, table: Table, columns: LabelColumns) -> tuple[pl.Series, dict[str, Meaning]]:
        """A key for each row, and what each distinct key means."""
        names = columns.names
        if columns.kind == "flags":
            keys, names = _flag_keys(table, names), ()
        else:
            keys = self._keys(table, names)
        nested = columns.kind == "levels" or (columns.kind == "several" and self._read_as_levels(table, names))
        meanings = self._resolve(table, keys, names, self._resolver.levels if nested else self._resolver.labels)
        self._tally(table, keys, meanings)
        return keys, meanings

    def hints(self, table: Table, column: str) -> pl.Series:
        """Each row's hint as one code, or empty. With no taxonomy yet, hints stay as they are written."""
        if self._taxonomy is None:
            return table.cells[column].str.strip_chars().alias("hint")
        keys = self._keys(table, [column])
        meanings = self._resolve(table, keys, [column], self._resolver.labels)
        for key, meaning in meanings.items():
            if meaning.unknown:
                hint = meaning.unknown[0]
                problem = f"{self._quote(hint)} is not in the taxonomy{self._suggest(hint)}. Correct it or empty it."
            elif len(meaning.codes) > 1:
                problem = f"a hint is one node, but this is {listed(meaning.codes)}. Keep one, or give their parent."
            else:
                continue
            raise TaxopathError(f"{table.where(_first_row(keys, key), column)}: {problem}")
        self._tally(table, keys, meanings)
        return _replaced(keys, list(meanings), ["".join(m.codes) for m in meanings.values()]).alias("hint")

    def finish(self) -> None:
        """Refuse all unknown labels together, and warn of what was changed or skipped."""
        if self._unknown:
            sources = listed(filter(None, self._unknown_sources))
            rows = f"{sources}: " * bool(sources) + counted(self._unknown_rows.count, "row")
            if not self._skip_unknown:
                raise TaxopathError(
                    f"{rows} with a label that is not in the taxonomy:{self._list_unknown()}\n"
                    "Correct the labels, map retired codes with --recode, or leave these rows out with --skip-unknown."
                )
            log.warning("%s skipped for a label that is not in the taxonomy:%s", rows, self._list_unknown())
        for source, count in (+self._unchecked).items():
            log.warning(
                "%s: took only the codes that a person chose, and left out %s.", source, counted(count, "other")
            )
        if self._restored_rows.count:
            log.warning(
                '%s: restored the zeros of codes that had become numbers in %s, as in %s to "%s".',
                self._restored_rows.describe(),
                counted(self._restored_rows.count, "row"),
                *self._restored_example,
            )
        if self._taxonomy is None:
            codes = {code for known in self._meanings.values() for meaning in known.values() for code in meaning.codes}
            if odd := sorted(f'"{code}"' for code in codes if fold(code) in PLACEHOLDERS):
                log.warning("%s is read as a label. If it stands for none, empty those cells.", listed(odd))

    def _chosen_by_people(self, table: Table, names: Sequence[str], chooser: str) -> Table:
        """Empty the codes that no person chose, so that a model never learns from its own guesses."""
        by_person = flag_text(table.cells[chooser]) == PERSON
        self._unchecked[table.source] += int((~by_person & (table.cells[names[0]] != "")).sum())
        return replace(
            table,
            cells=table.cells.with_columns(
                pl.when(by_person).then(table.cells[n]).otherwise(pl.lit("")) for n in names
            ),
            dates={name: flags & by_person for name, flags in table.dates.items()},
        )

    def _are_codes(self, table: Table, columns: LabelColumns) -> bool:
        """Whether every cell is one current code, exactly and as text. That is the usual case, and needs no Python."""
        name, *others = columns.names
        if self._codes is None or others or columns.kind == "flags" or name in table.numbers or name in table.dates:
            return False
        return table.cells[name].cast(self._codes, strict=False).null_count() == 0

    def _keys(self, table: Table, names: Sequence[str]) -> pl.Series:
        keys = None
        for name in names:
            cells = table.cells[name]
            if name in table.dates and table.dates[name].any():
                raise self._date_refusal(table, name)
            if (cells == _NO_LABEL).any():
                cells = cells.replace(_NO_LABEL, "")
            if name in table.numbers:
                cells = (_NUMBER + cells).zip_with(table.numbers[name], cells)
            keys = cells if keys is None else keys + _NEXT + cells
        assert keys is not None
        return keys

    def _resolve(
        self, table: Table, keys: pl.Series, names: Sequence[str], read: Callable[[Sequence[Cell]], Meaning]
    ) -> dict[str, Meaning]:
        known = self._meanings.setdefault(read, {})
        distinct = keys.unique(maintain_order=True).to_list()
        for key in distinct:
            if key not in known:
                try:
                    known[key] = read([Cell(c.removeprefix(_NUMBER), c.startswith(_NUMBER)) for c in key.split(_NEXT)])
                except CellError as error:
                    column = names[error.column] if error.column < len(names) else None
                    raise TaxopathError(f"{table.where(_first_row(keys, key), column)}: {error}") from None
                if len(known) == _HOPELESS and not self._any_known() and not all(map(is_quotable, known)):
                    raise TaxopathError(
                        f"{table.where(0, names[0] if names else None)}: none of the first {_HOPELESS} different "
                        "values is in the taxonomy. Check it, and name the column with --label-column or --hint-column."
                    )
        return {key: known[key] for key in distinct}

    def _any_known(self) -> bool:
        meanings = (meaning for known in self._meanings.values() for meaning in known.values())
        return self._met_codes or any(meaning.codes and not meaning.unknown for meaning in meanings)

    def _read_as_levels(self, table: Table, names: tuple[str, ...]) -> bool:
        """Without a taxonomy, columns hold further labels if they draw on the same ones, and else they are levels."""
        if self._taxonomy is None and names not in self._are_levels:
            pairs = {(fold(a), fold(b)) for a, b in table.cells[list(names[:2])].unique().iter_rows()}
            first, second = {a for a, _ in pairs}, {b for a, b in pairs if b not in {a, "", *PLACEHOLDERS}}
            self._are_levels[names] = 2 * len(second & first) < len(second)
            log.warning(
                "%s: %s are read as %s. If they are not, give --taxonomy.",
                table.source,
                listed(f'"{name}"' for name in names),
                "levels, from the top down" if self._are_levels[names] else "separate labels",
            )
        return self._are_levels.get(names, False)

    def _tally(self, table: Table, keys: pl.Series, meanings: dict[str, Meaning]) -> None:
        """Count the rows that `finish` reports."""
        notable = [key for key, meaning in meanings.items() if meaning.unknown or meaning.restored]
        if not notable:
            return
        rows = pl.DataFrame({"key": keys, "line": table.lines}).filter(pl.col("key").is_in(notable))
        groups = rows.group_by("key", maintain_order=True).agg(pl.len(), pl.col("line").head(_SHOWN_LINES))
        for key, count, lines in groups.iter_rows():
            meaning = meanings[key]
            if meaning.unknown:
                self._unknown_sources[table.source] = None
                self._unknown_rows.add(table, count, lines)
                for label in dict.fromkeys(meaning.unknown):
                    self._unknown.setdefault(label, _Rows()).add(table, count, lines)
            elif meaning.restored:
                self._restored_example = meaning.restored
                self._restored_rows.add(table, count, lines)

    def _list_unknown(self) -> str:
        commonest = sorted(self._unknown.items(), key=lambda item: -item[1].count)
        none_known = not self._any_known()
        lines = []
        for label, rows in commonest[:_SHOWN_LABELS]:
            shown = self._quote(label, may_be_title=none_known and len(commonest) > 1)
            lines.append(f"{shown} ({rows.describe(with_source=len(self._unknown_sources) > 1)}){self._suggest(label)}")
        if len(commonest) > _SHOWN_LABELS:
            lines.append(f"and {len(commonest) - _SHOWN_LABELS:,} more")
        if none_known:
            lines.append("No label at all is known: check the taxonomy, and name the column with --label-column.")
        return "".join(f"\n  {line}" for line in lines)

    def _near(self, label: str) -> list[str]:
        if label not in self._suggestions:
            self._suggestions[label] = self._taxonomy.lookup.suggestions(label) if self._taxonomy else []
        return self._suggestions[label]

    def _suggest(self, label: str) -> str:
        near = self._near(label)
        return ": perhaps " + " or ".join(f'"{text}"' for text in near) if near else ""

    def _quote(self, label: str, *, may_be_title: bool = False) -> str:
        """Text from the wrong column is not shown: only what is short, or nearly a node's name."""
        is_short = is_quotable(label) and not (may_be_title and (" " in label or not label.isascii()))
        shown = is_short or (len(split_path(label)) == 1 and self._near(label))
        return json.dumps(label, ensure_ascii=False) if shown else f"a text of {len(label):,} characters"

    def _date_refusal(self, table: Table, name: str) -> TaxopathError:
        row = table.dates[name].arg_true()[0]
        text = table.cells[name][row]
        parts = {int(part) % 100 for part in re.findall(r"\d+", text)}
        codes = [
            f'"{code}"'
            for code in (self._taxonomy.codes if self._taxonomy else ())
            if re.fullmatch(r"\d\d?([-./:]\d\d?){1,2}", code) and {int(n) for n in re.findall(r"\d+", code)} <= parts
        ]
        return TaxopathError(
            f"{table.where(row, name)}: a code has become the date {text}. "
            + f"Codes that fit: {listed(codes)}. " * bool(codes)
            + "Format the column as text and enter the code again."
        )


def _flag_keys(table: Table, names: Sequence[str]) -> pl.Series:
    """The headers of each row's marked columns, each as a list of one so that it is never split."""
    marks = []
    for name in names:
        cells = flag_text(table.cells[name])
        if (odd := ~cells.is_in(YES + NO)).any():
            raise TaxopathError(
                f"{table.where(odd.arg_true()[0], name)}: this column marks a label, so write 1 or 0 here, "
                "or name the columns of labels with --label-column."
            )
        marks.append(pl.when(cells.is_in(YES)).then(pl.lit(json.dumps([name], ensure_ascii=False))))
    return pl.select(pl.concat_str(marks, separator=_NEXT, ignore_nulls=True)).to_series()


def _first_row(keys: pl.Series, key: str) -> int:
    return (keys == key).arg_true()[0]


def _replaced(keys: pl.Series, old: list[str], new: Sequence[str | None]) -> pl.Series:
    return keys if old == new else keys.replace_strict(old, pl.Series(new, dtype=pl.String), return_dtype=pl.String)

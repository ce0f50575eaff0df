"""What calamine does not tell of a workbook: number formats, and a sheet's size before it is loaded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

_BUILT_IN = {"2": "0.00"}
# The start tag of a cell, up to the first tag inside it. Cells that are only formatted have none.
_FILLED_CELL = r"<(?:\w+:)?c(?:\s[^>]*[^/>])?>\s*<[^/]"
_UNSAVED_FORMULA = r"<c\s[^>]*><f[^>]*>[^<]*</f>(?:<v\s*/>|<v></v>)?</c>"


@dataclass
class Survey:
    n_rows: int = 0
    n_columns: int = 0
    #: By column and then row, from 0: the formats that `shown` applies.
    formats: dict[int, dict[int, str]] = field(default_factory=dict)
    #: The first cell whose formula has never been calculated.
    unsaved_formula: str = ""


class Styles:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        targets = {link.get("Id"): link.get("Target", "") for link in self._xml("xl/_rels/workbook.xml.rels")}
        self._sheets = {
            sheet.get("name"): str(PurePosixPath("/xl", targets[value]))[1:].lower()
            for sheet in self._xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in targets
        }
        self._formats: dict[str, str] = {}
        if "xl/styles.xml" in self._members:
            styles = self._xml("xl/styles.xml")
            codes = _BUILT_IN | {f.get("numFmtId"): f.get("formatCode") for f in styles.iterfind("{*}numFmts/*")}
            for number, style in enumerate(styles.iterfind("{*}cellXfs/*")):
                if (code := codes.get(style.get("numFmtId", ""))) and _pattern(code):
                    self._formats[str(number)] = code

    def is_filled(self, sheet: str) -> bool:
        return any(chunk.str.contains(_FILLED_CELL).item() for chunk in self._chunks(sheet))

    def survey(self, sheet: str) -> Survey:
        survey, tag = Survey(), pl.first()
        for chunk in self._chunks(sheet):
            cells = (
                chunk.str.extract_all(_FILLED_CELL)
                .item()
                .to_frame()
                .select(
                    letters=tag.str.extract(r"""\sr=["']([A-Z]{1,3})\d"""),
                    row=tag.str.extract(r"""\sr=["'][A-Z]+(\d{1,18})""").cast(pl.Int64),
                    style=tag.str.extract(r"""\ss=["'](\d+)""").fill_null("0"),
                )
                .drop_nulls()
            )
            columns = {letters: _column_number(letters) for letters in cells["letters"].unique()}
            survey.n_columns = max([survey.n_columns, *columns.values()])
            survey.n_rows = max([survey.n_rows, *cells["row"].top_k(1)])
            for letters, row, style in cells.filter(pl.col("style").is_in(list(self._formats))).iter_rows():
                survey.formats.setdefault(columns[letters] - 1, {})[row - 1] = self._formats[style]
            if not survey.unsaved_formula:
                unsaved = chunk.str.extract_all(_UNSAVED_FORMULA).item()
                places = unsaved.filter(~unsaved.str.contains('t="str"')).str.extract(r'r="(\w+)"').drop_nulls()
                survey.unsaved_formula = places.first() or ""
        return survey

    def _xml(self, member: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._members[member]))

    def _chunks(self, sheet: str) -> Iterator[pl.Series]:
        """A sheet's XML in pieces that end with a row, each as a series of one string."""
        with self._archive.open(self._members[self._sheets[sheet]]) as file:
            rest = b""
            while data := file.read(1 << 22):
                rows, end, rest = (rest + data).rpartition(b"row>")
                rest = rest if end else rest[-(1 << 22) :]
                yield pl.Series([rows.decode(errors="replace")])


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


@lru_cache
def _pattern(code: str) -> list[str] | None:
    """The parts of a format of zeros and literal text, such as `0000`, `0.00` or `"P"00-00`; None for any other."""
    code = re.sub(r"_.|\[\$-\w+]", "", code.split(";")[0])
    parts = re.findall(r'"[^"]*"|\\.|.', code)
    if parts.count("0") and parts.count(".") <= 1 and code != "0" and all(len(p) > 1 or p in "0.- /" for p in parts):
        return parts
    return None


def shown(number: float, code: str) -> str | None:
    """A number as its format shows it; None where that would hide digits, as `0.0` does to 1.25."""
    parts, value = _pattern(code), Decimal(str(number))
    if parts is None or not 0 <= number < 1e15:
        return None
    n_decimals = parts[parts.index(".") :].count("0") if "." in parts else 0
    if value.quantize(Decimal(10) ** -n_decimals, ROUND_HALF_UP, Context(prec=300)) != value:
        return None
    digits = list(str(int(value.scaleb(n_decimals))).zfill(parts.count("0")))
    # The first zero takes every digit for which there is no other.
    extra = len(digits) - parts.count("0")
    digits[: extra + 1] = ["".join(digits[: extra + 1])]
    return "".join(digits.pop(0) if part == "0" else part.strip('"').removeprefix("\\") for part in parts).strip()

"""RIS, Web of Science plain text and BibTeX, as records with the usual column names."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from taxopath.errors import TaxopathError
from taxopath.formats.cells import LIST_SEPARATOR
from taxopath.formats.delimited import MAX_FIELD
from taxopath.formats.headers import IsHeader
from taxopath.formats.records import tables_of_records
from taxopath.formats.sources import text_lines, whole_text
from taxopath.formats.table import Table

# The tags of each column, best first. A record's other tags become columns of their own.
_RIS_TAGS = {"id": ("ID", "DO"), "title": ("TI", "T1"), "keywords": ("KW",), "abstract": ("AB", "N2")}
_WOS_TAGS = {"id": ("UT", "DI"), "title": ("TI",), "keywords": ("DE",), "abstract": ("AB",), "Keywords Plus": ("ID",)}
# Tags whose further lines continue the text. Those of other tags, such as AU, are the items of a list.
_WRAPPED_TAGS = {"TI", "T1", "AB", "N2", "DE", "ID", "WC", "SC", "SO", "FU", "FX"}
_PLAIN_VALUE = re.compile(r"\{[^{}\\]*\}")  # of BibTeX, as most are


class _AnyTag(dict):
    """Stands in for rispy's tables, so that every tag keeps its name and all of its lines."""

    def __missing__(self, tag: str) -> str:
        return tag

    def __contains__(self, tag: object) -> bool:
        return True


def read_ris(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    from rispy import RisParser, WokParser

    first = next(blocks)
    kind, columns = (WokParser, _WOS_TAGS) if first.startswith(b"FN ") else (RisParser, _RIS_TAGS)
    parser = kind(mapping=_AnyTag(), list_tags=_AnyTag(), delimiter_tags_mapping={})

    def records() -> Iterator[tuple[int, dict[str, str]]]:
        lines, used = text_lines(chain([first], blocks)), set(chain.from_iterable(columns.values())) - {"DO", "DI"}
        for number, (line, text) in enumerate(_ris_records(parser, lines, source), 1):
            [found] = parser.parse_lines(iter(text))
            tags = {
                tag: value if isinstance(value, str) else (" " if tag in _WRAPPED_TAGS else LIST_SEPARATOR).join(value)
                for tag, value in found.items()
            }
            record = {name: next(filter(None, map(tags.get, own)), "").strip() for name, own in columns.items()}
            record["id"] = record["id"] or str(number)
            yield line, record | {tag: value for tag, value in tags.items() if tag not in used}

    return tables_of_records(records(), source, "line")


def _ris_records(parser: Any, lines: Iterator[str], source: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and lines of each record. rispy alone would drop or merge those without a first or last tag."""
    record: list[str] = []
    first = 0
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        text = text.lstrip("\ufeff")
        if parser.START_TAG == "TY" and text[2:6] != "  - ":
            text = re.sub(r"^\s*(TY|ER|TI|T1|AB|N2|KW|ID|DO)\s+-( |\s*$)", r"\1  - ", text)
        tag = parser.parse_line(text)[0]
        if tag == parser.START_TAG:
            if record:
                break
            first, record = line, [text]
        elif record:
            record.append(text)
            if tag == parser.END_TAG:
                yield first, record
                record = []
        elif tag and tag not in parser.ignore:
            raise TaxopathError(
                f"{source} line {line}: this lies outside a record. Start each with {parser.START_TAG}."
            )
    if record:
        raise TaxopathError(f"{source} line {first}: the record has no end. Add its ER line, or export the file again.")
    if not first:
        raise TaxopathError(f'{source}: there is no RIS record here. Each starts with a line such as "TY  - JOUR".')


def read_bibtex(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    from bibtexparser import model
    from bibtexparser.entrypoint import parse_string

    # Its warnings quote the file, and each is followed by a refusal here.
    logging.getLogger("bibtexparser.splitter").disabled = True
    library = parse_string(re.sub(r"\r\n?", "\n", whole_text(blocks, source)), parse_stack=[])
    strings: dict[str, str] = {}
    plain = _latex_decoder()

    def records() -> Iterator[tuple[int, dict[str, str]]]:
        for block in library.blocks:
            line = (block.start_line or 0) + 1
            broken = TaxopathError(f"{source} line {line}: the entry is broken. Check its braces, quotes and commas.")
            while isinstance(block, model.ParsingFailedBlock):  # repeated keys and fields are no reason to refuse
                if (block := block.ignore_error_block) is None:  # type: ignore[assignment]
                    raise broken
            if isinstance(block, model.String):
                strings[block.key.lower()] = _bibtex_value(block.value, strings) or ""
            if not isinstance(block, model.Entry):
                continue
            record: dict[str, str] = {}
            for field in block.fields:
                if (value := _bibtex_value(field.value, strings)) is None:
                    raise broken
                name = field.key.lower()
                value = " ".join((plain(value) if name.endswith(("title", "abstract", "keywords")) else value).split())
                if name == "keywords" and ";" not in value:
                    value = re.sub(r"\s*,\s*", LIST_SEPARATOR, value)
                record[name] = f"{record[name]}{LIST_SEPARATOR}{value}" if name in record else value
            if "author_keywords" in record:  # Scopus, whose `keywords` are index terms
                record["Index Keywords"], record["keywords"] = record.get("keywords", ""), record.pop("author_keywords")
            yield line, {"id": "", "title": ""} | record | {"id": block.key}

    return tables_of_records(records(), source, "line")


def _bibtex_value(raw: str, strings: dict[str, str]) -> str | None:
    """Join the pieces of `"a" # name # {b}`; None if something else stands between them, as when a comma is missing."""
    if _PLAIN_VALUE.fullmatch(raw) and len(raw) <= MAX_FIELD:
        return raw[1:-1]
    pieces, depth, quoted, start = [], 0, False, 0
    for mark in re.finditer(r'\\.|[{}"#]', raw + " #"):
        if mark[0] in "{}":
            depth += 1 if mark[0] == "{" else -1
        elif not depth and mark[0] == '"':
            quoted = not quoted
        elif not depth and not quoted and mark[0] == "#":
            pieces.append(raw[start : mark.start()].strip())
            start = mark.end()
        if mark[0] in '}"' and not depth and not quoted and raw[mark.end() :].lstrip()[:1] not in ("", "#"):
            return None
    texts = [piece[1:-1] if piece.startswith(("{", '"')) else strings.get(piece.lower(), piece) for piece in pieces]
    return "".join(texts) if sum(map(len, texts)) <= MAX_FIELD else None


def _latex_decoder() -> Callable[[str], str]:
    from pylatexenc.latex2text import LatexNodes2Text

    decoder = LatexNodes2Text()
    for name in ("latex2text", "latexwalker"):
        logging.getLogger(f"pylatexenc.{name}").disabled = True

    def plain(text: str) -> str:
        if not re.search(r"[\\{~]|--|``", text):
            return text
        try:
            # Exporters often leave these bare, and to TeX a % hides the rest of the line.
            return decoder.latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", text))
        except Exception:  # its errors are of any type; the words are still there
            return re.sub(r"\\[A-Za-z]+|[\\{}]", "", text)

    return plain

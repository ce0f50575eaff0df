"""Decide which of a file's columns are the id, the hint and the text fields."""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.headers import header_key, matching_headers

log = logging.getLogger(__name__)

TEXT_FIELDS = ("title", "keywords", "research_field", "abstract")
#: The field of documents that are one piece of text.
TEXT = "text"
KEPT = "_keep:"
CHECKED = "_check"
LONG_TEXT = 100  # mean characters in the filled cells of a column of prose

# The usual headers of each role, in ranks. A better rank wins; two columns of one rank are ambiguous.
_USUAL = {
    "id": (
        "UT, UT (Unique WOS ID), EID",  # Web of Science, Scopus
        "id",
        "Application ID, appl_id",  # NIH RePORTER
        "Proposal ID, Proposal Number, Proposal No, Application Number, Application No, 受理号, 受理编号, 申请编号",
        "AwardNumber, Award ID, awd_id, Award No, Grant ID, Grant Number, Grant No, 批准号, 项目批准号",
        "Project ID, Project Number, Project No, project_num, 项目编号, 课题编号",
        "Document ID, doc_id, Paper ID, Article ID, Record ID, Submission ID, Identifier, 编号",
        "Proposal Reference, Application Reference, Grant Reference, Project Reference",
        "Key, Reference, Ref, Reference Number, Ref No",  # Key is Zotero's
        "PMID",
        "DOI",
        "序号",
    ),
    "hint": ("hint, hints, 提示",),
    "title": (
        "title, titles, Project Title, Proposal Title, Application Title, Award Title, awd_titl_txt, Grant Title, "
        "Article Title, Paper Title, Document Title, TI, "
        "项目名称, 项目标题, 课题名称, 标题, 题目, 题名, 篇名, 论文题目, 中文标题, 中文题目, 中文名称, Title-题名",
        "Project Name, display_name, 英文标题, 英文题目, 英文名称",  # display_name is OpenAlex's
    ),
    "keywords": (
        "keywords, keyword, Author Keywords, Project Keywords, DE, "
        "关键词, 关键字, 中文关键词, 项目关键词, Keyword-关键词",
        # NIH RePORTER, Zotero, OpenAlex
        "Project Terms, pref_terms, Manual Tags, keywords.display_name, 英文关键词, 主题词",
        "Index Keywords, Keywords Plus",
    ),
    "research_field": ("Research Field, Research Direction, 研究方向, 研究领域",),
    "abstract": (
        "abstract, abstracts, Project Abstract, Proposal Abstract, Abstract Text, Abstract Note, AbstractNarration, "
        "awd_abstract_narration, AB, 摘要, 中文摘要, 项目摘要, 申请摘要, Summary-摘要",
        "abstract_inverted_index, Summary, Project Summary, Proposal Summary, 结题摘要, 项目简介",
        "Description, Project Description, 英文摘要, 简介",
    ),
    TEXT: ("text, texts, Full Text, Content, Body, 文本, 正文, 内容",),
}
_RANKS = {
    header_key(header): (role, rank)
    for role, ranks in _USUAL.items()
    for rank, names in enumerate(ranks)
    for header in names.split(", ")
}
_OPTIONS = {"id": "--id-column ", "hint": "--hint-column "}
_ANSWER_HEADER = re.compile(r"predicted|confidence|alternative|explanation|(words|levels)$|note\d*$")


@lru_cache(maxsize=4096)
def usual_role(header: str) -> tuple[str, int] | None:
    """The role that a header usually has, and its rank. A remark, as in `Abstract (200 words)`, lowers the rank."""
    if found := _RANKS.get(header_key(header)):
        return found
    role, rank = _RANKS.get(header_key(re.sub(r"[(（\[].*", "", header)), ("", 0))
    return (role, rank + 100) if role in TEXT_FIELDS else None


def is_answer_header(header: str) -> bool:
    """Whether Taxopath writes such a column. It is never read as text or as a label unasked."""
    return bool(_ANSWER_HEADER.match(header_key(header)))


def guessed_panels(headers: Collection[str]) -> list[str]:
    """The columns that `group_by` wrote, which must not pass for labels."""
    written = [header for header in headers if re.fullmatch(r"panel(_name|_probability)?(_2)?", header)]
    return written if "panel_probability" in written else []


def text_fields(frame: pl.DataFrame) -> list[str]:
    """The text columns of a frame of documents."""
    return [name for name in frame.columns if name not in ("id", "label", "hint") and not name.startswith("_")]


@dataclass(frozen=True)
class Header:
    """A file's columns. Unless their names are `certain` to be names, they may be a document, and are never quoted."""

    names: Sequence[str]
    source: str
    cells: Callable[[str], pl.Series]
    certain: bool = True

    def refusal(self, problem: str, remedy: str) -> TaxopathError:
        columns = f" The columns are {quoted(self.names)}." if self.certain and self.names else ""
        return TaxopathError(f"{self.source}: {problem}.{columns} {remedy}.")

    def matching(self, name: str) -> list[str]:
        return matching_headers(self.names, name)

    def named(self, name: str, option: str) -> str:
        """The one column that the user means by `name`."""
        found = self.matching(name)
        if len(found) != 1:
            problem = f'{quoted(found)} could each be "{name}"' if found else f'there is no column "{name}"'
            raise self.refusal(problem, f"Give {option} the header as the file has it")
        return found[0]

    def usual(self, role: str, taken: Collection[str]) -> str | None:
        ranks = {n: found[1] for n in self.names if (found := usual_role(n)) and found[0] == role and n not in taken}
        if any(len(name) == 2 for name in ranks):
            # Two-letter tags count only in a Web of Science file, and there ID means index terms.
            keys = set(map(header_key, self.names))
            is_wos = "ti" in keys and not keys.isdisjoint(("pt", "au", "ab", "ut"))
            ranks = {n: rank for n, rank in ranks.items() if len(n) != 2 or (header_key(n) == "id") != is_wos}
        if role == "id" and len(ranks) > 1:  # Zotero has an Application Number, but only for patents
            ranks = {n: rank for n, rank in ranks.items() if _is_mostly_filled(self.cells(n))} or ranks
        best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        if role in best and "predicted" in self.names:
            return role  # a table of answers, in which a kept column repeats it
        if len(best) > 1:
            option = _OPTIONS.get(role, f"--field {role}=")
            raise TaxopathError(
                f'{self.source}: {quoted(best)} could each be the {role}. Choose one, as in {option}"{best[0]}".'
            )
        return best[0] if best else None


def quoted(names: Collection[str]) -> str:
    return listed((f'"{name if len(name) <= 60 else "…"}"' for name in names), 30)


@dataclass(frozen=True)
class Wanted:
    """What the user and the model ask of a file.

    `fields` holds `COLUMN`, `NAME=COLUMN`, or `NAME=` for a field of the model that the file is known to lack.
    """

    fields: Sequence[str] = ()
    model_fields: Sequence[str] | None = None
    id_column: str | None = None
    hint_column: str | None = None
    hints: bool = True

    def find(self, header: Header, reserved: Collection[str] = ()) -> dict[str, str]:
        """Map `id`, the text fields and `hint` to their columns. The `reserved` columns are only taken by name."""
        found = self._mapped(header)
        for role, name in (("id", self.id_column), ("hint", self.hint_column)):
            if name is not None:
                found[role] = header.named(name, _OPTIONS[role].strip())
        if self.model_fields is not None:
            for field in self.model_fields:
                if field not in found and field not in TEXT_FIELDS and header.matching(field):
                    found[field] = header.named(field, f"--field {field}=")
            roles = [field for field in TEXT_FIELDS if field in self.model_fields or field == "title"]
        else:
            roles = [] if self.fields else list(TEXT_FIELDS)
        for role in [*roles, "id", *(["hint"] if self.hints else [])]:
            if (
                role not in found
                and f"{role}=" not in self.fields
                and (column := header.usual(role, [*reserved, *found.values()]))
            ):
                found[role] = column
        if not self.hints:
            found.pop("hint", None)

        # A column called `text` is the abstract beside other fields, and else the whole document.
        has_text = any(role not in ("id", "hint") and role in (self.model_fields or found) for role in found)
        role = "abstract" if has_text else TEXT
        open_role = role not in found and f"{role}=" not in self.fields and ("abstract" in roles or not has_text)
        if open_role and (column := header.usual(TEXT, [*reserved, *found.values()])):
            found[role], has_text = column, True
        if not has_text:
            raise self._no_text(header)
        order = {role: place for place, role in enumerate(("id", *TEXT_FIELDS))}
        return dict(sorted(found.items(), key=lambda item: order.get(item[0], len(order) + (item[0] == "hint"))))

    def check_unused(self, header: Header, found: Collection[str], unused: Collection[str]) -> None:
        """Refuse a file that lacks a model's field but has prose under another header. With no model, only warn."""
        expected = self.model_fields or (() if self.fields else ("abstract",))
        absent = [field for field in expected if field not in found and f"{field}=" not in self.fields]
        for name in unused if absent and TEXT not in found else ():
            role, _ = usual_role(name) or ("", 0)
            if role in (*found, "keywords", "title") or is_answer_header(name) or not _is_prose(header.cells(name)):
                continue
            problem = f"the column {quoted([name])} of long text is unused"
            if self.model_fields is None:
                log.warning("%s: %s. To read it, name each column of text with --field.", header.source, problem)
                continue
            field = "abstract" if "abstract" in absent else absent[0]
            raise TaxopathError(
                f'{header.source}: the model reads "{field}", which is not here, and {problem}. '
                f'Add --field "{field}={name}" to read it, or --field "{field}=" to go without.'
            )

    def _mapped(self, header: Header) -> dict[str, str]:
        found: dict[str, str] = {}
        for field in self.fields:
            name, equals, column = field.partition("=")
            if equals and not column and field not in header.names:
                continue
            if equals and field not in header.names:
                column = header.named(column.strip(), "--field")
                name = next((own for own in self.model_fields or TEXT_FIELDS if _same(own, name)), name.strip())
            else:
                column = header.named(field, "--field")
                name = self._name_of(column, found, header)
            if not name or name in ("id", "label", "hint") or name.startswith("_") or name in found:
                raise TaxopathError(
                    f'--field {field}: the name "{name}" is taken. Give another with --field NAME=COLUMN.'
                )
            if self.model_fields is not None and name not in self.model_fields and name != "title":
                raise TaxopathError(
                    f"--field {field}: the model reads {quoted(self.model_fields)}. "
                    f'Say which this is, as in --field "{self.model_fields[-1]}={column}".'
                )
            found[name] = column
        return found

    def _name_of(self, column: str, found: Collection[str], header: Header) -> str:
        if own := [field for field in self.model_fields or () if _same(field, column)]:
            return own[0]
        if self.model_fields is not None and len(self.model_fields) == 1:
            return self.model_fields[0]
        role, rank = usual_role(column) or ("", 0)
        rivals = (usual_role(other) for other in header.names if other != column)
        if self.model_fields is None and any(own and own[0] == role and own[1] <= rank for own in rivals):
            # Under the role's name, the model would later read the rival.
            return column
        return role if role in (*TEXT_FIELDS, TEXT) and role not in found else column

    def _no_text(self, header: Header) -> TaxopathError:
        if self.model_fields:
            return header.refusal(
                f"the model reads {quoted(self.model_fields)}, and no column has such a header",
                f"Name one with --field {self.model_fields[0]}=COLUMN",
            )
        return header.refusal(
            "no column has a usual header for text, such as title or abstract",
            "Add such a header row, or name the column with --field COLUMN",
        )


def _same(name: str, other: str) -> bool:
    return header_key(name) == header_key(other)


def _is_mostly_filled(cells: pl.Series) -> bool:
    return (cells != "").sum() * 2 > len(cells)


def _is_prose(cells: pl.Series) -> bool:
    """Long, and neither a list of names nor JSON nor a link."""
    cells = cells.head(1000)
    cells = cells.filter(cells != "")
    if cells.is_empty() or cells.str.contains(r"^([\[{]|https?:)").sum() * 2 > len(cells):
        return False
    # A Chinese character says as much as three letters, which is also its size in bytes.
    size = cells.str.len_bytes().sum()
    return size >= LONG_TEXT * len(cells) and cells.str.count_matches("[;|]").sum() * 100 < size

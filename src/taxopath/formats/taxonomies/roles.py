"""What the headers of a code list, and the keys of its JSON records, usually stand for."""

import re
from collections.abc import Sequence
from functools import lru_cache

from taxopath.formats.headers import header_key
from taxopath.formats.levels import named_levels, numbered_levels

_LANGUAGE = "(en|zh|cn|de|fr|es|english|chinese)?"
# The first pattern that fits gives the role. Of two columns in one role, that of the earlier pattern is the main one.
_PATTERNS = [
    ("parent", "parents?(codes?|ids?|key|notation)|pid|pcode|(上级|父级?|父节点|父类).*(代码|编码|编号|id)"),
    ("parent", "parents?|broader|.+parent(code|id)|childof|partof|belongsto|上级|父级?"),
    ("parent", "broader.+|parent(?!ing|al|s|h).+|上级.+|父[级节类].+"),
    (
        "aliases",
        ".*(alias|synonym|altlabel|altname|othername).*|alternat(iv)?e(name|label|term|title)?s?|usedfor|keywords|别名|同义词|关键词",
    ),
    ("description", f"(description|definition|scopenote|scope|desc|说明|描述|定义)s?{_LANGUAGE}"),
    ("description", ".*(description|definition)|notes?|comments?|summary|备注|简介"),
    ("path", "(full|category|label)?paths?|hierarchy|路径"),
    ("depth", "level|depth|层级|级别"),
    ("code", "codes?|notation|代码|编码|分类号"),
    ("code", ".{1,20}(codes?|代码|编码)|asjc|jel|msc|for|ddc"),
    ("id", "id|key|uri|identifier|(node|category|class|subject|topic|label|concept|term)id|编号"),
    ("id", "no|nr|number|序号"),
    ("name", "names?|名称"),
    ("name", f"(name|title|label|preflabel|displayname)s?{_LANGUAGE}|term|child|text|caption|heading|标题|标签"),
    ("name", ".{1,20}(name|title|label|名称)"),
    (
        "name",
        "categor(y|ies)|class(es)?|(research)?(subject|topic|field|discipline|area|panel|theme)s?|学科|类别|分类|领域",
    ),
]


@lru_cache(maxsize=4096)
def _rank(header: str) -> int | None:
    key = header_key(header)
    return next((rank for rank, (_, pattern) in enumerate(_PATTERNS) if re.fullmatch(pattern, key)), None)


def roles(headers: Sequence[str]) -> dict[str, list[str]]:
    """The columns of each role that has any, the likeliest first."""
    found: dict[str, list[str]] = {}
    for rank, _, header in sorted((rank, i, h) for i, h in enumerate(headers) if (rank := _rank(h)) is not None):
        found.setdefault(_PATTERNS[rank][0], []).append(header)
    if "value" in headers and "label" in headers and found.keys().isdisjoint(("code", "id")):
        found["code"] = ["value"]  # the options of a web form
    return found


def are_rivals(headers: Sequence[str]) -> bool:
    """Whether the first two columns of a role have an equal claim to it."""
    return len(headers) > 1 and _rank(headers[0]) == _rank(headers[1])


def header_score(row: Sequence[str]) -> int:
    """How many of a row's cells are the headers of a code list."""
    cells = [cell for cell in row if len(cell) <= 60]
    if any(re.fullmatch(r"[A-Z]{0,5}\d[\d._-]*", cell) and not numbered_levels([cell]) for cell in cells[:1]):
        return 0  # it starts with a code
    in_levels = {header for level in numbered_levels(cells) or named_levels(cells) for header in level}
    if not in_levels and roles(cells).keys().isdisjoint({"code", "id", "name", "path", "parent"}):
        return 0
    return sum(cell in in_levels or _rank(cell) is not None for cell in set(cells))

"""Recognise headers that stand for the levels of a hierarchy, in documents and in code lists alike."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from taxopath.formats.headers import header_key

_PART = re.compile(
    r"(?P<stem>(?:sub)*.+?)"
    r"(?:(?P<code>codes?|id|代码|编码|编号)|(?P<name>names?|title|label|名称)|(?P<description>description|definition))?"
)
_SUBJECT = (
    "(?:label|category|class|subject|topic|field|discipline|code|name|学科|学科分类|分类|类别|类目|标签|申请|领域)?"
)
_ORDINALS = {
    word: number
    for words in ("first second third fourth fifth sixth", "1st 2nd 3rd 4th 5th 6th", "一 二 三 四 五 六")
    for number, word in enumerate(words.split(), 1)
} | {"top": 1}
_NUMBER = rf"(\d\d?|{'|'.join(_ORDINALS)})"
_NUMBERED = re.compile(rf"{_SUBJECT}(?:(?:level|lvl|tier|l|层级){_NUMBER}|第?{_NUMBER}(?:level|级|层)){_SUBJECT}")
# Levels that go by name, from the top down. Two rungs make a ladder.
_LADDERS = [
    *(
        [word, f"sub{word}", f"subsub{word}"]
        for word in ("category", "class", "label", "discipline", "subject", "topic", "area", "theme", "panel")
    ),
    ["maincategory", "subcategory", "subsubcategory"],
    ["broadfield", "narrowfield", "detailedfield"],  # ISCED
    ["domain", "field", "subfield", "topic"],  # OpenAlex
    ["domain", "panel", "subpanel"],  # ERC
    ["domain", "subdomain"],
    ["division", "group", "field"],  # ANZSRC
    ["directorate", "division", "program", "programme"],
    ["nsfdirectorate", "nsforganization"],  # NSF Award Search
    ["大类", "中类", "小类"],
]


class Level(NamedTuple):
    """The columns of one level. A column that may hold either codes or names counts as its `name`."""

    code: str | None
    name: str | None
    description: str | None = None


def numbered_levels(headers: Iterable[str]) -> list[Level]:
    """Levels such as `Level 1`, `l2_code` and `三级学科`, from the top down."""
    ranks = {header: _number(header) for header in headers}
    if 1 in ranks.values():  # 门类 stands above 一级学科
        ranks |= {header: 0 for header in ranks if _stem(header) in ("门类", "学科门类")}
    return _levels(ranks)


def named_levels(headers: Iterable[str]) -> list[Level]:
    """Levels such as `Division`, `Group` and `Field`, from the top down."""
    stems = {header: _stem(header) for header in headers}
    ladders = (
        _levels({header: ladder.index(stem) for header, stem in stems.items() if stem in ladder}) for ladder in _LADDERS
    )
    return max((levels for levels in ladders if len(levels) > 1), key=len, default=[])


def paired_levels(headers: Iterable[str]) -> list[Level]:
    """Levels of any name, such as `Section code, Section name, Unit code, Unit name`, from left to right."""
    stems = {header: _stem(header) for header in headers}
    levels = _levels({header: list(stems.values()).index(stem) for header, stem in stems.items()})
    pairs = [level for level in levels if level.code and level.name]
    return pairs if len(pairs) > 1 else []


def _stem(header: str) -> str:
    match = _PART.fullmatch(header_key(header))
    return match["stem"] if match else ""


def _number(header: str) -> int | None:
    if match := _NUMBERED.fullmatch(_stem(header)):
        word = match[1] or match[2]
        return _ORDINALS.get(word) or int(word)
    return None


def _levels(ranks: dict[str, int | None]) -> list[Level]:
    levels = []
    for rank in sorted({rank for rank in ranks.values() if rank is not None}):
        parts: dict[str | None, str] = {}
        for header in ranks:
            if ranks[header] == rank and (match := _PART.fullmatch(header_key(header))):
                parts.setdefault(match.lastgroup, header)
        names = [parts[part] for part in ("name", "stem", "description") if part in parts]
        code = parts.get("code")
        if code is None and "stem" in parts and "name" in parts:  # `Level 1` beside `Level 1 name`
            code = names.pop(1)
        if code or names:
            levels.append(Level(code, names[0] if names else None, parts.get("description") if names[1:] else None))
    return levels

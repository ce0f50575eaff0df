"""Codes and names that share a cell."""

import re
from collections.abc import Sequence
from dataclasses import replace

from taxopath.taxonomy import Node

_CODE = r"(?:[A-Za-z]{0,5}[0-9][0-9A-Za-z]*|[A-Z]{1,5})(?:[._-][0-9A-Za-z]+)*"
_JOINT = re.compile(r"\s*[-–—:：)、]\s*|\.?\s+|\.|(?=[^\x00-\u2e7f])")
_CODE_AND_NAME = re.compile(rf"((?>{_CODE}))(?:{_JOINT.pattern})(\S.*)")


def looks_like_code(text: str) -> bool:
    return bool(re.fullmatch(_CODE, text))


def are_codes(texts: Sequence[str]) -> bool:
    """Whether all look like codes and some have a digit, which tells them from acronyms."""
    return all(map(looks_like_code, texts)) and any(map(str.isdigit, "".join(texts)))


def with_codes_from_names(nodes: Sequence[Node]) -> Sequence[Node]:
    """Split names like `3001 Crops` if all are like that, and no code has two names."""
    matches = [_CODE_AND_NAME.fullmatch(node.name) for node in nodes]
    parts = [(match[1], match[2]) for match in matches if match]
    distinct = set(parts)
    if (
        any(node.code for node in nodes)
        or len(parts) < len(nodes)
        or len(dict(distinct)) < len(distinct)
        or not are_codes([code for code, _ in distinct])
    ):
        return nodes
    return [replace(node, code=code, name=name) for node, (code, name) in zip(nodes, parts, strict=True)]


def without_codes_in_names(nodes: Sequence[Node]) -> Sequence[Node]:
    """Take the code off the front of names if most have it there. One that just happens to keeps it."""
    named = [node for node in nodes if node.name not in ("", node.code)]
    if 2 * sum(_own_name(node) != node.name for node in named) <= len(named):
        return nodes
    return [replace(node, name=_own_name(node)) for node in nodes]


def _own_name(node: Node) -> str:
    joint = node.name.startswith(node.code) and _JOINT.match(node.name, len(node.code))
    return (joint and node.name[joint.end() :]) or node.name

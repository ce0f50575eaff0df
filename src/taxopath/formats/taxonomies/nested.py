"""Code lists as JSON: nested, or a flat list of records."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import value_text
from taxopath.formats.headers import header_key
from taxopath.formats.records import tables_of_records
from taxopath.formats.sources import AnyPath, source_name
from taxopath.formats.spelling import tidy
from taxopath.formats.taxonomies.names import looks_like_code
from taxopath.formats.taxonomies.outlines import Entry, from_outline
from taxopath.formats.taxonomies.roles import roles
from taxopath.formats.taxonomies.skos import nodes_of_rdf, read_text
from taxopath.formats.taxonomies.tabular import nodes_of_tables
from taxopath.taxonomy import MAX_DEPTH, MAX_NODES, PATH_SEPARATOR, Node

_NOT_CHILDREN = re.compile(
    r"(meta|related|link|mapping|translation|ancestor|sibling|label|name|source|author|example).*"
)
_WRAPPERS = {"root", "data", "results", "items", "nodes", "taxonomy", "categories", "tree"}
_LANGUAGE = re.compile(r"(?!id)[a-z]{2}([-_]\w+)?")
_CHILDREN = ("child", "sub", "narrower", "nodes", "items", "子")


def read_json(path: AnyPath, encoding: str) -> list[Node]:
    source, text = source_name(path), read_text(path, encoding)
    value = _parse(text, source)
    if isinstance(value, dict) and "@context" in value:
        return nodes_of_rdf(text, ".jsonld", source)
    value = _unwrapped(value)
    if (records := _flat_records(value)) is not None:
        return nodes_of_tables(tables_of_records(enumerate(records, 1), source, "record"), source)
    entries = []
    for entry in _entries(value, source, ()):
        entries.append(entry)
        if len(entries) > MAX_NODES:
            raise TaxopathError(f"{source}: there are more than {MAX_NODES:,} nodes. Use a part of the list.")
    tops = {node.name for depth, node in entries if depth == 0}
    repeated = tops & {node.name for depth, node in entries if depth == 1}
    if isinstance(value, dict) and repeated and 2 * len(repeated) >= len(tops):
        raise TaxopathError(
            f"{source}: {listed(sorted(repeated), 3)} stand both at the top and below it. "
            'Nest each node inside its parent, or give records with "code" and "parent".'
        )
    return from_outline(entries)


def _parse(text: str, source: str) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in pairs:
            if record.setdefault(key, value) != value:
                raise TaxopathError(f'{source}: the key "{key}" occurs twice in one object. Keep one.')
        return record

    try:
        value = json.loads(text, parse_float=Decimal, object_pairs_hook=distinct)  # a Decimal keeps `1.10`
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False, default=str).encode()
    except TaxopathError:
        raise
    except json.JSONDecodeError as error:
        raise TaxopathError(
            f"{source} line {error.lineno}: this is not valid JSON ({error.msg}). Correct it."
        ) from None
    except (ValueError, ArithmeticError):
        raise TaxopathError(f"{source}: it holds half of a character or an endless number. Remove that.") from None
    except RecursionError:
        raise _too_deep(source) from None
    return value


def _too_deep(source: str) -> TaxopathError:
    return TaxopathError(f"{source}: the JSON is nested more than {MAX_DEPTH} levels deep. Check the nesting.")


def _is_record(value: Any) -> bool:
    """Whether an object describes one node, rather than mapping names to what lies under them."""
    if not isinstance(value, dict):
        return False
    found = roles(list(value))
    fields = [value[key] for role in ("code", "id", "name", "description", "parent") for key in found.get(role, ())]
    return any(not isinstance(field, list | dict | None) or _is_translated(field) for field in fields) or any(
        header_key(key) == "children" for key in value
    )


def _is_translated(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and bool(value)
        and all(_LANGUAGE.fullmatch(k) and isinstance(v, str) for k, v in value.items())
    )


def _branches(record: dict[str, Any]) -> list[Any]:
    """The values that hold a record's children."""
    fields = {key for role, keys in roles(list(record)).items() if role != "name" for key in keys}
    return [value for key, value in record.items() if key not in fields and _holds_children(header_key(key), value)]


def _holds_children(key: str, value: Any) -> bool:
    if not value or not isinstance(value, list | dict) or _is_translated(value) or _NOT_CHILDREN.match(key):
        return False
    return key.startswith(_CHILDREN) or (isinstance(value, list) and all(map(_is_record, value)))


def _unwrapped(value: Any) -> Any:
    """The top nodes. One outer object names the scheme or wraps the data, and is no node."""
    if not isinstance(value, dict):
        return value
    inner = {key: item for key, item in value.items() if isinstance(item, list | dict)}
    if _is_record(value):
        parts = _branches(value) or [item for item in inner.values() if not _is_translated(item)]
        return _unwrapped(parts[0]) if len(parts) == 1 else parts or [value]
    for key, item in inner.items():
        is_named_so, is_alone = header_key(key) in _WRAPPERS, len(inner) == 1
        if (is_named_so and len(value) == 1) or ((is_named_so or is_alone) and _holds_children("", item)):
            return _unwrapped(item)
    return value


def _flat_records(value: Any) -> list[dict[str, Any]] | None:
    """The rows of a table, if nothing is nested."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return [{"name": item} for item in value]
    if isinstance(value, dict) and all(isinstance(item, str | None) for item in value.values()):
        if all(item in value for item in value.values() if item):
            return [{"code": code, "parent": parent} for code, parent in value.items()]
        first, second = ("code", "name") if any(map(_is_code, value)) else ("name", "description")
        return [{first: key, second: item} for key, item in value.items()]
    if isinstance(value, dict) and all(map(_is_record, value.values())):
        value = [_keyed(record, key) for key, record in value.items()]
    if isinstance(value, list) and all(isinstance(item, dict) and not _branches(item) for item in value):
        return [{key: _text(cell) if isinstance(cell, dict) else cell for key, cell in item.items()} for item in value]
    return None


def _is_code(key: str) -> bool:
    return looks_like_code(key) or bool(re.fullmatch(r"[a-z]\S*", key))


def _keyed(record: dict[str, Any], key: str) -> dict[str, Any]:
    """A record with the key that it stands under, as its code or name if it lacks one."""
    found = roles(list(record))
    if not key or "code" in found or "id" in found:
        return record
    return record | {"code" if "name" in found or looks_like_code(key) else "name": key}


def _text(value: Any) -> str:
    if _is_translated(value):
        value = value.get("en") or next(iter(value.values()))
    return tidy(value_text(value))


def _entries(value: Any, source: str, above: tuple[str, ...]) -> Iterator[Entry]:
    where = f'{source} under "{PATH_SEPARATOR.join(above)}"' if above else source
    if len(above) > MAX_DEPTH:
        raise _too_deep(source)
    if isinstance(value, dict) and not _is_record(value):
        pairs = list(value.items())
    else:
        pairs = [("", item) for item in (value if isinstance(value, list) else [] if value is None else [value])]
    for key, item in pairs:
        key = tidy(key)
        if _is_record(item):
            node, below = _node(_keyed(item, key), where), _branches(item)
        elif isinstance(item, dict) and not key:
            yield from _entries(item, source, above)
            continue
        elif isinstance(item, list | dict | None):
            node, below = Node("", key, where=where), [item]
        elif _is_code(key):
            node, below = Node(key, _text(item), where=where), []
        else:
            node, below = Node("", key or _text(item), description=_text(item) if key else "", where=where), []
        if not (node.code or node.name):
            raise TaxopathError(f'{where}: a node has no code or name. Write it as {{"code": "...", "name": "..."}}.')
        yield len(above), node
        for branch in below:
            yield from _entries(branch, source, (*above, node.name or node.code))


def _node(record: dict[str, Any], where: str) -> Node:
    branches = _branches(record)
    found = roles([field for field, value in record.items() if not any(value is branch for branch in branches)])
    code, name, description = (
        next(filter(None, (_text(record[field]) for role in wanted for field in found.get(role, ()))), "")
        for wanted in (("code", "id"), ("name",), ("description",))
    )
    lists = [record[field] for field in found.get("aliases", ())]
    aliases = [_text(alias) for value in lists for alias in (value if isinstance(value, list) else [value])]
    cells = tuple(
        (field, text)
        for field, value in record.items()
        if isinstance(value, str | int) and field not in found.get("parent", ())
        if (text := _text(value)) not in ("", code, name, description)
    )
    return Node(code, name, (), description, tuple(filter(None, aliases)), where, cells)

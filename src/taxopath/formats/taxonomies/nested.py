"""Code lists as JSON: nested, or a flat list of records."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import value_text
from taxopath.formats.headers import header_key
from taxopath.formats.records import tables_of_records
from taxopath.formats.sources import AnyPath, source_name
from taxopath.formats.spelling import tidy
from taxopath.formats.taxonomies.columns import roles
from taxopath.formats.taxonomies.names import looks_like_code
from taxopath.formats.taxonomies.outlines import Entry, from_outline
from taxopath.formats.taxonomies.prefixes import with_parents_from_codes
from taxopath.formats.taxonomies.skos import nodes_of_rdf, read_text
from taxopath.formats.taxonomies.tabular import nodes_of_tables
from taxopath.taxonomy import MAX_DEPTH, MAX_NODES, PATH_SEPARATOR, Node

_CHILDREN = ("child", "sub", "narrower", "nodes", "items", "子")


def read_json(path: AnyPath, encoding: str) -> list[Node]:
    source, text = source_name(path), read_text(path, encoding)
    value = _parse(text, source)
    if isinstance(value, dict) and "@context" in value:
        return nodes_of_rdf(text, ".jsonld", source)
    value = _unwrapped(value)
    if isinstance(value, list) and all(isinstance(item, dict) and not _branches(item) for item in value):
        records = (
            {key: _text(cell) if isinstance(cell, dict) else cell for key, cell in item.items()} for item in value
        )
        return nodes_of_tables(tables_of_records(enumerate(records, 1), source, "record"))
    entries = []
    for entry in _entries(value, source, ()):
        entries.append(entry)
        if len(entries) > MAX_NODES:
            raise TaxopathError(f"{source}: there are more than {MAX_NODES:,} nodes. Use a part of the list.")
    if all(depth == 0 and node.code for depth, node in entries):
        return with_parents_from_codes([node for _, node in entries], source)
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
    except ValueError:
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
    return isinstance(value, dict) and bool(value) and all(len(k) <= 5 and isinstance(v, str) for k, v in value.items())


def _branches(record: dict[str, Any]) -> list[Any]:
    """The values that hold a record's children."""
    fields = {key for role, keys in roles(list(record)).items() if role != "name" for key in keys}
    return [
        value
        for key, value in record.items()
        if value and isinstance(value, list | dict) and key not in fields and not _is_translated(value)
        if header_key(key).startswith(_CHILDREN) or (isinstance(value, list) and all(map(_is_record, value)))
    ]


def _unwrapped(value: Any) -> Any:
    """The top nodes. One outer object names the scheme or wraps the data, and is no node."""
    if not isinstance(value, dict):
        return value
    branches = _branches(value)
    is_wrapper = _is_record(value) or (
        len(branches) == 1
        and all(v in branches or not isinstance(v, list | dict) for v in value.values())
        and all(map(_is_record, branches[0]))
    )
    if not is_wrapper:
        return value
    inner = branches or [item for item in value.values() if isinstance(item, list | dict)]
    return _unwrapped(inner[0]) if len(inner) == 1 else value if inner else [value]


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
            node, below = _node(item, key, where), _branches(item)
        elif isinstance(item, dict) and not key:
            yield from _entries(item, source, above)
            continue
        elif isinstance(item, list | dict | None):
            node, below = Node("", key, where=where), [item]
        elif looks_like_code(key):
            node, below = Node(key, _text(item), where=where), []
        else:
            node, below = Node("", key or _text(item), description=_text(item) if key else "", where=where), []
        if not (node.code or node.name):
            raise TaxopathError(f'{where}: a node has no code or name. Write it as {{"code": "...", "name": "..."}}.')
        yield len(above), node
        for branch in below:
            yield from _entries(branch, source, (*above, node.name or node.code))


def _node(record: dict[str, Any], key: str, where: str) -> Node:
    branches = _branches(record)
    found = roles([field for field, value in record.items() if not any(value is branch for branch in branches)])
    code, name, description = (
        next(filter(None, (_text(record[field]) for role in wanted for field in found.get(role, ()))), "")
        for wanted in (("code", "id"), ("name",), ("description",))
    )
    if key and not any(node_field in found for node_field in ("code", "id")) and (name or looks_like_code(key)):
        code = key
    lists = [record[field] for field in found.get("aliases", ())]
    aliases = [_text(alias) for value in lists for alias in (value if isinstance(value, list) else [value])]
    return Node(code, name or key, description=description, aliases=tuple(filter(None, aliases)), where=where)

"""Show a file's sheets and columns, however they are headed, so that a person can say how to read it."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.columns import TEXT, TEXT_FIELDS, Header, Wanted, is_answer_header, usual_role
from taxopath.formats.documents import known_headers
from taxopath.formats.headers import header_key
from taxopath.formats.labels import is_label_header
from taxopath.formats.sources import AnyPath, source_name
from taxopath.formats.tables import iter_tables
from taxopath.taxonomy import Taxonomy

_SAMPLE_ROWS, _SHOWN_CHARACTERS = 100, 160
_ABOUT_CODES = re.compile(r"code|classif|categor|subject|discipline|代码|分类|学科", re.IGNORECASE)


def preview_file(
    path: AnyPath,
    *,
    taxonomy: Taxonomy,
    model_fields: Sequence[str] | None,
    encoding: str = "utf-8",
    sheet: str = "all",
    most_rows: int,
    most_bytes: int,
) -> list[dict[str, Any]]:
    """For each filled sheet, or for a file without any: its `sheet`, `n_rows`, `columns` and likeliest `roles`.

    `columns` gives each header a sample, and is empty for a bare list of titles. `roles` maps the model's fields, `id`,
    `hint` and `check` to a header or to None. Where `read_documents` would refuse to choose, the first one is offered.
    A file is refused as soon as it is seen to hold more than `most_rows` or `most_bytes`.
    """
    source, named = source_name(path), set(map(header_key, model_fields or ()))
    score = partial(known_headers, named=named)
    sheets: dict[str, dict[str, Any]] = {}
    n_rows = n_bytes = 0
    for table in iter_tables(path, encoding=encoding, sheet=sheet, is_header=score):
        cells = table.cells
        n_rows, n_bytes = n_rows + len(cells), n_bytes + int(cells.estimated_size())
        if n_rows > most_rows or n_bytes > most_bytes:
            limit = f"{most_rows:,} rows" if n_rows > most_rows else f"{most_bytes:,} bytes of text"
            raise TaxopathError(f"{source}: there are more than {limit}. Split the file into several.")
        if not cells.width:
            continue
        is_list = cells.width == 1 and not score(cells.columns)
        if table.source not in sheets:
            sheets[table.source] = {
                "sheet": table.source.removeprefix(source).removeprefix(' sheet "').removesuffix('"') or None,
                "n_rows": int(is_list and table.header_line > 0),
                "columns": {},
                "roles": {} if is_list else _roles(cells.head(_SAMPLE_ROWS), taxonomy, model_fields),
            }
        found = sheets[table.source]
        found["n_rows"] += len(cells)
        for column in () if is_list else cells:
            found["columns"][column.name] = found["columns"].get(column.name) or _sample(column)
    if not any(found["n_rows"] for found in sheets.values()):
        raise TaxopathError(f"{source}: there are no documents. Give a file with a header and a row for each.")
    return list(sheets.values())


def _sample(cells: pl.Series) -> str:
    return "".join(cells.filter(cells != "").head(1))[:_SHOWN_CHARACTERS]


def _roles(cells: pl.DataFrame, taxonomy: Taxonomy, model_fields: Sequence[str] | None) -> dict[str, str | None]:
    offered = ["id", *dict.fromkeys(["title", *(model_fields or (*TEXT_FIELDS, TEXT))]), "hint"]
    try:
        found = Wanted(model_fields=model_fields).find(Header(cells.columns, "", cells.get_column))
    except TaxopathError:
        found, usual = {}, {name: usual_role(name) or (name, 0) for name in cells.columns}
        for name in sorted(usual, key=lambda name: usual[name][1]):
            if usual[name][0] in offered:
                found.setdefault(usual[name][0], name)

    def holds_codes(column: pl.Series) -> bool:
        filled = column.filter(column != "").str.split(";").list.first()
        lookup = taxonomy.lookup
        return 2 * sum(len(c) < 500 and bool(lookup.find(c) or lookup.same_number(c)) for c in filled) > len(filled)

    free = [name for name in cells.columns if name not in found.values() and not is_answer_header(name)]
    free = [name for name in free if not name.startswith("final_")]  # a review's export
    # Counts and scores may look like codes, so plain numbers need a header that speaks of codes, or a leading zero.
    telling = [name for name in free if is_label_header(name)] + list(filter(_ABOUT_CODES.search, free))
    telling += [name for name in free if cells[name].str.contains(r"[^\d.]|^0\d").any()]
    codes = (name for name in dict.fromkeys(telling) if holds_codes(cells[name]))
    return dict.fromkeys(offered) | found | {"check": next(codes, None)}

"""Read a code list in any of its usual shapes."""

from taxopath.errors import TaxopathError
from taxopath.formats.sources import AnyPath, extension, source_name
from taxopath.formats.tables import iter_tables
from taxopath.formats.taxonomies.names import without_codes_in_names
from taxopath.formats.taxonomies.nested import read_json
from taxopath.formats.taxonomies.roles import header_score
from taxopath.formats.taxonomies.skos import RDF_FORMATS, read_skos
from taxopath.formats.taxonomies.tabular import nodes_of_tables
from taxopath.taxonomy import Taxonomy

__all__ = ["read_taxonomy"]


def read_taxonomy(path: AnyPath, *, encoding: str = "utf-8", sheet: str | None = None) -> Taxonomy:
    """Read a table, a plain list, JSON or SKOS. The file's extension tells which."""
    if extension(path) in RDF_FORMATS:
        nodes = read_skos(path, encoding)
    elif extension(path) == ".json":
        nodes = read_json(path, encoding)
    else:
        nodes = nodes_of_tables(
            iter_tables(path, encoding=encoding, sheet=sheet, is_header=header_score), source_name(path)
        )
    if not nodes:
        raise TaxopathError(f"{source_name(path)}: there are no nodes. Give a table with code, name and parent.")
    return Taxonomy(without_codes_in_names(nodes))

"""SKOS and SKOS-XL vocabularies. Nothing that a file links to is fetched."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from taxopath.errors import TaxopathError
from taxopath.formats.sources import AnyPath, extension, open_text, source_name
from taxopath.formats.spelling import tidy
from taxopath.taxonomy import Node

MAX_CHARACTERS = 1_000_000_000
MAX_ENTITY = 300  # characters
#: pyoxigraph's name for the syntax of each extension.
RDF_FORMATS = {
    ".ttl": "TURTLE",
    ".n3": "TURTLE",
    ".nt": "N_TRIPLES",
    ".nq": "N_QUADS",
    ".trig": "TRIG",
    ".rdf": "RDF_XML",
    ".xml": "RDF_XML",
    ".owl": "RDF_XML",
    ".skos": "RDF_XML",
    ".jsonld": "JSON_LD",
}
_SKOS = "http://www.w3.org/2004/02/skos/core#"
_XL = "http://www.w3.org/2008/05/skos-xl#"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_PROPERTIES = {
    _RDF + "type": "type",
    _RDF + "value": "text",
    _XL + "literalForm": "text",
    "http://www.w3.org/2000/01/rdf-schema#label": "label",
    **{space + name: name for space in (_SKOS, _XL) for name in ("prefLabel", "altLabel", "hiddenLabel")},
    **{_SKOS + name: name for name in ("notation", "definition", "scopeNote")},
    **{_SKOS + name + suffix: name for name in ("broader", "narrower") for suffix in ("", "Transitive")},
}
# Relative identifiers get this base, so that codes do not depend on where the file lies.
_BASE = "taxopath:/"

#: For each property, the values of each resource.
Graph = dict[str, dict[str, list[Any]]]


def read_text(path: AnyPath, encoding: str) -> str:
    with open_text(path, encoding) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise TaxopathError(f"{source_name(path)}: it is longer than {MAX_CHARACTERS:,} characters. Use a part of it.")
    return text.removeprefix("\ufeff")


def read_skos(path: AnyPath, encoding: str) -> list[Node]:
    return nodes_of_rdf(read_text(path, encoding), extension(path), source_name(path))


def nodes_of_rdf(text: str, kind: str, source: str) -> list[Node]:
    graph = _graph(text, kind, source)
    types = {resource: {kind.value for kind in kinds} for resource, kinds in graph["type"].items()}
    schemes = {resource for resource, kinds in types.items() if _SKOS + "ConceptScheme" in kinds}
    parents: dict[str, set[str]] = defaultdict(set)
    for child, terms in graph["broader"].items():
        parents[child].update(term.value for term in terms)
    for parent, terms in graph["narrower"].items():
        for term in terms:
            parents[term.value].add(parent)
    # A parent of which the file says nothing else is missing, and `Taxonomy` refuses it.
    described = graph["prefLabel"].keys() | graph["notation"].keys() | graph["narrower"].keys()
    concepts = {resource for resource, kinds in types.items() if _SKOS + "Concept" in kinds}
    concepts = (concepts | parents.keys() | (described & set().union(*parents.values()))) - schemes
    if not concepts:
        raise TaxopathError(f"{source}: there is no skos:Concept. Export the vocabulary as SKOS, or as a table.")

    def texts(resource: str, *properties: str) -> list[str]:
        return _by_language(graph, (term for name in properties for term in graph[name].get(resource, ())))

    def code(resource: str) -> str:
        return min(texts(resource, "notation"), default=resource.removeprefix(_BASE))

    codes = {resource: code(resource) for resource in concepts}
    nodes = []
    for resource in sorted(concepts):
        names = texts(resource, "prefLabel") or texts(resource, "label") or [""]
        above = sorted(codes.get(parent, parent) for parent in parents.get(resource, set()) - schemes)
        description = " ".join(texts(resource, "definition")[:1] + texts(resource, "scopeNote")[:1])
        aliases = {*names, *texts(resource, "altLabel", "hiddenLabel")} - {names[0]}
        where = f"{source} <{resource.removeprefix(_BASE)}>"
        nodes.append(Node(codes[resource], names[0], tuple(above), description, tuple(aliases), where))
    return nodes


def _graph(text: str, kind: str, source: str) -> Graph:
    from pyoxigraph import RdfFormat, parse

    # The text is decoded already, so an XML declaration's encoding no longer applies.
    text = re.sub(r"\A\s*<\?xml[^>]*>", lambda match: "\n" * match[0].count("\n"), text)
    if RDF_FORMATS[kind] == "RDF_XML":
        _check_entities(text, source)
    graph: Graph = {name: defaultdict(list) for name in _PROPERTIES.values()}
    try:
        for quad in parse(text, getattr(RdfFormat, RDF_FORMATS[kind]), base_iri=_BASE, lenient=True):
            if (name := _PROPERTIES.get(quad.predicate.value)) and hasattr(term := quad.object, "value"):
                graph[name][quad.subject.value].append(term)
    except SyntaxError as error:
        place = f"{source} line {error.lineno}" if error.lineno else source
        raise TaxopathError(
            f"{place}: this cannot be read as {getattr(RdfFormat, RDF_FORMATS[kind]).name} ({error.msg[:200]}). "
            "Correct it, or export the vocabulary again as Turtle."
        ) from None
    return graph


def _check_entities(text: str, source: str) -> None:
    """Entities are for abbreviating URIs. The parser would let nested ones grow to hundreds of megabytes."""
    sizes: dict[str, int] = {}
    for name, value in re.findall(r'<!ENTITY[\s%]*([^\s"<]+)\s*"([^"]*)"', text):
        sizes[name] = len(value) + sum(sizes.get(inner, 0) for inner in re.findall(r"&([^&;]+);", value))
        if sizes[name] > MAX_ENTITY:
            raise TaxopathError(
                f'{source}: the XML entity "{name}" is longer than {MAX_ENTITY} characters. Export it as Turtle.'
            )


def _by_language(graph: Graph, terms: Iterable[Any]) -> list[str]:
    """The texts of literals, and of the resources that stand for some: English first, then untagged, then the rest."""
    ranked = []
    for term in terms:
        for literal in [term] if hasattr(term, "language") else graph["text"].get(term.value, ()):
            language = getattr(literal, "language", None) or ""
            if text := tidy(literal.value):
                ranked.append((language.lower().partition("-")[0] != "en", language, text))
    return [text for *_, text in sorted(ranked)]

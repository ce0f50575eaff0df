"""Taxopath's own parsers on strange input: they give a sound result or a `TaxopathError`, and nothing else.

The suite runs a few fixed cases. To hunt, multiply them, and have kernels check their bounds:

    TAXOPATH_FUZZ=50 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) pytest tests/test_fuzz.py tests/test_strangers.py
"""

import csv
import json
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from fuzzing import fuzzed
from hypothesis import strategies as st

from taxopath import Node, Taxonomy, TaxopathError, read_documents
from taxopath.formats.headers import best_header, column_names, plausible_header
from taxopath.formats.labels import given_claims, resolve_claims, resolve_hints, resolve_labels
from taxopath.formats.labels.recoding import Recoding
from taxopath.formats.labels.resolvers import InTaxonomy
from taxopath.formats.taxonomies.roles import header_score
from taxopath.methods.alphabet import alphabet
from taxopath.methods.linear.tokens import tokenize, trace
from taxopath.methods.sequences import Lexicon
from taxopath.text import fingerprints

CODES = ["A", "A1", "A01", "a", "AB", "1", "01", "1.1", "1.10", "10", "11", "100", "110", "200", "0", "1.", "03-XX"]
NAMES = ["Optics", "Other", "Rock, paper", "x; y", "光学", "N/A", "none", "root", "A1 Optics", "1 Other", "²", "٣"]
SIGNS = [*" ;,|>/-.[]()'\"\\=\n\t\0、；\u00ad\u200b\ufeff", "; ", " > ", "::", '="', '["', '"]', '", "', "  ", "- "]
HEADERS = ["code", "name", "parent", "id", "parent id", "path", "level", "Level 1", "Level 2", "Level 3", "l1 code"]
HEADERS += ["l2 code", "child", "aliases", "description", "Division", "Group", "panel", "", "(column 1)", "children"]
DOCUMENT_HEADERS = ["title", "abstract", "label", "hint", "id", "Level 1", "Level 2", "", "^.*$", "*", "_line"]

word = st.sampled_from(CODES + NAMES)
cell = word | st.just("") | st.lists(word | st.sampled_from(SIGNS) | st.text(max_size=2), max_size=6).map("".join)
AWKWARD = Taxonomy(
    Node(code, name, tuple(filter(None, [parent])))
    for code, name, parent in [
        *[("A", "Optics", ""), ("a", "Rock, paper", ""), ("A1", "Other", "A"), ("A01", "Other", "a")],
        *[("1", "光学", ""), ("01", "x; y", ""), ("1.1", "none", "1"), ("1.10", "A", "1"), ("0", "N/A", "1.1")],
    ]
)
JOINED = Taxonomy([*AWKWARD.nodes, Node("A; 1"), Node("[1]", parents=("1",))])


def tables(headers):
    def rows(width):
        header = st.lists(st.sampled_from(headers), min_size=width, max_size=width)
        body = st.lists(st.lists(cell, min_size=width, max_size=width), max_size=7)
        return st.builds(lambda top, rest: [top, *rest], header, body) | body

    return st.integers(1, 4).flatmap(rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def written(rows, file):
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return file


def check_code_list(file):
    with suppress(TaxopathError):
        taxonomy = Taxonomy.read(file)
        assert all(node.code and node.name for node in taxonomy.nodes)
        for code in taxonomy.codes:
            assert resolve_labels([code], taxonomy)[1].ids.tolist() == [taxonomy.ids[code]]


@fuzzed(150, st.sampled_from([AWKWARD, JOINED]), cell)
def test_a_label_means_the_same_as_a_code_to_check_and_when_written_out(taxonomy, text):
    (shown,), (first,), (is_bad,) = resolve_claims(given_claims([text], 1), taxonomy)
    with suppress(TaxopathError):
        assert -1 <= resolve_hints(text, taxonomy, 1)[0] < len(taxonomy)
    try:
        ids = resolve_labels([text], taxonomy)[1].ids.tolist()
    except TaxopathError:
        assert is_bad
        return
    assert (is_bad, first) == (False, [*ids, -1][0])
    assert shown == InTaxonomy(taxonomy, None).join([taxonomy.codes[node] for node in ids])
    assert resolve_labels([shown], taxonomy)[1].ids.tolist() == ids


@fuzzed(100, st.lists(cell | st.lists(cell, max_size=2), min_size=1, max_size=3))
def test_labels_mean_the_same_in_the_taxonomy_that_they_span(labels):
    try:
        taxonomy, sets = resolve_labels(labels, None)
    except TaxopathError:
        return
    codes = [[taxonomy.codes[node] for node in own] for own in np.split(sets.ids, sets.starts[1:-1])]
    assert resolve_labels(codes, taxonomy)[1].ids.tolist() == sets.ids.tolist()


@fuzzed(60, tables(HEADERS).filter(len))
def test_a_header_is_one_of_the_rows_and_names_each_column_once(rows):
    assert 0 <= (best_header(rows, header_score) or (0, plausible_header(rows)))[1] < len(rows)
    assert len(set(filter(None, column_names(rows[0])))) == len(rows[0])


@fuzzed(60, tables(DOCUMENT_HEADERS), st.sampled_from([None, AWKWARD]))
def test_documents_under_any_header(folder, rows, taxonomy):
    with suppress(TaxopathError):
        assert len(read_documents(written(rows, folder / "documents.csv"), taxonomy=taxonomy)) <= len(rows)


@fuzzed(150, tables(HEADERS))
def test_a_code_list_as_a_table(folder, rows):
    check_code_list(written(rows, folder / "codes.csv"))


@fuzzed(60, st.lists(st.text("0019AB.-x", min_size=1, max_size=4) | cell, max_size=9))
def test_a_code_list_as_bare_codes(folder, codes):
    check_code_list(written([["code"], *zip(codes)], folder / "codes.csv"))


@fuzzed(
    100,
    st.recursive(
        cell | st.sampled_from([None, True, 1, 1.5, float("nan"), 10**30]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from([*HEADERS, "en", "data", "@context"]) | word, inner, max_size=4)
        ),
        max_leaves=12,
    ),
)
def test_a_code_list_as_json(folder, value):
    (folder / "codes.json").write_text(json.dumps(value))
    check_code_list(folder / "codes.json")


character = st.sampled_from("a a1.-éßﬃ光学ก㌀½\u00ad\0\U00020000😀") | st.characters(codec="utf-8")
texts = st.lists(st.tuples(*[st.text(character, max_size=30)] * 2), min_size=1, max_size=3).map(
    lambda rows: pl.DataFrame(rows, schema={"title": pl.String, "abstract": pl.String}, orient="row")
)


@fuzzed(100, texts)
def test_the_tokenisers_stay_in_their_buffers_and_agree_on_where_the_words_are(frame):
    weights, lexicon = np.array([4, 1]), Lexicon(alphabet(), np.zeros(0, np.uint32), 3, 100)
    (terms, trail), tokens = trace(frame, alphabet(), weights), lexicon.tokenize(frame)
    assert (len(terms.keys), len(trail.spans)) == (terms.starts[-1], trail.starts[-1])
    assert (trail.starts.tolist(), trail.spans.tolist()) == (tokens.starts.tolist(), tokens.spans.tolist())
    for row in range(len(frame)):
        keys = terms.keys[terms.starts[row] : terms.starts[row + 1]].tolist()
        assert keys == list(dict.fromkeys(tokenize(frame[row], alphabet(), weights).keys.tolist()))
        assert fingerprints(frame)[row] == fingerprints(frame[row])[0]


def test_a_nul_does_not_make_a_code_to_check_a_number():
    assert resolve_claims(given_claims(["\0", "\0A"], 2), AWKWARD)[2].tolist() == [True, True]


def test_two_codes_that_spell_a_third_with_its_name_are_written_as_a_list():
    shown = resolve_claims(pl.Series(["Rock, paper; 1.10"]), JOINED)[0]
    assert shown.to_list() == ['["a", "1.10"]']
    assert [JOINED.codes[node] for node in resolve_labels(shown, JOINED)[1].ids] == ["a", "1.10"]


def test_a_long_gap_in_a_label_does_not_stall_recoding():
    """Backtracking would take hours."""
    assert Recoding({"9": "A"}, AWKWARD).get("9" + " " * 1_000_000 + "9") is None


def test_an_endless_exponent_is_refused(folder):
    (folder / "codes.json").write_text('[{"code": 1e9999999999999999999999, "name": "Optics"}]')
    with pytest.raises(TaxopathError, match="an endless number"):
        Taxonomy.read(folder / "codes.json")

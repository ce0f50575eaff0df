import gzip
import json
import re
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxopath import Node, Taxonomy, TaxopathError
from taxopath.formats.taxonomies import rows

CASES = Path(__file__).parents[1] / "cases" / "taxonomies"
SKOS = "@prefix : <urn:x:> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n"


def drawn(taxonomy, by="code", parent=None):
    """The tree as `A(B, C), D`."""
    return ", ".join(
        getattr(taxonomy[code], by) + (f"({drawn(taxonomy, by, code)})" if taxonomy.children(code) else "")
        for code in taxonomy.children(parent)
    )


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxonomies")

    def read(content, name="codes.csv", **options):
        path = folder / name
        if name.endswith(".xlsx"):
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path)
        else:
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Taxonomy.read(path, **options)

    return read


def code_list(codes):
    return "code,name\n" + "".join(f"{code},Name {code}\n" for code in codes)


def count(last, stem=""):
    return [f"{stem}{number}" for number in range(1, last + 1)]


@pytest.mark.parametrize(
    ("name", "by", "tree"),
    [
        (
            "fields.csv",
            "code",
            "M(M01(M0101, M0102), M02(M0201)), P(P01(P0101, P0102), P02), S(S01(S0101, S0102), S02, S03)",
        ),
        ("leading_zeros.xlsx", "code", "01(0101(010101, 010102), 0102), 10(1001(100101))"),
        ("dotted_codes.csv", "code", "1(1.1, 1.10(1.10.1), 1.2), 10(10.1)"),
        ("level_columns.xlsx", "code", "EN(EN1(EN1_1, EN1_2), EN2), FD(FD1, FD2(FD2_1)), HE"),
        (
            "level_columns.xlsx",
            "name",
            "Energy(Storage(Batteries, Flywheels), Grids), Food(Crops, Fisheries(Shellfish)), Heritage",
        ),
        ("id_pid.json", "code", "X(X01(X0101, X0102), X02), Y(Y01(Y0101))"),
        ("id_pid.json", "name", "水土环境(江河湖泊(河流泥沙, 湖泊水质), 农田土壤), 智能技术(图像分析(3.5维场景重建))"),
        ("nested.json", "name", "Games, Music(Instruments(Bells, Drums), Other), Travel(Other, Rail/tram)"),
        ("skos_untagged.rdf", "code", "W(W1, W2(W21))"),
        ("skos_untagged.rdf", "name", "Weather(Wind & rain, Grêle(W21))"),
        ("skos_xl.ttl", "name", "farming(beekeeping(queen rearing))"),
        ("skos_parents.ttl", "code", "A(A1(K1, K2)), B(B1(K2))"),
    ],
)
def test_cases(name, by, tree):
    assert drawn(Taxonomy.read(CASES / name), by) == tree


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("orphan_parent.csv", r'orphan_parent.csv line 5: the parent "G02" of "G0201"'),
        ("skos_cycle.ttl", r"skos_cycle.ttl.*C1, C2 and C3 form a cycle"),
    ],
)
def test_refused_cases(name, message):
    with pytest.raises(TaxopathError, match=message):
        Taxonomy.read(CASES / name)


def test_names_are_unchanged():
    fields = Taxonomy.read(CASES / "fields.csv")
    assert [fields[code].name for code in ("M0101", "S02", "S03")] == [
        "HIV/AIDS",
        "Law, ethics and society",
        "Archives; libraries",
    ]


def test_skos_codes_are_uris_and_other_labels_are_aliases():
    node = Taxonomy.read(CASES / "skos_xl.ttl")["https://example.org/farm/c19a"]
    assert (node.name, node.aliases) == ("beekeeping", ("Imkerei", "apiculture"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcode,name,parent\r\nA,Arts,\r\nA1,Dance,A\r\nB,Birds,\r\n",
        "Our codes;;\n\nCODE ; Name ; Parent Code\nA; Arts ;\n;;\nA1;Dance; a \nB;Birds;NA\n",
        "代码\t名称\t上级代码\nA\tArts\t0\nA1\tDance\tA\nB\tBirds\t0\n",
        "code,name,parent\nA,Arts,\nA1,Dance,Arts\nB,Birds,\n",
        "code,name,parent\nA,Arts,A\nA1,Dance,A\nB,Birds,B\n",
        "id,code,name,parent_id\n7,A,Arts,\n8,A1,Dance,7\n9,B,Birds,\n",
        "code,name,within\nA,Arts,\nA1,Dance,A\nB,Birds,\n",
        "Panel code,Panel name\nA,Arts\nA1,Dance\nB,Birds\n",
        "Code,Description\nA,Arts\nA1,Dance\nB,Birds\n",
        "code,Bezeichnung\nA,Arts\nA1,Dance\nB,Birds\n",
        "code,name\nA,A - Arts\nA1,A1 - Dance\nB,B - Birds\n",
        "A,Arts\nA1,Dance\nB,Birds\n",
        "A,Arts,\nA1,Dance,A\nB,Birds,\n",
        "code,name,level\nA,Arts,1\nB,Birds,1\nA1,Dance,2\n",
        "code,path\nA1,Arts > Dance\nA,Arts\nB,Birds\n",
        "Level 1,Level 2,code\nArts,Dance,A1\nArts,,A\nBirds,,B\n",
        "Level 1 code,Level 1 name,Level 2 code,Level 2 name\nA,Arts,,\n,,A1,Dance\nB,Birds,-,-\n",
        "l1 code,l1 name,l2 code,l2 name\na.,arts,A1,Dance\nA,Arts,,\n---,---,,\nB,Birds,B,\n",
        "code,name,parent name,parent\nA,Arts,,\nA1,Dance,Arts,A\nB,Birds,,\n",
        "id,l1 code,l1 name,Unit code,Unit\n1,A,Arts,A1,Dance\n2,B,Birds,,\n",
        "id,l1 code,l1 name,l2 code,l2 name\n1,A,Arts,A1,Dance\n2,B,Birds,,\n",
        "A Arts\nA1 Dance\nB Birds\n",
        "一级代码,一级名称,二级代码,二级名称\nA,Arts,A1,Dance\nB,Birds,,\n",
        "Section code,Section name,Unit code,Unit name\nA,Arts,A1,Dance\nB,Birds,,\n",
    ],
)
def test_ways_to_write_one_table(read, text):
    assert read(text) == Taxonomy([Node("A", "Arts"), Node("A1", "Dance", ("A",)), Node("B", "Birds")])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("Arts > Dance\nArts>Other\nBirds > Other\n", "paths.txt"),
        ("path\nbirds > Other\nArts > Dance\nArts > Other\nBirds\n", "paths.csv"),
        ("Arts\n  Dance\n  Other\n\nBirds\n  Other\n", "outline.txt"),
        ("Arts\n\tDance\n\tOther\nBirds\n\tOther\n", "outline.txt"),
        ("- Arts\n    - Dance\n    - Other\n- Birds\n    - Other\n", "outline.txt"),
        ("Arts,\n,Dance\n,Other\nBirds,\n,Other\n", "stairs.csv"),
        ("Category,Subcategory\nArts,Dance\n,Other\nBirds,Other\n", "levels.csv"),
        ("name,parent\nDance,Arts\nOther,Arts\nOther,Birds\nArts,\nBirds,\n", "names.csv"),
        ("name,level\nArts,1\nDance,2\nOther,2\nBirds,1\nOther,2\n", "depths.csv"),
        ({"Arts": ["Dance", "Other"], "Birds": {"Other": {}}}, "mapping.json"),
        ({"taxonomy": {"Arts": ["Dance", "Other"], "Birds": ["Other"]}}, "wrapped.json"),
        (["Arts > Dance", "Arts > Other", "Birds > Other"], "paths.json"),
        (
            [{"label": "Arts", "subtopics": ["Dance", "Other"]}, {"label": "Birds", "items": [{"label": "Other"}]}],
            "a.json",
        ),
    ],
)
def test_without_codes_a_code_is_the_path(read, content, name):
    assert read(content, name) == Taxonomy.from_paths([("Arts", "Dance"), ("Arts", "Other"), ("Birds", "Other")])


@pytest.mark.parametrize(
    "content",
    [
        {"data": [{"id": "A", "name": "Arts", "pid": None}, {"id": "A1", "name": "Dance", "pid": "A"}], "status": 200},
        [{"code": "A", "name": {"de": "Kunst", "en": "Arts"}, "children": [{"code": "A1", "name": "Dance"}]}],
        {"A": "Arts", "A1": "Dance"},
        {"meta": {}, "results": [{"id": "A", "name": "Arts"}, {"id": "A1", "name": "Dance", "related": [{"id": "A"}]}]},
        {"A": {"name": "Arts"}, "A1": {"name": "Dance", "parent": "A"}},
        {"A": {"name": "Arts", "children": {"A1": "Dance"}}},
    ],
)
def test_json_with_codes(read, content):
    assert read(content, "codes.json") == Taxonomy([Node("A", "Arts"), Node("A1", "Dance", ("A",))])


def test_levels_of_bare_codes(read):
    assert drawn(read("Level 1,Level 2\nA,A1\nA,A2\nB,B1\n")) == "A(A1, A2), B(B1)"
    assert drawn(read("Level 1,Level 2\nA,1\nB,1\n")) == "A(A > 1), B(B > 1)"


def test_a_plain_list(read, caplog):
    names = ("Alternative energy", "Law, ethics and society", "Parenting")
    assert read("name\n" + "\n".join(names)).codes == names
    assert not caplog.text
    assert read("\n".join(names), "list.txt").codes == names
    assert "list.txt line 1: this is read as a node" in caplog.text


def test_a_list_of_codes_with_their_names(read):
    assert drawn(read("30 Farming\n3001 Crops\n31 Biology\n", "list.txt"), "name") == "Farming(Crops), Biology"
    assert read("name\n3D printing\n5G networks\nOptics\n").codes == ("3D printing", "5G networks", "Optics")


def test_a_staircase_of_codes_and_names(read):
    heading = [["Table 3. Divisions, groups and fields"], [], ["Division"], [None, "Group"], [None, None, "Field"]]
    steps = [[30, "FARMING"], [None, 3001, "Crops"], [None, None, 300101, "Oats"], [31, "BIOLOGY"]]
    assert drawn(read(heading + steps, "stairs.xlsx")) == "30(3001(300101)), 31"
    assert (
        drawn(read([["Division", "Group", "Field"], *steps], "stairs.xlsx"), "name") == "FARMING(Crops(Oats)), BIOLOGY"
    )


@pytest.mark.parametrize(
    "tree",
    [
        "F(F06(F0601, F0602)), G",
        "30(3001(300101, 300199), 3099), 31(3101)",
        "01, 1(1.1, 1.10)",
        "A(A1(A10, A11), A2(A20, A23)), C(C0(C00, C01), C1(C10))",  # JEL
        "1(11(111), 12), 2(21)",
        "03-XX(03-01, 03Bxx(03B05, 03B10)), 05-XX(05Axx(05A05))",  # MSC
        "000(004), 500(510(512(512.7), 516), 530)",  # Dewey
        "1000, 1100(1101, 1110, 1111), 1200(1201)",  # ASJC
        "010000(010100(010101), 010200), 020000",
        "Q(QA(QA76), QB), R(RA)",
        "1.(1.1., 1.2.), 2.",
        "cs(cs.AI), math(math.AG), math-ph, phys, physics(physics.optics)",
        "BIO, BIOL, CS",
        "15, 2, 37, 7",
        "100, 101, 102, 103",
    ],
)
def test_the_prefix_gives_the_parent(read, tree):
    assert drawn(read(code_list(re.findall(r"[^(), ]+", tree)))) == tree


@pytest.mark.parametrize(
    "codes",
    [count(25), count(11, "PE"), count(120), [c for c in count(25) if c != "13"], [f"{n:02}" for n in range(1, 105)]],
)
def test_lists_that_count_on_are_siblings(read, codes):
    assert read(code_list(codes)).depth == 1


def test_panels_that_count_on_under_their_domain(read):
    taxonomy = read(code_list(["PE", *count(11, "PE"), *count(12, "PE1_"), "PE10_1"]))
    assert set(taxonomy.children("PE")) == set(count(11, "PE"))
    assert taxonomy.path("PE1_12") == ("PE", "PE1", "PE1_12")
    assert taxonomy.path("PE10_1") == ("PE", "PE10", "PE10_1")


@pytest.mark.parametrize(
    "codes", ["1 2 10", "1 2 3 10 11 12", "1 2 3 4 5 6 7 8 9 11 12 21", "PE1 PE2 PE10", "1 101 10101 10 1001 2 201"]
)
def test_codes_that_fit_both_readings_need_a_parent_column(read, codes):
    with pytest.raises(
        TaxopathError, match=r'codes.csv line \d+: ".*" could be under ".*" or beside it. Add a "parent"'
    ):
        read(code_list(codes.split()))
    assert read("code,name,parent\n" + "".join(f"{code},,\n" for code in codes.split())).depth == 1


def test_descriptions_aliases_and_several_parents(read):
    taxonomy = read(
        "code,name,name_de,parent,definition,synonyms\nA,Life,,,,\nB,Matter,,,,\n"
        'K,Enzymes,Enzyme,A; B,"Proteins that\ncatalyse",ferments | biocatalysts\n'
    )
    assert taxonomy["K"] == Node(
        "K", "Enzymes", ("A", "B"), "Proteins that catalyse", ("Enzyme", "biocatalysts", "ferments")
    )


def test_a_column_that_is_not_read_is_named(read, caplog):
    assert read("code,name,faculty\nX,Dance,Arts\n").codes == ("X",)
    assert 'kept only for --group-by: "faculty"' in caplog.text


def test_a_parent_stored_as_a_number_gets_its_zero_back(read):
    assert drawn(read([["code", "parent"], ["01", None], ["0101", 1]], "codes.xlsx")) == "01(0101)"


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "c.csv", "c.csv: there are no nodes"),
        ("[{}]", "c.json", "c.json: there are no nodes"),
        ("code,name,parent\n", "c.csv", "c.csv: there are no nodes"),
        (
            "code,name\nA,Arts\nA,Algae\n",
            "c.csv",
            r'line 3: the code "A" has two names, "Arts" \(.*line 2\) and "Algae"',
        ),
        ("code,name\nA,Arts\n,Algae\n", "c.csv", "line 3: a node has no code"),
        ("code,name,parent\nT,,\nA,,A\n", "c.csv", "line 3: the parents of A form a cycle"),
        ("code,name\nA,Arts\nSource: the annual report,\n", "c.csv", "line 3: this looks like a note"),
        ("Fakultät,Fach\nKunst,Tanz\n", "c.csv", "line 1: this is not a header"),
        ("old code,new code,name\n1,2,Arts\n", "c.csv", '"old code" and "new code" could each be the code'),
        ("Level 1,Level 2,Level 3\nA,B,C\nD,,E\n", "c.csv", 'line 3, column "Level 2": this level is empty'),
        ("name,level\nArts,1\nBirds,1\nDance,2\n", "c.csv", "line 4: neither its code nor its place"),
        ("name,parent\nA,\nB,\nX,A\nX,B\nY,X\n", "c.csv", 'line 6: the parent "X" fits "A > X" and "B > X"'),
        ("l1 code,l1 name,l2 code,l2 name\n1,Arts,1,Dance\n", "c.csv", 'the code "1" has two names'),
        ("id,title,abstract\n1,Moss,We grow it.\n", "c.csv", "it holds documents"),
        ("path\nA > > C\n", "c.csv", "line 2: the path has an empty step"),
        ("code,name\nA,河\n".encode("gbk"), "c.csv", "c.csv: .*--encoding"),
        (
            [["code", "name"], [1.1, "Moss"], [1.10, "Birds"]],
            "c.xlsx",
            'row 3, column "code": the number 1.1 .* as text',
        ),
        ([["code", "name"], [date(2024, 1, 2), "Moss"]], "c.xlsx", 'row 2, column "code": a code has become the date'),
        ([["code", "parent"], ["1"], ["01"], ["X", 1]], "c.xlsx", 'row 4: the parent "1" fits "01" and "1"'),
        ('{"name": "A",\n"children": [}', "c.json", "c.json line 2: this is not valid JSON"),
        ('{"A": ["B"], "A": ["C"]}', "c.json", 'the key "A" occurs twice'),
        ('{"A": ["B", "C"], "B": ["D"]}', "c.json", "both at the top and below"),
        ('["\\ud800"]', "c.json", "half of a character"),
        ('[{"name": "A", "children": [[1]]}]', "c.json", 'under "A": a node has no code or name'),
        pytest.param('{"a":' * 200 + "{}" + "}" * 200, "c.json", "more than 100 levels", id="deep"),
        pytest.param("[" * 100_000, "c.json", "more than 100 levels", id="endless"),
        (SKOS + ":a skos:broader", "c.ttl", "c.ttl line 2: this cannot be read as Turtle"),
        (SKOS + ":a :b :c .", "c.ttl", "there is no skos:Concept"),
        (SKOS + ":a a skos:Concept ; skos:broader :lost .", "c.ttl", 'the parent "urn:x:lost" of "urn:x:a"'),
        ('{"@context": "context.jsonld", "@id": "urn:x:a"}', "c.jsonld", "cannot be read as JSON-LD"),
    ],
)
def test_refusals(read, content, name, message):
    with pytest.raises(TaxopathError, match=message):
        read(content, name)


def test_too_many_rows(read, monkeypatch):
    monkeypatch.setattr(rows, "MAX_NODES", 3)
    with pytest.raises(TaxopathError, match="more than 3 rows"):
        read(code_list("ABCD"))


def test_encoding_and_gzip(read):
    assert read("代码,名称\nA,河流\n".encode("gbk"), encoding="gbk")["A"].name == "河流"
    assert len(read(gzip.compress((CASES / "skos_xl.ttl").read_bytes()), "farm.ttl.gz")) == 3


def test_skos_as_json_ld_with_notes(read):
    context = {"@vocab": "http://www.w3.org/2004/02/skos/core#", "broader": {"@type": "@id"}}
    graph = [
        {"@id": "urn:x:a", "@type": "Concept", "notation": "A", "prefLabel": "Arts"},
        {"@id": "urn:x:b", "notation": "B", "broader": "urn:x:a", "definition": "Moving.", "scopeNote": "To music."},
    ]
    assert read({"@context": context, "@graph": graph}, "c.json")["B"] == Node("B", "B", ("A",), "Moving. To music.")


def rdf_xml(entities, label):
    return (
        f'<?xml version="1.0"?><!DOCTYPE rdf:RDF [<!ENTITY skos "http://www.w3.org/2004/02/skos/core#">{entities}]>'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:skos="&skos;">'
        f'<skos:Concept rdf:about="urn:x:a"><skos:prefLabel>{label}</skos:prefLabel></skos:Concept></rdf:RDF>'
    )


def test_xml_entities_abbreviate_but_are_bounded_and_local(read, tmp_path):
    assert read(rdf_xml('<!ENTITY a "Arts">', "&a;"), "c.rdf")["urn:x:a"].name == "Arts"
    growing = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(7))
    (other := tmp_path / "other.txt").write_text("Arts")
    for entities, label in [(growing, "&e7;"), (f'<!ENTITY a SYSTEM "{other.as_uri()}">', "&a;")]:
        with pytest.raises(TaxopathError, match=r"c\.rdf"):
            read(rdf_xml(entities, label), "c.rdf")


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.sets(st.lists(st.integers(1, 12), min_size=1, max_size=3).map(tuple), min_size=1, max_size=8), st.randoms())
def test_any_shape_in_any_row_order_gives_the_same_tree(read, leaves, random):
    paths = sorted({leaf[:length] for leaf in leaves for length in range(1, len(leaf) + 1)})
    random.shuffle(paths)

    def code(path):
        return "F" * bool(path) + "".join(f"{step:02}" for step in path)

    def nested(above):
        below = [path for path in paths if path[:-1] == above]
        return [{"code": code(path), "name": f"n{code(path)}", "children": nested(path)} for path in below]

    nodes = [Node(code(path), f"n{code(path)}", (code(path[:-1]),) * (len(path) > 1)) for path in paths]
    levels = [",".join(f"{code(path[:n])},n{code(path[:n])}" for n in range(1, len(path) + 1)) for path in paths]
    triples = [
        f':{node.code} a skos:Concept ; skos:notation "{node.code}" ; skos:prefLabel "{node.name}" '
        + "".join(f"; skos:broader :{parent} " for parent in node.parents)
        for node in nodes
    ]
    shapes = {
        "parents.csv": "code,name,parent\n" + "\n".join(f"{n.code},{n.name},{''.join(n.parents)}" for n in nodes),
        "prefixes.csv": "code,name\n" + "\n".join(f"{node.code},{node.name}" for node in nodes),
        "levels.csv": "\n".join(["l1_code,l1_name,l2_code,l2_name,l3_code,l3_name", *levels]),
        "flat.json": [{"id": node.code, "name": node.name, "pid": "".join(node.parents) or 0} for node in nodes],
        "nested.json": nested(()),
        "skos.ttl": SKOS + " .\n".join([*triples, ""]),
    }
    for name, content in shapes.items():
        assert read(content, name) == Taxonomy(nodes), name


@pytest.mark.parametrize(
    ("codes", "tree"),
    [
        ('="01" ="01.00" ="01.0000" ="01.01" ="01.0101"', "01(01.00(01.0000), 01.01(01.0101))"),
        ("110 110.11 110.14 110.1410", "110(110.11, 110.14(110.1410))"),
        ("1 1.1 1.10 1.1000", "1(1.1, 1.10, 1.1000)"),
    ],
)
def test_two_decimals_for_each_level(read, codes, tree):
    assert drawn(read("code,name\n" + "".join(f"{code},n\n" for code in codes.split()))) == tree


def test_a_list_of_links_needs_no_rows_for_its_top_nodes(read):
    taxonomy = read("Parent,Child\nScience,Physics\nPhysics,Optics\nScience,Botany\n,Law\n")
    assert drawn(taxonomy, "name") == "Law, Science(Botany, Physics(Optics))"


def test_the_options_of_a_web_form(read):
    options = [{"value": "A", "label": "Maths", "children": [{"value": "A01", "label": "Logic"}]}]
    taxonomy = read(options, "codes.json")
    assert (drawn(taxonomy), drawn(taxonomy, "name")) == ("A(A01)", "Maths(Logic)")


def test_a_column_above_the_levels_names_no_leaf(read, caplog):
    taxonomy = read("Faculty name,Level 1,Level 2\nScience,Physics,Optics\nScience,Physics,Sound\nArts,Law,Torts\n")
    assert drawn(taxonomy, "name") == "Law(Torts), Physics(Optics, Sound)"
    assert 'kept only for --group-by: "Faculty name"' in caplog.text


@pytest.mark.parametrize("header", ["门类,一级学科,二级学科", "Broad field,Narrow field,Detailed field"])
def test_levels_of_national_lists(read, header):
    assert drawn(read(f"{header}\nScience,Physics,Optics\n"), "name") == "Science(Physics(Optics))"

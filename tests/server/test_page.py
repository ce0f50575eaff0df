"""The review page in real Chromium, on a real server, with English and Chinese proposals."""

import random
import re
from contextlib import contextmanager

import openpyxl
import polars as pl
import pytest
from browsing import CHROMIUM, chromium
from playwright.sync_api import expect
from serving import serve
from synthetic import ROOT

from taxopath import Classifier, Node, Taxonomy, read_documents

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="alert(1)"> Laser pulses in <b>optical</b> fibres'
ROUND = [
    ["Spring call"],
    ["Proposal No", "Name of the work", "Goals", "Choice"],
    ["S1", "Black holes in distant galaxies", "telescope; stars", "P01"],
    ["S2", "Magma beneath volcanoes", "rocks; mantle", "L02"],
    ["S2", MARKUP, "light; photons", "P"],
    ["S4", "Ransomware attacks", "encryption; privacy", "X9"],
    ["S5", "Melting ice in a warmer climate", "ocean; warming", "E01"],
    ["S6", None, None, None],
]
CHINESE = {
    ("A", "物理", "A01", "光学"): "激光 光纤 透镜 光子 脉冲 波导",
    ("A", "物理", "A02", "天文"): "黑洞 星系 恒星 脉冲星 望远镜 宇宙",
    ("C", "生命", "C01", "遗传"): "基因 突变 染色体 转录 细胞 测序",
    ("C", "生命", "C02", "生态"): "物种 群落 森林 湿地 传粉 捕食",
}


def trained(taxonomy, words, fields, joint):
    """On texts that mostly draw from their own label's words."""
    rng, labels = random.Random(0), list(words) * 100

    def text(label):
        return joint.join(rng.choice(words[label if rng.random() < 0.6 else rng.choice(labels)]) for _ in range(5))

    return Classifier(taxonomy).fit([{field: text(label) for field in fields} for label in labels], labels)


@pytest.fixture(scope="module")
def english():
    past, words = read_documents(ROOT / "examples" / "past.csv"), {}
    for title, keywords, label in past["title", "keywords", "label"].rows():
        words.setdefault(label, []).extend(re.findall(r"\w{3,}", f"{title} {keywords}"))
    return trained(Taxonomy.read(ROOT / "examples" / "taxonomy.csv"), words, ["title", "keywords"], " ")


@pytest.fixture(scope="module")
def chinese():
    nodes = [Node(top, name, cells=(("Panel", f"{name}组"),)) for top, name, _, _ in CHINESE]
    nodes += [Node(code, name, (top,)) for top, _, code, name in CHINESE]
    return trained(Taxonomy(nodes), {key[2]: words.split() for key, words in CHINESE.items()}, ["title"], "的")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page") / "grants"


@pytest.fixture(scope="module")
def server(english, folder):
    english.save(folder)
    with serve(folder) as server:
        yield server
        assert not re.search("fault|Ransomware|激光", server.log)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, server, folder):
    """Open the page as somebody new, once `model` is in use. No script may fail, nor anything load from elsewhere."""

    @contextmanager
    def visit(model, address=""):
        with browser.new_context() as context:
            page, problems = context.new_page(), []
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
            page.on("request", lambda own: server.url in own.url or problems.append(own.url))
            use(model, page)
            page.goto(f"{server.url}/{address}")
            expect(page.locator("#model")).to_have_text(f"Model grants · linear · {model.describe()['version']}")
            yield page
            assert not problems

    def use(model, page):
        model.save(folder)
        while page.request.get(f"{server.url}/v1/health").json()["model_version"] != model.describe()["version"]:
            page.wait_for_timeout(50)

    visit.use = use
    return visit


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("#review:not([aria-busy=true], .loading) #row[aria-busy=false]", timeout=60_000)
        page.keyboard.press(key)


def in_hand(page, title):
    expect(page.locator("#row[aria-busy=false] h2")).to_have_text(title)


def panels(page, *loads):
    for place, load in enumerate(loads):
        expect(page.locator("#panels button").nth(place)).to_have_accessible_name(load)


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": content})


def start(page):
    page.get_by_role("button", name="Start the review").click()
    page.wait_for_selector("#review:not(.loading) #row[aria-busy=false]", timeout=60_000)


def export(page, kind, folder):
    page.get_by_role("button", name="Export…").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=kind, exact=True).click()
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


def test_one_document_is_explained_and_a_chosen_node_becomes_the_hint(visit, english):
    title = "😀𠀀 Laser telescopes for galaxies and black holes"
    [plain, hinted] = english.classify([{"title": title}] * 2, ["", "E"], levels=True, explain=True).to_dicts()
    with visit(english, "#try") as page:
        page.get_by_role("textbox", name="Title").fill(title)
        path = page.locator("#trial .path")
        expect(path.locator(".name")).to_have_text(["Physics P", "Astronomy P01"])
        expect(path.locator(".chance").last).to_contain_text(
            str(min(99, round(100 * min(plain["confidence"], plain["levels"][0]["confidence"]))))
        )
        spans = sorted(plain["explanation"], key=lambda span: span["start"])
        assert page.locator("#trial mark").all_inner_texts() == [span["text"] for span in spans] != []

        page.locator("#trial .alternatives").get_by_role("button", name="Optics").click()
        expect(path.locator(".chance")).to_have_text(["given", "given"])
        page.get_by_role("button", name="Choose a node…").click()
        page.keyboard.type("earth sci")
        page.keyboard.press("Enter")
        expect(path.locator(".name")).to_have_text(
            ["Earth sciences E", f"{hinted['predicted_name']} {hinted['predicted']}"]
        )
        page.get_by_role("button", name="Remove the hint").click()
        expect(path.locator(".name").last).to_have_text("Astronomy P01")


def test_a_workbook_goes_from_upload_to_checked_codes(visit, english, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Proposals")
    for row in ROUND:
        sheet.append(row)
    book.save(tmp_path / "call.xlsx")

    with visit(english) as page:
        page.get_by_label("Your name").fill("first")
        page.set_input_files("#file", tmp_path / "call.xlsx")
        expect(page.get_by_label("Applicant’s code")).to_have_value("Choice")
        assert page.get_by_label("Sheet").input_value() == "Proposals (6 rows)"
        page.get_by_role("button", name="Start the review").click()
        expect(page.locator("#reading-problem")).to_contain_text("Choose the columns to read.")
        page.get_by_label("Title", exact=True).select_option("Name of the work")
        page.get_by_label("Keywords").select_option("Goals")
        start(page)
        expect(page.locator("#alert")).to_contain_text('1 id is on more than one row, such as "S2"')
        expect(page.locator("#queue .verdict")).to_have_text(["unknown code", "other branch", "too general"])

        in_hand(page, "Ransomware attacks")
        press(page, "a", "Enter")  # an unknown code cannot be kept
        in_hand(page, "Magma beneath volcanoes")
        panels(page, "All panels: 5 open of 6", "Computing: 0 open of 1", "Earth sciences: 2 open of 2")
        press(page, "a")
        in_hand(page, MARKUP)
        panels(page, "All panels: 4 open of 6", "Computing: 0 open of 1", "Earth sciences: 1 open of 1")
        assert page.locator("#review img, #row b").count() == 0
        alternative = page.locator(".alternatives button").first.get_attribute("data-code")
        press(page, "2")
        expect(page.locator("#row .note")).to_have_text("No text to classify.")
        press(page, "Enter")
        expect(page.locator("#said")).to_contain_text("There is no answer to accept.")
        press(page, "ArrowUp")
        expect(page.locator("#row-decision")).to_contain_text(f"first chose {english.taxonomy_[alternative].name}")

        page.reload()
        press(page, "u")
        in_hand(page, MARKUP)
        expect(page.locator("#count")).to_have_text("2 of 6 decided")
        press(page, "/", "ArrowLeft", "ArrowUp", "ArrowUp", "ArrowRight", "ArrowDown", "Shift+Enter")
        expect(page.locator("#row-decision")).to_contain_text("first chose Optics; Geology (P02; E02)")

        page.get_by_role("button", name="Accept the sure ones…").click()
        expect(page.locator("#acceptance-count")).to_have_text("2 of 3 open rows can be accepted.")
        page.locator("#acceptance-yes").click()
        expect(page.locator("#count")).to_have_text("5 of 6 decided")
        page.get_by_label("Rows to show").select_option("model")
        page.get_by_role("button", name="Physics: 0 open of 2").click()
        expect(page.locator("#queue .title")).to_have_text(["Black holes in distant galaxies"])

        file = export(page, "Excel", tmp_path)
        page.get_by_role("link", name="Reviews").click()
        page.get_by_role("button", name="Delete call.xlsx").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(page.get_by_role("link", name="call.xlsx")).to_have_count(0)

    header, *rows = openpyxl.load_workbook(file).active.values
    assert (file.name, [list(row[:4]) for row in (header, *rows)]) == ("call-reviewed.xlsx", ROUND[1:])
    assert [(row[header.index("final_code")], row[header.index("chosen_by")]) for row in rows] == [
        ("P01", "model"),
        ("L02", "person"),
        ("P02; E02", "person"),
        ("C02", "person"),
        ("E01", "model"),
        (None, None),
    ]
    read = read_documents(file, taxonomy=english.taxonomy_, fields=["Name of the work"])
    assert read["label"].to_list() == ["", "L02", "P02; E02", "C02", "", ""]


def test_a_chinese_round_of_2000_in_gbk(visit, chinese, tmp_path):
    titles = ["激光的脉冲与光纤", "黑洞的星系与恒星", "基因的突变与转录", "森林的物种与群落"] * 500
    titles[1234] = "𠀀透镜中的基因"
    sheet = pl.DataFrame({"项目编号": [f"{n:05}" for n in range(2000)], "项目名称": titles})
    with visit(chinese) as page:
        choose(page, "申请书.csv", sheet.write_csv().encode("gb18030"))
        expect(page.locator("#reading-problem")).to_contain_text("Choose the encoding in which it was saved.")
        page.get_by_label("Encoding").select_option(label="Chinese, simplified (GBK)")
        expect(page.locator("#roles")).to_contain_text(titles[0])
        start(page)
        in_hand(page, titles[1234])  # the least certain
        [explanation] = chinese.classify([titles[1234]], explain=True)["explanation"].to_list()
        assert set(page.locator("#row mark").all_inner_texts()) == {span["text"] for span in explanation} != set()
        assert page.locator("#queue .item").count() < 50

        press(page, "/")
        page.keyboard.insert_text("生命 生态")
        page.locator("#picker-query").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
        expect(page.locator("#picker-nodes .name")).to_have_text(["生态 C02生命"])
        page.keyboard.press("Enter")
        panels(page, "All panels: 1,999 open of 2,000", "物理组: 1,000 open of 1,000", "生命组: 999 open of 1,000")
        page.get_by_label("Find a title or id").fill("黑洞 0199")
        expect(page.locator("#queue .title")).to_have_text([titles[1]] * 2)
        page.get_by_label("Find a title or id").fill("")
        page.get_by_label("Order").select_option("file")
        page.locator("#queue").evaluate("queue => queue.scrollTop = queue.scrollHeight")
        page.locator("#item-1999").click()
        expect(page.locator("#row-place")).to_have_text("01999 · row 2,001 · 生命组")

        page.locator(".accept").dblclick(delay=100)
        press(page, "Shift")
        expect(page.locator("#count")).to_have_text("2 of 2,000 decided")

        page.get_by_role("button", name="Accept the sure ones…").click()
        page.locator("#acceptance-yes").click()
        expect(page.locator("#finished h2")).to_have_text("Every row is decided")
        file = export(page, "CSV", tmp_path)
        page.keyboard.press("Control+z")
        expect(page.locator("#count")).to_have_text("2 of 2,000 decided")

    table = pl.read_csv(file, infer_schema=False)
    assert (file.name, table[:, :2].equals(sheet)) == ("申请书-reviewed.csv", True)
    assert table["final_name", "final_panel", "chosen_by"].row(1234) == ("生态", "生命组", "person")
    assert table["final_code"][:4].to_list() == ["A01", "A02", "C01", "C02"]
    assert table["chosen_by"].to_list().count("model") == 1998


def test_two_people_a_lost_connection_and_a_new_model(visit, english, chinese):
    with visit(english) as first:
        first.get_by_label("Your name").fill("<i>first</i>")
        choose(first, "titles.txt", b"Black holes in galaxies\nLaser pulses\nGenes of yeast\nWolves in forests\n")
        start(first)
        with visit(english, f"#{first.url.partition('#')[2]}") as second:
            for page in (first, second):
                press(page, "Shift")
                page.get_by_label("Order").select_option("file")
                page.get_by_label("Order").press("Enter")
                in_hand(page, "Black holes in galaxies")
            for choice, title in (("Keep theirs", "Laser pulses"), ("Replace it with mine", "Genes of yeast")):
                press(first, "Enter")
                in_hand(first, title)
                press(second, "2")
                expect(second.locator("#question-text")).to_contain_text("<i>first</i> chose")
                second.get_by_role("button", name=choice).click()
                in_hand(second, title)
            expect(second.locator("#queue .code").first).to_have_text("Astronomy")
            theirs = second.locator("#queue .code").nth(1).inner_text()
        assert theirs != "Optics"
        expect(first.locator("#queue .code").nth(1)).to_have_text(theirs)  # with no reload
        press(first, "u")
        expect(first.locator("#said")).to_contain_text("Nothing was undone")

        press(first, "ArrowDown")
        in_hand(first, "Genes of yeast")
        first.context.set_offline(True)
        press(first, "Enter")
        expect(first.locator("#alert")).to_contain_text("The server does not answer.")
        expect(first.locator("#count")).to_have_text("2 of 4 decided")
        first.context.set_offline(False)
        press(first, "Enter")
        expect(first.locator("#count")).to_have_text("3 of 4 decided")

        visit.use(chinese, first)
        expect(first.locator("#alert")).to_contain_text("A new model is in use")
        expect(first.locator("#model")).to_contain_text(chinese.describe()["version"])
        first.get_by_label("Rows to show").select_option("person")
        expect(first.locator("#row-decision")).to_contain_text(re.compile(r"Astronomy \(P01\).*not in this model’s"))

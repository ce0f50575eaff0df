"""The docs' examples run as written, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from synthetic import ROOT

from taxopath import Classifier, read_documents

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    past = read_documents("examples/past.csv")
    Classifier("examples/taxonomy.csv").fit(past, past["label"]).save("model")
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^taxopath .*", code, re.MULTILINE):
            command = [sys.executable, "-m", *shlex.split(line, comments=True)]
            result = subprocess.run(command, capture_output=True, encoding="utf-8")
            assert result.returncode == 0, result.stderr


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

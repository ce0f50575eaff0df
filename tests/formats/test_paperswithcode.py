"""Invented files in the shape of the Papers with Code archive."""

import gzip
import json
import random
import subprocess
import sys

import polars as pl
import pytest
from synthetic import clear

from taxopath import Classifier, Taxonomy, TaxopathError, read_documents
from taxopath.formats import paperswithcode
from taxopath.formats.paperswithcode import import_paperswithcode

SPLITS = ["train", "valid", "test"]
TASKS = [
    {
        "task": "Seeing",
        "categories": ["Computer Vision"],
        "datasets": [{"rows": [{"size": 10**30, "score": 0.5}]}],
        "subtasks": [
            {"task": "Edges", "categories": [], "subtasks": [{"task": "Corners", "categories": None}]},
            {"task": "Scans", "categories": ["Medical"], "subtasks": None},
            {"task": "Lips"},
        ],
    },
    {"task": "Hearing", "categories": ["Speech"], "subtasks": [{"task": "Lips"}, None]},
    {"task": "Tuning", "categories": ["Methodology"], "subtasks": [{"task": "Pruning"}]},
    {"task": "Reports", "categories": ["Medical", "Speech"]},
    {"task": None, "categories": ["Robots"]},
    {"task": "Stray"},
]


def paper(title, *tasks, **others):
    own = {"paper_url": f"paper/{title}", "arxiv_id": None, "abstract": "About it.", "date": "2020-01-02"}
    return {**own, "title": title, "tasks": list(tasks), **others}


def many(**sizes):
    return [paper(f"{clear(task)} {i}", task) for task, size in sizes.items() for i in range(size)]


def write(path, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.fixture
def files(tmp_path):
    papers = many(Seeing=200, Hearing=60, Reports=40)
    return write(tmp_path / "papers.json.gz", papers), write(tmp_path / "tasks.json.gz", TASKS), tmp_path / "out"


def tables(folder):
    parts = {split: pl.read_csv(folder / f"{split}.csv", infer_schema=False) for split in SPLITS}
    return pl.concat(part.with_columns(split=pl.lit(split)) for split, part in parts.items())


def imported(files, papers, **options):
    counts = import_paperswithcode(write(files[0], papers), *files[1:], overwrite=True, **options)
    return counts, tables(files[2])


def test_a_paper_has_the_areas_of_its_tasks(files):
    expected = {
        ("Corners",): "computer-vision",
        ("Scans",): "medical",
        ("Lips",): "computer-vision; speech",
        ("Reports", "Hearing"): "speech; medical",
        (" SEEING", "Pruning", "Unheard of", None): "computer-vision",
    }
    others = [paper("a", "Pruning"), paper("b", "Stray"), paper("c")]
    counts, rows = imported(files, [*(paper(str(i), *tasks) for i, tasks in enumerate(expected)), *others])
    assert rows["label"].to_list() == list(expected.values())
    assert counts == {"areas": 3, "train": 5, "valid": 0, "test": 0, "no_area": 3, "no_title": 0}
    taxonomy = Taxonomy.read(files[2] / "taxonomy.csv")
    assert taxonomy.codes == ("computer-vision", "medical", "speech")
    assert taxonomy["computer-vision"].name == "Computer Vision"


def test_the_areas_to_leave_out_can_be_chosen(files):
    papers = [paper("a", "Pruning", "Seeing")]
    assert imported(files, papers, leave_out=[])[1]["label"].item() == "computer-vision; methodology"
    assert imported(files, papers, leave_out="Computer Vision")[1]["label"].item() == "methodology"
    with pytest.raises(TaxopathError, match=r"no area vision\. The areas are computer-vision"):
        imported(files, papers, leave_out=["vision"])


def test_nulls_and_missing_keys_lose_only_their_own_paper(files):
    papers = [
        None,
        {"title": "No tasks"},
        {"title": "Null tasks", "tasks": None},
        paper(None, "Seeing"),
        paper(" ? ", "Seeing"),
        {"title": " Two\n  lines", "tasks": "Seeing", "arxiv_id": 1901.25, "abstract": {}},
        paper("=1+1 图像", "Hearing", abstract=None),
    ]
    counts, rows = imported(files, papers)
    assert (counts["no_title"], counts["no_area"]) == (3, 2)
    assert rows.select("title", "arxiv_id").rows() == [("Two lines", "1901.25"), ("'=1+1 图像", None)]
    assert read_documents(files[2] / "train.csv")["label"].to_list() == ["computer-vision", "speech"]


def test_every_set_of_areas_is_split_90_5_5(files, monkeypatch):
    monkeypatch.setattr(paperswithcode, "_BATCH", 32)
    sizes = {"Seeing": 400, "Tuning": 70, "Hearing": 100, "Scans": 20, "Lips": 40}
    seen = []
    _, rows = imported(files, many(**sizes), progress=seen.append)
    assert seen[-1] == sum(sizes.values())
    assert rows["title"].n_unique() == len(rows) == 560
    for _, own in rows.group_by("label"):
        assert [(own["split"] == split).sum() * 20 / len(own) for split in SPLITS] == [18, 1, 1]


def test_copies_of_a_title_stay_together(files):
    papers = [
        paper(form.format(i), task) for i in range(200) for form, task in [("É {}", "Seeing"), ("e\u0301: {}", "Lips")]
    ]
    rows = imported(files, papers)[1].select("split", number=pl.col("title").str.extract(r"(\d+)"))
    assert dict(rows.unique()["split"].value_counts().rows()) == {"train": 180, "valid": 10, "test": 10}


def test_the_split_follows_the_seed_and_not_the_order(files):
    papers = many(Seeing=100, Hearing=100)
    first = imported(files, papers)[1].sort("title")
    random.Random(0).shuffle(papers)
    assert imported(files, papers)[1].sort("title").equals(first)
    assert not imported(files, papers, seed=1)[1].sort("title").equals(first)


@pytest.mark.parametrize(("pivot", "kind"), [(False, "csv"), (True, "csv"), (False, "parquet"), (True, "jsonl")])
def test_a_model_learns_from_the_tables(files, pivot, kind):
    import_paperswithcode(*files, pivot=pivot, file_format=kind)
    taxonomy = Taxonomy.read(files[2] / "taxonomy.csv")
    train, test = (read_documents(files[2] / f"{split}.{kind}", taxonomy=taxonomy) for split in ("train", "test"))
    assert set(train["label"]) == {"computer-vision", "speech", "medical; speech"}
    assert Classifier(taxonomy).fit(train, train["label"]).score(test, test["label"]) == 1


def test_the_pivot_has_a_column_for_each_area(files):
    rows = imported(files, [paper("a", "Lips"), paper("b", "Scans")], pivot=True)[1].drop("split")
    assert rows.columns == ["title", "computer-vision", "medical", "speech"]
    assert rows.rows() == [("a", "1", "0", "1"), ("b", "0", "1", "0")]


def test_unpacked_files_are_read(files, tmp_path):
    papers = write(tmp_path / "papers.json", b"\xef\xbb\xbf" + gzip.decompress(files[0].read_bytes()))
    assert import_paperswithcode(papers, write(tmp_path / "tasks.json", TASKS), files[2])["train"] == 270


def test_swapped_files_are_named(files):
    with pytest.raises(TaxopathError, match=r"tasks\.json\.gz: .* Give papers-with-abstracts\.json\.gz first"):
        import_paperswithcode(files[1], files[0], files[2])
    with pytest.raises(TaxopathError, match=r"papers\.json\.gz: .* as evaluation-tables\.json\.gz is"):
        import_paperswithcode(files[0], files[0], files[2])
    assert not files[2].exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda packed: packed[:-200], "not a whole gzip file"),
        (lambda packed: gzip.compress(gzip.decompress(packed)[:-30]), "not whole JSON in UTF-8 after record 299"),
        (lambda packed: gzip.compress(b'[{"title": "secret" "tasks"}]'), "not whole JSON"),
        (lambda packed: gzip.compress(b'[{"title": "secret\xe9", "tasks": []}]'), "not whole JSON in UTF-8"),
        (lambda packed: gzip.compress(b'{"title": "secret"}'), "not an array of objects"),
        (lambda packed: gzip.compress(b'[{"title": "secret", "tasks": []}]'), "no paper has both"),
    ],
)
def test_a_bad_file_leaves_earlier_tables_as_they_were(files, damage, message):
    import_paperswithcode(*files)
    before = {file: file.read_bytes() for file in files[2].iterdir()}
    files[0].write_bytes(damage(files[0].read_bytes()))
    with pytest.raises(TaxopathError, match=message) as caught:
        import_paperswithcode(*files, overwrite=True)
    assert "secret" not in str(caught.value)
    assert {file: file.read_bytes() for file in files[2].iterdir()} == before


def test_nothing_is_overwritten_unasked(files):
    files[2].mkdir()
    mine, notes = write(files[2] / "test.csv", b"mine"), write(files[2] / "notes.txt", b"notes")
    with pytest.raises(TaxopathError, match=r"already holds test\.csv"):
        import_paperswithcode(*files)
    with pytest.raises(TaxopathError, match="not a file that may be replaced"):
        import_paperswithcode(mine, *files[1:], overwrite=True)
    with pytest.raises(TaxopathError, match="cannot be written"):
        import_paperswithcode(*files[:2], notes, overwrite=True)
    assert mine.read_bytes() == b"mine"
    import_paperswithcode(*files, overwrite=True)
    assert (len(tables(files[2])), notes.read_bytes()) == (300, b"notes")


def test_the_command_writes_what_train_reads(files, tmp_path):
    def run(*arguments):
        result = subprocess.run([sys.executable, "-m", "taxopath", *arguments], capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return result.stdout

    said = run("import", "paperswithcode", *files[:2], "-o", files[2], "--leave-out", "none")
    assert "3 areas; 270 papers for training, 15 for validation and 15 for testing" in said
    said = run("train", files[2] / "train.csv", "--valid", files[2] / "valid.csv", "-o", tmp_path / "model")
    assert "3 codes, learned from 270 rows" in said

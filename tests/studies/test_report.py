from taxopath.studies.report import Report
from taxopath.studies.runner import Results


def test_users_text_stays_text(tmp_path):
    report = Report(tmp_path, "Title")
    report.table("names", [{"Name": "=A1 | <b>\n[x](y)", "Rows": 1200, "Share": 0.5}, {"Name": "b", "Rows": 0}])
    report.finish(Results({}, {}), 0)
    assert (tmp_path / "report.md").read_text("utf-8").splitlines()[-2:] == [
        r"| =A1 \| \<b\> \[x\](y) | 1,200 | 0.500 |",
        "| b | 0 | – |",
    ]
    assert "'=A1" in (tmp_path / "names.csv").read_text("utf-8")

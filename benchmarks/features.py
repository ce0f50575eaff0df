"""Time every feature through the library, the command line and REST, on 1, 1,000 and 300,000 rows.

Usage: python benchmarks/features.py FOLDER [--only options|files|judging|methods] [--rows N...]

FOLDER is as for run.py. The rows are drawn from its test split, on which nothing was tuned. Beside the last time stands
its ratio to plain prediction through the same interface.
"""

import argparse
import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from measure import timed
from serving import body, post, served

from taxopath import Classifier, read_documents, write_answers

#: For each interface, the work to time.
Ways = dict[str, Callable[[], Any]]
INTERFACES = ("Library", "Command", "REST")
#: A method that is expected to take longer is not run: its time is projected from fewer rows, and marked with ≈.
PATIENCE = 15
REQUEST_BYTES = 2_000_000
FAMILIES = {"complement-nb": {}, "hmt": {"epochs": 2}, "gru": {"epochs": 2}, "embedding": {}, "best": {}}


@dataclass
class Bench:
    folder: Path
    scratch: Path

    def trained(self, name: str, method: str = "linear", n_rows: int | None = None, several: bool = False) -> Path:
        if not (saved := self.scratch / name).exists():
            rows = pl.read_parquet(self.folder / "train.parquet").sample(fraction=1, shuffle=True, seed=0)[:n_rows]
            labels = rows["label"]
            if several:  # every other row gets a second label: that of the next in the order of the codes
                rows = rows.sort("label")
                second = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col("label").shift(-20))
                labels = rows.select(pl.concat_str("label", second, separator="; ", ignore_nulls=True)).to_series()
            model = Classifier(self.folder / "taxonomy.csv", method, settings=FAMILIES.get(method))
            model.fit(rows.drop("label"), labels).save(saved)
        return saved

    def rows(self, n_rows: int) -> pl.DataFrame:
        test = pl.read_parquet(self.folder / "test.parquet").drop("id", "year", strict=False)
        return test.sample(n_rows, with_replacement=True, seed=0).with_row_index("id").cast(pl.String)

    def file(self, rows: pl.DataFrame, kind: str = "csv") -> Path:
        if not (path := self.scratch / f"{len(rows)}.{kind}").exists():
            if kind in _RECORDS:
                path.write_text("".join(map(_RECORDS[kind].format, rows["id"], rows["title"])), encoding="utf-8")
            else:
                write_answers(rows, path)
        return path

    def predicting(self, saved: Path, rows: pl.DataFrame, port: int | None = None, **options: Any) -> Ways:
        flags = [f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in options.items()]
        documents = rows if "check" in options else rows.drop("label")
        in_library = {("hints" if key == "hint" else key): value for key, value in options.items()}
        ways = {
            "Library": partial(Classifier.load(saved).classify, documents, **in_library),
            "Command": command("predict", self.file(rows), "-m", saved, "-o", self.scratch / "out.csv", *flags),
        }
        if port:
            n_each = min(10_000, REQUEST_BYTES * len(rows) // documents.estimated_size())
            bodies = [body(part.to_dicts(), **options) for part in documents.iter_slices(n_each)]
            ways["REST"] = partial(post_all, port, bodies)
        return ways

    def options(self) -> Iterator[tuple[str, Callable[[int], Ways]]]:
        saved, several = self.trained("model"), self.trained("several", several=True)
        features = {
            "Plain": {},
            "A hint": {"hint": Classifier.load(saved).taxonomy_.children()[0]},
            "Top 5": {"top_k": 5},
            "Top 50": {"top_k": 50},
            "Precision": {"precision": 0.9},
            "Check": {"check": "label"},
            "Panels": {"group_by": 1},
            "Explanations": {"explain": True},
        }
        with served(saved, self.scratch) as port:
            for name, options in features.items():
                yield name, lambda n, options=options: self.predicting(saved, self.rows(n), port, **options)
        with served(several, self.scratch) as port:
            yield "Several labels", lambda n: self.predicting(several, self.rows(n), port)

    def files(self) -> Iterator[tuple[str, Callable[[int], Ways]]]:
        saved = self.trained("model")
        model = Classifier.load(saved)

        def ways(source: str, target: str, n_rows: int) -> Ways:
            file, output = self.file(self.rows(n_rows), source), self.scratch / f"out.{target}"
            return {
                "Library": lambda: write_answers(model.classify(read_documents(file, labels=False)), output),
                "Command": command("predict", file, "-m", saved, "-o", output),
            }

        yield "From CSV to CSV", partial(ways, "csv", "csv")
        for kind in ("tsv", "parquet", "jsonl", "xlsx", *_RECORDS):
            yield f"From {kind}", partial(ways, kind, "csv")
        for kind in ("tsv", "parquet", "jsonl", "xlsx"):
            yield f"To {kind}", partial(ways, "csv", kind)

    def judging(self) -> Iterator[tuple[str, Callable[[int], Ways]]]:
        saved, report = self.trained("model"), self.scratch / "report.html"
        model = Classifier.load(saved)

        def ways(options: dict[str, Any], flags: list[Any], n_rows: int) -> Ways:
            rows = self.rows(n_rows)
            return {
                "Library": partial(model.evaluate, rows.drop("label"), rows["label"], **options),
                "Command": command("evaluate", self.file(rows), "-m", saved, *flags),
            }

        yield "Plain", lambda n: self.predicting(saved, self.rows(n))
        yield "Evaluation without AUROC", partial(ways, {"auroc": False}, ["--no-auroc"])
        yield "Evaluation", partial(ways, {}, [])
        yield "Evaluation and report", partial(ways, {"report": report}, ["--report", report])

    def methods(self) -> Iterator[tuple[str, Callable[[int], Ways]]]:
        for method in ("linear", *FAMILIES):
            saved = self.trained(method, method, 1000)
            loading = timed(partial(Classifier.load, saved), 2, 5)[0]
            with served(saved, self.scratch) as port:
                name = f"`{method}` (loads in {shown(loading)})"
                yield name, lambda n, saved=saved, port=port: self.predicting(saved, self.rows(n), port)


_RECORDS = {"ris": "TY  - JOUR\nID  - {}\nTI  - {}\nER  - \n\n", "bib": "@article{{k{},\n  title = {{{}}}\n}}\n"}


def command(*arguments: object) -> Callable[[], Any]:
    line = [sys.executable, "-m", "taxopath", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def post_all(port: int, bodies: list[bytes]) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for content in bodies:
            assert b'"answers"' in post(connection, content)[:200]


def shown(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def print_table(features: Iterator[tuple[str, Callable[[int], Ways]]], sizes: list[int], patience: float) -> None:
    """The first feature is the plain one."""
    print(f"| | {' | '.join(f'{way}, {size:,}' for way in INTERFACES for size in sizes)} |")
    print("|---|" + "--:|" * len(INTERFACES) * len(sizes))
    plain: dict[str, float] = {}
    for name, ways_for in features:
        times: dict[str, list[float]] = {}
        cells: dict[str, list[str]] = {}
        each_row = 0.0
        for size in sizes:
            too_long = each_row * size > patience
            for way, work in (ways_for(size) if not too_long else dict.fromkeys(times)).items():
                own = times.setdefault(way, [])
                runs = 1 if way == "Command" and own else 2 if way == "Command" else 5
                own.append(own[-1] + each_row * size if too_long else timed(work, runs, 1 if own else 10)[0])
                cells.setdefault(way, []).append("≈ " * too_long + shown(own[-1]))
            each_row = (times["Library"][-1] - times["Library"][0]) / size
        for way, own in times.items():
            cells[way][-1] += f" ({own[-1] / plain.setdefault(way, own[-1]):.1f}x)"
        row = (cell for way in INTERFACES for cell in cells.get(way, [""] * len(sizes)))
        print(f"| {name} | {' | '.join(row)} |", flush=True)
    print()


def main() -> None:
    parts = ["options", "files", "judging", "methods"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 300_000])
    asked = parser.parse_args()
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as scratch:
        bench = Bench(asked.folder, Path(scratch))
        for part in asked.only or parts:
            print_table(getattr(bench, part)(), asked.rows, PATIENCE if part == "methods" else float("inf"))


if __name__ == "__main__":
    main()

"""`taxopath predict`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text
from typer import Argument, Option

from taxopath.cli import options
from taxopath.cli.display import out, plain, progress, say, table
from taxopath.cli.inputs import load_model
from taxopath.errors import TaxopathError, counted

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 200
_BATCH_ROWS, _BATCH_BYTES = 15_000, 16_000_000  # either is enough


def predict(
    data: Annotated[list[Path] | None, Argument(help="Documents to classify; - is standard input.")] = None,
    text: Annotated[list[str] | None, Option("--text", metavar="TEXT", help="Classify this text instead.")] = None,
    model_folder: options.ModelFolder = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .xlsx, .parquet or .jsonl file for the answers."),
    ] = None,
    hint: Annotated[
        str | None, Option(metavar="NODE", help="Answer at or below this node, for rows with no hint of their own.")
    ] = None,
    top_k: Annotated[int, Option("--top-k", metavar="N", help="Give the best N codes.")] = 1,
    precision: Annotated[
        float | None,
        Option(metavar="P", help="Answer only as deep as is right this often, as in 0.9. The rest is left empty."),
    ] = None,
    explain: Annotated[bool, Option("--explain", metavar="", help="Add the words that led to each answer.")] = False,
    check: Annotated[str | None, Option(metavar="COLUMN", help="Judge the codes that this column holds.")] = None,
    group_by: Annotated[
        str | None,
        Option("--group-by", metavar="LEVEL|COLUMN", help="Add panels: a level, or a column of the code list."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN|all", help="Copy one of your columns to the output; repeat for more.")
    ] = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Share the files among a Ray cluster, or start one: local. -o is then a folder."
        ),
    ] = None,
    fields: options.Fields = None,
    id_column: options.IdColumn = None,
    hint_column: options.HintColumn = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Give each document its code."""
    from taxopath import iter_documents, write_answers
    from taxopath.runtime.pipeline import read_ahead

    if bool(data) == bool(text):
        raise TaxopathError("Give either files of documents or --text TEXT.")
    if text and check:
        raise TaxopathError("--check names a column, so it needs a file in place of --text.")
    reading: dict[str, Any] = {"fields": fields, "keep": keep or (), "encoding": encoding, "sheet": sheet}
    reading |= {"id_column": id_column, "hint_column": hint_column, "check_column": check}
    asked: dict[str, Any] = {"hints": hint, "top_k": top_k, "precision": precision, "explain": explain}
    asked |= {"group_by": group_by}
    grouped = group_by is not None
    if ray is not None:
        if not data or not output:
            raise TaxopathError("--ray needs files of documents, and -o FOLDER for the answers.")
        from taxopath import classify_on_ray

        if model_folder is None:
            load_model(None)  # which says that the built-in model answers
        with progress("Classifying", "rows") as advance:
            tally = classify_on_ray(
                data, output, model=model_folder, address=ray, reading=reading, progress=advance, **asked
            )
        _sum_up(*tally, output, grouped=grouped)
        return

    model = load_model(model_folder)
    batches: Iterable[Any] = [text]
    if data:
        read = iter_documents(data, taxonomy=model.taxonomy_, model_fields=model.fields_, labels=False, **reading)
        batches = _joined(read)
    n_rows = n_silent = 0
    verdicts: Counter[str] = Counter()

    def answers(batches: Iterable[Any]) -> Iterator["pl.DataFrame"]:
        nonlocal n_rows, n_silent
        for batch in batches:
            answered = model.classify(batch, **asked)
            silent = answered["panel" if grouped else "predicted"] == ""
            if check:
                verdicts.update(dict(answered["verdict"].value_counts().iter_rows()))
            n_rows, n_silent = n_rows + len(answered), n_silent + int(silent.sum())
            advance(n_rows)
            yield answered

    shown: list[dict[str, Any]] = []
    with progress("Classifying", "rows") as advance, closing(read_ahead(batches)) as coming:
        if output or not sys.stdout.isatty():
            write_answers(answers(coming), output, inputs=data or ())
        else:
            for answered in answers(coming):
                shown += answered.head(_ROWS_SHOWN - len(shown)).to_dicts()
    if shown:
        lines = (_lines(row, top_k, explain=explain, checked=bool(check), grouped=grouped) for row in shown)
        out.print(table(["Id", "Title", "Code", "Path", "Confidence"], chain.from_iterable(lines), [4]))
    if shown and keep:
        say("This table leaves out the columns of --keep. Add -o FILE to get them.")
    if n_rows > len(shown) > 0:
        say(f"These are the first {len(shown)} of {n_rows:,} rows. Add -o FILE to get them all.")
    _sum_up(n_rows, 0 if shown else n_silent, output, grouped=grouped)
    if any(verdicts):
        counts = (f"{verdict} {n:,}" for verdict, n in sorted(verdicts.items()) if verdict)
        say(f'The codes in "{check}": {", ".join(counts)}.')


def _joined(batches: Iterable["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
    """A block of a file holds few abstracts, and threads stand idle at the end of every batch."""
    import polars as pl

    for _, alike in groupby(batches, lambda batch: batch.schema):
        for joined in alike:
            while len(joined) < _BATCH_ROWS and joined.estimated_size() < _BATCH_BYTES:
                if (further := next(alike, None)) is None:  # noqa: B031 (it goes on where the loop is)
                    break
                joined = pl.concat([joined, further])
            yield joined


def _sum_up(n_rows: int, n_silent: int, output: Path | None, *, grouped: bool) -> None:
    if output:
        say(f"Wrote {counted(n_rows, 'row')} to {output}.")
    if n_silent:
        say(f'{counted(n_silent, "row")} got no {"panel" if grouped else "answer"}; the column "note" says why.')


def _lines(row: dict[str, Any], top_k: int, *, explain: bool, checked: bool, grouped: bool) -> Iterator[list[Any]]:
    """The answer and its alternatives, then a line for each option that has something to say."""
    about_panel = grouped and row["predicted"] and row["note"] and not row["panel"]
    answer = _noted(row["predicted_path"], "" if about_panel else row["note"])
    title = shorten(row["title"] or "", 80, placeholder="") or (row["title"] or "")[:40]
    yield [row["id"], title, plain(row["predicted"], "bold"), answer, _percent(row["confidence"])]
    for place in range(2, top_k + 1):
        if row[f"predicted_{place}"]:
            yield _aside(*(row[f"{name}_{place}"] for name in ("predicted", "predicted_name", "confidence")))
    if about_panel:
        yield _aside("panel", _noted("", row["note"]))
    elif grouped and row["panel"]:
        yield _aside("panel", row["panel_name"], row["panel_probability"])
    if checked and row["verdict"]:
        verdict = plain(f"{row['checked'][:40]}: {row['verdict']}", "dim" if row["verdict"] == "agrees" else "yellow")
        yield _aside("check", verdict, row["checked_probability"])
    if explain and row["words"]:
        yield _aside("words", row["words"])


def _noted(words: str, note: str) -> Text:
    return plain(words) + plain(f"{' ' * bool(words)}({note})" if note else "", "yellow")


def _aside(code: str, words: str | Text, confidence: float | None = None) -> list[Any]:
    cells = code, words, _percent(confidence)
    return ["", "", *(cell if isinstance(cell, Text) else plain(cell, "dim") for cell in cells)]


def _percent(chance: float | None) -> str:
    """Only what a hint settles is certain."""
    if chance is None:
        return ""
    return "<1%" if chance < 0.01 else ">99%" if 0.99 < chance < 1 else f"{chance:.0%}"

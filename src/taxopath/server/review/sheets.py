"""The user's sheet on its way in and out. What goes wrong is said in the page's words, not the command line's."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path, PureWindowsPath
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from taxopath import Classifier, Taxonomy, TaxopathError, preview_file, read_documents
from taxopath.errors import counted
from taxopath.server.review.database import Author, Choice

MAX_ROWS = 200_000
MAX_TEXT = 1_000_000_000  # bytes, unpacked
_KEPT = "_keep:"
#: What an export adds to the sheet. Training knows it by `final_code` and `chosen_by`.
_ADDED = ("final_code", "final_name", "final_panel", "chosen_by", "chosen_by_name", "predicted", "confidence")
_REMEDIES = {
    "--encoding": "Choose the encoding in which it was saved.",
    "--sheet": "Choose a sheet that is filled and visible.",
    "--hint-column": "Choose another column of hints, or none.",
    "--": "Choose the columns to read.",
}


class Reading(BaseModel):
    """How to read an upload. What is left out is found as `taxopath predict` finds it."""

    name: str = Field(min_length=1, max_length=255, description="The file's name, whose extension tells its format.")
    preview: bool = Field(False, description="Store nothing, and list the file's sheets and columns.")
    encoding: str = "utf-8"
    sheet: str | None = None
    field: list[str] = Field([], description="`NAME=COLUMN`, or `NAME=` for a field that the file lacks.")
    id_column: str | None = None
    hint_column: str | None = Field(None, description="Empty for none.")
    check_column: str | None = Field(None, description="The column of the applicants' own codes.")

    @property
    def shown_name(self) -> str:
        return PureWindowsPath(self.name).name

    @property
    def safe_name(self) -> str:
        """A name that any file system takes, for a file of the same format."""
        ending = re.search(r"(\.[a-z0-9]{1,10})?(\.gz)?$", self.name.lower(), re.ASCII)
        return f"upload{ending[0].strip() if ending else ''}"


@contextmanager
def in_plain_words(path: Path, name: str) -> Iterator[list[str]]:
    """Reword the errors about a scratch file, and gather its warnings into the list that is yielded."""

    def reworded(message: str) -> str:
        sentences = re.split(r"(?<=\.) (?=[A-Z])", message.replace(str(path), "\0"))
        for place, sentence in enumerate(sentences):
            if place and " --" in sentence:
                sentences[place] = next(remedy for option, remedy in _REMEDIES.items() if option in sentence)
        return " ".join(sentences).replace("\0", name)

    logger, handler = logging.getLogger("taxopath"), BufferingHandler(1000)
    handler.addFilter(lambda record: str(path) in record.getMessage())
    logger.addHandler(handler)
    warnings: list[str] = []
    try:
        yield warnings
    except TaxopathError as error:
        raise type(error)(reworded(str(error))) from None
    finally:
        logger.removeHandler(handler)
    warnings[:0] = dict.fromkeys(reworded(record.getMessage()) for record in handler.buffer)


def preview(path: Path, reading: Reading, classifier: Classifier) -> list[dict[str, Any]]:
    return preview_file(
        path,
        taxonomy=classifier.taxonomy_,
        model_fields=classifier.fields_,
        encoding=reading.encoding,
        sheet=reading.sheet or "all",
        most_rows=MAX_ROWS,
        most_bytes=MAX_TEXT,
    )


def read(path: Path, reading: Reading, classifier: Classifier) -> pl.DataFrame:
    headers = [name for sheet in preview(path, reading, classifier) for name in sheet["columns"]]
    return read_documents(
        path,
        taxonomy=classifier.taxonomy_,
        model_fields=classifier.fields_,
        fields=reading.field,
        id_column=reading.id_column,
        hint_column=reading.hint_column or None,
        hints=reading.hint_column != "",
        check_column=reading.check_column,
        labels=False,
        keep=headers if "all" in headers else "all",
        encoding=reading.encoding,
        sheet=reading.sheet,
    ).drop("_source")


def own_columns(documents: pl.DataFrame) -> pl.DataFrame:
    """The sheet as it was uploaded."""
    return pl.DataFrame({c.name.removeprefix(_KEPT): c for c in documents if c.name.startswith(_KEPT)})


def split_export(
    documents: pl.DataFrame, taxonomy: Taxonomy, warnings: list[str]
) -> tuple[pl.DataFrame, list[tuple[Author, list[Choice]]]]:
    """Take an earlier export apart into the user's own sheet and its decisions. Any other sheet has none."""
    sheet = own_columns(documents)
    if "final_code" not in sheet or "chosen_by" not in sheet:
        return documents, []
    names = "final_code", "final_name", "chosen_by", "chosen_by_name"
    cells = sheet.with_columns(pl.lit("").alias(name) for name in names if name not in sheet).select(names)
    decided: dict[Author, list[Choice]] = {}
    n_unclear = 0
    for row, (code, name, chosen_by, reviewer) in enumerate(cells.cast(pl.String).fill_null("").iter_rows()):
        code, chosen_by = code.strip(), chosen_by.strip().lower()
        if code and chosen_by in ("person", "model"):
            # A spreadsheet may have dropped zeros, or a person may have typed a name.
            if len(found := taxonomy.lookup.find(code) or taxonomy.lookup.same_number(code)) == 1:
                code, name = found[0], taxonomy[found[0]].name
            decided.setdefault(Author(chosen_by, reviewer), []).append((row, code, name))
        else:
            n_unclear += bool(code)
    if n_unclear:
        warnings.append(
            f'Left open: {counted(n_unclear, "row")} with a final code whose "chosen_by" is neither person nor model.'
        )
    return documents.drop([_KEPT + name for name in _ADDED], strict=False), list(decided.items())


def exported(
    documents: pl.DataFrame,
    decisions: Sequence[Mapping[str, Any]],
    suggested: pl.DataFrame,
    panels: Mapping[str, tuple[str, str]],
) -> pl.DataFrame:
    """The user's sheet, then each row's decision and the model's suggestion. An open row has no final code."""
    cells = [("",) * 5] * len(documents)
    for decision in decisions:
        if code := decision["code"]:
            panel, _ = panels.get(code) or panels.get(code.partition("; ")[0], ("", ""))
            cells[decision["row"]] = code, decision["name"], panel, decision["chosen_by"], decision["reviewer"]
    added = pl.DataFrame(cells, _ADDED[:5], orient="row").hstack(suggested.select(_ADDED[5:]))
    sheet = own_columns(documents)
    for header in set(_ADDED).intersection(sheet.columns):
        name = header
        while name in sheet:
            name += "_input"
        sheet = sheet.rename({header: name})
    return sheet.hstack(added)

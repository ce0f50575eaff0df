"""Opening what the commands are given."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taxopath.cli.display import progress, say
from taxopath.errors import TaxopathError

if TYPE_CHECKING:
    import polars as pl

    from taxopath import Classifier, Taxonomy


def load_model(folder: Path | None) -> "Classifier":
    from taxopath import Classifier

    if folder is None:
        say("Using the built-in model: English research, under the US National Science Foundation's programmes.")
    return Classifier.load(folder)


def read_taxonomy(file: Path | None, encoding: str, sheet: str | None) -> "Taxonomy | None":
    """A code list often comes from elsewhere than the documents, so it has options of its own."""
    from taxopath import Taxonomy

    try:
        return Taxonomy.read(file, encoding=encoding, sheet=sheet) if file else None
    except TaxopathError as error:
        raise TaxopathError(re.sub("--(encoding|sheet)", r"--taxonomy-\1", str(error))) from None


def read_labelled(files: list[Path], **options: Any) -> "tuple[pl.DataFrame, pl.Series]":
    """Documents and their labels, from files that must each have some."""
    from taxopath import read_documents

    report = options.pop("on_columns", None)

    def on_columns(source: str, roles: dict[str, tuple[str, ...]], unused: tuple[str, ...]) -> None:
        if report:
            report(source, roles, unused)
        if "label" not in roles:
            raise TaxopathError(
                f'{source}: no column has a usual header for labels, such as "label". Name it with --label-column, '
                "and see the columns with `taxopath inspect`."
            )

    with progress("Reading", None):
        documents = read_documents(files, on_columns=on_columns, **options)
    if documents.is_empty():
        raise TaxopathError(f"{', '.join(map(str, files))}: there are no rows to use. Give labelled documents.")
    return documents, documents["label"]

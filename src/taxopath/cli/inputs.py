"""Opening what the commands are given."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taxopath.cli import options
from taxopath.cli.display import progress, say, show_columns
from taxopath.errors import TaxopathError, listed

if TYPE_CHECKING:
    import polars as pl

    from taxopath import Classifier, Experiment, Taxonomy


@dataclass
class Reading:
    """The options of every command that trains: how to read the code list and the labelled documents."""

    taxonomy: options.TaxonomyFile = None
    fields: options.Fields = None
    id_column: options.IdColumn = None
    label_column: options.LabelColumn = None
    skip_unknown: options.SkipUnknown = False
    recode: options.Recode = None
    encoding: options.Encoding = "utf-8"
    sheet: options.Sheet = None
    taxonomy_encoding: options.TaxonomyEncoding = "utf-8"
    taxonomy_sheet: options.TaxonomySheet = None

    @cached_property
    def tree(self) -> "Taxonomy | None":
        return read_taxonomy(self.taxonomy, self.taxonomy_encoding, self.taxonomy_sheet)

    def labelled(self, *files: Path) -> "tuple[pl.DataFrame, pl.Series]":
        return read_labelled(
            list(files),
            taxonomy=self.tree,
            fields=self.fields,
            id_column=self.id_column,
            label_column=self.label_column,
            hints=False,
            skip_unknown=self.skip_unknown,
            recode=self.recode,
            encoding=self.encoding,
            sheet=self.sheet,
            on_columns=show_columns,
        )

    def experiment(self, data: list[Path], valid: Path | None, test: Path | None, seed: int) -> "Experiment":
        from taxopath import Experiment

        return Experiment(
            *self.labelled(*data),
            taxonomy=self.tree,
            valid=self.labelled(valid) if valid else None,
            test=self.labelled(test) if test else None,
            fields=self.fields,
            random_state=seed,
        )


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of `Reading` in place of a command's first parameter, which then gets their values."""
    shared, (_, *own) = inspect.signature(Reading).parameters, inspect.signature(command).parameters.values()

    @wraps(command, assigned=("__name__", "__doc__"))
    def wrapper(**values: Any) -> None:
        command(Reading(**{name: values.pop(name) for name in shared}), **values)

    wrapper.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return wrapper


def setting_pairs(settings: list[str] | None) -> list[tuple[str, str]]:
    """The key and the value of each `--set`."""
    parts = [setting.partition("=") for setting in settings or ()]
    if odd := [key for key, equals, _ in parts if not equals]:
        raise TaxopathError(f'--set takes KEY=VALUE, as in epochs=10, not "{odd[0]}".')
    return [(key.strip(), value) for key, _, value in parts]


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

    with progress("Reading", None):
        documents = read_documents(files, on_columns=needing_labels(options.pop("on_columns", None)), **options)
    if documents.is_empty():
        raise TaxopathError(f"{', '.join(map(str, files))}: there are no rows to use. Give labelled documents.")
    return documents, documents["label"]


def needing_labels(report: Callable[..., None] | None = None) -> Callable[..., None]:
    """An `on_columns` that refuses a file with no labels."""

    def on_columns(source: str, roles: dict[str, tuple[str, ...]], unused: tuple[str, ...]) -> None:
        if report:
            report(source, roles, unused)
        if "label" not in roles:
            others = listed((f'"{name}"' for name in unused), 20)
            remedy = f"Give --label-column one of {others}" if unused else "Add one, or name it with --label-column"
            raise TaxopathError(f'{source}: no column has a usual header for labels, such as "label". {remedy}.')

    return on_columns

"""`taxopath evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from taxopath.cli import options
from taxopath.cli.display import figures_table, out, print_json, progress
from taxopath.cli.inputs import load_model, read_labelled


def evaluate(
    data: Annotated[list[Path], Argument(help="Labelled documents that the model has not seen.")],
    model_folder: options.ModelFolder = None,
    as_json: options.AsJson = False,
    fields: options.Fields = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    hint_column: options.HintColumn = None,
    skip_unknown: options.SkipUnknown = False,
    recode: options.Recode = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Measure how often a model is right."""
    model = load_model(model_folder)
    documents, labels = read_labelled(
        data,
        taxonomy=model.taxonomy_,
        model_fields=model.fields_,
        fields=fields,
        id_column=id_column,
        label_column=label_column,
        hint_column=hint_column,
        skip_unknown=skip_unknown,
        recode=recode,
        encoding=encoding,
        sheet=sheet,
    )
    with progress("Evaluating") as advance:
        figures = model.evaluate(documents, labels, progress=advance)
    if as_json:
        print_json(figures)
        return
    out.print(figures_table(figures))
    if figures["answered"] < 1:
        out.print(f"\n{1 - figures['answered']:.2%} of the rows got no answer, which counts as wrong.")
    if "with_hints" in figures:
        out.print("\nWith the hints:", figures_table(figures["with_hints"]))

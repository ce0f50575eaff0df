"""`taxopath evaluate`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from taxopath.cli import options
from taxopath.cli.display import figures_table, out, print_json, progress, say
from taxopath.cli.inputs import load_model, needing_labels

Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write a report with plots, as one file that opens offline.")
]
Mistakes = Annotated[
    int, Option(metavar="N", help="Show N wrongly filed documents in the report, which otherwise quotes none.")
]


def evaluate(
    data: Annotated[list[Path], Argument(help="Labelled documents that the model has not seen.")],
    model_folder: options.ModelFolder = None,
    as_json: options.AsJson = False,
    report: Report = None,
    mistakes: Mistakes = 0,
    no_auroc: Annotated[
        bool,
        Option("--no-auroc", metavar="", help="Leave out AUROC, which takes most of the time on a large taxonomy."),
    ] = False,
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
    from taxopath import iter_documents

    model = load_model(model_folder)
    batches = iter_documents(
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
        on_columns=needing_labels(),
    )

    def counting(advance: Callable[[float], None], n_rows: int = 0) -> Iterator[Any]:
        for batch in batches:
            yield batch
            advance(n_rows := n_rows + len(batch))

    with progress("Evaluating", "rows") as bar:
        figures = model.evaluate(
            counting(bar),
            auroc=not no_auroc,
            report=report,
            mistakes=mistakes,
            progress=None if no_auroc else lambda done: bar.status(f"AUROC {done:.0%}"),
        )
    if report:
        say(f"Wrote the report to {report}.")
    if as_json:
        print_json(figures)
        return
    out.print(figures_table(figures))
    if figures["answered"] < 1:
        out.print(f"\n{1 - figures['answered']:.2%} of the rows got no answer, which counts as wrong.")
    if not no_auroc and figures["auroc"]["rows"] < figures["rows"]:
        out.print(f"\nAUROC is from a random {figures['auroc']['rows']:,} of the rows.")
    if "with_hints" in figures:
        out.print("\nWith the hints:", figures_table(figures["with_hints"]))

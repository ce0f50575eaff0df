"""`taxopath import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from taxopath.cli.display import out, plain, progress
from taxopath.errors import counted

app = Typer(help="Turn a public collection into labelled tables.", no_args_is_help=True)


@app.callback()
def _group() -> None:
    pass


@app.command()
def paperswithcode(
    papers: Annotated[Path, Argument(help="papers-with-abstracts.json.gz")],
    tasks: Annotated[Path, Argument(help="evaluation-tables.json.gz")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The folder for the tables.")],
    pivot: Annotated[
        bool, Option("--pivot", metavar="", help="Write the title and a 0/1 column for each area.")
    ] = False,
    file_format: Annotated[str, Option("--format", metavar="NAME", help="csv, tsv, parquet or jsonl.")] = "csv",
    leave_out: Annotated[
        list[str] | None,
        Option(metavar="AREA|none", help="An area to leave out; repeat for more. Default: methodology."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="One seed gives one split.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", metavar="", help="Replace tables that are in the folder.")
    ] = False,
) -> None:
    """Label the papers of the Papers with Code archive with their areas, and split them 90/5/5."""
    from taxopath import import_paperswithcode

    areas = None if leave_out is None else [area for area in leave_out if area.lower() != "none"]
    with progress("Reading", "papers") as bar:
        counts = import_paperswithcode(
            papers,
            tasks,
            output,
            pivot=pivot,
            file_format=file_format,
            leave_out=areas,
            seed=seed,
            overwrite=overwrite,
            progress=bar,
        )
    for line in (
        f"Saved {output}: {counted(counts['areas'], 'area')}; {counted(counts['train'], 'paper')} for training, "
        f"{counts['valid']:,} for validation and {counts['test']:,} for testing.",
        f"Left out: {counts['no_area']:,} with no area and {counts['no_title']:,} with no title.",
    ):
        out.print(plain(line), soft_wrap=True)

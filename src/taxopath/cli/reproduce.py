"""`taxopath reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from taxopath.cli import options
from taxopath.cli.compare import refuse_failures
from taxopath.cli.display import out, plain, progress
from taxopath.cli.inputs import Reading, setting_pairs, with_reading

app = Typer(help="Repeat a paper's experiments on your data.", no_args_is_help=True)

Folder = Annotated[
    Path, Option("--output", "-o", metavar="FOLDER", help="For the report and the runs. An earlier one is resumed.")
]
Budget = Annotated[float, Option(metavar="MINUTES", help="The time for each network's training steps.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="[METHOD.]KEY=VALUE", help="Change a setting; repeat for more.")
]
NoTraining = Annotated[bool, Option("--no-training", metavar="", help="Only report on the runs that FOLDER holds.")]


@app.command()
@with_reading
def hmt(
    reading: Reading,
    data: options.Labelled,
    output: Folder,
    budget: Budget = 5,
    valid: options.ValidFile = None,
    test: options.TestFile = None,
    studies: Annotated[
        list[int] | None, Option("--study", metavar="N", help="A study from 1 to 6; repeat for more. Default: all.")
    ] = None,
    sample: Annotated[
        int, Option(metavar="ROWS", help="Training rows for study 5, whose runs get a quarter of the budget.")
    ] = 50_000,
    settings: Settings = None,
    no_training: NoTraining = False,
    seed: options.Seed = 0,
) -> None:
    """The proposal paper: nine hierarchical models in six studies."""
    chosen = dict(setting_pairs(settings))
    experiment = reading.experiment(data, valid, test, seed)
    with progress("Training") as bar:
        result = experiment.reproduce_hmt(
            output,
            budget=budget,
            studies=studies,
            sample=sample,
            settings=chosen,
            train=not no_training,
            progress=bar,
            status=bar.status,
        )
    _finish(result)


@app.command()
@with_reading
def titles(
    reading: Reading,
    data: options.Labelled,
    output: Folder,
    budget: Budget = 0.5,
    valid: options.ValidFile = None,
    test: options.TestFile = None,
    tables: Annotated[
        list[int] | None, Option("--table", metavar="N", help="A table from 1 to 4; repeat for more. Default: all.")
    ] = None,
    folds: Annotated[int, Option(metavar="K", help="The folds of table 1.")] = 10,
    beside: Annotated[
        list[str] | None,
        Option(metavar="METHOD", help="A method to show beside linear, such as best; repeat for more."),
    ] = None,
    shown: Annotated[
        list[str] | None,
        Option(
            "--title", metavar="TEXT", help="A title for the saliency figure; repeat for more. Default: invented ones."
        ),
    ] = None,
    settings: Settings = None,
    no_training: NoTraining = False,
    seed: options.Seed = 0,
) -> None:
    """The title paper: classical models and networks on titles alone, in four tables and a saliency figure."""
    chosen = dict(setting_pairs(settings))
    experiment = reading.experiment(data, valid, test, seed)
    with progress("Training") as bar:
        result = experiment.reproduce_titles(
            output,
            budget=budget,
            tables=tables,
            folds=folds,
            beside=beside or (),
            titles=shown or (),
            settings=chosen,
            train=not no_training,
            progress=bar,
            status=bar.status,
        )
    _finish(result)


def _finish(result: dict[str, Any]) -> None:
    out.print(plain(f"Wrote {result['report']}, from {result['finished']} of {result['runs']} runs."), soft_wrap=True)
    refuse_failures(result)

"""`taxopath compare`."""

from pathlib import Path
from typing import Annotated, Any

from rich.table import Table
from typer import Option

from taxopath.cli import options
from taxopath.cli.display import out, print_json, progress, say, table
from taxopath.cli.evaluate import Mistakes, Report
from taxopath.cli.inputs import Reading, setting_pairs, with_reading
from taxopath.errors import TaxopathError, counted, listed
from taxopath.evaluation.names import NAMES

_MEASURES = [name for name in NAMES if name != "calibration_error"]


@with_reading
def compare(
    reading: Reading,
    data: options.Labelled,
    methods: Annotated[
        list[str], Option("--method", metavar="NAME", help="A method from docs/methods.md; repeat for more.")
    ],
    valid: options.ValidFile = None,
    test: options.TestFile = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="[METHOD.]KEY=V1,V2", help="A setting; several values span a grid. Repeat for more."),
    ] = None,
    by: Annotated[
        str, Option(metavar="MEASURE", help=f"What chooses in a grid, on validation rows: {', '.join(_MEASURES)}.")
    ] = "micro_f1",
    folds: Annotated[int, Option(metavar="K", help="Give means and standard errors over K folds.")] = 1,
    auroc: Annotated[bool, Option("--auroc", metavar="", help="Measure AUROC on a large taxonomy too.")] = False,
    log: Annotated[
        Path, Option(metavar="FOLDER", help="Where runs are logged. Those that it holds are not done again.")
    ] = Path("taxopath-runs"),
    wandb: Annotated[
        str | None, Option(metavar="PROJECT", help="Also send each run's settings and figures to Weights & Biases.")
    ] = None,
    report: Report = None,
    mistakes: Mistakes = 0,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
) -> None:
    """Train several methods or settings on the same rows, and show their figures in one table."""
    values: dict[str, list[str]] = {}
    for key, given in setting_pairs(settings):
        values.setdefault(key, []).extend(given.split(","))
    names = [name.strip() for given in methods for name in given.split(",")]
    experiment = reading.experiment(data, valid, test, seed)
    with progress("Training") as bar:
        result = experiment.compare(
            names,
            values,
            by=by,
            folds=folds,
            auroc=auroc,
            log=log,
            wandb=wandb,
            report=report,
            mistakes=mistakes,
            progress=bar,
            status=bar.status,
        )
    if report and result["results"]:
        say(f"Wrote the report to {report}.")
    if as_json:
        print_json(result)
    elif result["results"]:
        _show(result)
    refuse_failures(result)


def refuse_failures(result: dict[str, Any]) -> None:
    if failed := [failure["run"] for failure in result["failed"]]:
        raise TaxopathError(
            f"{counted(len(failed), 'run')} failed, as said above: {listed(dict.fromkeys(failed), 4)}. "
            "The others are logged, so the same command tries only these again."
        )


def _show(result: dict[str, Any]) -> None:
    is_grid = not all(entry["chosen"] for entry in result["results"])
    shown = _table(result, is_grid)
    if not out.is_terminal:  # a pipe has no width to fold the table into
        out.width = 1000
    out.print(shown)
    rows = {part: f"{n:,}" for part, n in result["rows"].items()}
    notes = [f"Trained on {rows['training']} rows, tuned on {rows['validation']} and tested on {rows['testing']}."]
    if result["folds"] > 1:
        notes.append(f"These are means over {result['folds']} folds, ± their standard errors.")
    if is_grid:
        notes.append(f"* marks each method's best settings by {NAMES[result['by']]} on the validation rows.")
    out.print("", *notes, sep="\n", soft_wrap=True)


def _table(result: dict[str, Any], is_grid: bool) -> Table:
    def cells(entry: dict[str, Any]) -> dict[str, str]:
        name = " ".join([entry["method"], *(f"{key}={value}" for key, value in entry["settings"].items())])
        errors = entry.get("standard_errors", {})
        return {
            "Method": f"{name} *" if is_grid and entry["chosen"] else name,
            **({"Validation": _figure(entry["validation"][result["by"]])} if is_grid else {}),
            **{NAMES[measure]: _figure(value, errors.get(measure)) for measure, value in entry["test"].items()},
            "Train s": f"{entry['training_seconds']:,.1f}",
            "Docs/s": f"{entry['documents_per_second']:,.0f}",
        }

    rows = list(map(cells, result["results"]))
    shown = table(list(rows[0]), [list(row.values()) for row in rows], range(1, len(rows[0])))
    shown.padding = 0, 0  # so that it fits 80 columns
    for column in shown.columns[1:] if out.is_terminal else ():  # the figures fold before the names do
        column.max_width = max(len(word) for cell in (column.header, *column.cells) for word in str(cell).split())
    return shown


def _figure(value: float | None, error: float | None = None) -> str:
    return "–" if value is None else f"{value:.3f}" if error is None else f"{value:.3f} ±{error:.3f}"

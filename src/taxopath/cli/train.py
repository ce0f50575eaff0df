"""`taxopath train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from taxopath.cli import options
from taxopath.cli.display import out, plain, progress, show_columns
from taxopath.cli.inputs import read_labelled, read_taxonomy
from taxopath.errors import TaxopathError, counted
from taxopath.methods import METHODS

if TYPE_CHECKING:
    from taxopath import Classifier


def train(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The folder for the model.")],
    data: Annotated[
        list[Path] | None, Argument(help="Labelled documents. With none, it learns from the taxonomy alone.")
    ] = None,
    taxonomy: options.TaxonomyFile = None,
    valid: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows to calibrate on. Default: some of DATA are set aside.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(METHODS)}.")] = "linear",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One of the method's settings; repeat for more.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="One seed gives one model.")] = 0,
    fields: options.Fields = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    skip_unknown: options.SkipUnknown = False,
    recode: options.Recode = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    taxonomy_encoding: options.TaxonomyEncoding = "utf-8",
    taxonomy_sheet: options.TaxonomySheet = None,
) -> None:
    """Learn from documents whose codes are known."""
    from taxopath import Classifier

    if not data and not taxonomy:
        raise TaxopathError("There is nothing to learn from. Give a file of labelled documents, or --taxonomy FILE.")
    Classifier.check_destination(output)
    tree = read_taxonomy(taxonomy, taxonomy_encoding, taxonomy_sheet)
    model = Classifier(tree, method, fields=fields, settings=dict(map(_pair, settings or ())), random_state=seed)
    reading = {
        "taxonomy": tree,
        "fields": fields,
        "id_column": id_column,
        "label_column": label_column,
        "hints": False,
        "skip_unknown": skip_unknown,
        "recode": recode,
        "encoding": encoding,
        "sheet": sheet,
        "on_columns": show_columns,
    }
    documents, labels = read_labelled(data, **reading) if data else ([], [])
    checks = read_labelled([valid], **reading) if valid else None
    checkpoints = f"{output.resolve()}.checkpoints"
    with progress("Training") as bar:
        model.fit(documents, labels, valid=checks, checkpoints=checkpoints, progress=bar, status=bar.status)
    model.save(output)
    Classifier.clear_checkpoints(checkpoints)
    for line in _summary(model, output):
        out.print(plain(line), soft_wrap=True)


def _pair(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise TaxopathError(f'--set takes KEY=VALUE, as in epochs=10, not "{setting}".')
    return key.strip(), value.strip()


def _summary(model: "Classifier", folder: Path) -> list[str]:
    facts = model.describe()
    figures: dict[str, Any] | None = facts["validation"]
    learned = counted(facts["training_rows"], "row") if facts["training_rows"] else "the taxonomy's own words"
    lines = [f"Saved {folder}: {counted(facts['nodes'], 'code')}, learned from {learned}."]
    if figures is None:
        return [*lines, "There were too few rows to check how often it is right."]
    lines.append(f"Checked on {counted(figures['rows'], 'row')}, each scored by a model that had not learned from it:")
    for level in figures["levels"]:
        reaching = "" if level["rows"] == figures["rows"] else f" of the {level['rows']:,} that go that deep"
        lines.append(f"  On level {level['level']} it is right for {level['exact']:.0%}{reaching}.")
    top = figures["top_k"]["3"]
    lines.append(
        f"  The whole answer is exactly right for {figures['exact']:.0%}, and among its best three for {top:.0%}."
    )
    return lines

"""`taxopath train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from taxopath.cli import options
from taxopath.cli.display import out, plain, progress, say
from taxopath.cli.inputs import Reading, setting_pairs, with_reading
from taxopath.errors import TaxopathError, counted
from taxopath.runtime.extras import require_extras

if TYPE_CHECKING:
    from taxopath import Classifier


@with_reading
def train(
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The folder for the model.")],
    data: Annotated[
        list[Path] | None, Argument(help="Labelled documents. With none, it learns from the taxonomy alone.")
    ] = None,
    valid: options.ValidFile = None,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="linear (the default), best, embedding, hmt, or another from docs/methods.md."),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One of the method's settings; repeat for more.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Learn from documents whose codes are known."""
    from taxopath import Classifier

    if not data and not reading.taxonomy:
        raise TaxopathError("There is nothing to learn from. Give a file of labelled documents, or --taxonomy FILE.")
    Classifier.check_destination(output)
    chosen = dict(setting_pairs(settings))
    method = method or ("linear" if data else _for_names_alone())
    model = Classifier(reading.tree, method, fields=reading.fields, settings=chosen, random_state=seed)
    documents, labels = reading.labelled(*data) if data else ([], [])
    checks = reading.labelled(valid) if valid else None
    checkpoints = f"{output.resolve()}.checkpoints"
    with progress("Training") as bar:
        model.fit(documents, labels, valid=checks, checkpoints=checkpoints, progress=bar, status=bar.status)
    model.save(output)
    Classifier.clear_checkpoints(checkpoints)
    for line in _summary(model, output):
        out.print(plain(line), soft_wrap=True)


def _for_names_alone() -> str:
    """With no examples, a pretrained encoder knows what the names mean."""
    try:
        require_extras("The method best, which does much better with no examples,", "embedding")
    except TaxopathError as missing:
        say(f"Using the method linear. {missing}")
        return "linear"
    say("There are no examples, so the method is best. With --method linear, no encoder is downloaded.")
    return "best"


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

"""The table of commands."""

from typing import Annotated

import typer

from taxopath import __version__
from taxopath.cli import importing, reproduce
from taxopath.cli.compare import compare
from taxopath.cli.evaluate import evaluate
from taxopath.cli.inspect import inspect
from taxopath.cli.predict import predict
from taxopath.cli.serve import serve
from taxopath.cli.train import train

app = typer.Typer(
    help="File research proposals and papers under your own taxonomy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (train, predict, evaluate, inspect, compare, serve):
    app.command()(command)
app.add_typer(reproduce.app, name="reproduce")
app.add_typer(importing.app, name="import")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"taxopath {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", metavar="", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass

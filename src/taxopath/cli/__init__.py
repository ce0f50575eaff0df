"""The `taxopath` command. It calls the public library, which it imports only when a command runs."""

import logging
import os
import sys
from typing import Annotated

import typer

from taxopath import TaxopathError, __version__
from taxopath.cli import importing, reproduce
from taxopath.cli.compare import compare
from taxopath.cli.display import LogHandler, say
from taxopath.cli.evaluate import evaluate
from taxopath.cli.inspect import inspect
from taxopath.cli.predict import predict
from taxopath.cli.serve import serve
from taxopath.cli.train import train
from taxopath.faults import fault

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
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail
    logger = logging.getLogger("taxopath")
    logger.handlers, logger.propagate = [LogHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app()
    except TaxopathError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Use fewer rows at once, or a larger machine.")
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else f"{error.strerror}.")
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        _fail(f"Taxopath has a fault: {fault(error)}. Please report it.")


def _fail(message: str) -> None:
    say(message, "Error: ", "bold red")
    sys.exit(1)

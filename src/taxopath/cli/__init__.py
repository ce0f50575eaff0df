"""The `taxopath` command. It calls the public library, which it imports only when a command runs."""

import logging
import os
import sys

from taxopath.cli.stopping import stop_on_signals
from taxopath.errors import TaxopathError
from taxopath.runtime.faults import fault


def main() -> None:
    with stop_on_signals():
        _run()


def _run() -> None:
    # Imported only now that Ctrl-C is in hand.
    from taxopath.cli.commands import app
    from taxopath.cli.display import LogHandler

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
    from taxopath.cli.display import say

    say(message, "Error: ", "bold red")
    sys.exit(1)

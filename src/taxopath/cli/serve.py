"""`taxopath serve`."""

import logging
import os
import re
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from taxopath.cli import options
from taxopath.cli.display import say
from taxopath.errors import TaxopathError
from taxopath.runtime.extras import require_extras

log = logging.getLogger(__name__)

_TOKEN_VARIABLE = "TAXOPATH_TOKEN"
_DATABASE = Path("taxopath-reviews.sqlite")


def serve(
    model_folder: options.ModelFolder = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help=f"A file that holds the access token. Default: ${_TOKEN_VARIABLE}.")
    ] = None,
    database: Annotated[Path, Option(metavar="FILE", help="Where the review page keeps its work.")] = _DATABASE,
) -> None:
    """Run the review page and the REST service."""
    require_extras("taxopath serve", "server")
    token = _read_token(token_file)
    _check_database(database, model_folder)

    from taxopath.server import running
    from taxopath.server.app import create_app
    from taxopath.server.guard import is_loopback
    from taxopath.server.models import Serving

    with running.listen(host, port, has_token=bool(token)) as listener:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a compiler may not hear Ctrl-C, and nothing can be lost yet
        serving = Serving(model_folder)
        app = create_app(serving, database.absolute(), token)
        if not is_loopback(host):
            log.warning("HTTP is not encrypted. Unless you trust the network, put HTTPS in front.")
        model = f'the model "{serving.current.name}"' if model_folder else "the built-in model"
        say(f"Serving {model}, version {serving.current.version}, at {running.address(listener)} (Ctrl-C stops it).")
        running.run(app, serving, listener)


def _read_token(file: Path | None) -> str | None:
    """Never from the command line, which other users of the machine can see."""
    token = file.read_text("utf-8-sig", "replace") if file else os.environ.get(_TOKEN_VARIABLE)
    if token is not None and not re.fullmatch(r"[!-~]{16,1000}", token := token.strip()):
        raise TaxopathError(
            f"{file or _TOKEN_VARIABLE}: an access token is 16 to 1,000 ASCII characters, with no spaces. "
            'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return token


def _check_database(database: Path, model_folder: Path | None) -> None:
    """It is made when it is first needed, which is too late to learn that it cannot be."""
    place = database.resolve()
    if model_folder and place.is_relative_to(model_folder.resolve()):
        problem = "it is inside the model's folder, which gets replaced and passed around"
    elif place.is_dir():
        problem = "it is a folder"
    elif not place.parent.is_dir():
        problem = "its folder does not exist"
    else:
        return
    raise TaxopathError(f"{database} cannot hold the reviews: {problem}. Choose another file with --database.")

"""A real `taxopath serve` process on a free port of this machine."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory


@dataclass
class Server:
    process: subprocess.Popen
    log_file: Path
    url: str = ""

    @property
    def log(self):
        """All that it has printed so far."""
        return self.log_file.read_text(encoding="utf-8", errors="replace")


def until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


@contextmanager
def serve(model_folder, *options, cwd=None, env=None):
    """`env` adds to the environment. Without `cwd`, it runs in a temporary folder; with no model, on the built-in."""
    model = ["-m", Path(model_folder).absolute()] if model_folder else []
    command = [sys.executable, "-m", "taxopath", "serve", "--port", "0", *map(str, [*model, *options])]
    inherited = {name: value for name, value in os.environ.items() if name != "TAXOPATH_TOKEN"}
    with TemporaryDirectory() as scratch:
        log_file = Path(scratch, "log")
        with log_file.open("wb") as log:
            process = subprocess.Popen(command, cwd=cwd or scratch, env=inherited | (env or {}), stdout=log, stderr=log)
        server = Server(process, log_file)
        try:
            until(lambda: "Ctrl-C" in server.log or process.poll() is not None, 180)
            assert process.poll() is None, server.log
            server.url = re.search(r"http://\S+", server.log)[0]
            yield server
        finally:
            process.kill()
            process.wait()

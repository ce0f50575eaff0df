"""Replace a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and move the file written there to `path` if the block succeeds.

    The new file keeps the old one's permissions, and a symbolic link is followed. The temporary path lies in a
    private folder beside `path`, which may hold scratch files too and is always removed.
    """
    target = Path(os.path.realpath(path))
    with TemporaryDirectory(prefix=".taxopath-", dir=target.parent) as folder:
        temporary = Path(folder, target.name)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        temporary.replace(target)

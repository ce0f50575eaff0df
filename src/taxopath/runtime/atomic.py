"""Replace a file whole or not at all, and leave no drafts behind: they are as confidential as the result."""

import logging
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

logger = logging.getLogger(__name__)
_SCRATCH = ".taxopath-" + "[0-9a-f]" * 16
#: Not every shared disk shows one machine's locks to another, so its scratch folders are left alone for this long.
_PATIENCE_SECONDS = 7 * 24 * 3600
_in_use: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and move the file written there to `path` if the block succeeds.

    The new file keeps the old one's permissions, and a symbolic link is followed. The temporary path lies in a
    `scratch` folder beside `path`, which may hold other files too.
    """
    target = Path(os.path.realpath(path))
    with scratch(target.parent) as folder:
        temporary = folder / target.name
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def scratch(parent: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty, private folder within `parent`. It is removed after the block or, if the process is killed, by the
    next one that works there: a lock on the file `owner`, which the system drops, tells that it is in use."""
    sweep(parent)
    home = Path(parent, f".taxopath-{os.urandom(8).hex()}").absolute()
    _in_use.add(home)
    try:
        home.mkdir(0o700)
        with (home / "owner").open("wb", buffering=0) as owner:
            _lock(owner.fileno())
            owner.write(socket.gethostname().encode())
            (home / "files").mkdir()
            yield home / "files"
    finally:
        _remove(home)
        _in_use.discard(home)


def sweep(parent: str | os.PathLike[str]) -> None:
    """Remove the scratch folders that this user's killed processes left in `parent`."""
    for home in Path(parent).absolute().glob(_SCRATCH):
        with suppress(OSError):
            if home not in _in_use and _is_abandoned(home):
                had_files = any(home.glob("files/*"))
                _remove(home)
                if had_files and not home.exists():
                    logger.info("Removed %s, the unfinished work of a run that was killed.", home)


def abandon() -> None:
    """Remove this process's scratch folders, when it is about to end with no time to unwind."""
    for home in list(_in_use):
        with suppress(OSError):  # in one step, so that no other thread can publish a half-removed draft
            (home / "files").rename(home / "abandoned")
        _remove(home)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Wait until no other block holds the folder, on systems that can lock one."""
    if sys.platform == "win32":
        yield
        return
    handle = os.open(folder, os.O_RDONLY)
    try:
        _lock(handle)
        yield
    finally:
        os.close(handle)


def settle(folder: Path) -> None:
    """Make the folder's new names outlast a power cut, on systems that can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _lock(handle: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # the disk has no locks
            fcntl.flock(handle, fcntl.LOCK_EX)


def _is_abandoned(home: Path) -> bool:
    """It raises `OSError` if the folder is in use."""
    status, owner = home.lstat(), home / "owner"
    if home.is_symlink() or (sys.platform != "win32" and status.st_uid != os.getuid()):
        return False
    is_old = time.time() - status.st_mtime > _PATIENCE_SECONDS
    if not owner.exists() or not (is_old or owner.read_bytes() == socket.gethostname().encode()):
        return is_old
    if sys.platform == "win32":
        owner.unlink()  # it fails on an open file
    else:
        with owner.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return True


def _remove(home: Path) -> None:
    """`owner` goes last, so that whatever a kill leaves is still swept."""
    for folder in (home / "files", home):
        shutil.rmtree(folder, ignore_errors=True)

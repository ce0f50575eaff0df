"""A folder of parts, which counts as complete only with its marker."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from taxopath.errors import TaxopathError, listed
from taxopath.formats.writers import WRITERS
from taxopath.runtime.atomic import exclusive, scratch, settle

MARKER = "_SUCCESS"  # as Hadoop and Spark call it, so that readers of folders skip it
_PART = re.compile(rf"part-\d{{5,}}({'|'.join(map(re.escape, WRITERS))})")


def part_names(folder: Path, n_parts: int) -> list[str]:
    """They sort in order. The folder's own extension picks their format."""
    kind, digits = folder.suffix.lower() or ".parquet", max(len(str(n_parts - 1)), 5)
    if kind not in WRITERS:
        raise TaxopathError(
            f"{folder}: the extension chooses the parts' format. Give none, for Parquet, or one of {listed(WRITERS)}."
        )
    return [f"part-{number:0{digits}}{kind}" for number in range(n_parts)]


@contextmanager
def replacing_parts(folder: Path, names: Sequence[str], inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a hidden folder within `folder`. If the block succeeds, the parts there take the earlier ones' place."""
    _check(folder, inputs)
    is_new = not folder.exists()
    folder.mkdir(exist_ok=True)
    try:
        with scratch(folder) as drafts:
            yield drafts
            with exclusive(folder):
                (folder / MARKER).unlink(missing_ok=True)
                for earlier in [path for path in folder.iterdir() if _PART.fullmatch(path.name)]:
                    earlier.unlink()
                for name in names:
                    (drafts / name).rename(folder / name)
                settle(folder)
                (folder / MARKER).touch()
    finally:
        if is_new:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()


def _check(folder: Path, inputs: Sequence[Path]) -> None:
    if not folder.exists():
        if not folder.parent.is_dir():
            raise TaxopathError(f"{folder}: there is no folder {folder.parent}. Create it, or choose another.")
        return
    if not folder.is_dir():
        raise TaxopathError(
            f"{folder}: on Ray the output is a folder of parts, and this is a file. Choose another name."
        )
    if folder.resolve() in {path.resolve().parent for path in inputs}:
        raise TaxopathError(f"{folder}: the folder holds an input. Choose another for the answers.")
    names = sorted(path.name for path in folder.iterdir())
    if others := [name for name in names if not (name == MARKER or name[0] == "." or _PART.fullmatch(name))]:
        raise TaxopathError(
            f"{folder}: the folder holds {listed(others, 3)}. Choose a new one, or one of earlier answers."
        )

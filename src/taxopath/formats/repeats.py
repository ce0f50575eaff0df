"""Warn of repeated ids, among any number of rows, in bounded memory."""

import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from tempfile import TemporaryFile, gettempdir
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from taxopath.errors import counted, listed

log = logging.getLogger(__name__)

RUN = 400_000  # rows in memory
_BOUNDS = np.arange(1024, dtype=np.uint64) << 54  # of equal ranges of hashes
_EXAMPLES, _PLACES = 5, 1000


class _Run(NamedTuple):
    """Places in the scratch file, which holds a run's sorted hashes and then its rows."""

    ranges: np.ndarray  # where each range of hashes starts, and where the last ends
    end: int


class RepeatedIds:
    """Ids go to a nameless temporary file in runs, whose hashes are then compared one range at a time."""

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self._n_held = 0
        self._runs: list[_Run] = []
        self._file: IO[bytes] | None = None
        self._has_failed = False

    def add(self, documents: pl.DataFrame) -> None:
        if self._has_failed:
            return
        if self._n_held >= RUN:
            try:
                self._spill()
            except OSError as error:
                log.warning(
                    "Repeated ids are not looked for, as %s cannot be written (%s).", gettempdir(), error.strerror
                )
                self._has_failed = True
        self._held.append(documents[["id", "_source", "_line"]])
        self._n_held += len(documents)

    def warn(self) -> None:
        if self._has_failed or not self._held:
            return
        n_repeated, suspects = self._repeated()
        if not n_repeated:
            return
        found = None
        for rows in self._rows():
            rows = rows.filter(pl.col("id").hash().is_in(pl.Series(suspects).implode()))
            rows = rows if found is None else pl.concat([found, rows])
            found = rows.filter(pl.int_range(pl.len()).over("id") < _PLACES)
        assert found is not None
        several = found["_source"].n_unique() > 1
        place = pl.format("{} line {}", "_source", "_line") if several else pl.col("_line")
        groups = found.group_by("id", maintain_order=True).agg(place.alias("places")).head(_EXAMPLES)
        log.warning(
            "%s: %s on more than one row, such as %s. Every row is kept.",
            listed(found["_source"].unique(maintain_order=True), 3),
            counted(n_repeated, "id") + (" is" if n_repeated == 1 else " are"),
            listed(f'"{name[:60]}" ({"" if several else "lines "}{listed(at, 4)})' for name, at in groups.rows()),
        )

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk has been reported
                self._file.close()

    def _spill(self) -> None:
        file = self._file = self._file or TemporaryFile()  # noqa: SIM115 (`close` does it)
        rows = pl.concat(self._held)
        hashes, ranges = _sorted_hashes(rows)
        start = file.tell()
        rows.write_ipc(buffer := io.BytesIO(), compression="lz4")
        file.writelines([hashes.data, buffer.getbuffer()])
        file.flush()
        self._runs.append(_Run(start + hashes.itemsize * ranges, file.tell()))
        self._held, self._n_held = [], 0

    def _read(self, start: int, end: int) -> bytes:
        assert self._file
        self._file.seek(start)
        return self._file.read(end - start)

    def _repeated(self) -> tuple[int, np.ndarray]:
        """How many hashes are repeated, and some of them."""
        held, ranges = _sorted_hashes(pl.concat(self._held))
        n_repeated, some = 0, held[:0]
        for low, high in pairwise(np.linspace(0, len(_BOUNDS), len(self._runs) // 2 + 2, dtype=int)):
            stored = [np.frombuffer(self._read(*run.ranges[[low, high]]), np.uint64) for run in self._runs]
            hashes = np.sort(np.concatenate([*stored, held[ranges[low] : ranges[high]]]))
            repeated = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
            n_repeated, some = n_repeated + len(repeated), np.append(some, repeated)[:100]
        return n_repeated, some

    def _rows(self) -> Iterator[pl.DataFrame]:
        yield from (pl.read_ipc(self._read(run.ranges[-1], run.end)) for run in self._runs)
        yield pl.concat(self._held)


def _sorted_hashes(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Those of the filled ids, none more than twice, and the bounds of their ranges."""
    hashes = np.sort(rows["id"].hash().to_numpy()[(rows["id"] != "").to_numpy()])
    hashes = np.append(hashes[:2], hashes[2:][hashes[2:] != hashes[:-2]])
    return hashes, np.append(hashes.searchsorted(_BOUNDS), len(hashes))

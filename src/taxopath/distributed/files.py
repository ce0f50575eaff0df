"""Classify many files on Ray. Each worker reads its own files and writes their parts, so no text passes through Ray."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from logging.handlers import BufferingHandler
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple
from unittest.mock import patch

import polars as pl

from taxopath.classifier import Classifier
from taxopath.distributed.batches import without_text
from taxopath.distributed.cluster import connected, each_result
from taxopath.distributed.folder import part_names, replacing_parts
from taxopath.errors import TaxopathError
from taxopath.formats.cells import common_schema, harmonised
from taxopath.formats.documents import iter_documents
from taxopath.formats.parquet import parquet_frames
from taxopath.formats.sources import AnyPath, is_stream, open_bytes
from taxopath.formats.writers import write_answers
from taxopath.runtime.extras import require_extras

log = logging.getLogger(__name__)

ATTEMPTS = 5


class Tally(NamedTuple):
    rows: int
    unanswered: int


def classify_on_ray(
    paths: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    model: AnyPath | None = None,
    address: str | None = None,
    reading: Mapping[str, Any] | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Tally:
    """Write a part for each file to the folder `output`. In order, the parts hold what one process would answer.

    `address` is `local`, `auto` or `HOST:PORT`; without it, this process must have called `ray.init`. Every node must
    see the files, the `model` folder and `output` at the same paths. `reading` holds options of `iter_documents`, and
    `options` are those of `Classifier.classify`. `progress` is told the rows done so far.
    """
    require_extras("Running on Ray", "ray")
    files = _files([paths] if isinstance(paths, str | PathLike) else paths)
    names = part_names(Path(output), len(files))
    loaded = Classifier.load(model)
    loaded.classify([], **options)  # to refuse a bad option before any cluster starts
    version, home = loaded.describe()["version"], None if model is None else Path(model).absolute()
    with replacing_parts(Path(output), names, files) as drafts, connected(address):
        parts = [_Part(file, drafts / name) for file, name in zip(files, names, strict=True)]
        largest_first = sorted(parts, key=lambda part: -part.file.stat().st_size)
        done, n_rows = {}, 0
        for part in _run(_Classify(home, version, reading or {}, options), largest_first, drafts, output):
            done[part.path], n_rows = part, n_rows + part.n_rows
            if progress:
                progress(n_rows)
        parts, unfinished = [done[part.path] for part in parts], []
        schema = common_schema(part.schema for part in parts)
        for part, n_before in zip(parts, accumulate((part.n_rows for part in parts), initial=0), strict=False):
            part.n_before = n_before
            if part.path.suffix != ".parquet" or part.schema != schema or (part.numbered and n_before):
                part.schema = schema
                unfinished.append(part)
            else:
                part.draft.rename(part.path)
        if unfinished:
            list(_run(_finish, unfinished, drafts, output))
    for level, message in dict.fromkeys(record for part in parts for record in part.messages):
        log.log(level, "%s", message)
    return Tally(n_rows, sum(part.n_unanswered for part in parts))


def _files(paths: Sequence[AnyPath]) -> list[Path]:
    if not paths or any(map(is_stream, paths)):
        raise TaxopathError("Ray's workers read the documents themselves. Give them as files.")
    for path in paths:
        with open_bytes(path):
            pass
    return [Path(path).absolute() for path in paths]


@dataclass
class _Part:
    """The work on one file, and what has come of it."""

    file: Path
    path: Path
    schema: pl.Schema = field(default_factory=pl.Schema)
    n_rows: int = 0
    n_unanswered: int = 0
    n_before: int = 0
    #: The first and last rows, from 0, of each stretch whose ids are row numbers.
    numbered: list[tuple[int, int]] = field(default_factory=list)
    messages: list[tuple[int, str]] = field(default_factory=list)

    @property
    def draft(self) -> Path:
        return self.path.with_suffix(".draft.parquet")

    @property
    def attempts(self) -> Path:
        """Lists the processes that have begun the work, until one ends it."""
        return self.path.with_suffix(".attempts")


def _run(work: Callable[[_Part], None], parts: Sequence[_Part], drafts: Path, output: AnyPath) -> Iterator[_Part]:
    with closing(each_result(partial(_attempt, work), parts)) as results:
        for result in results:
            if isinstance(result, str):
                raise TaxopathError(result.replace(str(drafts), str(output)).replace(".draft.parquet", ".parquet"))
            yield result


def _attempt(work: Callable[[_Part], None], part: _Part) -> _Part | str:
    """Runs in a worker. An error or a warning goes back as a result, and so into none of Ray's logs."""
    handler = BufferingHandler(capacity=sys.maxsize)
    try:
        with without_text(), patch.multiple(logging.getLogger("taxopath"), handlers=[handler], propagate=False):
            _count_attempt(part)
            work(part)
            part.attempts.unlink(missing_ok=True)
    except TaxopathError as error:
        return str(error)
    part.messages += [(record.levelno, record.getMessage()) for record in handler.buffer]
    return part


def _count_attempt(part: _Part) -> None:
    """Ray would try for ever a file that kills its worker."""
    try:
        with part.attempts.open("a") as file:
            print(os.getpid(), file=file)
    except OSError as error:
        raise TaxopathError(
            f"{part.path.parent}: a node cannot write here ({error.strerror}). Choose a folder that all nodes share."
        ) from None
    if len(part.attempts.read_text().split()) > ATTEMPTS:
        raise TaxopathError(f"{part.file}: {ATTEMPTS} workers died on this file. Give them more memory, or split it.")


@dataclass
class _Classify:
    """Writes a file's answers as a draft, which keeps their types."""

    folder: Path | None
    version: str
    reading: Mapping[str, Any]
    options: Mapping[str, Any]

    @cached_property
    def model(self) -> Classifier:
        model = Classifier.load(self.folder, n_jobs=1)
        if model.describe()["version"] != self.version:
            raise TaxopathError(f"{self.folder or 'The built-in model'}: a node has another version of it. Run again.")
        return model

    def __call__(self, part: _Part) -> None:
        write_answers(self._answers(part), part.draft)

    def _answers(self, part: _Part) -> Iterator[pl.DataFrame]:
        model, found = self.model, []
        for batch in iter_documents(
            part.file,
            taxonomy=model.taxonomy_,
            model_fields=model.fields_,
            labels=False,
            on_columns=lambda source, roles, unused: found.append(roles),
            **self.reading,
        ):
            answers = model.classify(batch, **self.options)
            if "id" not in found[-1]:
                start = (
                    part.numbered.pop()[0] if part.numbered and part.numbered[-1][1] == part.n_rows - 1 else part.n_rows
                )
                part.numbered.append((start, part.n_rows + len(batch) - 1))
            part.n_rows += len(answers)
            part.n_unanswered += int(
                (answers["predicted" if self.options.get("group_by") is None else "panel"] == "").sum()
            )
            part.schema = common_schema([part.schema, answers.schema])
            yield answers


def _finish(part: _Part) -> None:
    """Give a draft its format, the columns of all files, and row numbers that go on from the files before."""

    def finished(file: IO[bytes]) -> Iterator[pl.DataFrame]:
        n_rows = 0
        for frame in parquet_frames(file):
            row, frame = pl.int_range(n_rows, n_rows + len(frame)), harmonised(frame, part.schema)
            if part.numbered:
                is_numbered = pl.any_horizontal(row.is_between(*stretch) for stretch in part.numbered)
                number = (row + part.n_before + 1).cast(part.schema["id"])
                frame = frame.with_columns(id=pl.when(is_numbered).then(number).otherwise("id"))
            n_rows += len(frame)
            yield frame

    with part.draft.open("rb") as file:
        write_answers(finished(file), part.path)

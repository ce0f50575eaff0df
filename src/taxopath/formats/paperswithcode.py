"""The archive of Papers with Code as tables of papers, each labelled with the areas of its tasks."""

import codecs
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, checked_seed, listed
from taxopath.formats.sources import AnyPath, open_bytes, source_name
from taxopath.formats.writers import write_answers
from taxopath.runtime.atomic import replacing, scratch
from taxopath.runtime.extras import require_extras
from taxopath.taxonomy import LABEL_SEPARATOR
from taxopath.text import fingerprints, has_words

_PAPERS, _TASKS = "papers-with-abstracts.json.gz", "evaluation-tables.json.gz"
_FORMATS = ("csv", "tsv", "parquet", "jsonl")
_SPLITS = ("train", "valid", "test")
#: One cycle of the split, as places in `_SPLITS`.
_DEAL = np.array([*[0] * 9, 1, *[0] * 9, 2], np.int8)
#: Each column, and the key that it comes from.
_COLUMNS = {"id": "paper_url", "arxiv_id": "arxiv_id", "title": "title", "abstract": "abstract", "date": "date"}
_BATCH = 4_000
#: How many records show what kind of file it is.
_OPENING = 10


def import_paperswithcode(
    papers: AnyPath,
    tasks: AnyPath,
    folder: AnyPath,
    *,
    pivot: bool = False,
    file_format: str = "csv",
    leave_out: Iterable[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
) -> dict[str, int]:
    """Write `train`, `valid` and `test` tables and `taxonomy.csv` into `folder`, from the archive's two files.

    `pivot` asks for the title and a 0/1 column for each area. `leave_out` names areas, by default methodology.
    `progress` is told how many papers have been read. The result counts the `areas`, the papers in each table, and
    those left out for having `no_area` or `no_title`.
    """
    require_extras("Importing Papers with Code", "import")
    if file_format not in _FORMATS:
        raise TaxopathError(f'There is no format "{file_format}". The formats are {listed(_FORMATS)}.')
    seed = checked_seed(seed)
    files = [*(f"{split}.{file_format}" for split in _SPLITS), "taxonomy.csv"]
    _check_targets(Path(folder), files, overwrite, (papers, tasks))
    records = _records(papers, _PAPERS, "tasks")
    with closing(records), _drafts(Path(folder), files) as drafts:
        first = next(records)  # a wrong file is refused before the other is read
        names, areas_of = _read_areas(tasks, leave_out)
        counts = Counter(no_area=0, no_title=0)
        parts: list[Path] = []
        keys = []
        for batch in _labelled(chain([first], records), areas_of, counts, progress):
            parts.append(drafts / f"{len(parts)}.arrow")
            (batch.select("title", "label") if pivot else batch).write_ipc(parts[-1], compression="lz4")
            titles = fingerprints(
                batch.select(pl.col("title").str.normalize("NFKC").str.to_lowercase()), punctuation=False
            )
            keys.append(pl.DataFrame({"title": titles, "label": batch["label"].cast(pl.Categorical)}))
        if not parts:
            raise TaxopathError(
                f"{source_name(papers)}: no paper has both a title and a task that {source_name(tasks)} puts in an "
                "area. Check that both files are whole and from the same archive."
            )
        index = pl.concat(keys)
        codes = sorted({code for label in index["label"].unique() for code in label.split(LABEL_SEPARATOR)})
        sides = np.split(_stratified(index, seed), np.cumsum([len(part) for part in keys[:-1]], dtype=int))
        for side, split in enumerate(_SPLITS):
            rows = (pl.read_ipc(part.read_bytes()).filter(own == side) for part, own in zip(parts, sides, strict=True))
            counts[split] = write_answers((_pivoted(r, codes) for r in rows) if pivot else rows, drafts / files[side])
        write_answers(pl.DataFrame({"code": codes, "name": [names[code] for code in codes]}), drafts / files[-1])
    return {"areas": len(codes), **counts}


def _check_targets(folder: Path, files: list[str], overwrite: bool, inputs: Iterable[AnyPath]) -> None:
    there = [folder / name for name in files if os.path.lexists(folder / name)]
    if there and not overwrite:
        raise TaxopathError(
            f"{folder} already holds {listed(path.name for path in there)}. "
            "Choose another folder, or give --overwrite (overwrite=True in Python)."
        )
    for path in there:
        if not path.is_file() or any(Path(other).exists() and path.samefile(other) for other in inputs):
            raise TaxopathError(f"{path}: this is not a file that may be replaced. Choose another folder.")


@contextmanager
def _drafts(folder: Path, files: list[str]) -> Iterator[Path]:
    """A scratch folder. Its `files` move to `folder` only when all are whole, so two splits are never mixed."""
    is_new = not os.path.lexists(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch(folder) as drafts, ExitStack() as stack:
            yield drafts
            for name in files:
                shutil.move(drafts / name, stack.enter_context(replacing(folder / name)))
    except OSError as error:
        reason = error.strerror or "the disk may be full"
        raise TaxopathError(f"{folder}: the tables cannot be written ({reason}). Choose another folder.") from None
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # which fails once it holds the tables


def _records(path: AnyPath, usual_name: str, key: str) -> Generator[dict[str, Any], None, None]:
    """The objects of a file's one array, of which one among the first must have `key`."""
    import ijson

    source, n_read = source_name(path), 0
    with open_bytes(path) as file:
        if file.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
            file.read(3)
        items = ijson.items(file, "item")
        try:
            opening = list(islice(items, _OPENING))
            if not any(isinstance(record, dict) and key in record for record in opening):
                raise TaxopathError(
                    f'{source}: this is not an array of objects with "{key}", as {usual_name} is. '
                    f"Give {_PAPERS} first and {_TASKS} second."
                )
            for record in chain(opening, items):
                n_read += 1
                yield record if isinstance(record, dict) else {}
        except (ijson.JSONError, UnicodeError):  # their messages quote the file
            raise TaxopathError(
                f"{source}: this is not whole JSON in UTF-8{f' after record {n_read:,}' if n_read else ''}. "
                "Download it again. If it is packed, its name must end in .gz."
            ) from None


def _read_areas(path: AnyPath, leave_out: Iterable[str] | None) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Each area's name by its code, and each task's areas. A subtask that names none has its parent's."""
    names: dict[str, str] = {}
    areas_of: dict[str, set[str]] = {}
    for top in _records(path, _TASKS, "task"):
        waiting: list[tuple[dict[str, Any], set[str]]] = [(top, set())]
        while waiting:
            task, inherited = waiting.pop()
            own = {code: name.strip() for name in _members(task, "categories", str) if (code := _code(name))}
            names = own | names
            areas = set(own) or inherited
            for name in _members(task, "task", str):
                areas_of.setdefault(_task_key(name), set()).update(areas)
            waiting.extend((subtask, areas) for subtask in _members(task, "subtasks", dict))
    unwanted = set(map(_code, [leave_out] if isinstance(leave_out, str) else leave_out or ()))
    if unknown := sorted(unwanted - names.keys()):
        raise TaxopathError(f"There is no area {listed(unknown)}. The areas are {listed(sorted(names), 30)}.")
    return names, {
        task: areas - ({"methodology"} if leave_out is None else unwanted) for task, areas in areas_of.items()
    }


def _members(record: dict[str, Any], key: str, kind: type) -> list[Any]:
    """The values of one kind under a key, which may be missing, null, a list or a lone value."""
    value = record.get(key)
    return [member for member in (value if isinstance(value, list) else [value]) if isinstance(member, kind)]


def _code(area: str) -> str:
    return "-".join(re.findall(r"\w+", area.lower()))


def _task_key(name: str) -> str:
    return " ".join(name.casefold().split())


def _labelled(
    records: Iterator[dict[str, Any]],
    areas_of: dict[str, set[str]],
    counts: Counter[str],
    progress: Callable[[float], None] | None,
) -> Iterator[pl.DataFrame]:
    """Batches of the papers that have a title and an area. `counts` gains the others."""

    def row(paper: dict[str, Any]) -> list[str | None]:
        tasks = set(map(_task_key, _members(paper, "tasks", str)))
        votes = Counter(area for task in tasks for area in areas_of.get(task, ()))
        cells = [
            None if isinstance(cell := paper.get(key), list | dict | None) else str(cell) for key in _COLUMNS.values()
        ]
        return [*cells, LABEL_SEPARATOR.join(sorted(votes, key=lambda area: (-votes[area], area)))]

    n_read = 0
    while rows := list(map(row, islice(records, _BATCH))):
        batch = pl.DataFrame(rows, dict.fromkeys([*_COLUMNS, "label"], pl.String), orient="row").fill_null("")
        batch = batch.with_columns(pl.col("title").str.replace_all(r"\s+", " ")).select(pl.all().str.strip_chars())
        titled, placed = has_words(batch.select("title")), (batch["label"] != "").to_numpy()
        counts.update(no_title=int((~titled).sum()), no_area=int((titled & ~placed).sum()))
        n_read += len(rows)
        if progress:
            progress(n_read)
        if (titled & placed).any():
            yield batch.filter(titled & placed)


def _stratified(index: pl.DataFrame, seed: int) -> np.ndarray:
    """Each paper's place in `_SPLITS`, from its title's hash and its label.

    Titles are lined up by their areas, the rarest deciding first, and at random among equals. Dealing them out in turn
    then gives every set of areas its share of each table, to within one title.
    """
    labels = index["label"].value_counts()
    areas = {label: label.split(LABEL_SEPARATOR) for label in labels["label"]}
    sizes: Counter[str] = Counter()
    for label, count in labels.iter_rows():
        sizes.update(dict.fromkeys(areas[label], count))
    ordered = sorted(areas, key=lambda label: (sorted((sizes[area], area) for area in areas[label]), label))
    titles, groups = np.unique(index["title"].to_numpy(), return_inverse=True)
    strata = np.full(len(titles), len(ordered))
    np.minimum.at(strata, groups, index["label"].cast(pl.Enum(ordered)).to_physical().to_numpy())
    sides = np.empty(len(titles), np.int8)
    sides[np.lexsort([np.random.default_rng(seed).permutation(len(titles)), strata])] = np.resize(_DEAL, len(titles))
    return sides[groups]


def _pivoted(rows: pl.DataFrame, codes: list[str]) -> pl.DataFrame:
    areas = pl.col("label").str.split(LABEL_SEPARATOR)
    return rows.select("title", *(areas.list.contains(code).cast(pl.Int8).alias(code) for code in codes))

"""Uploads and decisions in SQLite. Decisions are only ever added: a row's latest one counts, and its id is the row's
revision."""

import io
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.runtime import atomic

FORMAT = 1
_APPLICATION = int.from_bytes(b"Taxo")
_SCHEMA = (
    """CREATE TABLE reviews (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, created TEXT NOT NULL, n_rows INTEGER NOT NULL,
        documents BLOB NOT NULL  -- Parquet
    )""",
    """CREATE TABLE steps (  -- what one undo takes back
        id INTEGER PRIMARY KEY AUTOINCREMENT, review INTEGER NOT NULL, time TEXT NOT NULL,
        chosen_by TEXT NOT NULL CHECK (chosen_by IN ('person', 'model')), reviewer TEXT NOT NULL, model TEXT,
        precision REAL
    )""",
    """CREATE TABLE decisions (  -- an empty code opens the row again
        id INTEGER PRIMARY KEY AUTOINCREMENT, review INTEGER NOT NULL, row INTEGER NOT NULL, step INTEGER,
        code TEXT NOT NULL, name TEXT NOT NULL
    )""",
    "CREATE INDEX by_row ON decisions (review, row)",
    "CREATE INDEX by_step ON decisions (step)",
    """CREATE VIEW latest AS SELECT * FROM decisions AS d
        WHERE id = (SELECT max(id) FROM decisions WHERE review = d.review AND row = d.row)""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
# Deleted text is overwritten and its room given back. A write-ahead log would keep a copy, so there is none.
_SETTINGS = ("secure_delete = ON", "temp_store = MEMORY", "synchronous = FULL")
#: A row's number from 0, its codes and their names.
Choice = tuple[int, str, str]


class MissingError(TaxopathError):
    """No such review or row."""


class ConflictError(TaxopathError):
    """Somebody else has decided meanwhile."""


class StorageError(TaxopathError):
    """The database cannot be read or written."""


class Review(NamedTuple):
    id: int
    name: str
    created: str
    n_rows: int


class Author(NamedTuple):
    """Who chose: a `person` or the `model`, the name of whoever was at the page, and the model that was in use."""

    chosen_by: str
    reviewer: str
    model: str | None = None
    precision: float | None = None


class Database:
    """Each call is one transaction on a connection of its own. The file is created by the first upload."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.reviews()  # refuses a foreign file at once
        atomic.sweep(self.path.parent)  # what a killed server left

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder beside the database, for as long as a file is being read or written."""
        try:
            with atomic.scratch(self.path.parent) as folder:
                yield folder
        except OSError as error:
            raise self._failure(error.strerror) from None

    def reviews(self) -> list[dict[str, Any]]:
        with self._transaction() as db:
            counted = "SELECT count(*) FROM latest WHERE review = reviews.id AND code != ''"
            query = f"SELECT id, name, created, n_rows, ({counted}) AS n_decided FROM reviews ORDER BY id DESC"
            return list(map(dict, db.execute(query)))

    def add(self, name: str, documents: pl.DataFrame, decided: Iterable[tuple[Author, Sequence[Choice]]] = ()) -> int:
        packed = io.BytesIO()
        documents.write_parquet(packed)
        with self._transaction(write=True, create=True) as db:
            values = name, _now(), len(documents), packed.getbuffer()
            review: Any = db.execute("INSERT INTO reviews VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
            for author, choices in decided:
                _record(db, review, author, choices)
            return review

    def review(self, review: int) -> Review:
        with self._transaction() as db:
            return _review(db, review)

    def documents(self, review: Review) -> pl.DataFrame:
        with self._transaction() as db:
            _review(db, review.id)
            return pl.read_parquet(db.execute("SELECT documents FROM reviews WHERE id = ?", [review.id]).fetchone()[0])

    def delete(self, review: int) -> None:
        with self._transaction(write=True) as db:
            _review(db, review)
            for table, key in (("decisions", "review"), ("steps", "review"), ("reviews", "id")):
                db.execute(f"DELETE FROM {table} WHERE {key} = ?", [review])

    def decisions(self, review: int, since: int = 0) -> list[dict[str, Any]]:
        """The latest decision of each row that has changed after the revision `since`, oldest first."""
        with self._transaction() as db:
            _review(db, review)
            query = """
                SELECT row, d.id AS revision, code, name, chosen_by, reviewer, time, model, precision
                FROM latest AS d LEFT JOIN steps ON steps.id = step
                WHERE d.id > ? AND +d.review = ? ORDER BY d.id  -- the plus keeps SQLite to the new ids"""
            return list(map(dict, db.execute(query, [since, review])))

    def decide(self, review: int, choice: Choice, revision: int, author: Author) -> int:
        """Record a choice for a row that is still at the `revision` its author saw, and return the step."""
        with self._transaction(write=True) as db:
            _review(db, review)
            query = "SELECT coalesce(max(id), 0) FROM decisions WHERE review = ? AND row = ?"
            if db.execute(query, [review, choice[0]]).fetchone()[0] != revision:
                raise ConflictError("Somebody else has decided this row meanwhile. Look at it again before you do.")
            return _record(db, review, author, [choice])

    def decide_open(self, review: int, choices: Iterable[Choice], author: Author | None) -> tuple[int | None, int]:
        """Record the choices of the rows that are still open, or with no `author` only count them."""
        with self._transaction(write=author is not None) as db:
            _review(db, review)
            taken = {row for (row,) in db.execute("SELECT row FROM latest WHERE review = ? AND code != ''", [review])}
            choices = [choice for choice in choices if choice[0] not in taken]
            return _record(db, review, author, choices) if author and choices else None, len(choices)

    def undo(self, review: int, step: int) -> int:
        """Put back what a step replaced, except in rows that were decided again. Return the number of rows."""
        with self._transaction(write=True) as db:
            _review(db, review)
            query = """
                INSERT INTO decisions (review, row, step, code, name)
                SELECT d.review, d.row, earlier.step, coalesce(earlier.code, ''), coalesce(earlier.name, '')
                FROM latest AS d LEFT JOIN decisions AS earlier ON earlier.id = (
                    SELECT max(id) FROM decisions WHERE review = d.review AND row = d.row AND id < (
                        SELECT min(id) FROM decisions WHERE review = d.review AND row = d.row AND +step = d.step))
                WHERE d.step = ? AND +d.review = ?"""
            return db.execute(query, [step, review]).rowcount

    @contextmanager
    def _transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A database that does not exist yet, unless it is to be created, is stood in for by an empty one in memory."""
        try:
            is_empty = not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size)
            if is_empty and create:
                self.path.touch(0o600)
                self.path.chmod(0o600)
            place = ":memory:" if is_empty and not create else self.path
            with closing(sqlite3.connect(place, timeout=60, isolation_level=None)) as db:
                db.row_factory = sqlite3.Row
                for setting in (*_SETTINGS, *["auto_vacuum = FULL"] * is_empty):
                    db.execute(f"PRAGMA {setting}")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if self._is_new(db):
                    for statement in _SCHEMA:
                        db.execute(statement)
                yield db
                db.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
                raise self._foreign() from None
            raise self._failure(str(error)) from None
        except OSError as error:
            raise self._failure(error.strerror) from None

    def _is_new(self, db: sqlite3.Connection) -> bool:
        application, version = (db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version"))
        if application != _APPLICATION:
            if application or version or db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                raise self._foreign()
            return True
        if version != FORMAT:
            raise StorageError(
                f"{self.path}: these reviews are in format {version}, and this version of Taxopath reads format "
                f"{FORMAT}. Upgrade Taxopath, or give --database another file."
            )
        return False

    def _foreign(self) -> StorageError:
        return StorageError(f"{self.path}: this is not a database of Taxopath's reviews. Give --database another file.")

    def _failure(self, reason: str | None) -> StorageError:
        return StorageError(
            f"{self.path}: cannot be used ({reason}), so this was not saved. Earlier decisions are unchanged. "
            "Have the server's disk and folder checked, and try again."
        )


def _review(db: sqlite3.Connection, review: int) -> Review:
    if found := db.execute("SELECT id, name, created, n_rows FROM reviews WHERE id = ?", [review]).fetchone():
        return Review(*found)
    raise MissingError(f"There is no review {review}. It may have been deleted.")


def _record(db: sqlite3.Connection, review: int, author: Author, choices: Iterable[Choice]) -> int:
    step: Any = db.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?)", [review, _now(), *author]).lastrowid
    rows = ((review, row, step, code, name) for row, code, name in choices)
    db.executemany("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?)", rows)
    return step


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

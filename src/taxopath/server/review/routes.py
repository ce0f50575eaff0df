"""The page's files, and `/v1/reviews`."""

import json
from collections.abc import AsyncIterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field

from taxopath import write_answers
from taxopath.server.models import Served, Serving
from taxopath.server.review import sheets
from taxopath.server.review.database import Author, ConflictError, Database, MissingError, Review, StorageError
from taxopath.server.review.suggestions import Suggestions, names_of

_STATIC = Path(__file__).with_name("static")
# Windows takes media types from its registry, where those of scripts are often wrong.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUSES = {MissingError: 404, ConflictError: 409, StorageError: 507}
_UPLOAD = {"requestBody": {"content": {"application/octet-stream": {}}, "required": True}}

_Number = Annotated[int, Field(ge=0, le=2**53)]
_GroupBy = Annotated[str | None, Query(description="The panels: a level, or a column of the code list.")]


class _Signed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True)

    reviewer: str = Field("", max_length=100, description="The name of whoever is at the page.")


class Decision(_Signed):
    code: str = Field(max_length=10_000, description='One code, several joined by "; ", or none to open the row again.')
    revision: _Number = Field(description="That of the row's decision which this replaces, or 0 if it never had one.")


class Acceptance(_Signed):
    precision: float = Field(gt=0, lt=1)
    disputed: bool = Field(False, description="Also take rows whose applicant chose another branch.")
    preview: bool = Field(False, description="Only count the rows.")


def router(serving: Serving, database: Path) -> APIRouter:
    routes = APIRouter()
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _MEDIA_TYPES}

    @routes.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404)
        return FileResponse(files[name], media_type=_MEDIA_TYPES[files[name].suffix])

    @routes.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return await static("index.html")

    routes.include_router(_reviews(serving, Database(database)))
    return routes


def _reviews(serving: Serving, database: Database) -> APIRouter:
    routes = APIRouter(prefix="/v1/reviews", dependencies=[Depends(_with_statuses)])
    documents = lru_cache(4)(database.documents)

    @lru_cache(1)
    def suggestions(served: Served) -> Suggestions:
        return Suggestions(served.classifier, documents)

    def find(review: int, row: int = 0) -> Review:
        found = database.review(review)
        if row >= found.n_rows:
            raise MissingError(f"There is no row {row}. This review has {found.n_rows:,}, counted from 0.")
        return found

    def take(path: Path, reading: sheets.Reading) -> Response:
        classifier = serving.current.classifier
        with sheets.in_plain_words(path, reading.shown_name) as warnings:
            if reading.preview:
                return _reply({"sheets": sheets.preview(path, reading, classifier)})
            frame, decided = sheets.split_export(sheets.read(path, reading, classifier), classifier.taxonomy_, warnings)
        return _reply({"id": database.add(reading.shown_name, frame, decided), "warnings": warnings}, 201)

    @routes.get("")
    def list_reviews() -> Response:
        """Every upload, the newest first, with how many of its rows are decided."""
        return _reply({"reviews": database.reviews()})

    @routes.post("", status_code=201, openapi_extra=_UPLOAD)
    async def upload(request: Request, reading: Annotated[sheets.Reading, Query()]) -> Response:
        """Start a review of the file that is the request's body. An earlier export brings its decisions along."""
        with database.scratch() as folder:
            with (path := folder / reading.safe_name).open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            return await run_in_threadpool(take, path, reading)

    @routes.get("/{review}")
    def queue(review: _Number, group_by: _GroupBy = None) -> Response:
        """What the model in use suggests for every row, column by column, and the panel of every code."""
        served, found = serving.current, find(review)
        model = suggestions(served)
        group_by = group_by or model.groupings[0]
        panels = {"group_by": group_by, "groupings": model.groupings, "panels": served.classifier.panels(group_by)}
        rows = model.queue(found, group_by).to_dict(as_series=False)
        return _reply({**found._asdict(), "model_version": served.version, **panels, "rows": rows})

    @routes.delete("/{review}", status_code=204)
    def delete(review: _Number) -> None:
        """Erase an upload and its decisions."""
        database.delete(review)
        documents.cache_clear()
        suggestions.cache_clear()

    @routes.get("/{review}/rows/{row}")
    def show_row(review: _Number, row: _Number) -> Response:
        """One row, counted from 0: its text and cells, and the answer with its levels, alternatives and words."""
        served = serving.current
        return _reply({"model_version": served.version, **suggestions(served).row(find(review, row), row)})

    @routes.put("/{review}/rows/{row}")
    def decide(review: _Number, row: _Number, decision: Decision) -> Response:
        """Store a person's decision, and give the step that undoes it. It is 409 if the row has changed meanwhile."""
        served, found = serving.current, find(review, row)
        choice = row, decision.code, names_of(decision.code, served.classifier.taxonomy_)
        author = Author("person", decision.reviewer, served.version)
        return _reply({"step": database.decide(found.id, choice, decision.revision, author)})

    @routes.get("/{review}/decisions")
    def list_decisions(review: _Number, since: _Number = 0) -> Response:
        """The latest decision of each row that has changed after the revision `since`."""
        return _reply({"model_version": serving.current.version, "decisions": database.decisions(review, since)})

    @routes.post("/{review}/acceptances")
    def accept(review: _Number, asked: Acceptance) -> Response:
        """Accept the model's whole answer for each open row in which it meets a precision."""
        served = serving.current
        choices, note = suggestions(served).trusted(find(review), asked.precision, asked.disputed)
        author = None if asked.preview else Author("model", asked.reviewer, served.version, asked.precision)
        step, n_rows = database.decide_open(review, choices, author)
        return _reply({"step": step, "n_rows": n_rows, "note": note})

    @routes.delete("/{review}/steps/{step}")
    def undo(review: _Number, step: _Number) -> Response:
        """Take back a decision or an acceptance, except in rows that have been decided again."""
        return _reply({"n_rows": database.undo(review, step)})

    @routes.get("/{review}/export", response_class=Response)
    def export(
        review: _Number, format: Literal["xlsx", "csv", "tsv", "parquet", "jsonl"] = "xlsx", group_by: _GroupBy = None
    ) -> Response:
        """The uploaded sheet with the final codes, and who chose each."""
        model, found = suggestions(serving.current), find(review)
        group_by = group_by or model.groupings[0]
        suggested, panels = model.queue(found, group_by), model.classifier.panels(group_by)
        table = sheets.exported(documents(found), database.decisions(review), suggested, panels)
        name = f"{PurePosixPath(found.name.removesuffix('.gz')).stem.removesuffix('-reviewed')}-reviewed.{format}"
        with database.scratch() as folder, sheets.in_plain_words(path := folder / f"export.{format}", name):
            write_answers(table, path)
            disposition = {"content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
            return Response(path.read_bytes(), headers=disposition, media_type="application/octet-stream")

    return routes


async def _with_statuses() -> AsyncIterator[None]:
    try:
        yield
    except (MissingError, ConflictError, StorageError) as error:
        raise HTTPException(_STATUSES[type(error)], str(error)) from None


def _reply(content: dict[str, Any], status: int = 200) -> Response:
    """Past FastAPI's encoder, which would take seconds over a long queue."""
    return Response(json.dumps(content, ensure_ascii=False), status, media_type="application/json")

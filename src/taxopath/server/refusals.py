"""Every error as `{"error": message}`. FastAPI's own replies would send the documents back."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from taxopath.errors import TaxopathError, listed


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, since a message may quote a name that holds a lone surrogate.
    return Response(json.dumps({"error": message}), status, headers, "application/json")


async def _bad_input(request: Request, error: TaxopathError) -> Response:
    return refusal(422, str(error))


async def _http_error(request: Request, error: HTTPException) -> Response:
    usual = {
        "Not Found": "There is nothing at this address. /docs lists what there is.",
        "Method Not Allowed": f"This address does not take {request.method}. /docs lists what it takes.",
        "There was an error parsing the body": "The body cannot be read. Send JSON in UTF-8, without deep nesting.",
    }
    return refusal(error.status_code, usual.get(str(error.detail), error.detail), error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    problems = error.errors()
    if problems[0]["type"] == "json_invalid":
        reason, place = problems[0]["ctx"]["error"].removesuffix(" at"), problems[0]["loc"][1] + 1
        return refusal(400, f"The body is not JSON: {reason} at character {place}.")
    if isinstance(error.body, bytes):
        return refusal(415, "Send JSON, with the header Content-Type: application/json.")
    return refusal(422, f"{listed(dict.fromkeys(map(_problem, problems)), 3)}. /docs says what to send.")


def _problem(problem: dict[str, Any]) -> str:
    """An unknown key is only quoted if it looks like a name, as it may be a document put in the wrong place."""
    steps = [str(step) for step in problem["loc"][1:]]
    place = ".".join(step if step.isascii() and len(step) <= 30 and " " not in step else "…" for step in steps)
    subject = f'"{place}"' if place else "The body"
    match problem["type"]:
        case "extra_forbidden":
            return f"{subject} is not an option"
        case "missing":
            return f"{subject} is missing"
        case "model_attributes_type":
            return f"{subject} should be a JSON object"
        case _:
            return f"{subject} {problem['msg'].removeprefix('Input ')}"


HANDLERS: dict[Any, Any] = {TaxopathError: _bad_input, HTTPException: _http_error, RequestValidationError: _invalid}

"""The web application: the routes, behind the guard."""

import mimetypes
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from taxopath import __version__
from taxopath.server import api, review, schemas
from taxopath.server.guard import MAX_REQUEST_MB, MAX_UPLOAD_MB, Guard
from taxopath.server.models import Serving
from taxopath.server.refusals import HANDLERS

_REFERENCE = Path(__file__).with_name("reference")


def create_app(serving: Serving, database: Path, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="Taxopath",
        version=__version__,
        description=(
            f"Files documents under a taxonomy. A request may hold {MAX_REQUEST_MB} MB, and a file for review "
            f"{MAX_UPLOAD_MB} MB. If the server has an access token, send the header Authorization: Bearer TOKEN."
        ),
        responses={"4XX": {"model": schemas.Refusal, "description": "The request is refused."}},
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # it describes; the guard checks
        exception_handlers=HANDLERS,
        # FastAPI's own pages load their scripts from other hosts, and its telemetry records what was sent.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, token=token)
    app.include_router(api.router(serving))
    app.include_router(review.router(serving, database))
    app.add_route("/docs", lambda request: FileResponse(_REFERENCE / "index.html"), include_in_schema=False)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry often says otherwise
    app.mount("/reference", StaticFiles(directory=_REFERENCE))
    return app

"""The REST service's routes."""

import json
import re
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from taxopath import TaxopathError
from taxopath.server import schemas
from taxopath.server.models import Serving

#: The last sentence of a message, where it names an option for reading files.
_FILE_REMEDY = re.compile(r"(?<=\. )[A-Z][\w ,]* --(field|id-column|hint-column) .*")


def router(serving: Serving) -> APIRouter:
    routes = APIRouter(prefix="/v1")

    @routes.post("/classify", response_model=schemas.Answers)
    def classify(question: schemas.Question) -> Response:
        """Give each document its code, with the options and columns of taxopath predict."""
        served, options = serving.current, {name: getattr(question, name) for name in question.model_fields_set}
        _check_size(question.documents)
        try:
            answers = served.classifier.classify(hints=options.pop("hint", None), **options)
        except TaxopathError as error:
            remedy = "Use the keys id and hint, and the fields that /v1/model lists."
            raise TaxopathError(_FILE_REMEDY.sub(remedy, str(error))) from None
        # Polars writes the rows, so none becomes a Python object.
        return _reply(f'{{"model_version":"{served.version}","answers":{answers.write_json()}}}')

    @routes.get("/taxonomy", response_model=schemas.Taxonomy)
    def taxonomy() -> Response:
        """Every node of the model's code list."""
        served = serving.current
        return _reply(json.dumps({"model_version": served.version, **served.classifier.taxonomy_.describe()}))

    @routes.get("/model", response_model=schemas.Facts)
    def model() -> dict[str, Any]:
        """What the model holds, and how it did on held-aside rows."""
        served = serving.current
        return {**served.classifier.describe(), "model_name": served.name, "model_version": served.version}

    @routes.get("/health")
    async def health() -> schemas.Health:
        """Which model is in use, and whether a newer one failed to load. It is 200 as long as a model answers."""
        error, served = serving.error, serving.current
        status = "stale" if error else "ok"
        return schemas.Health(status=status, model_name=served.name, model_version=served.version, reload_error=error)

    return routes


def _check_size(documents: list[Any]) -> None:
    """A small body can still ask for a vast table."""
    if len(documents) > schemas.MAX_DOCUMENTS:
        raise HTTPException(
            413, f"There are more than the limit of {schemas.MAX_DOCUMENTS:,} documents. Send them in parts."
        )
    if len({key for document in documents if isinstance(document, dict) for key in document}) > schemas.MAX_KEYS:
        raise HTTPException(
            413, f"The documents have more than the limit of {schemas.MAX_KEYS} different keys. Send fewer."
        )


def _reply(content: str) -> Response:
    return Response(content, media_type="application/json")

"""What the REST service takes and gives, as the OpenAPI description states it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

MAX_DOCUMENTS = 10_000
MAX_KEYS = 200

_Version = Annotated[str, Field(description="A checksum of the model that gave this reply.")]
_Chance = Annotated[float | None, Field(ge=0, le=1)]
# The library reads documents and codes as it does for any caller, so these are described here but not checked twice.
_Document = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "string"}]})]
_Name = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "integer"}, {"type": "null"}]})]


class Question(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={
            "examples": [{"documents": [{"id": "P-1", "title": "Melting ice sheets and sea level"}], "top_k": 2}]
        },
    )

    documents: list[_Document] = Field(
        description=f"Up to {MAX_DOCUMENTS:,} texts, or objects with the model's fields (such as title and abstract) "
        "and perhaps id and hint."
    )
    hint: str | None = Field(None, description="Answer at or below this node, for documents with no hint of their own.")
    top_k: int = Field(1, description="Give the best N codes.")
    precision: float | None = Field(None, description="Answer only as deep as is right this often, such as 0.9.")
    shorten: bool = Field(True, description="With false, an answer under a precision is whole or empty.")
    explain: bool = Field(False, description="Add the words that led to the answer.")
    check: str | None = Field(None, description="The documents' key that holds a code to check.")
    group_by: _Name = Field(None, description="Add panels: a level of the tree, or a column of the code list.")
    levels: bool = Field(False, description="Add the confidence on each level of the path.")


class Words(BaseModel):
    field: str
    start: int = Field(description="In characters (Unicode code points), from 0.")
    end: int
    text: str
    weight: float


class Level(BaseModel):
    code: str
    name: str
    confidence: _Chance
    given: bool = Field(description="Whether the hint gave this level.")


def _when(option: str, meaning: str = "") -> Any:
    """A column that is absent without its option."""
    return Field(None, description=f"With {option}{': ' * bool(meaning)}{meaning}.")


class Answer(BaseModel):
    """The columns of taxopath predict. With top_k, also predicted_2, predicted_name_2, confidence_2 and so on."""

    model_config = ConfigDict(
        json_schema_extra={
            "patternProperties": {
                r"^predicted(_name)?_\d+$": {"type": "string"},
                r"^confidence_\d+$": {"type": ["number", "null"]},
            }
        },
        extra="forbid",
    )

    id: str = Field(description="The document's own, or its number from 1.")
    title: str
    predicted: str = Field(description='The code, or several joined by "; ". Empty for no answer.')
    predicted_name: str
    predicted_path: str
    confidence: _Chance = Field(description="The chance that the first code is one of the document's own.")
    note: str = Field(description="Why the answer is empty or cut short, or which fields were not read in full.")
    given: str = _when("hints", "the hint's code")
    checked: str = _when("check", "the code that was checked")
    checked_probability: _Chance = _when("check")
    parts_at_level: int | None = _when("check", "the level at which the model parts from the code")
    verdict: str = _when("check", "agrees, too general, other branch or unknown code")
    panel: str = _when("group_by", "the likeliest panel")
    panel_name: str = _when("group_by")
    panel_probability: _Chance = _when("group_by")
    panel_2: str = _when("group_by", "the runner-up")
    panel_name_2: str = _when("group_by")
    panel_probability_2: _Chance = _when("group_by")
    words: str = _when("explain", "the words, for reading")
    explanation: list[Words] = _when("explain", "the words and their places, heaviest first")
    levels: list[Level] = _when("levels", "the first code's path from the top down")


class Answers(BaseModel):
    model_version: _Version
    answers: list[Answer] = Field(description="One for each document, in order.")


class Node(BaseModel):
    model_config = ConfigDict(extra="allow")

    code: str
    name: str
    level: int = Field(description="From 1 at the top.")
    parents: list[str]
    description: str
    aliases: list[str]


class Taxonomy(BaseModel):
    model_config = ConfigDict(extra="allow")

    model_version: _Version
    n_nodes: int
    nodes: list[Node]


class Facts(BaseModel):
    """All that taxopath inspect --json prints, of which these are a few."""

    model_config = ConfigDict(extra="allow")

    model_name: str = Field(description="The name of its folder.")
    model_version: _Version
    method: str
    fields: list[str] = Field(description="The keys of a document that it reads.")


class Health(BaseModel):
    status: str = Field(
        description='"ok", or "stale" while the model in the folder is unfit and an earlier one serves.'
    )
    model_name: str
    model_version: _Version
    reload_error: str | None = Field(description="What is wrong with the model in the folder.")


class Refusal(BaseModel):
    error: str = Field(description="The cause, its place and the remedy. It never quotes a document's text.")

"""The JSON that each address of the API takes. An unknown key is refused, so that no misspelling passes in silence."""

from typing import Annotated, Any

from msgspec import Meta, Struct

MOST_GENERATED = 1024  # tokens
MOST_EDITS = 64
LARGEST_FACTOR = 1000
ROWS_ON_A_PAGE = 25

TokenId = Annotated[int, Meta(ge=0, lt=1 << 31)]
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]


class Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class SourceEdit(Request, kw_only=True):
    source: str
    factor: Annotated[float, Meta(ge=-LARGEST_FACTOR, le=LARGEST_FACTOR)] = 0


Edits = Annotated[list[SourceEdit], Meta(max_length=MOST_EDITS)]


class TextRequest(Request, kw_only=True):
    """A text to explain. `prompt` is a string, a list of ids or a list of messages."""

    prompt: str | list[TokenId | dict[str, Any]]
    generate: Annotated[int, Meta(ge=0, le=MOST_GENERATED)] = 0
    continuation: list[TokenId] = []
    edits: Edits = []


class DecisionRequest(Request, kw_only=True):
    """One decision: the one that follows `ids`, which hold any BOS."""

    ids: list[TokenId]
    edits: Edits = []


class PythonRequest(TextRequest, kw_only=True):
    at: Count = 0  # the decision that is selected


class RowsRequest(Request, kw_only=True):
    collection: str
    bins: dict[str, list[str]] = {}  # for a chart's column, the labels of the bins to keep
    token: str = ""  # the model's token, whatever the spaces around it
    document: str = ""  # a part of the document's name
    sort: str = ""  # a column, with a minus before it for the highest first; by default, reading order
    offset: Count = 0

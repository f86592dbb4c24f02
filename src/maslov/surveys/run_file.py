"""`run.json`, which says what a survey is a survey of. It is written once, before the first shard."""

from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from maslov.core.json_files import Count
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.options import SurveyOptions

FORMAT_VERSION = 2


class SurveyedModel(TypedDict):
    """The part of `Model.describe()` that is read back. The file holds all of it."""

    name: str
    commit: str | None
    fingerprint: str
    layers: Count
    heads: Count
    # Surveys by the native engine may lack these.
    heads_by_layer: NotRequired[list[Count]]
    engine: NotRequired[str]
    level: NotRequired[str]
    level_reason: NotRequired[str | None]


@dataclass(frozen=True)
class TextCounts:
    """The text that a survey or an audit read."""

    tokens: Count
    documents: Count
    empty_documents: Count
    one_token_documents: Count
    fingerprint: str  # of the token ids; it ignores the files' names


@dataclass(frozen=True)
class SurveyedText(TextCounts):
    """With what only a survey records of it."""

    short_documents: Count  # shorter than the window
    field: str  # where a row had its text


@dataclass(frozen=True)
class RunFile:
    """The whole file, with its keys in order."""

    format: str
    format_version: int
    maslov: str  # the version that wrote it
    model: SurveyedModel
    tokenizer_fingerprint: str
    store: StoreInfo | None
    convention: str
    options: SurveyOptions
    text: SurveyedText
    bos: tuple[Count, ...]  # the ids that go before each text
    decisions: Count  # in the finished survey
    shard_size: Annotated[int, Meta(ge=1)]

"""What a survey is a survey of."""

from dataclasses import dataclass
from pathlib import Path

from maslov.model.model import Model
from maslov.retrieval.store import Store
from maslov.surveys.options import SurveyOptions


@dataclass(frozen=True)
class SurveyInputs:
    """All that decides a survey's rows. A new folder records them, and an existing one must match them."""

    model: Model
    store: Store | None
    paths: list[Path]  # the text files, in reading order
    field: str  # where a row of JSON Lines or Parquet has its text
    options: SurveyOptions

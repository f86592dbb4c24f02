"""What a survey is a survey of."""

from dataclasses import dataclass

from maslov.model.model import Model
from maslov.retrieval.store import Store
from maslov.surveys.options import SurveyOptions
from maslov.text.files import TextFiles


@dataclass(frozen=True)
class SurveyInputs:
    """All that decides a survey's rows. A new folder records them, and an existing one must match them."""

    model: Model
    store: Store | None
    files: TextFiles
    options: SurveyOptions

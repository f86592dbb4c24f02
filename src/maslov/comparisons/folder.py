"""A comparison's folder. It is laid out as a survey's of model A, and `run.json` also describes model B."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from maslov.comparisons.comparer import ComparedRow, shared_blocks
from maslov.core.arrow_tables import schema_of
from maslov.core.json_files import typed
from maslov.model.model import Model
from maslov.surveys.folder import SurveyFolder
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.new_folder import write_folder
from maslov.surveys.options import SurveyOptions
from maslov.surveys.resume import cannot_go_on, first_difference, model_difference
from maslov.surveys.run_file import SurveyedModel

KIND = "comparison"
FORMAT_VERSION = 1
SCHEMA = schema_of(ComparedRow)


@dataclass(frozen=True)
class SecondModel:
    """The keys of `run.json` that a survey's lacks."""

    model_b: SurveyedModel
    blocks: tuple[str, ...]  # in the order of the column `block_changes`


class ComparisonFolder(SurveyFolder):
    _kind = KIND
    _format_version = FORMAT_VERSION

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.second = typed(self.run, SecondModel, path)
        self.scratch: object = None  # keeps a temporary comparison's folder alive

    @staticmethod
    def _schema_for(options: SurveyOptions) -> pa.Schema:
        return SCHEMA


def create_folder(path: Path, inputs: SurveyInputs, b: Model, shard_size: int, progress: bool) -> ComparisonFolder:
    own_fields = {
        "format": f"maslov-{KIND}",
        "format_version": FORMAT_VERSION,
        "model_b": b.describe(),
        "blocks": shared_blocks(inputs.model, b),
    }
    write_folder(path, inputs, shard_size, progress, KIND, SCHEMA, own_fields)
    return ComparisonFolder(path)


def check_same_comparison(folder: ComparisonFolder, inputs: SurveyInputs, b: Model, progress: bool) -> None:
    """The device and the number of workers may change. Nothing that decides the rows may."""
    saved = folder.run_file
    difference = model_difference(folder.second.model_b, saved.tokenizer_fingerprint, b.tokenizer.bos, b)
    difference = difference or first_difference(saved, inputs, progress)
    if difference is not None:
        raise cannot_go_on(folder.path, "a comparison", difference)

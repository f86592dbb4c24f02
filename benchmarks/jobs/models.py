"""The facts about a model that ratios are counted in."""

from pathlib import Path

import maslov
from jobs.timing import Answer
from maslov.checkpoints.checkpoint import Checkpoint


def load(model: str) -> Answer:
    """The bytes of its weights as float32, and the multiplications by its matrices for one token."""
    loaded = maslov.load(model)
    return {"weight_bytes": 4 * loaded.parameters, "multiplications": loaded.spec.products}


def file_size(model: str) -> Answer:
    files = Checkpoint.find(model, revision=None).weight_files()
    return {"bytes": sum(file.stat().st_size for file in files)}


def tokenise(model: str, file: str) -> Answer:
    return {"ids": maslov.load_tokenizer(model).encode(Path(file).read_text(encoding="utf-8"))}

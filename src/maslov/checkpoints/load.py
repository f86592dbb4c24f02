"""`load` and `convert`: a model from a hub id, a folder, a bundle or a live `transformers` model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maslov.checkpoints.bundle import BUNDLE, read_bundle, write_bundle
from maslov.checkpoints.checkpoint import Checkpoint, live_config, live_tokenizer
from maslov.checkpoints.families import layout_for
from maslov.checkpoints.memory import require_room
from maslov.checkpoints.tensors import torch_tensors
from maslov.checkpoints.translate import own_names, translate
from maslov.core import defaults
from maslov.core.backend import backend_for
from maslov.core.errors import InputError
from maslov.core.flat_folder import BLOB, MANIFEST
from maslov.core.input_files import PathLike
from maslov.fieldrun.bundle import read_fieldrun_bundle, stem_of
from maslov.model.model import Model, Provenance
from maslov.text.tokenizer import Tokenizer


def load(
    model: Any = defaults.MODEL, tokenizer: Any = None, *, revision: str | None = None, device: str = "cpu"
) -> Model:
    """Load a hub id, a checkpoint folder, a bundle of maslov's or fieldrun's, or a live `transformers` model with
    its `tokenizer`."""
    backend = backend_for(device)
    if not isinstance(model, str | os.PathLike):
        layout, tensors = layout_for(live_config(model)), torch_tensors(model.state_dict())
        name = getattr(model, "name_or_path", "") or type(model).__name__
        require_room(name, layout.spec, layout.tied)
        provenance = Provenance(name, weight_names=own_names(layout, tensors))
        vocabulary = live_tokenizer(tokenizer, layout.spec.vocabulary)
        return Model(layout.spec, translate(layout, tensors), vocabulary, provenance, backend)
    if tokenizer is not None:
        raise InputError("a named model brings its own tokenizer; pass one only with a live model")
    name = os.fspath(model)
    if _is_bundle(name, revision):
        return Model(*read_bundle(name), backend)
    if stem := stem_of(name):
        layout, tensors, vocabulary = read_fieldrun_bundle(stem)
        require_room(name, layout.spec, layout.tied)
        provenance = Provenance(name, str(Path(stem).absolute()), weight_names=own_names(layout, tensors))
        return Model(layout.spec, translate(layout, tensors), vocabulary, provenance, backend)
    checkpoint = Checkpoint.find(name, revision)
    layout = layout_for(checkpoint.config())  # these two refuse before any weights are downloaded
    require_room(name, layout.spec, layout.tied)
    vocabulary = checkpoint.tokenizer(layout.spec.vocabulary)
    location = checkpoint.repo or str(checkpoint.folder.resolve())
    tensors = checkpoint.tensors()
    provenance = Provenance(name, location, location, checkpoint.commit, weight_names=own_names(layout, tensors))
    return Model(layout.spec, translate(layout, tensors), vocabulary, provenance, backend)


def load_tokenizer(model: PathLike = defaults.MODEL, *, revision: str | None = None) -> Tokenizer:
    """A model's tokenizer, without fetching or reading its weights. Enough for `Store.build`."""
    name = os.fspath(model)
    if _is_bundle(name, revision):
        return read_bundle(name)[2]
    if stem := stem_of(name):
        return read_fieldrun_bundle(stem)[2]
    checkpoint = Checkpoint.find(name, revision)
    return checkpoint.tokenizer(layout_for(checkpoint.config()).spec.vocabulary)


def _is_bundle(name: str, revision: str | None) -> bool:
    if not name:
        raise InputError("the model's name is empty; give a hub id, a folder or a bundle")
    folder = Path(name).expanduser()
    if revision is not None and folder.is_dir():
        raise InputError(f"{name} is a folder, which has no revisions; leave out --revision")
    return not (folder / "config.json").exists() and any((folder / file).exists() for file in (MANIFEST, BLOB))


@dataclass(frozen=True)
class Conversion:
    model: str
    path: Path
    parameters: int
    bytes: int

    def to_json(self) -> dict[str, Any]:
        return {"model": self.model, "path": str(self.path), "parameters": self.parameters, "bytes": self.bytes}


def convert(model: Model | PathLike, out: PathLike, *, revision: str | None = None) -> Conversion:
    """Write `model` as a bundle, which `load` then opens at once and offline."""
    path = Path(out)
    BUNDLE.check_destination(path)
    loaded = model if isinstance(model, Model) else load(model, revision=revision)
    write_bundle(loaded, path)
    return Conversion(loaded.name, path, loaded.parameters, (path / BLOB).stat().st_size)

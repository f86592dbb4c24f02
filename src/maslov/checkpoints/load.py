"""`load`: a model from a hub id, a folder, a bundle, a GGUF file, an adapter or a live `transformers` model."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from maslov.checkpoints.adapters.adapter import Adapter, read_adapter
from maslov.checkpoints.adapters.apply import with_adapter
from maslov.checkpoints.adapters.live import MERGE_IT, base_state, has_adapter, live_adapter, refuse_learned_prompts
from maslov.checkpoints.adapters.pairing import base_and_adapter
from maslov.checkpoints.adapters.tokenizer import adapted_rows, adapted_tokenizer
from maslov.checkpoints.bundle import read_bundle
from maslov.checkpoints.checkpoint import Checkpoint
from maslov.checkpoints.engines import native_layout, require_engine, require_native_allowed
from maslov.checkpoints.fieldrun_layout import fieldrun_layout
from maslov.checkpoints.gguf.names import names_gguf
from maslov.checkpoints.live_model import live_config, live_tokenizer
from maslov.checkpoints.memory import Size, bytes_a_weight, keeps_stored, parameters_of, require_float32_room
from maslov.checkpoints.tensors import torch_tensors
from maslov.checkpoints.translate import original_names, translate
from maslov.core import defaults
from maslov.core.backend import Backend, backend_for
from maslov.core.errors import InputError, argument, require_choice
from maslov.core.flat_folder import BLOB, MANIFEST
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.fieldrun.bundle import read_fieldrun_bundle, stem_of
from maslov.model.model import Model, Provenance
from maslov.text.tokenizer import Tokenizer

log = logging.getLogger("maslov")


class LoadOptions(TypedDict, total=False):
    """The further keywords of `load`, which functions that take a model's name pass on to it."""

    engine: str
    weights: str
    adapter: PathLike | None


@warns_of_idle("load")
def load(
    model: Any = defaults.MODEL,
    tokenizer: Any = None,
    *,
    revision: str | None = None,
    device: str = "cpu",
    engine: str = "auto",
    weights: str = "auto",
    adapter: PathLike | None = None,
) -> Model:
    """Load a language model. Its arithmetic is float32, however its weights are held.

    Args:
        model: A Hugging Face hub id, a checkpoint folder, a bundle of maslov's or of fieldrun's, or a live
            `transformers` model. The native engine copies its weights, and the other uses it where it lies.
            It may also be a GGUF file, or a LoRA adapter that names its base.
        tokenizer: The tokenizer of a live model. Without one, that model reads only ids. A model that is given by
            name brings its own.
        revision: The branch, tag or commit of a model on the hub.
        device: Where to compute. "cpu" uses NumPy; "cuda", "cuda:N", "mps" and "torch-cpu" use PyTorch.
        engine: What runs the model. "native" is maslov's own kernel, and "transformers" is that library under hooks.
            "auto" takes the kernel where it has the model's family and all its settings.
        weights: How the weights are held. "float32" widens them all now. "stored" leaves them mapped from their file
            in their own type, and widens a piece at a time. "auto" takes float32 where that fits in memory.
        adapter: A LoRA adapter to put on the model: a folder that peft saved, or a hub id, which may end in @REVISION.

    Returns:
        The model, ready for `explain`, `survey` and the rest.

    Example:
        >>> model = maslov.load("EleutherAI/pythia-70m", revision="step3000")
    """
    require_engine(engine)
    require_choice("weights", weights, defaults.WEIGHTS)
    open_one = partial(_open, tokenizer=tokenizer, backend=backend_for(device), engine=engine, weights=weights)
    base, found = base_and_adapter(model, revision, adapter, open_one)
    if found is None:
        return base
    return with_adapter(base, found, name=found.name if adapter is None else f"{base.name} + {found.name}")


def _open(
    model: Any, revision: str | None, tokenizer: Any, backend: Backend, engine: str, weights: str
) -> Model | Adapter:
    if not isinstance(model, str | os.PathLike):
        return _load_live(model, tokenizer, backend, engine, weights)
    if tokenizer is not None:
        raise InputError("a named model brings its own tokenizer; pass one only with a live model")

    name = os.fspath(model)
    _check_name(name, revision)
    if _is_bundle(name):
        require_native_allowed(name, "a bundle", engine)
        bundle = read_bundle(name)  # it is stored as float32 and mapped, which answers every choice of `weights`
        return Model(bundle.spec, bundle.arrays, bundle.tokenizer, bundle.provenance, backend)
    if names_gguf(name):
        from maslov.checkpoints.gguf.reader import load_gguf

        require_native_allowed(name, "a GGUF file", engine)
        return load_gguf(name, revision, backend, weights)
    fieldrun_stem = stem_of(name)
    if fieldrun_stem:
        require_native_allowed(name, "a bundle", engine)
        return _load_fieldrun_bundle(name, fieldrun_stem, backend, weights)
    return _load_checkpoint(name, revision, backend, engine, weights)


def load_tokenizer(
    model: PathLike = defaults.MODEL, *, revision: str | None = None, adapter: PathLike | None = None
) -> Tokenizer:
    """Load a model's tokenizer, without fetching or reading its weights. That is enough for `Store.build`.

    Args:
        model: A Hugging Face hub id, a checkpoint folder, a bundle, a GGUF file, or an adapter that names its base.
        revision: The branch, tag or commit of a model on the hub.
        adapter: A LoRA adapter on the model, which may bring a tokenizer of its own.

    Returns:
        The tokenizer that `load` would give the model.

    Example:
        >>> maslov.load_tokenizer("gpt2").encode("The cat")
        [464, 3797]
    """
    return tokenizer_under("auto", model, revision, adapter)


def tokenizer_under(engine: str, model: PathLike, revision: str | None, adapter: PathLike | None) -> Tokenizer:
    """`load_tokenizer`, which also refuses a checkpoint that this engine does not run."""
    base, found = base_and_adapter(model, revision, adapter, partial(_open_tokenizer, engine=engine))
    return base if found is None else adapted_tokenizer(base, found, adapted_rows(base, found))


def _open_tokenizer(model: PathLike, revision: str | None, engine: str) -> Tokenizer | Adapter:
    name = os.fspath(model)
    _check_name(name, revision)
    if _is_bundle(name):
        return read_bundle(name).tokenizer
    if names_gguf(name):
        from maslov.checkpoints.gguf.reader import load_gguf_tokenizer

        return load_gguf_tokenizer(name, revision)
    fieldrun_stem = stem_of(name)
    if fieldrun_stem:
        return read_fieldrun_bundle(fieldrun_stem).tokenizer
    checkpoint = Checkpoint.find(name, revision)
    if checkpoint.is_adapter:
        return read_adapter(name, checkpoint)
    layout = native_layout(checkpoint.config(), engine)
    if layout is None:
        from maslov.checkpoints.for_transformers import hooked_tokenizer

        return hooked_tokenizer(checkpoint)
    return checkpoint.tokenizer(layout.spec.vocabulary)


def _check_name(name: str, revision: str | None) -> None:
    if not name:
        raise InputError("the model's name is empty; give a hub id, a folder or a bundle")
    if revision is not None and stem_of(name):
        log.warning("%s has no effect on a fieldrun bundle.", argument("revision"))
    if revision is not None and Path(name).expanduser().is_dir():
        raise InputError(f"{name} is a folder, which has no revisions; leave out {argument('revision')}")


def _is_bundle(name: str) -> bool:
    """One of a bundle's two files is enough, so that a damaged bundle is reported as one."""
    folder = Path(name).expanduser()
    if (folder / "config.json").exists():
        return False
    return (folder / MANIFEST).exists() or (folder / BLOB).exists()


def _load_checkpoint(name: str, revision: str | None, backend: Backend, engine: str, weights: str) -> Model | Adapter:
    checkpoint = Checkpoint.find(name, revision)
    if checkpoint.is_adapter:
        return read_adapter(name, checkpoint)
    # A model that is not supported, or is too large, is refused before any weights are downloaded.
    layout = native_layout(checkpoint.config(), engine)
    if layout is None:
        from maslov.checkpoints.for_transformers import hooked_checkpoint

        return hooked_checkpoint(name, checkpoint, backend, weights)
    parameters = parameters_of(layout.spec, layout.tied)
    size = Size(parameters, stored_bytes=parameters * bytes_a_weight(checkpoint.config()))
    as_stored = keeps_stored(name, weights, size, backend.device)
    tokenizer = checkpoint.tokenizer(layout.spec.vocabulary)
    tensors = checkpoint.tensors(as_stored)
    provenance = Provenance(
        name=name,
        location=checkpoint.location,
        checkpoint=checkpoint.location,
        commit=checkpoint.commit,
        weight_names=original_names(layout, tensors),
    )
    return Model(layout.spec, translate(layout, tensors, as_stored), tokenizer, provenance, backend)


def _load_live(live_model: Any, its_tokenizer: Any, backend: Backend, engine: str, weights: str) -> Model:
    layout = native_layout(live_config(live_model), engine)
    refuse_learned_prompts(live_model)
    name = getattr(live_model, "name_or_path", "") or type(live_model).__name__
    if layout is None:
        from maslov.checkpoints.for_transformers import hooked_live

        hooked = hooked_live(name, live_model, its_tokenizer, backend, weights)
        if hooked.level != "circuit" and has_adapter(live_model):
            log.warning("An adapter that is not merged can hide heads and neurons. To see them, %s.", MERGE_IT)
        return hooked
    stored_bytes = sum(weight.nbytes for weight in live_model.parameters())
    size = Size(parameters_of(layout.spec, layout.tied), stored_bytes, can_be_mapped=False)
    as_stored = keeps_stored(name, weights, size, backend.device)
    tokenizer = live_tokenizer(its_tokenizer, layout.spec.vocabulary)
    adapter = live_adapter(live_model) if has_adapter(live_model) else None
    tensors = torch_tensors(live_model.state_dict() if adapter is None else base_state(live_model), as_stored)
    provenance = Provenance(name=name, weight_names=original_names(layout, tensors))
    base = Model(layout.spec, translate(layout, tensors, as_stored), tokenizer, provenance, backend)
    return base if adapter is None else with_adapter(base, adapter, name=f"{name} + {adapter.name}")


def _load_fieldrun_bundle(name: str, stem: str, backend: Backend, weights: str) -> Model:
    if weights == "stored":
        raise InputError(
            f"{name} is a fieldrun bundle, which is read only as float32; leave out {argument('weights')}, "
            "or use the checkpoint that it was made from"
        )
    bundle = read_fieldrun_bundle(stem)
    layout = fieldrun_layout(bundle)
    parameters = parameters_of(layout.spec, layout.tied)
    require_float32_room(name, parameters, backend.device)
    provenance = Provenance(
        name=name,
        location=str(Path(stem).absolute()),
        weight_names=original_names(layout, bundle.tensors),
    )
    return Model(layout.spec, translate(layout, bundle.tensors), bundle.tokenizer, provenance, backend)

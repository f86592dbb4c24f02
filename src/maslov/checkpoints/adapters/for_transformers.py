"""An adapter's changes, made to a model that `transformers` runs. peft is not needed.

The changes are merged, so that each module stays one linear map, and the model splits as finely as its base does.
"""

from typing import Any, cast

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.changes import Base, Change, Changes, Misfit, read_changes, whole_embedding
from maslov.checkpoints.adapters.low_rank import merge
from maslov.checkpoints.adapters.tensor_names import bare
from maslov.checkpoints.adapters.tokenizer import adapted_tokenizer
from maslov.checkpoints.for_transformers import quietly
from maslov.checkpoints.memory import free_bytes
from maslov.core.errors import InputError, argument
from maslov.model.hooked.model import HookedModel, hooked_engine
from maslov.model.model import Model, Provenance


def adapt_in_place(base: Model, adapter: Adapter) -> Changes:
    if base.provenance.location is None:
        raise InputError(
            f"the transformers engine never changes a live model; leave out {argument('adapter')}, "
            "and put the adapter on with peft"
        )
    root = cast(HookedModel, base).root
    places = _places(root)
    embedding = root.get_input_embeddings()
    head = root.get_output_embeddings()
    weight_of = {module: name for name, (module, attribute) in places.items() if attribute == "weight"}
    is_tied = head is not None and head.weight is embedding.weight
    names = Base(base.name, list(places), weight_of[embedding], weight_of.get(head, ""), is_tied)
    changes = read_changes(adapter, names)
    _require_room(adapter, [getattr(*places[name]) for name in changes])

    new_embedding = whole_embedding(changes, names)  # [vocabulary, width]
    if new_embedding is not None and new_embedding.shape[1:] == embedding.weight.shape[1:]:
        with quietly(), torch.random.fork_rng():  # the new rows are random until they are replaced
            root.resize_token_embeddings(len(new_embedding), mean_resizing=False)
        places = _places(root)

    for name, change in changes.items():
        module, attribute = places[name]
        try:
            values = _changed(module, attribute, change)
        except Misfit as misfit:
            raise adapter.does_not_fit(base.name, str(misfit)) from None
        # A new parameter, so that one that was tied to the old one keeps its values.
        parameter = torch.from_numpy(values).to(embedding.weight.device)
        setattr(module, attribute, torch.nn.Parameter(parameter, requires_grad=False))
    return changes


def rehooked(base: Model, adapter: Adapter, provenance: Provenance) -> Model:
    """The structure is found and proved again, on the changed weights."""
    root = cast(HookedModel, base).root
    with quietly():
        engine = hooked_engine(provenance.name, root, base.backend, base.spec.end_ids)
    tokenizer = adapted_tokenizer(base.tokenizer, adapter, engine.spec.vocabulary)
    return HookedModel(engine, root, tokenizer, provenance)


def _places(root: Any) -> dict[str, tuple[Any, str]]:
    """For each parameter's bare name, its module and its name there. A linear module may also be given a bias."""
    places = {}
    for module_name, module in root.named_modules():
        attributes = [attribute for attribute, _ in module.named_parameters(recurse=False)]
        if type(module) is torch.nn.Linear and module.bias is None:
            attributes.append("bias")
        for attribute in attributes:
            places[bare(f"{module_name}.{attribute}")] = (module, attribute)
    return places


def _require_room(adapter: Adapter, parameters: list[Any]) -> None:
    """A changed weight is float32, since a small change would be lost in half precision."""
    needed = sum(4 * one.numel() for one in parameters if one is not None and one.dtype != torch.float32)
    if needed > free_bytes():
        raise InputError(
            f"the weights that {adapter.name} changes need {needed / 1e9:,.1f} GB as float32, and "
            f"{free_bytes() / 1e9:,.1f} GB is free; merge it into its base with peft, and give that folder"
        )


def _changed(module: Any, attribute: str, change: Change) -> np.ndarray:
    """The parameter's new values."""
    old = getattr(module, attribute)
    values = np.zeros(module.out_features, np.float32) if old is None else old.float().cpu().numpy().copy()
    for tensor in (change.whole, change.added):
        if tensor is not None and tensor.shape != values.shape:
            raise Misfit(change.name, tensor.shape)
    if change.whole is not None:
        values[...] = change.whole
    change.put_token_rows(values)
    if change.added is not None:
        values += change.added
    if change.low_rank is None:
        return values

    # Some modules keep a matrix as [inputs, outputs].
    is_transposed = isinstance(module, Conv1D) or (values.ndim == 3 and getattr(module, "is_transposed", False))
    matrices = np.ascontiguousarray(values.swapaxes(-1, -2)) if is_transposed else values
    stacked = matrices.reshape(-1, matrices.shape[-1])  # [experts * outputs, inputs], and the same memory
    if stacked.shape != change.low_rank.shape:
        raise Misfit(change.name, change.low_rank.shape)
    merge(stacked, [change.low_rank])
    return np.ascontiguousarray(matrices.swapaxes(-1, -2)) if is_transposed else matrices

"""An adapter's changes, made to maslov's own weights.

An adapter names the parameters of a checkpoint, and a family's layout says which rows of which weight each one is. The
layout is made from the spec alone, so the base may as well be a bundle or a GGUF file.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maslov.checkpoints.adapters.adapted_weight import AdaptedWeight
from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.changes import Base, Change, Changes, Misfit, read_changes, whole_embedding
from maslov.checkpoints.adapters.low_rank import LowRank, merge
from maslov.checkpoints.adapters.tensor_names import HEAD
from maslov.checkpoints.families import layout_for
from maslov.checkpoints.families.layout import Arrange, Origin
from maslov.checkpoints.families.mixtures import experts_in_turn
from maslov.checkpoints.translate import part_shapes
from maslov.model.model import Model
from maslov.model.spec import Spec
from maslov.model.stored import StoredWeight, Weight
from maslov.model.weights import weight_shapes

SAME_NAMES_AS = {"granite": "llama"}  # a family that only GGUF files bring
# These arrange a checkpoint's tensor into the form that an adapter's factors have already.
SPARE_THE_FACTORS = (np.transpose, experts_in_turn)

Arrays = dict[str, Weight]  # maslov's weights, by name


@dataclass(frozen=True)
class Part:
    """The run of one weight's rows that a checkpoint's parameter makes."""

    parameter: str
    first_row: int
    shape: tuple[int, ...]
    arrange: Arrange

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.shape[0])


def adapted_weights(base: Model, adapter: Adapter) -> tuple[Spec, Arrays, Changes]:
    """The spec and the weights with the adapter in them. The base gives its weights up, so that none is held twice."""
    parts = _parts(base.spec)
    names = Base(
        name=base.name,
        parameters=list(dict.fromkeys(part.parameter for its_parts in parts.values() for part in its_parts)),
        embedding=parts["embed"][0].parameter,
        head=parts["unembed"][0].parameter,
        is_tied="unembed" not in base.arrays,
    )
    changes = read_changes(adapter, names)

    spec = base.spec
    new_embedding = whole_embedding(changes, names)  # [vocabulary, width]
    if new_embedding is not None and new_embedding.ndim == 2:
        spec = replace(spec, vocabulary=len(new_embedding))

    arrays: Arrays = base.arrays
    arrays.setdefault("unembed", arrays["embed"])  # an adapter may change one of a tied pair, and so untie them
    shapes = weight_shapes(spec)
    for weight, its_parts in _parts(spec).items():
        touched = [(part, changes[part.parameter]) for part in its_parts if part.parameter in changes]
        if not touched:
            continue
        try:
            arrays[weight] = _changed(arrays.get(weight), shapes[weight], touched)
        except Misfit as misfit:
            raise adapter.does_not_fit(base.name, str(misfit)) from None
    if names.is_tied and _are_same(arrays["embed"], arrays["unembed"]):
        del arrays["unembed"]
    return spec, arrays, changes


def _parts(spec: Spec) -> dict[str, list[Part]]:
    """For each weight that the model may have, its parts under each of the names that they are known by."""
    layout = layout_for(_config_with_same_names(spec))
    origins = [*layout.origins.items(), *layout.alternatives.items(), ("unembed", Origin((f"{HEAD}.weight",)))]
    shapes = weight_shapes(spec)
    parts: dict[str, list[Part]] = {}
    for weight, origin in origins:
        if weight.endswith(".bias"):
            continue  # an adapter may bring a bias that the base lacks, so every possible one is listed below
        first_row = 0
        for parameter, shape in zip(origin.names, part_shapes(spec, weight, shapes[weight], len(origin.names))):
            part = Part(parameter, first_row, shape, origin.arrange)
            if part not in parts.setdefault(weight, []):
                parts[weight].append(part)
            if f"{weight}.bias" in shapes:
                bias = replace(part, parameter=parameter.removesuffix("weight") + "bias", shape=shape[:1])
                parts.setdefault(f"{weight}.bias", []).append(bias)
            first_row += shape[0]
    return parts


def _config_with_same_names(spec: Spec) -> dict[str, Any]:
    """The few settings that decide what a checkpoint's parameters are called, and how they are arranged."""
    config: dict[str, Any] = {
        "model_type": SAME_NAMES_AS.get(spec.family, spec.family),
        "num_hidden_layers": spec.layers,
        "hidden_size": spec.heads * spec.head_width,
        "num_attention_heads": spec.heads,
        "num_key_value_heads": spec.key_heads,
    }
    if spec.family == "gpt_neox":
        config["rotary_pct"] = 1.0
    if spec.mixture is not None:
        config["num_experts"] = config["num_local_experts"] = spec.mixture.experts
        config["num_experts_per_tok"] = spec.mixture.chosen
        config["shared_expert_intermediate_size"] = spec.mixture.shared_neurons
    config["mlp_only_layers"] = [layer for layer in range(spec.layers) if spec.mixture_in(layer) is None]
    return config


def _changed(base: Weight | None, shape: tuple[int, ...], touched: list[tuple[Part, Change]]) -> Weight:
    """One weight with its changes. `base` is None for a bias that the base lacks."""
    low_ranks = [_placed(part, change.name, change.low_rank) for part, change in touched if change.low_rank]
    is_all_low_rank = all(change.whole is None and change.token_rows is None for _, change in touched)
    if isinstance(base, StoredWeight) and is_all_low_rank:
        return AdaptedWeight.of(base, low_ranks) if low_ranks else base

    weight = np.zeros(shape, np.float32) if base is None or base.shape != shape else np.array(base)
    for part, change in touched:
        if change.whole is not None:
            weight[part.rows] = _arranged(part, change.name, change.whole)
        change.put_token_rows(weight)
        if change.added is not None:
            weight[part.rows] += _arranged(part, change.name, change.added)
    merge(weight, low_ranks)
    return weight


def _arranged(part: Part, name: str, tensor: np.ndarray) -> np.ndarray:
    with suppress(IndexError, TypeError, ValueError):  # a tensor of the wrong shape may not even be arranged
        arranged = _joined(part.arrange(tensor))
        if arranged.shape == part.shape:
            return arranged
    raise Misfit(name, tensor.shape)


def _placed(part: Part, name: str, low_rank: LowRank) -> LowRank:
    """The change to a checkpoint's parameter, as a change to this part's rows."""
    arrange = np.asarray if part.arrange in SPARE_THE_FACTORS else part.arrange
    with suppress(IndexError, ValueError):
        magnitude = None if low_rank.magnitude is None else _joined(arrange(low_rank.magnitude))
        placed = replace(low_rank, left=_joined(arrange(low_rank.left)), magnitude=magnitude, first_row=part.first_row)
        if placed.shape == part.shape:
            return placed
    raise Misfit(name, low_rank.shape)


def _joined(arranged: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arranged) if isinstance(arranged, list) else arranged


def _are_same(first: Weight, second: Weight) -> bool:
    if isinstance(first, StoredWeight) or isinstance(second, StoredWeight):
        return first is second
    return first is second or np.array_equal(first, second)

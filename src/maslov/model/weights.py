"""Weights under maslov's own names, and the layers that the kernel builds from them.

Every matrix is [out, in] and float32, whatever the checkpoint held.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError
from maslov.model.spec import Spec


@dataclass(frozen=True)
class Linear:
    weight: Array  # [out, in]
    bias: Array | None  # [out]

    def __call__(self, x: Array) -> Array:
        """[rows, in] to [rows, out]."""
        y = x @ self.weight.T
        if self.bias is not None:
            y += self.bias
        return y

    def outputs(self, part: slice) -> "Linear":
        return Linear(self.weight[part], None if self.bias is None else self.bias[part])


@dataclass(frozen=True)
class Norm:
    gain: Array  # [width]
    bias: Array | None  # [width]


@dataclass(frozen=True)
class Block:
    """One sublayer. Attention's `into` makes queries, keys and values, in that order."""

    norm: Norm | None
    into: Linear
    gate: Linear | None
    out: Linear
    post_norm: Norm | None = None
    query_norm: Norm | None = None  # over runs as long as its gain, like `key_norm`
    key_norm: Norm | None = None

    def post_gain(self, x: Array) -> Array:
        """The part of the post-norm that is the same at every position, on [..., width]."""
        return x if self.post_norm is None else x * self.post_norm.gain


@dataclass(frozen=True)
class Weights:
    embed: Array  # [vocabulary, width]
    positions: Array | None  # [context, width]
    blocks: tuple[Block, ...]  # [2 * layers]: attention, MLP, attention, ...
    norm: Norm
    unembed: Array  # [vocabulary, width]

    @classmethod
    def of(cls, spec: Spec, arrays: Mapping[str, Array]) -> "Weights":
        def linear(name: str) -> Linear:
            return Linear(arrays[name], arrays.get(f"{name}.bias"))

        def norm(name: str) -> Norm:
            return Norm(arrays[name], arrays.get(f"{name}.bias"))

        def block(name: str) -> Block:
            gate = linear(f"{name}.gate") if f"{name}.gate" in arrays else None
            names = (f"{name}.{kind}" for kind in ("norm", "post_norm", "query_norm", "key_norm"))
            first, *others = (norm(one) if one in arrays else None for one in names)
            return Block(first, linear(f"{name}.in"), gate, linear(f"{name}.out"), *others)

        blocks = tuple(block(name) for name in sublayer_names(spec))
        unembed = arrays.get("unembed", arrays["embed"])
        return cls(arrays["embed"], arrays.get("positions"), blocks, norm("norm"), unembed)


def sublayer_names(spec: Spec) -> list[str]:
    return [f"L{layer}.{kind}" for layer in range(spec.layers) for kind in ("attn", "mlp")]


def check_arrays(spec: Spec, arrays: Mapping[str, np.ndarray]) -> None:
    """Refuse weights that do not fit the spec. Biases are optional, and so is a tied unembedding."""
    width = spec.width
    biased: dict[str, tuple[int, ...]] = {"norm": (width,)}
    plain: dict[str, tuple[int, ...]] = {"embed": (spec.vocabulary, width)}
    for layer in range(spec.layers):
        attn, mlp = f"L{layer}.attn", f"L{layer}.mlp"
        if spec.norm_place != "after":
            biased[f"{attn}.norm"] = biased[f"{mlp}.norm"] = (width,)
        if spec.norm_place != "before":
            plain[f"{attn}.post_norm"] = plain[f"{mlp}.post_norm"] = (width,)
        if spec.query_norm:
            for name, every in {"query": spec.query_width, "key": spec.key_width}.items():
                plain[f"{attn}.{name}_norm"] = (every if spec.query_norm == "all" else spec.head_width,)
        biased[f"{attn}.in"] = (spec.query_width + 2 * spec.key_width, width)
        biased[f"{attn}.out"] = (width, spec.query_width)
        biased[f"{mlp}.in"] = (spec.neurons, width)
        biased[f"{mlp}.out"] = (width, spec.neurons)
        if spec.gated:
            biased[f"{mlp}.gate"] = (spec.neurons, width)
    required = plain | biased
    if spec.rope is None:
        required["positions"] = (spec.context, width)
    optional = {"unembed": required["embed"], **{f"{name}.bias": shape[:1] for name, shape in biased.items()}}
    if missing := [name for name in required if name not in arrays]:
        raise InputError(f"the model lacks the weight {missing[0]}; fetch or convert it again")
    for name, array in arrays.items():
        shape = required.get(name) or optional.get(name)
        if array.shape != shape or array.dtype != np.float32:
            raise InputError(
                f"the weight {name} is {array.dtype} {array.shape}, but the config implies float32 {shape}; "
                "check that config and weights belong together"
            )

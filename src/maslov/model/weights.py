"""Weights under maslov's own names, and the layers that the kernel builds from them.

Every matrix is [out, in] and float32, whatever the checkpoint held.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from maslov.backend import Array
from maslov.errors import InputError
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

    norm: Norm
    into: Linear
    gate: Linear | None
    out: Linear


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
            return Block(norm(f"{name}.norm"), linear(f"{name}.in"), gate, linear(f"{name}.out"))

        blocks = tuple(block(name) for name in sublayer_names(spec))
        unembed = arrays.get("unembed", arrays["embed"])
        return cls(arrays["embed"], arrays.get("positions"), blocks, norm("norm"), unembed)


def sublayer_names(spec: Spec) -> list[str]:
    return [f"L{layer}.{kind}" for layer in range(spec.layers) for kind in ("attn", "mlp")]


def check_arrays(spec: Spec, arrays: Mapping[str, np.ndarray]) -> None:
    """Refuse weights that do not fit the spec. Biases are optional, and so is a tied unembedding."""
    width = spec.width
    biased: dict[str, tuple[int, ...]] = {"norm": (width,)}
    for layer in range(spec.layers):
        attn, mlp = f"L{layer}.attn", f"L{layer}.mlp"
        biased[f"{attn}.norm"] = biased[f"{mlp}.norm"] = (width,)
        biased[f"{attn}.in"] = (spec.query_width + 2 * spec.key_width, width)
        biased[f"{attn}.out"] = (width, spec.query_width)
        biased[f"{mlp}.in"] = (spec.neurons, width)
        biased[f"{mlp}.out"] = (width, spec.neurons)
        if spec.gated:
            biased[f"{mlp}.gate"] = (spec.neurons, width)
    required = {"embed": (spec.vocabulary, width), **biased}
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

"""A model's weights, as the matrices and norms that the forward pass uses.

They are built from arrays under maslov's own names, which docs/formats.md lists. No other file looks weights up by
those names, apart from the ones that read and write them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.experts import Expert, MixtureBlock
from maslov.model.matrix import DenseMatrix, Linear, Matrix, change_as_saved, with_scale, without_scale
from maslov.model.norm import Norm
from maslov.model.source import Source
from maslov.model.source_index import SourceIndex, mixture_of
from maslov.model.spec import Mixture, Spec
from maslov.model.stored import StoredWeight, Weight

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Block:
    """The weights of one sublayer: an attention block or a plain MLP."""

    source: Source
    norm: Norm | None  # of what it reads
    into: Linear  # for attention, makes queries, keys and values, in that order
    gate: Linear | None  # of a gated MLP
    out: Linear  # from the heads' outputs or the neurons to the residual
    post_norm: Norm | None  # of what it writes
    query_norm: Norm | None
    key_norm: Norm | None

    def normed(self, residual: Array) -> Array:
        """What its matrices read of [..., width]."""
        return residual if self.norm is None else self.norm(residual)

    @property
    def matrices(self) -> dict[str, Matrix]:
        """As they were saved, by the names of their arrays."""
        linears = {"in": self.into, "gate": self.gate, "out": self.out}
        present = {part: linear.matrix for part, linear in linears.items() if linear is not None}
        return {f"{self.source}.{part}": without_scale(matrix) for part, matrix in present.items()}

    def with_matrices(self, change: Callable[[Matrix], Matrix]) -> "Block":
        """A copy with `change` made to each matrix. Norms and biases stay as they are."""

        def changed(linear: Linear) -> Linear:
            return Linear(change_as_saved(linear.matrix, change), linear.bias)

        gate = None if self.gate is None else changed(self.gate)
        return replace(self, into=changed(self.into), gate=gate, out=changed(self.out))


@dataclass(frozen=True, eq=False)
class Weights:
    embed: Matrix  # [vocabulary, width]
    positions: Matrix | None  # [context, width], where positions are learned
    blocks: tuple[Block | MixtureBlock, ...]  # the sublayers, in the order in which they run
    norm: Norm  # the final one
    unembed: Matrix  # [vocabulary, width]

    @classmethod
    def of(cls, spec: Spec, arrays: Mapping[str, Weight], backend: Backend) -> "Weights":
        """Put the arrays on the backend's device."""
        parts = _Parts(spec, arrays, backend)
        embed = parts.matrix("embed")
        unembed = parts.matrix("unembed") if "unembed" in arrays else embed
        return cls(
            embed=embed,
            positions=parts.matrix("positions") if "positions" in arrays else None,
            blocks=tuple(parts.block(source) for source in SourceIndex(spec).sublayers),
            norm=parts.norm("norm"),
            unembed=with_scale(unembed, spec.logit_scale),
        )

    def block(self, source: Source) -> Block | MixtureBlock:
        """The weights of the sublayer that `source` is, or is a part of."""
        return self.blocks[source.step - 1]  # step 0 is the embedding

    def plain_block(self, source: Source) -> Block:
        """The same, for a sublayer that is known not to be a mixture of experts."""
        block = self.block(source)
        assert isinstance(block, Block)
        return block


@dataclass(frozen=True, eq=False)
class _Parts:
    spec: Spec
    arrays: Mapping[str, Weight]
    backend: Backend

    def block(self, source: Source) -> Block | MixtureBlock:
        mixture = mixture_of(self.spec, source)
        if mixture is not None:
            return self._mixture_block(source, mixture)
        return Block(
            source=source,
            norm=self._optional_norm(f"{source}.norm"),
            into=self._linear(f"{source}.in"),
            gate=self._linear(f"{source}.gate") if f"{source}.gate" in self.arrays else None,
            out=self._linear(f"{source}.out", self.spec.write_scale),
            post_norm=self._optional_norm(f"{source}.post_norm"),
            query_norm=self._optional_norm(f"{source}.query_norm"),
            key_norm=self._optional_norm(f"{source}.key_norm"),
        )

    def _mixture_block(self, source: Source, mixture: Mixture) -> MixtureBlock:
        shared = None
        shared_router = None
        if mixture.shared_neurons:
            shared = Expert(
                gate=self.matrix(f"{source}.shared.gate"),
                into=self.matrix(f"{source}.shared.in"),
                out=with_scale(self.matrix(f"{source}.shared.out"), self.spec.write_scale),
            )
            shared_router = self._linear(f"{source}.shared.router")
        return MixtureBlock(
            source=source,
            backend=self.backend,
            mixture=mixture,
            norm=self.norm(f"{source}.norm"),
            router=self._linear(f"{source}.router"),
            all_into=self.matrix(f"{source}.experts.in"),
            all_out=with_scale(self.matrix(f"{source}.experts.out"), self.spec.write_scale),
            shared=shared,
            shared_router=shared_router,
        )

    def matrix(self, name: str) -> Matrix:
        weight = self.arrays[name]
        return weight.on(self.backend) if isinstance(weight, StoredWeight) else DenseMatrix.of(self.backend, weight)

    def norm(self, name: str) -> Norm:
        return Norm(
            backend=self.backend,
            gain=self._vector(name),
            bias=self._bias(name),
            centres=self.spec.norm == "layer",
            epsilon=self.spec.norm_epsilon,
        )

    def _optional_norm(self, name: str) -> Norm | None:
        return self.norm(name) if name in self.arrays else None

    def _linear(self, name: str, scale: float = 1.0) -> Linear:
        bias = self._bias(name)
        if bias is not None and scale != 1:
            bias = bias * scale
        return Linear(with_scale(self.matrix(name), scale), bias)

    def _bias(self, name: str) -> Array | None:
        return self._vector(f"{name}.bias") if f"{name}.bias" in self.arrays else None

    def _vector(self, name: str) -> Array:
        return self.backend.put(np.asarray(self.arrays[name]))


def check_arrays(spec: Spec, arrays: Mapping[str, Weight]) -> None:
    """Refuse weights that do not fit the spec. Biases are optional, and so is a tied unembedding."""
    for name in _shapes_without_bias(spec) | _shapes_that_may_have_a_bias(spec):
        if name not in arrays:
            raise InputError(f"the model lacks the weight {name}; fetch or convert it again")
    shapes = weight_shapes(spec)
    for name, array in arrays.items():
        shape = shapes.get(name)
        if array.shape != shape or array.dtype != np.float32:
            raise InputError(
                f"the weight {name} is {array.dtype} {array.shape}, but the config implies float32 {shape}; "
                "check that config and weights belong together"
            )


def weight_shapes(spec: Spec) -> Shapes:
    """Every weight that a model of this spec may have, the optional ones too."""
    with_optional_bias = _shapes_that_may_have_a_bias(spec)
    shapes = _shapes_without_bias(spec) | with_optional_bias
    shapes |= {f"{name}.bias": shape[:1] for name, shape in with_optional_bias.items()}
    shapes["unembed"] = shapes["embed"]
    return shapes


def _shapes_without_bias(spec: Spec) -> Shapes:
    shapes: Shapes = {"embed": (spec.vocabulary, spec.width)}
    if spec.rope is None:
        shapes["positions"] = (spec.context, spec.width)
    for block in SourceIndex(spec).sublayers:
        if spec.norm_place != "before":
            shapes[f"{block}.post_norm"] = (spec.width,)
        if block.is_attention and spec.query_norm:
            over_all_heads = spec.query_norm == "all"
            shapes[f"{block}.query_norm"] = (spec.query_width if over_all_heads else spec.head_width,)
            shapes[f"{block}.key_norm"] = (spec.key_width if over_all_heads else spec.head_width,)
        if mixture := mixture_of(spec, block):
            shapes |= _mixture_shapes(block, mixture, spec.width)
    return shapes


def _mixture_shapes(block: Source, mixture: Mixture, width: int) -> Shapes:
    shapes: Shapes = {
        f"{block}.router": (mixture.experts, width),
        f"{block}.experts.in": (mixture.experts * 2 * mixture.neurons, width),
        f"{block}.experts.out": (mixture.experts * width, mixture.neurons),
    }
    if mixture.shared_neurons:
        shapes[f"{block}.shared.router"] = (1, width)
        shapes[f"{block}.shared.gate"] = (mixture.shared_neurons, width)
        shapes[f"{block}.shared.in"] = (mixture.shared_neurons, width)
        shapes[f"{block}.shared.out"] = (width, mixture.shared_neurons)
    return shapes


def _shapes_that_may_have_a_bias(spec: Spec) -> Shapes:
    shapes: Shapes = {"norm": (spec.width,)}
    for block in SourceIndex(spec).sublayers:
        if spec.norm_place != "after":
            shapes[f"{block}.norm"] = (spec.width,)
        if block.is_attention:
            shapes[f"{block}.in"] = (spec.query_width + 2 * spec.key_width, spec.width)
            shapes[f"{block}.out"] = (spec.width, spec.query_width)
        elif mixture_of(spec, block) is None:
            shapes[f"{block}.in"] = (spec.neurons, spec.width)
            shapes[f"{block}.out"] = (spec.width, spec.neurons)
            if spec.gated:
                shapes[f"{block}.gate"] = (spec.neurons, spec.width)
    return shapes

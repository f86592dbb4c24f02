"""What the experiments found: where in a model's modules each of maslov's values can be seen."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from maslov.core.backend import Array
from maslov.model.hooked.hooks import Call, Held, Hooks
from maslov.model.hooked.network import Network
from maslov.model.matrix import Linear
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.recording import MixtureRecord, SublayerRecord
from maslov.model.source import Source
from maslov.model.taps import Tap, activation_site, apply_tap, scale_site, write_site

Values = dict[str, Array]  # of one block, by site


@dataclass(frozen=True, eq=False)
class Term:
    """A call whose output, times a constant, is added to the residual."""

    call: Call
    scale: float


@dataclass(frozen=True, eq=False)
class PostNorm:
    """A norm between a block's heads or neurons and the residual."""

    call: Call
    norm: Norm  # with any constant that multiplies its output


class Circuits(ABC):
    """A block's heads or neurons, and how they make its write, before any post-norm."""

    source: Source
    units: int  # how many there are

    @property
    @abstractmethod
    def sites(self) -> tuple[str, ...]:
        """Those that `show` calls a tap at."""

    @abstractmethod
    def listen(self, hooks: Hooks, held: Held) -> None:
        """Have `hooks` put in `held` what `show` will need."""

    @abstractmethod
    def show(self, held: Held, batch_shape: tuple[int, ...], tap: Tap) -> Values:
        """Call the tap at each of `sites`, and give the values that it left: each [batch, positions, ...]."""

    @abstractmethod
    def write(self, values: Values) -> Array:
        """From what `show` gave, to [batch, positions, width]."""

    @abstractmethod
    def record(self, values: Values, post_norm: FrozenNorm | None, write: Array) -> SublayerRecord | MixtureRecord:
        """From the values at the decisions, each [decisions, ...]."""


@dataclass(frozen=True, eq=False)
class Projection(Circuits):
    """Heads or neurons that are the input of one linear map."""

    source: Source
    units: int
    network: Network
    call: Call
    out: Linear  # with any constant that multiplies its output

    @property
    def sites(self) -> tuple[str, ...]:
        return (activation_site(self.source),)

    def listen(self, hooks: Hooks, held: Held) -> None:
        hooks.hold_inputs(self.call, held)

    def show(self, held: Held, batch_shape: tuple[int, ...], tap: Tap) -> Values:
        (site,) = self.sites
        by_unit = (self.units, -1) if self.source.is_attention else (self.units,)
        activations = self.network.array(held.pop(self.call)[0]).reshape(*batch_shape, *by_unit)
        return {site: apply_tap(tap, site, self.source.layer, activations)}

    def write(self, values: Values) -> Array:
        activations = values[activation_site(self.source)]
        return self.out(activations.reshape(*activations.shape[:2], -1))

    def record(self, values: Values, post_norm: FrozenNorm | None, write: Array) -> SublayerRecord:
        activations = values[activation_site(self.source)]
        return SublayerRecord(
            source=self.source, activations=activations, post_norm=post_norm, write=write, out=self.out
        )


@dataclass(frozen=True, eq=False)
class FoundBlock:
    source: Source
    terms: tuple[Term, ...]  # their sum is its write; a whole layer has none, since its write is a difference
    circuits: Circuits | None = None
    post_norm: PostNorm | None = None

    @property
    def sites(self) -> tuple[str, ...]:
        """Those at which a tap is called, in order. The last is that of its write."""
        of_circuits = () if self.circuits is None else self.circuits.sites
        of_post_norm = () if self.post_norm is None else (scale_site(self.source),)
        return (*of_circuits, *of_post_norm, write_site(self.source))


@dataclass(frozen=True, eq=False)
class Structure:
    network: Network
    level: str  # circuit, block or layer
    level_reason: str | None  # why it is no finer
    layers: tuple[Call, ...]
    blocks: tuple[FoundBlock, ...]  # all but the embedding, which is whatever the first layer reads
    norm_call: Call
    norm: Norm  # the final one
    unembed_call: Call
    unembed: Linear
    logit_cap: float | None
    embedding_scale: float = 1.0  # what the layers multiply it by, on its way to the final norm

    @cached_property
    def by_source(self) -> dict[Source, FoundBlock]:
        return {block.source: block for block in self.blocks}

    @property
    def has_plain_residual(self) -> bool:
        """Whether what one layer hands the next is the sum of the writes so far. A few models rescale it on the way."""
        return math.isclose(self.embedding_scale, 1, rel_tol=1e-4)

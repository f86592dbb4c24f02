"""The model cut into sources of one kind, so that the rest of patching treats heads, neurons and blocks alike.

A block's *activations* here are [texts, positions, sources, size]. A head's are its output, a neuron's are one number,
and a whole block's are its write.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError, argument
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.source_index import mixture_of
from maslov.model.taps import SCALE_SITES, WRITE_SITES, SiteTap, activation_site, block_at, scale_site, write_site

LEVELS = ("head", "block", "neuron")

ByBlock = dict[Source, Array]  # each block's activations


@dataclass(frozen=True, eq=False)
class Seen:
    """The values of one pass, from the position `start` on. Its method `keep` is a tap."""

    start: int = 0
    values: dict[tuple[Source, str], Array] = field(default_factory=dict)  # by block and site

    def keep(self, site: str, layer: int, value: Array) -> None:
        self.values[block_at(site, layer), site] = value[:, self.start :]


class Split(ABC):
    """The sources are numbered block by block, in the order in which the blocks run."""

    kind: str  # of what is patched: head, block, neuron or edge
    sites: tuple[str, ...]  # whose values `activations` and `pull_back` need

    def __init__(self, model: Model, blocks: list[Source]) -> None:
        self.model = model
        self.blocks = blocks
        counts = [self.count_in(block) for block in blocks]
        ends = list(accumulate(counts))
        self.numbers_in = {block: slice(end - count, end) for block, count, end in zip(blocks, counts, ends)}
        self.count = ends[-1]
        self.steps = np.repeat([block.step for block in blocks], counts)  # [sources], of each one's block

    @abstractmethod
    def count_in(self, block: Source) -> int:
        """How many sources the block has."""

    @property
    @abstractmethod
    def floats_a_token(self) -> int:
        """About how many numbers all the sources' activations are, at one position."""

    @abstractmethod
    def sources_in(self, block: Source) -> list[Source]: ...

    @abstractmethod
    def activations(self, seen: Seen, block: Source) -> Array:
        """[texts, positions, sources, size]."""

    @property
    def sources(self) -> list[Source]:
        return [source for block in self.blocks for source in self.sources_in(block)]

    def tap_for(self, seen: Seen) -> SiteTap:
        """It keeps every block's write too."""
        return SiteTap({*self.sites, *WRITE_SITES}, seen.keep)

    def all_activations(self, seen: Seen) -> ByBlock:
        return {block: self.activations(seen, block) for block in self.blocks}


class SourceSplit(Split):
    """One whose sources are patched as wholes, for all that read them."""

    @abstractmethod
    def site_of(self, block: Source) -> str:
        """Where a tap sees the block's activations."""

    @abstractmethod
    def pull_back(self, block: Source, directions: Array, scales: Array | None) -> Array:
        """From directions for the block's write, [..., width], to those for its activations: [..., sources, size].

        A norm after the block stays frozen at `scales`, [..., 1].
        """

    def scales(self, seen: Seen, block: Source) -> Array | None:
        """Of a norm after the block, if there is one: [texts, positions, 1]."""
        return seen.values.get((block, scale_site(block)))


class BlockSplit(SourceSplit):
    kind = "block"
    sites = WRITE_SITES

    def __init__(self, model: Model) -> None:
        super().__init__(model, list(model.sources.blocks))

    def count_in(self, block: Source) -> int:
        return 1

    @property
    def floats_a_token(self) -> int:
        return self.count * self.model.spec.width

    def sources_in(self, block: Source) -> list[Source]:
        return [block]

    def site_of(self, block: Source) -> str:
        return write_site(block)

    def activations(self, seen: Seen, block: Source) -> Array:
        return seen.values[block, write_site(block)][:, :, None]

    def pull_back(self, block: Source, directions: Array, scales: Array | None) -> Array:
        return directions[..., None, :]


class CircuitSplit(SourceSplit):
    """Into heads, or into neurons. A mixture has all its experts' neurons, which are 0 where they were not chosen."""

    def __init__(self, model: Model, kind: str) -> None:
        use_blocks = f"use {argument('level', 'block')}"
        model.sources.require_circuits(f"patching {kind}s", use_blocks)
        blocks = [block for block in model.sources.sublayers if block.is_attention == (kind == "head")]
        if not blocks:
            raise InputError(f"this model has no {kind}s; {use_blocks}")
        if any(mixture_of(model.spec, block) and model.forward.post_norm(block) for block in blocks):
            raise InputError(
                f"this model has a norm after its experts, so their neurons cannot be patched; {use_blocks}"
            )
        self.kind = kind
        self.sites = ("heads", *SCALE_SITES) if kind == "head" else ("neurons", "experts", *SCALE_SITES)
        super().__init__(model, blocks)

    def count_in(self, block: Source) -> int:
        return self.model.sources.units_in(block)

    @property
    def floats_a_token(self) -> int:
        return len(self.blocks) * self.model.spec.query_width if self.blocks[0].is_attention else self.count

    def sources_in(self, block: Source) -> list[Source]:
        return [self.model.sources.circuit_in(block, unit) for unit in range(self.count_in(block))]

    def site_of(self, block: Source) -> str:
        return activation_site(block)

    def activations(self, seen: Seen, block: Source) -> Array:
        value = seen.values[block, activation_site(block)]
        texts, positions = value.shape[:2]
        if mixture_of(self.model.spec, block) is not None:
            chosen = seen.values[block, "experts"].reshape(texts * positions, -1)
            value = self.model.forward.expert_outputs(block).spread(value.reshape(texts * positions, -1), chosen)
        return value.reshape(texts, positions, self.count_in(block), -1)

    def pull_back(self, block: Source, directions: Array, scales: Array | None) -> Array:
        engine = self.model.forward
        post_norm = engine.post_norm(block)
        if post_norm is not None:
            directions = post_norm.pull_back_unscaled(directions) * scales
        rows = directions.reshape(-1, directions.shape[-1])
        if mixture_of(self.model.spec, block) is None:
            pulled = engine.out_matrix(block).pull_back(rows)
        else:
            pulled = engine.expert_outputs(block).pull_back_spread(rows)
        return pulled.reshape(*directions.shape[:-1], self.count_in(block), -1)


def split_at(model: Model, level: str) -> SourceSplit:
    return BlockSplit(model) if level == "block" else CircuitSplit(model, level)

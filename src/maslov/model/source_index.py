"""The sources that one model has, and their numbers. No other file works out a source from a number."""

from collections.abc import Sequence

import numpy as np

from maslov.core.errors import InputError, require_choice
from maslov.model.architecture import Architecture
from maslov.model.source import EMBED, SHARED, SUBLAYER_KINDS, Source
from maslov.model.spec import Mixture

WHOLE_BLOCK = -1  # what `SourceIndex.locate` gives as the unit of a block


def mixture_of(spec: Architecture, block: Source) -> Mixture | None:
    """None unless the block is an MLP that is a mixture of experts."""
    return spec.mixture_in(block.layer) if block.kind == "mlp" else None


class SourceIndex:
    """All the blocks, heads and neurons of one model, each with a number so that arrays can hold them.

    Heads come first, layer by layer. Then come the neurons, and last the blocks. So an array over all the
    circuits, which is the paper's word for heads and neurons together, is indexed by these numbers.

    A mixture's neurons come expert by expert, and the shared expert's last. An expert has no number of its own.

    Under the transformers engine, a layer may lack a block, so that no block has that step. At a level coarser than
    `circuit` there are no heads or neurons, and each block is one whole.
    """

    def __init__(self, spec: Architecture) -> None:
        self._spec = spec
        self.has_circuits = spec.level == "circuit"
        layers = range(spec.layers)
        self.sublayers = tuple(Source(kind, layer) for layer in layers for kind in spec.block_kinds_in(layer))
        self.blocks = (EMBED, *self.sublayers)  # in the order in which they write
        self._by_step = {block.step: block for block in self.blocks}

        # The circuits of one block have a run of consecutive numbers.
        attention = [block for block in self.sublayers if block.is_attention]
        mlps = [block for block in self.sublayers if not block.is_attention]
        self._runs: dict[Source, slice] = {}
        self.circuit_count = 0
        for block in attention + mlps:
            start = self.circuit_count
            self.circuit_count += self.units_in(block) if self.has_circuits else 0
            self._runs[block] = slice(start, self.circuit_count)
        self._run_starts = np.array([run.start for run in self._runs.values()])  # [sublayers]
        self._run_steps = np.array([block.step for block in self._runs])  # [sublayers]

    def block_of_step(self, step: int) -> Source:
        return self._by_step[step]

    def blocks_through(self, layer: int) -> list[Source]:
        """Those whose writes sum to the residual after this layer, `embed` first."""
        return [block for block in self.blocks if block.layer <= layer]

    def is_whole(self, block: Source) -> bool:
        """Whether it has no heads or neurons, as the embedding never has."""
        return block == EMBED or not self.has_circuits

    def require_circuits(self, job: str, remedy: str) -> None:
        """Refuse a job that needs heads or neurons, if the model has none."""
        if not self.has_circuits:
            spec = self._spec
            raise InputError(
                f"{job} needs heads and neurons, and this model splits only into {spec.level}s, "
                f"since {spec.level_reason}; {remedy}"
            )

    def units_in(self, block: Source) -> int:
        """How many heads or neurons a block has. A whole counts as one."""
        if self.is_whole(block):
            return 1
        return self._spec.heads_in(block.layer) if block.is_attention else self._spec.neurons_in(block.layer)

    def circuits_of(self, whole: Source) -> slice:
        """The numbers of the heads or neurons of one sublayer or expert, or of the one that a circuit is in."""
        run = self._runs[whole.block]
        mixture = mixture_of(self._spec, whole.block)
        if whole.expert is None or mixture is None:
            return run
        if whole.expert == SHARED:
            return slice(run.stop - mixture.shared_neurons, run.stop)
        start = run.start + whole.expert * mixture.neurons
        return slice(start, start + mixture.neurons)

    def circuit_in(self, block: Source, unit: int) -> Source:
        """One of a sublayer's heads or neurons. In a mixture, `unit` counts through all the experts."""
        mixture = mixture_of(self._spec, block)
        if mixture is None:
            return block.circuit(unit)
        expert = min(unit // mixture.neurons, mixture.experts)
        return self.experts_in(block, [expert])[0].circuit(unit - expert * mixture.neurons)

    def experts_in(self, block: Source, numbers: Sequence[int] | None = None) -> list[Source]:
        """A block's experts, or those with these numbers. The shared expert's number follows the others'."""
        mixture = mixture_of(self._spec, block)
        if mixture is None:
            return []
        if numbers is None:
            numbers = range(mixture.experts + bool(mixture.shared_neurons))
        return [Source("expert", block.layer, expert=n if n < mixture.experts else SHARED) for n in numbers]

    @property
    def experts(self) -> list[Source]:
        return [expert for block in self.sublayers for expert in self.experts_in(block)]

    @property
    def heads(self) -> list[Source]:
        attention = [block for block in self.sublayers if block.is_attention and self.has_circuits]
        return [block.circuit(unit) for block in attention for unit in range(self.units_in(block))]

    def every(self, kind: str) -> list[Source]:
        """Every "head", every "block", or every "expert"."""
        require_choice("kind of source", kind, ("head", "block", "expert"))
        if kind == "expert":
            return self.experts
        return self.heads if kind == "head" else list(self.blocks)

    @property
    def stages(self) -> list[Sequence[Source]]:
        """The blocks in order, grouped where neither reads what the other writes."""
        size = len(SUBLAYER_KINDS) if self._spec.parallel else 1
        starts = range(0, len(self.sublayers), size)
        return [(EMBED,), *(self.sublayers[start : start + size] for start in starts)]

    def find(self, name: "str | Source") -> Source:
        """The block, expert, head or neuron of this name, which the model must have."""
        try:
            source = Source.parse(str(name))
        except InputError:
            raise self._unknown(str(name)) from None
        if source.is_circuit or source.kind == "expert":
            self.require_circuits(source.name, f"use a block ({self._blocks_in_brief})")
        if not self._has(source):
            raise self._unknown(str(name))
        return source

    def _has(self, source: Source) -> bool:
        if source.block not in self.blocks:
            return False
        if source.kind == "expert":
            return source in self.experts_in(source.block)
        if source.unit is None:
            return source.is_block
        # A circuit is a part of an expert in a mixture, and otherwise of its block.
        wholes = self.experts_in(source.block) or [source.block]
        if source.expert not in [whole.expert for whole in wholes]:
            return False
        run = self.circuits_of(source)
        return source.unit < run.stop - run.start

    def _unknown(self, name: str) -> InputError:
        kinds = []
        mlps = [block for block in self.sublayers if block.kind == "mlp" and self.has_circuits]
        if heads := self.heads:
            kinds.append(f"a head ({heads[0]} to {heads[-1]})")
        if mlps:
            last_neuron = self.circuit_in(mlps[-1], self.units_in(mlps[-1]) - 1)
            kinds.append(f"a neuron ({self.circuit_in(mlps[0], 0)} to {last_neuron})")
        if experts := self.experts:
            routed = [expert for expert in experts if expert.expert != SHARED]
            shared = f", or {experts[-1]}" if experts[-1].expert == SHARED else ""
            kinds.append(f"an expert ({routed[0]} to {routed[-1]}{shared})")
        finer = f"{', '.join(kinds)} or " if kinds else ""
        return InputError(f"unknown source {name!r:.60}; use {finer}a block ({self._blocks_in_brief})")

    @property
    def _blocks_in_brief(self) -> str:
        return f"embed, {self.sublayers[0]} to {self.sublayers[-1]}"

    def number(self, source: Source) -> int:
        """Of a block, a head or a neuron."""
        assert source.kind != "expert", "an expert is a run of numbers"
        if source.unit is None:
            return self.circuit_count + source.step
        return self.circuits_of(source).start + source.unit

    def numbers(self, sources: Sequence[Source]) -> list[int]:
        """Of several sources together. An expert gives those of all its neurons."""
        numbers: list[int] = []
        for source in sources:
            if source.kind == "expert":
                run = self.circuits_of(source)
                numbers += range(run.start, run.stop)
            else:
                numbers.append(self.number(source))
        return numbers

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The step of each numbered source, and its unit or WHOLE_BLOCK. Both have the shape of `numbers`."""
        is_block = numbers >= self.circuit_count
        run = np.searchsorted(self._run_starts, numbers, side="right") - 1
        steps = np.where(is_block, numbers - self.circuit_count, self._run_steps[run])
        units = np.where(is_block, WHOLE_BLOCK, numbers - self._run_starts[run])
        return steps, units

    def numbered(self, numbers: np.ndarray) -> list[Source]:
        """The sources that have these numbers, [sources]."""
        steps, units = self.locate(numbers)
        sources = []
        for step, unit in zip(steps.tolist(), units.tolist()):
            block = self.block_of_step(step)
            sources.append(block if unit == WHOLE_BLOCK else self.circuit_in(block, unit))
        return sources

    def names(self, numbers: np.ndarray) -> list[str]:
        return [source.name for source in self.numbered(numbers)]

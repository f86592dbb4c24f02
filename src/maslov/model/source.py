"""Sources: the things that write to the residual. Only this file knows how they are named, ordered and numbered."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np

from maslov.core.errors import InputError, require_choice
from maslov.model.spec import Mixture, Spec

SUBLAYER_KINDS = ("attn", "mlp")  # in the order in which a layer runs them
CIRCUIT_KINDS = {"attn": "head", "mlp": "neuron"}
BLOCK_KINDS = {"head": "attn", "neuron": "mlp", "expert": "mlp", "attn.bias": "attn", "mlp.bias": "mlp"}
LETTERS = {"head": "H", "neuron": "N"}
KINDS = {"embed", "bias", *SUBLAYER_KINDS, *BLOCK_KINDS}

BLOCK_NAME = re.compile(r"l(\d{1,9})\.((?:attn|mlp)(?:\.bias)?)", re.ASCII)
CIRCUIT_NAME = re.compile(r"l(\d{1,9})\.([hn])(\d{1,9})", re.ASCII)
EXPERT_NAME = re.compile(r"l(\d{1,9})\.(?:e(\d{1,9})|shared)(?:\.n(\d{1,9}))?", re.ASCII)

SHARED: Final = "shared"  # stands for the shared expert, in place of a number
WHOLE_BLOCK = -1  # what `SourceIndex.locate` gives as the unit of a block


@dataclass(frozen=True, repr=False)
class Source:
    """One thing that writes to the residual. Make one from its name, with `parse`.

    | Name           | `kind`    | What it is                                      |
    |----------------|-----------|-------------------------------------------------|
    | `embed`        | embed     | the embedding, which counts as a block          |
    | `L3.attn`      | attn      | a block: all that layer 3's attention writes    |
    | `L3.mlp`       | mlp       | a block: all that layer 3's MLP writes          |
    | `L3.H2`        | head      | one head                                        |
    | `L3.N117`      | neuron    | one neuron                                      |
    | `L3.E5`        | expert    | one expert of a mixture, with its router weight |
    | `L3.shared`    | expert    | the expert that works at every position         |
    | `L3.E5.N117`   | neuron    | one neuron of an expert                         |
    | `L3.attn.bias` | attn.bias | the bias of that block's output matrix          |
    | `L3.mlp.bias`  | mlp.bias  | the same for the MLP                            |
    | `bias`         | bias      | the final norm's bias, which is in no block     |

    Attributes:
        kind: See the table.
        layer: Counted from 0. It is 0 for `embed` and `bias`, which belong to no layer.
        unit: Which head or neuron of its layer or its expert it is, counted from 0. None for every other kind.
        expert: For an expert and its neurons, the expert's number or "shared". None for every other source.
    """

    kind: str
    layer: int = 0
    unit: int | None = None
    expert: int | Literal["shared"] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"{self.kind!r:.60} is no kind of source; to read a name, use Source.parse")
        if self.is_circuit != (self.unit is not None):
            raise InputError("a head or a neuron has a unit, and no other source has; use Source.parse")
        if self.kind != "neuron" and (self.kind == "expert") != (self.expert is not None):
            raise InputError("only an expert and its neurons have an expert's number; use Source.parse")

    @classmethod
    def parse(cls, name: str) -> "Source":
        """Read a source's name.

        Args:
            name: Such as "L3.H2", in either letter case.

        Returns:
            The source. Whether a given model has it is not checked here.

        Example:
            maslov.Source.parse("L3.H2").block.name  # "L3.attn"
        """
        text = name.strip().lower()
        if text in ("embed", "bias"):
            return cls(text)
        if block := BLOCK_NAME.fullmatch(text):
            return cls(kind=block[2], layer=int(block[1]))
        if circuit := CIRCUIT_NAME.fullmatch(text):
            kind = "head" if circuit[2] == "h" else "neuron"
            return cls(kind=kind, layer=int(circuit[1]), unit=int(circuit[3]))
        if of_expert := EXPERT_NAME.fullmatch(text):
            layer, number, unit = of_expert.groups()
            expert = cls("expert", int(layer), expert=SHARED if number is None else int(number))
            return expert if unit is None else expert.circuit(int(unit))
        raise InputError(f"unknown source {name!r:.60}; write it like L3.H2, L3.N117, L3.attn, L3.mlp or embed")

    @property
    def name(self) -> str:
        if self.kind in ("embed", "bias"):
            return self.kind
        owner = f"L{self.layer}"
        if self.expert is not None:
            owner += f".{SHARED}" if self.expert == SHARED else f".E{self.expert}"
        if self.is_circuit:
            return f"{owner}.{LETTERS[self.kind]}{self.unit}"
        return owner if self.kind == "expert" else f"{owner}.{self.kind}"

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Source {self.name}>"

    @property
    def is_block(self) -> bool:
        return self.kind == "embed" or self.kind in SUBLAYER_KINDS

    @property
    def is_circuit(self) -> bool:
        """Whether it is one head or one neuron."""
        return self.kind in LETTERS

    @property
    def is_attention(self) -> bool:
        """Whether it is an attention block, or a part of one."""
        return self.block.kind == "attn"

    @property
    def block(self) -> "Source":
        """The block that it is a part of. A block gives itself, and so does `bias`."""
        if self.kind in BLOCK_KINDS:
            return Source(BLOCK_KINDS[self.kind], self.layer)
        return self

    @property
    def step(self) -> int:
        """When its block writes: 0 for `embed`, 1 for `L0.attn`, 2 for `L0.mlp`, and so on."""
        if self.kind == "embed":
            return 0
        if self.kind == "bias":
            raise InputError("bias is in no block, so it has no step")
        return 1 + len(SUBLAYER_KINDS) * self.layer + SUBLAYER_KINDS.index(self.block.kind)

    def circuit(self, unit: int) -> "Source":
        """One head or neuron of this block or expert.

        Args:
            unit: Which one, counted from 0.

        Returns:
            A head if this is an attention block, and a neuron if it is an MLP or an expert.

        Example:
            maslov.Source.parse("L3.mlp").circuit(117).name  # "L3.N117"
        """
        if self.kind == "expert":
            return Source("neuron", self.layer, unit, self.expert)
        self._require_sublayer()
        return Source(CIRCUIT_KINDS[self.kind], self.layer, unit)

    @property
    def output_bias(self) -> "Source":
        """The bias of this block's output matrix."""
        self._require_sublayer()
        return Source(f"{self.kind}.bias", self.layer)

    def _require_sublayer(self) -> None:
        if self.kind not in SUBLAYER_KINDS:
            raise InputError(f"{self} has no parts; use an attention block or an MLP, such as L3.attn")


EMBED = Source("embed")
FINAL_BIAS = Source("bias")


def mixture_of(spec: Spec, block: Source) -> Mixture | None:
    """None unless the block is an MLP that is a mixture of experts."""
    return spec.mixture_in(block.layer) if block.kind == "mlp" else None


class SourceIndex:
    """All the blocks, heads and neurons of one model, each with a number so that arrays can hold them.

    Heads come first, layer by layer. Then come the neurons, and last the blocks. So an array over all the
    circuits, which is the paper's word for heads and neurons together, is indexed by these numbers.

    A mixture's neurons come expert by expert, and the shared expert's last. An expert has no number of its own.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.sublayers = tuple(Source(kind, layer) for layer in range(spec.layers) for kind in SUBLAYER_KINDS)
        self.blocks = (EMBED, *self.sublayers)  # blocks[step] writes at that step

        # The circuits of one block have a run of consecutive numbers.
        attention = [block for block in self.sublayers if block.is_attention]
        mlps = [block for block in self.sublayers if not block.is_attention]
        self._runs: dict[Source, slice] = {}
        self.circuit_count = 0
        for block in attention + mlps:
            start = self.circuit_count
            self.circuit_count += self.units_in(block)
            self._runs[block] = slice(start, self.circuit_count)
        self._run_starts = np.array([run.start for run in self._runs.values()])  # [sublayers]
        self._run_steps = np.array([block.step for block in self._runs])  # [sublayers]

    def units_in(self, block: Source) -> int:
        """How many heads or neurons a block has. The embedding is one whole."""
        if block == EMBED:
            return 1
        return self._spec.heads if block.is_attention else self._spec.neurons_in(block.layer)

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
        attention = [block for block in self.sublayers if block.is_attention]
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
        last_layer = self._spec.layers - 1
        last_head = Source("head", last_layer, self._spec.heads - 1)
        first_neuron = self.circuit_in(Source("mlp", 0), 0)
        last_neuron = self.circuit_in(self.blocks[-1], self.units_in(self.blocks[-1]) - 1)
        kinds = [f"a head (L0.H0 to {last_head})", f"a neuron ({first_neuron} to {last_neuron})"]
        if experts := self.experts:
            routed = [expert for expert in experts if expert.expert != SHARED]
            shared = f", or {experts[-1]}" if experts[-1].expert == SHARED else ""
            kinds.append(f"an expert ({routed[0]} to {routed[-1]}{shared})")
        return InputError(
            f"unknown source {name!r:.60}; use {', '.join(kinds)} or a block (embed, L0.attn to {self.blocks[-1]})"
        )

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
            block = self.blocks[step]
            sources.append(block if unit == WHOLE_BLOCK else self.circuit_in(block, unit))
        return sources

    def names(self, numbers: np.ndarray) -> list[str]:
        return [source.name for source in self.numbered(numbers)]

"""Sources: the things that write to the residual. Only this file knows how they are named and ordered."""

import re
from dataclasses import dataclass
from typing import Final, Literal

from maslov.core.errors import InputError

SUBLAYER_KINDS = ("attn", "mlp")  # in the order in which a layer runs them
CIRCUIT_KINDS = {"attn": "head", "mlp": "neuron"}
BLOCK_KINDS = {"head": "attn", "neuron": "mlp", "expert": "mlp", "attn.bias": "attn", "mlp.bias": "mlp"}
LETTERS = {"head": "H", "neuron": "N"}
KINDS = {"embed", "bias", "layer", *SUBLAYER_KINDS, *BLOCK_KINDS}

LAYER_NAME = re.compile(r"l(\d{1,9})", re.ASCII)
BLOCK_NAME = re.compile(r"l(\d{1,9})\.((?:attn|mlp)(?:\.bias)?)", re.ASCII)
CIRCUIT_NAME = re.compile(r"l(\d{1,9})\.([hn])(\d{1,9})", re.ASCII)
EXPERT_NAME = re.compile(r"l(\d{1,9})\.(?:e(\d{1,9})|shared)(?:\.n(\d{1,9}))?", re.ASCII)

SHARED: Final = "shared"  # stands for the shared expert, in place of a number


@dataclass(frozen=True, repr=False)
class Source:
    """One thing that writes to the residual. Make one from its name, with `parse`.

    | Name           | `kind`    | What it is                                      |
    |----------------|-----------|-------------------------------------------------|
    | `embed`        | embed     | the embedding, which counts as a block          |
    | `L3.attn`      | attn      | a block: all that layer 3's attention writes    |
    | `L3.mlp`       | mlp       | a block: all that layer 3's MLP writes          |
    | `L3`           | layer     | a block: a whole layer, where it is not split   |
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
        if whole_layer := LAYER_NAME.fullmatch(text):
            return cls("layer", int(whole_layer[1]))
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
        return owner if self.kind in ("expert", "layer") else f"{owner}.{self.kind}"

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Source {self.name}>"

    @property
    def is_block(self) -> bool:
        return self.kind in ("embed", "layer", *SUBLAYER_KINDS)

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
        """When its block writes: 0 for `embed`, 1 for `L0.attn`, 2 for `L0.mlp` or `L0`, and so on."""
        if self.kind == "embed":
            return 0
        if self.kind == "bias":
            raise InputError("bias is in no block, so it has no step")
        if self.kind == "layer":
            return len(SUBLAYER_KINDS) * (self.layer + 1)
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

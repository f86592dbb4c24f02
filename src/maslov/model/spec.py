"""All that the kernel knows of a model's architecture. It never looks at the family's name."""

from dataclasses import asdict, dataclass
from typing import Any

from maslov.errors import InputError, require_choice

NORMS = ("layer", "rms")
ACTIVATIONS = ("gelu", "gelu_tanh", "relu", "silu")
MOST_LAYERS = 1024


@dataclass(frozen=True)
class Rope:
    base: float
    width: int  # the leading dimensions of each head that rotate


@dataclass(frozen=True)
class Spec:
    family: str
    layers: int
    width: int
    heads: int
    key_heads: int
    head_width: int
    neurons: int  # in one layer
    vocabulary: int  # embedding rows
    context: int
    norm: str
    norm_epsilon: float
    activation: str
    rope: Rope | None  # None: positions are learned
    score_scales: tuple[float, ...]  # [layers], what multiplies a query-key product
    windows: tuple[int | None, ...]  # [layers], how many keys a query sees, its own included
    gated: bool = False
    parallel: bool = False  # the MLP reads the layer's input, not the attention's output
    end_ids: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_choice("norm", self.norm, NORMS)
        require_choice("activation", self.activation, ACTIVATIONS)
        sizes = ("layers", "width", "heads", "key_heads", "head_width", "neurons", "vocabulary", "context")
        rope = self.rope
        faults = {
            **{name: not _is_size(getattr(self, name)) for name in sizes},
            "key_heads": not _is_size(self.key_heads) or self.heads % self.key_heads,
            "norm_epsilon": not self.norm_epsilon >= 0,
            "rope": rope and not (rope.base > 0 and rope.width in range(0, self.head_width + 1, 2)),
            "score_scales": len(self.score_scales) != self.layers,
            "windows": len(self.windows) != self.layers or not all(w is None or _is_size(w) for w in self.windows),
        }
        for name, fault in faults.items():
            if fault:
                raise InputError(f"the model's {name} cannot be {getattr(self, name)!r:.80}; check its config")

    @property
    def query_width(self) -> int:
        return self.heads * self.head_width

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head_width

    @property
    def products(self) -> int:
        """Multiplications by weights for one token, the unembedding included."""
        layer = 2 * (self.query_width + self.key_width) + (2 + self.gated) * self.neurons
        return self.width * (self.layers * layer + self.vocabulary)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Spec":
        tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        rope = Rope(**fields["rope"]) if fields["rope"] else None
        return cls(**{**fields, **tuples, "rope": rope})


def _is_size(value: object) -> bool:
    return type(value) is int and value > 0

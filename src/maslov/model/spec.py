"""All that the kernel knows of a model's architecture. It never looks at the family's name."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from maslov.core.errors import InputError, require_choice

NORMS = ("layer", "rms")
NORM_PLACES = ("before", "after", "both")
ACTIVATIONS = ("gelu", "gelu_tanh", "relu", "silu")
MOST_LAYERS, LARGEST_SIZE = 1024, 1 << 31


@dataclass(frozen=True)
class Rope:
    base: float
    width: int  # the leading dimensions of each head that rotate
    divisors: tuple[float, ...] | None = None  # [width / 2], of the frequencies
    magnitude: float = 1.0  # of the rotated dimensions
    long_after: int | None = None  # a text of more tokens uses `long_divisors`, at all its positions
    long_divisors: tuple[float, ...] | None = None

    def for_length(self, length: int) -> "Rope":
        divisors = self.long_divisors if self.long_after and length > self.long_after else self.divisors
        return replace(self, divisors=divisors, long_after=None, long_divisors=None)

    def fits(self, head_width: int) -> bool:
        lists = [divisors for divisors in (self.divisors, self.long_divisors) if divisors is not None]
        return (
            type(self.width) is int
            and self.width in range(0, head_width + 1, 2)
            and all(2 * len(divisors) == self.width for divisors in lists)
            and all(map(_is_positive, [self.base, self.magnitude, *(x for divisors in lists for x in divisors)]))
            and (self.long_after is None or _is_size(self.long_after))
        )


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
    norm_place: str = "before"  # each sublayer: on what it reads, on what it writes, or both
    query_norm: str | None = None  # and the keys': over each "head", or over "all" heads at once
    embed_scale: float = 1.0
    score_cap: float | None = None  # x becomes cap tanh(x / cap)
    logit_cap: float | None = None
    window_rope: Rope | None = None  # where layers with a window have their own

    def __post_init__(self) -> None:
        require_choice("norm", self.norm, NORMS)
        require_choice("norm_place", self.norm_place, NORM_PLACES if self.norm == "rms" else NORM_PLACES[:1])
        require_choice("activation", self.activation, ACTIVATIONS)
        sizes = ("layers", "width", "heads", "key_heads", "head_width", "neurons", "vocabulary", "context")
        caps, ropes = ("score_cap", "logit_cap"), ("rope", "window_rope")
        faults = {
            **{name: not _is_size(getattr(self, name)) for name in sizes},
            **{name: getattr(self, name) is not None and not _is_positive(getattr(self, name)) for name in caps},
            **{name: getattr(self, name) and not getattr(self, name).fits(self.head_width) for name in ropes},
            "key_heads": not _is_size(self.key_heads) or self.heads % self.key_heads,
            "norm_epsilon": self.norm_epsilon != 0 and not _is_positive(self.norm_epsilon),
            "embed_scale": not _is_positive(self.embed_scale),
            "query_norm": self.query_norm not in (None, "head", "all"),
            "score_scales": len(self.score_scales) != self.layers or not all(map(_is_positive, self.score_scales)),
            "windows": len(self.windows) != self.layers or not all(w is None or _is_size(w) for w in self.windows),
            "end_ids": not all(type(token) is int for token in self.end_ids),
            **{name: type(getattr(self, name)) is not bool for name in ("gated", "parallel")},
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

    @property
    def long_after(self) -> int:
        """Texts of more tokens than this use another rope, so they cannot share a batch with shorter ones."""
        return (self.rope and self.rope.long_after) or self.context

    def rope_of(self, layer: int) -> Rope | None:
        return self.window_rope if self.window_rope and self.windows[layer] else self.rope

    def to_json(self) -> dict[str, Any]:
        """Without the fields that have their defaults, so that a new field changes no model's fingerprint."""
        return _set_fields(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Spec":
        ropes: dict[str, Any] = {
            name: Rope(**_tuples(saved[name])) for name in ("rope", "window_rope") if saved.get(name) is not None
        }
        return cls(**_tuples(saved) | ropes)


def _set_fields(value: Any) -> dict[str, Any]:
    own = {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
    return {name: _set_fields(part) if is_dataclass(part) else part for name, part in own.items()}


def _tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value <= LARGEST_SIZE


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e38

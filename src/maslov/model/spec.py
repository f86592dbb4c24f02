"""All that the kernel knows of a model's architecture. It never looks at the family's name."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from maslov.core.errors import InputError, require_choice

NORMS = ("layer", "rms")
NORM_PLACES = ("before", "after", "both")
ACTIVATIONS = ("gelu", "gelu_tanh", "relu", "silu")
MOST_LAYERS = 1024
MOST_EXPERTS = 1024
LARGEST_SIZE = 1 << 31
LARGEST_FLOAT32 = 1e38


@dataclass(frozen=True)
class Rope:
    """The settings of rotary positions."""

    base: float  # pair i turns by position / base^(2i / width)
    width: int  # the leading dimensions of each head that rotate
    divisors: tuple[float, ...] | None = None  # [width / 2], of the frequencies
    magnitude: float = 1.0  # of the rotated dimensions
    long_after: int | None = None  # a text of more tokens uses `long_divisors`, at all its positions
    long_divisors: tuple[float, ...] | None = None

    def for_length(self, length: int) -> "Rope":
        """The rope that a text of this many tokens uses."""
        is_long = self.long_after is not None and length > self.long_after
        divisors = self.long_divisors if is_long else self.divisors
        return replace(self, divisors=divisors, long_after=None, long_divisors=None)

    def fits(self, head_width: int) -> bool:
        """Whether its settings make sense, for heads of this width."""
        if type(self.width) is not int or self.width not in range(0, head_width + 1, 2):
            return False
        if self.long_after is not None and not _is_size(self.long_after):
            return False
        for divisors in (self.divisors, self.long_divisors):
            if divisors is None:
                continue
            if 2 * len(divisors) != self.width or not all(_is_positive(divisor) for divisor in divisors):
                return False
        return _is_positive(self.base) and _is_positive(self.magnitude)


@dataclass(frozen=True)
class Mixture:
    """The settings of a mixture of experts. An expert is a small gated MLP, and a router chooses a few of them."""

    layers: tuple[int, ...]  # those whose MLP is a mixture
    experts: int  # in one layer
    chosen: int  # at one position
    neurons: int  # in one expert
    renormalised: bool  # the chosen experts' weights are made to sum to 1
    shared_neurons: int = 0  # in the shared expert, which works at every position; 0 where there is none

    @property
    def all_neurons(self) -> int:
        """In one layer."""
        return self.experts * self.neurons + self.shared_neurons

    @property
    def active_neurons(self) -> int:
        """In one layer, those that work at any one position."""
        return self.chosen * self.neurons + self.shared_neurons

    def fits(self, layer_count: int) -> bool:
        """Whether its settings make sense, in a model of so many layers."""
        sizes = (self.experts, self.chosen, self.neurons)
        if not all(_is_size(size) for size in sizes) or not self.chosen <= self.experts <= MOST_EXPERTS:
            return False
        if type(self.shared_neurons) is not int or not 0 <= self.shared_neurons <= LARGEST_SIZE:
            return False
        if not self.layers or not all(type(layer) is int and 0 <= layer < layer_count for layer in self.layers):
            return False
        return type(self.renormalised) is bool


@dataclass(frozen=True)
class Spec:
    """A model's architecture, in the same words for every family."""

    family: str  # its `model_type` in transformers
    layers: int
    width: int  # of the residual
    heads: int  # in one layer
    key_heads: int  # fewer than `heads` where several share their keys and values
    head_width: int
    neurons: int  # in one layer, unless its MLP is a mixture of experts
    vocabulary: int  # embedding rows
    context: int  # the most tokens that it reads at once
    norm: str  # "layer" or "rms"
    norm_epsilon: float
    activation: str
    rope: Rope | None  # None: positions are learned
    score_scales: tuple[float, ...]  # [layers], what multiplies a query-key product
    windows: tuple[int | None, ...]  # [layers], how many keys a query sees, its own included
    gated: bool = False  # a neuron is f(gate x) times (in x)
    parallel: bool = False  # the MLP reads the layer's input, not the attention's output
    end_ids: tuple[int, ...] = ()  # the tokens that end a text
    norm_place: str = "before"  # a sublayer normalises what it reads, what it writes ("after"), or "both"
    query_norm: str | None = None  # queries and keys are normalised by "head", or "all" heads at once
    embed_scale: float = 1.0
    score_cap: float | None = None  # x becomes cap tanh(x / cap)
    logit_cap: float | None = None
    window_rope: Rope | None = None  # where layers with a window have their own
    mixture: Mixture | None = None
    write_scale: float = 1.0  # multiplies what each sublayer writes
    logit_scale: float = 1.0  # multiplies the logits, and counts as a part of the unembedding

    level: ClassVar[str] = "circuit"  # the kernel always has heads and neurons
    level_reason: ClassVar[None] = None

    def __post_init__(self) -> None:
        require_choice("norm", self.norm, NORMS)
        require_choice("norm_place", self.norm_place, NORM_PLACES if self.norm == "rms" else ("before",))
        require_choice("activation", self.activation, ACTIVATIONS)
        for name, is_sound in self._checks():
            if not is_sound:
                raise InputError(f"the model's {name} cannot be {getattr(self, name)!r:.80}; check its config")

    def _checks(self) -> Iterator[tuple[str, bool]]:
        """Each field's name, and whether it is sound. A check may rely on those before it."""
        for name in ("layers", "width", "heads", "key_heads", "head_width", "neurons", "vocabulary", "context"):
            yield name, _is_size(getattr(self, name))
        yield "key_heads", self.heads % self.key_heads == 0
        yield "score_cap", self.score_cap is None or _is_positive(self.score_cap)
        yield "logit_cap", self.logit_cap is None or _is_positive(self.logit_cap)
        yield "rope", self.rope is None or self.rope.fits(self.head_width)
        yield "window_rope", self.window_rope is None or self.window_rope.fits(self.head_width)
        yield "norm_epsilon", self.norm_epsilon == 0 or _is_positive(self.norm_epsilon)
        yield "embed_scale", _is_positive(self.embed_scale)
        yield "query_norm", self.query_norm in (None, "head", "all")
        yield "score_scales", len(self.score_scales) == self.layers
        yield "score_scales", all(_is_positive(scale) for scale in self.score_scales)
        yield "windows", len(self.windows) == self.layers
        yield "windows", all(window is None or _is_size(window) for window in self.windows)
        yield "end_ids", all(type(token) is int for token in self.end_ids)
        yield "gated", type(self.gated) is bool
        yield "parallel", type(self.parallel) is bool
        yield "mixture", self.mixture is None or self.mixture.fits(self.layers)
        yield "mixture", self.mixture is None or (self.gated and self.norm_place == "before")
        yield "write_scale", _is_positive(self.write_scale)
        yield "logit_scale", _is_positive(self.logit_scale)

    @property
    def query_width(self) -> int:
        return self.heads * self.head_width

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head_width

    @property
    def products(self) -> int:
        """Multiplications by weights for one token, the unembedding included."""
        return self._weights_with(sum(self.active_neurons_in(layer) for layer in range(self.layers)))

    @property
    def matrix_weights(self) -> int:
        """The weights in the layers' matrices and the unembedding. Unlike `products`, this counts every expert."""
        return self._weights_with(sum(self.neurons_in(layer) for layer in range(self.layers)))

    def _weights_with(self, neurons: int) -> int:
        """`neurons` is for all the layers together."""
        attention = 2 * (self.query_width + self.key_width)  # queries and the out matrix; keys and values
        mlps = (3 if self.gated else 2) * neurons
        routers = 0 if self.mixture is None else len(self.mixture.layers) * self.mixture.experts
        return self.width * (self.layers * attention + mlps + routers + self.vocabulary)

    def block_kinds_in(self, layer: int) -> tuple[str, ...]:
        return ("attn", "mlp")

    def heads_in(self, layer: int) -> int:
        return self.heads

    def mixture_in(self, layer: int) -> Mixture | None:
        """None where the layer has one plain MLP."""
        if self.mixture is not None and layer in self.mixture.layers:
            return self.mixture
        return None

    def neurons_in(self, layer: int) -> int:
        mixture = self.mixture_in(layer)
        return self.neurons if mixture is None else mixture.all_neurons

    def active_neurons_in(self, layer: int) -> int:
        """How many of the layer's neurons work at any one position."""
        mixture = self.mixture_in(layer)
        return self.neurons if mixture is None else mixture.active_neurons

    @property
    def long_after(self) -> int:
        """Texts of more tokens than this use another rope, so they cannot share a batch with shorter ones."""
        if self.rope is not None and self.rope.long_after is not None:
            return self.rope.long_after
        return self.context

    def rope_of(self, layer: int) -> Rope | None:
        if self.window_rope is not None and self.windows[layer] is not None:
            return self.window_rope
        return self.rope

    def to_json(self) -> dict[str, Any]:
        """Without the fields that have their defaults, so that a new field changes no model's fingerprint."""
        return _fields_without_defaults(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Spec":
        """The inverse of `to_json`.

        Numbers keep the type that they were saved with, since a fingerprint tells 10000 from 10000.0. So this does
        not go through msgspec, which would turn the one into the other; `Spec` checks every field itself.
        """
        settings = _lists_as_tuples(saved)
        for name, kind in (("rope", Rope), ("window_rope", Rope), ("mixture", Mixture)):
            if settings.get(name) is not None:
                settings[name] = kind(**_lists_as_tuples(settings[name]))
        return cls(**settings)


def _fields_without_defaults(settings: "Spec | Rope | Mixture") -> dict[str, Any]:
    document = {}
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        if value != setting.default:
            document[setting.name] = _fields_without_defaults(value) if isinstance(value, Rope | Mixture) else value
    return document


def _lists_as_tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value <= LARGEST_SIZE


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < LARGEST_FLOAT32

"""The sizes of a model under hooks. It stands where a native model has its `Spec`, and has what the two share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from maslov.model.hooked.mixtures import HookedMixture
from maslov.model.hooked.structure import Projection, Structure
from maslov.model.source import Source
from maslov.model.spec import Mixture

# A context is only stated, and no experiment can find it. Configs call it by one of these names.
CONTEXT_SETTINGS = ("max_position_embeddings", "max_target_positions", "max_seq_len", "context_length")
UNLIMITED_CONTEXT = 1 << 20  # for a model that has no limit, such as a state space


@dataclass(frozen=True)
class FoundSpec:
    """An `Architecture`. Where layers differ, a size is that of the largest."""

    family: str
    level: str
    level_reason: str | None
    layers: int
    width: int
    vocabulary: int
    context: int
    long_after: int
    end_ids: tuple[int, ...]
    logit_cap: float | None
    score_cap: float | None  # as the config states it
    query_width: int  # of one layer's heads together
    products: int  # multiplications by weights for one token
    units: dict[Source, int]  # for each block but `embed`, its heads or neurons; 0 unless the level is `circuit`
    mixtures: dict[int, Mixture]  # by layer
    parallel: bool = False  # no experiment asks, since only the kernel saves work by it

    @classmethod
    def of(cls, structure: Structure, config: Any, end_ids: tuple[int, ...]) -> "FoundSpec":
        """`config` is the model's own."""
        vocabulary, width = structure.unembed.matrix.shape
        circuits = [block.circuits for block in structure.blocks]
        mixtures = {mlp.source.layer: mlp.outputs.mixture for mlp in circuits if isinstance(mlp, HookedMixture)}
        attention = [heads for heads in circuits if isinstance(heads, Projection) and heads.source.is_attention]
        idle_neurons = sum(mixture.all_neurons - mixture.active_neurons for mixture in mixtures.values())
        idle_weights = 3 * width * idle_neurons  # a neuron has a gate row, an in row and an out column
        weights = sum(weight.numel() for weight in structure.network.root.parameters())
        rope_switches = _rope_switches(config.get_text_config().to_dict())
        return cls(
            family=config.model_type,
            level=structure.level,
            level_reason=structure.level_reason,
            layers=len(structure.layers),
            width=width,
            vocabulary=vocabulary,
            context=context_of(config),
            long_after=min(rope_switches, default=context_of(config)),
            end_ids=end_ids,
            logit_cap=structure.logit_cap,
            score_cap=score_cap_of(config),
            query_width=max((heads.out.matrix.shape[1] for heads in attention), default=0),
            products=max(vocabulary * width, weights - idle_weights),
            units={block.source: 0 if block.circuits is None else block.circuits.units for block in structure.blocks},
            mixtures=mixtures,
        )

    @property
    def heads(self) -> int:
        return max(self.heads_in(layer) for layer in range(self.layers))

    @property
    def neurons(self) -> int:
        """In a plain MLP, or in one expert where there is none."""
        plain = [self.neurons_in(layer) for layer in range(self.layers) if layer not in self.mixtures]
        return max(plain or [mixture.neurons for mixture in self.mixtures.values()])

    @property
    def key_width(self) -> int:
        """No experiment measures it. This bound serves for sizing batches."""
        return max(self.query_width, self.width)

    def block_kinds_in(self, layer: int) -> tuple[str, ...]:
        return tuple(block.kind for block in self.units if block.layer == layer)

    def heads_in(self, layer: int) -> int:
        return self.units.get(Source("attn", layer), 0)

    def neurons_in(self, layer: int) -> int:
        return self.units.get(Source("mlp", layer), 0)

    def active_neurons_in(self, layer: int) -> int:
        mixture = self.mixture_in(layer)
        return self.neurons_in(layer) if mixture is None else mixture.active_neurons

    def mixture_in(self, layer: int) -> Mixture | None:
        return self.mixtures.get(layer)


def context_of(config: Any) -> int:
    """The most tokens that a model reads at once, from its `transformers` config."""
    stated = [getattr(config.get_text_config(), name, None) for name in CONTEXT_SETTINGS]
    return next((length for length in stated if type(length) is int and length > 0), UNLIMITED_CONTEXT)


def score_cap_of(config: Any) -> float | None:
    """Only transformers' plain attention applies a soft-cap to the scores. Its default leaves the cap out."""
    return getattr(config.get_text_config(), "attn_logit_softcapping", None)


def _rope_switches(settings: dict[str, Any]) -> Iterator[int]:
    """The lengths past which a rope changes, as longrope does. Each kind of layer may have its own rope."""
    if "long_factor" in settings and "original_max_position_embeddings" in settings:
        yield settings["original_max_position_embeddings"]
    for value in settings.values():
        if isinstance(value, dict):
            yield from _rope_switches(value)

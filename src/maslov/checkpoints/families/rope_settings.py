"""A config's rope, in either of the spellings that transformers has had.

Rope turns each pair of a head's dimensions by an angle that grows with the position, each pair at its own frequency.
A scaling stretches it to a longer context than the model was first trained on. Every scaling comes down to a divisor
for each frequency, and a magnitude.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maslov.core.errors import InputError, NotInKernel
from maslov.model.spec import Rope

# These keep a damaged config from making huge arrays. The Spec refuses a share over 1 afterwards, by name.
WIDEST_HEAD = 1 << 16
LARGEST_SHARE = 2

# YaRN's defaults: a pair is left alone if it makes more turns in the original context than the first, and is slowed
# in full if it makes fewer than the second.
YARN_FAST_TURNS = 32
YARN_SLOW_TURNS = 1
YARN_SHORTEST_RAMP = 0.001  # stands in for a ramp of no length


@dataclass(frozen=True)
class Scaling:
    """A config's settings for scaling its rope."""

    parameters: dict[str, Any]
    original_context: int  # the context before it was stretched
    factor: float  # how far it was stretched: the config's `factor`, or else the ratio of the two contexts


def rope_parameters(config: dict[str, Any]) -> dict[str, Any]:
    """The config's rope settings, with the one that transformers also takes from its top level."""
    parameters = dict(config.get("rope_scaling") or config.get("rope_parameters") or {})
    if any(isinstance(value, dict) for value in parameters.values()):
        raise NotInKernel(f"rope_parameters for each layer type are not supported in {config['model_type']}; use one")
    original_context = config.get("original_max_position_embeddings")
    if original_context:
        parameters["original_max_position_embeddings"] = original_context
    return parameters


def rope_type(parameters: dict[str, Any]) -> str:
    """The name of the scaling, which older configs keep under `type`."""
    return parameters.get("rope_type", parameters.get("type", "default"))


def read_rope(parameters: dict[str, Any], head_width: int, context: int, base: float, share: float = 1.0) -> Rope:
    """The rope that `parameters` describe.

    `base`, and the `share` of each head that rotates, come from the older spelling. `parameters` override them.
    """
    if head_width > WIDEST_HEAD:
        raise InputError(f"a head of width {head_width:,} is not supported; the limit is {WIDEST_HEAD:,}")
    share = min(LARGEST_SHARE, parameters.get("partial_rotary_factor", share))
    unscaled = Rope(base=float(parameters.get("rope_theta", base)), width=int(head_width * share))

    kind = rope_type(parameters)
    if kind not in SCALINGS:
        raise NotInKernel(f"rope scaling {kind!r:.40} is not supported; use one of {', '.join(SCALINGS)}")
    original_context = parameters.get("original_max_position_embeddings", context)
    factor = parameters.get("factor") or context / original_context
    scaling = Scaling(parameters, original_context=original_context, factor=factor)
    try:
        with np.errstate(all="ignore"):  # the Spec refuses what is not finite
            return SCALINGS[kind](unscaled, scaling)
    except KeyError as error:
        raise InputError(f"rope scaling {kind!r} lacks its setting {error.args[0]}; mend the config") from error


def _slow_down(rope: Rope, slowing: np.ndarray, factor: float) -> Rope:
    """Lower each frequency by its `slowing`, [pairs]: not at all at 0, and to itself over `factor` at 1."""
    multipliers = 1 - slowing.clip(0, 1) * (1 - 1 / factor)  # [pairs]
    divisors = 1 / multipliers
    return replace(rope, divisors=tuple(divisors.tolist()))


def _default(rope: Rope, scaling: Scaling) -> Rope:
    return rope


def _dynamic(rope: Rope, scaling: Scaling) -> Rope:
    """The base grows only once a text is longer than the context, and maslov reads no such text."""
    return rope


def _linear(rope: Rope, scaling: Scaling) -> Rope:
    """Every pair is slowed in full."""
    return _slow_down(rope, np.ones(rope.width // 2), scaling.parameters["factor"])


def _llama3(rope: Rope, scaling: Scaling) -> Rope:
    """The fewer turns a pair makes in the original context, the more it is slowed."""
    wavelengths = 2 * math.pi * rope.base ** (np.arange(0, rope.width, 2) / rope.width)  # [pairs]
    turns = scaling.original_context / wavelengths  # [pairs]
    few_turns = scaling.parameters["low_freq_factor"]
    many_turns = scaling.parameters["high_freq_factor"]
    slowing = (many_turns - turns) / (many_turns - few_turns)
    return _slow_down(rope, slowing, scaling.parameters["factor"])


def _yarn(rope: Rope, scaling: Scaling) -> Rope:
    """The slowing rises evenly over a ramp of pairs, from the last that is fast to the first that is slow."""
    parameters = scaling.parameters
    fast_turns = parameters.get("beta_fast") or YARN_FAST_TURNS
    slow_turns = parameters.get("beta_slow") or YARN_SLOW_TURNS
    ramp_start = _pair_that_turns(rope, fast_turns, scaling.original_context)
    ramp_end = _pair_that_turns(rope, slow_turns, scaling.original_context)
    if parameters.get("truncate", True):
        ramp_start = math.floor(ramp_start)
        ramp_end = math.ceil(ramp_end)
    ramp_start = max(ramp_start, 0)
    ramp_end = min(ramp_end, rope.width - 1)

    ramp_length = (ramp_end - ramp_start) or YARN_SHORTEST_RAMP
    slowing = (np.arange(rope.width // 2) - ramp_start) / ramp_length  # [pairs]
    return replace(_slow_down(rope, slowing, scaling.factor), magnitude=_yarn_magnitude(scaling))


def _pair_that_turns(rope: Rope, turns: float, context: int) -> float:
    """The index, not rounded, of the pair that makes so many turns in a context."""
    return rope.width / 2 * math.log(context / (2 * math.pi * turns), rope.base)


def _yarn_magnitude(scaling: Scaling) -> float:
    def growth(mscale: float) -> float:
        return 1 + 0.1 * mscale * math.log(max(1, scaling.factor))

    parameters = scaling.parameters
    if parameters.get("attention_factor"):
        return parameters["attention_factor"]
    if parameters.get("mscale") and parameters.get("mscale_all_dim"):
        return growth(parameters["mscale"]) / growth(parameters["mscale_all_dim"])
    return growth(1)


def _longrope(rope: Rope, scaling: Scaling) -> Rope:
    """The config lists the divisors: one set for texts that fit the original context, and one for longer texts."""
    parameters = scaling.parameters
    magnitude = parameters.get("attention_factor")
    if not magnitude:
        magnitude = math.sqrt(1 + math.log(max(1, scaling.factor), scaling.original_context))
    return replace(
        rope,
        divisors=tuple(float(divisor) for divisor in parameters["short_factor"]),
        magnitude=magnitude,
        long_after=scaling.original_context,
        long_divisors=tuple(float(divisor) for divisor in parameters["long_factor"]),
    )


SCALINGS = {
    "default": _default,
    "dynamic": _dynamic,
    "linear": _linear,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}

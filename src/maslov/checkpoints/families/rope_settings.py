"""A config's rope, in either spelling. Each scaling comes down to a divisor for each frequency, and a magnitude."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.model.spec import Rope

WIDEST_HEAD = 1 << 16


def rope_parameters(config: dict[str, Any]) -> dict[str, Any]:
    """With the settings that transformers also takes from the config's top level."""
    parameters = dict(config.get("rope_scaling") or config.get("rope_parameters") or {})
    if any(isinstance(value, dict) for value in parameters.values()):
        raise InputError(f"rope_parameters for each layer type are not supported in {config['model_type']}; use one")
    if original := config.get("original_max_position_embeddings"):
        parameters["original_max_position_embeddings"] = original
    return parameters


def rope(parameters: dict[str, Any], head_width: int, context: int, base: float, share: float = 1.0) -> Rope:
    """`base` and `share` come from the older spelling, and `parameters` override them."""
    if head_width > WIDEST_HEAD:
        raise InputError(f"a head of width {head_width:,} is not supported; the limit is {WIDEST_HEAD:,}")
    share = min(2, parameters.get("partial_rotary_factor", share))
    plain = Rope(float(parameters.get("rope_theta", base)), int(head_width * share))
    kind = parameters.get("rope_type", parameters.get("type", "default"))
    if kind not in SCALINGS:
        raise InputError(f"rope scaling {kind!r:.40} is not supported; use one of {', '.join(SCALINGS)}")
    original = parameters.get("original_max_position_embeddings", context)
    try:
        with np.errstate(all="ignore"):  # the Spec refuses what is not finite
            return SCALINGS[kind](plain, parameters, original, parameters.get("factor") or context / original)
    except KeyError as error:
        raise InputError(f"rope scaling {kind!r} lacks its setting {error.args[0]}; mend the config") from error


def _blended(plain: Rope, slowed: np.ndarray, factor: float) -> Rope:
    """Each frequency lies the share `slowed` of the way from itself to itself over `factor`."""
    return replace(plain, divisors=tuple((1 / (1 - slowed.clip(0, 1) * (1 - 1 / factor))).tolist()))


def _linear(plain: Rope, parameters: dict[str, Any], original: int, factor: float) -> Rope:
    return _blended(plain, np.ones(plain.width // 2), parameters["factor"])


def _llama3(plain: Rope, parameters: dict[str, Any], original: int, factor: float) -> Rope:
    turns = original / (2 * math.pi * plain.base ** (np.arange(0, plain.width, 2) / plain.width))
    few, many = parameters["low_freq_factor"], parameters["high_freq_factor"]
    return _blended(plain, (many - turns) / (many - few), parameters["factor"])


def _yarn(plain: Rope, parameters: dict[str, Any], original: int, factor: float) -> Rope:
    def pair_that_makes(turns: float) -> float:
        return plain.width / 2 * math.log(original / (2 * math.pi * turns), plain.base)

    def growth(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(1, factor))

    first, last = pair_that_makes(parameters.get("beta_fast") or 32), pair_that_makes(parameters.get("beta_slow") or 1)
    if parameters.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, plain.width - 1)
    own, shared = parameters.get("mscale"), parameters.get("mscale_all_dim")
    magnitude = parameters.get("attention_factor") or (growth(own) / growth(shared) if own and shared else growth(1))
    slowed = (np.arange(plain.width // 2) - first) / (last - first or 0.001)
    return replace(_blended(plain, slowed, factor), magnitude=magnitude)


def _longrope(plain: Rope, parameters: dict[str, Any], original: int, factor: float) -> Rope:
    magnitude = parameters.get("attention_factor") or math.sqrt(1 + math.log(max(1, factor), original))
    short, long = (tuple(map(float, parameters[name])) for name in ("short_factor", "long_factor"))
    return replace(plain, divisors=short, magnitude=magnitude, long_after=original, long_divisors=long)


SCALINGS = {
    "default": lambda plain, *_: plain,
    "linear": _linear,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}

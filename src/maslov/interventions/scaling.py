"""Knocking out or scaling sources, as a tap. A factor of 0 does exactly what `ablate` does to a source."""

import math
import threading
from collections.abc import Iterable, Mapping

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError
from maslov.interventions.ablations import ablated_sites
from maslov.model.expert_outputs import active_units
from maslov.model.model import Model, require_loaded
from maslov.model.source import Source
from maslov.model.source_index import WHOLE_BLOCK, mixture_of
from maslov.model.taps import SiteTap, block_at

Factors = Mapping[str, float] | Iterable[tuple[str | Source, float]]


def scaling_tap(model: Model, factors: Factors) -> SiteTap:
    """Make a tap that multiplies some heads, neurons, experts or blocks, at every position.

    Args:
        model: The model that the tap is for.
        factors: A factor for each source's name, as a dictionary or as pairs. A factor of 0 knocks the source out.
            Where two overlap, as a head and its block do, both apply. A block's bias is left as it is.

    Returns:
        A tap, for `explain`, `ablate`, `survey`, `generate` or `logits`.

    Example:
        tap = maslov.scaling_tap(model, {"L3.H2": 0, "L4.mlp": 2})
        print(model.generate("The capital of France is", 8, tap=tap))
    """
    require_loaded(model)
    sources = model.sources
    by_block: dict[Source, np.ndarray] = {}  # [units], the factor of each of its heads or neurons
    for name, factor in factors.items() if isinstance(factors, Mapping) else factors:
        source = sources.find(name)
        if not math.isfinite(factor):
            raise InputError(f"the factor of {source} cannot be {factor}; give a number")
        own = by_block.setdefault(source.block, np.ones(sources.units_in(source.block), np.float32))
        _, units = sources.locate(np.array(sources.numbers([source])))
        own[slice(None) if units[0] == WHOLE_BLOCK else units] *= factor
    if not by_block:
        raise InputError('no source is named; give a factor for one, as in {"L0.H0": 0}')

    sites = set(ablated_sites(sources))
    if not sources.experts:
        sites.discard("experts")
    return SiteTap(sites, _Scaler(model, by_block), layers={block.layer or 0 for block in by_block})


class _Scaler:
    def __init__(self, model: Model, by_block: dict[Source, np.ndarray]) -> None:
        self._model = model
        self._by_block = by_block
        self._in_this_pass = threading.local()  # a survey runs several passes at once

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        """`value` is [batch, positions, ...]."""
        block = block_at(site, layer)
        if block not in self._by_block:
            return None
        backend = self._model.backend
        factors = self._by_block[block]
        if site == "experts":  # they come just before their neurons
            self._in_this_pass.chosen = backend.get(value)
            return None

        if mixture := mixture_of(self._model.spec, block):
            units = active_units(mixture, self._in_this_pass.chosen.reshape(-1, mixture.chosen))
            return value * backend.put(factors[units]).reshape(value.shape)
        by_unit = value.reshape(*value.shape[:2], len(factors), -1)
        return (by_unit * backend.put(factors)[:, None]).reshape(value.shape)

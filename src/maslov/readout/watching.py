"""The columns of a head or neuron that a survey watches: how active it is, and what it adds to the token's logit.

A neuron's activation keeps its sign, and a head's is the norm of its output, before the out matrix. In a mixture of
experts, a neuron's activation includes its expert's weight, and is 0 wherever the router chose other experts.
"""

from collections.abc import Iterable

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError, argument
from maslov.model.recording import MixtureRecord, Recording
from maslov.model.source import SHARED, Source
from maslov.model.source_index import SourceIndex
from maslov.readout.circuit_writes import circuit_writes
from maslov.readout.columns import Columns, activation_column, attribution_column


def watched_names(sources: SourceIndex, given: str | Source | Iterable[str | Source] | None) -> tuple[str, ...]:
    """The user's heads and neurons, each once and under its usual name."""
    if given is None:
        return ()
    names = []
    for name in [given] if isinstance(given, str | Source) else given:
        sources.require_circuits(argument("watch"), "survey without it")
        source = sources.find(name)
        if not source.is_circuit:
            raise InputError(f"{argument('watch')} cannot take all of {source}; name single heads or neurons")
        names.append(source.name)
    return tuple(dict.fromkeys(names))


def watched_columns(recording: Recording, source: Source, towards_token: Array) -> Columns:
    """`towards_token` is [decisions, width], the direction of attributions."""
    backend = recording.backend
    sublayer = recording.sublayer(source.block)
    units, is_active = _units(recording, source)

    decisions = backend.arange(0, len(recording))
    if source.is_attention:
        by_head = sublayer.activations.reshape(len(recording), recording.sources.units_in(source.block), -1)
        outputs = by_head[:, source.unit]  # [decisions, head_width]
        activations = backend.dots(outputs, outputs) ** 0.5
    else:
        activations = sublayer.activations[decisions, backend.put(units)]

    places = recording.places[source.block].start + units
    writes = circuit_writes(recording, places[:, None]).writes[:, 0]  # [decisions, width]
    attributions = backend.dots(writes, towards_token)
    return {
        activation_column(source.name): np.where(is_active, backend.get(activations), 0).astype(np.float64),
        attribution_column(source.name): np.where(is_active, backend.get(attributions), 0).astype(np.float64),
    }


def _units(recording: Recording, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Where the source stands among its block's recorded heads or neurons, and whether it is there at all.

    Both are [decisions]. A mixture records only the chosen experts, each in a slot, and then the shared one.
    """
    assert source.unit is not None
    sublayer = recording.sublayer(source.block)
    always = np.ones(len(recording), bool)
    if not isinstance(sublayer, MixtureRecord):
        return np.full(len(recording), source.unit), always

    mixture = sublayer.block.mixture
    if source.expert == SHARED:
        return np.full(len(recording), mixture.chosen * mixture.neurons + source.unit), always
    is_its_slot = recording.backend.get(sublayer.chosen) == source.expert  # [decisions, chosen]
    return is_its_slot.argmax(1) * mixture.neurons + source.unit, is_its_slot.any(1)

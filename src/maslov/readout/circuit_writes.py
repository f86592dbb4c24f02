"""The vectors that a few heads and neurons wrote. attribution.py scores them all without building any."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord


@dataclass(frozen=True, eq=False)
class CircuitWrites:
    """Some heads and neurons of each decision, with what they wrote."""

    circuits: np.ndarray  # [decisions, k], their numbers
    writes: Array  # [decisions, k, width], after the final norm
    strengths: Array  # [decisions, k], a neuron's activation; 0 for a head


def circuit_writes(recording: Recording, places: np.ndarray) -> CircuitWrites:
    """The vectors of a few circuits of each decision, given by their places in the recording: [decisions, k]."""
    backend = recording.backend
    circuits = recording.circuits_at(places)
    count, k = circuits.shape

    # An entry is a pair of a decision and a circuit. In the order of their places, those of a block are one run, and
    # so are those of a head.
    entries = np.argsort(places, axis=None, kind="stable")
    sorted_places = places.ravel()[entries]
    _, units = recording.sources.locate(circuits.ravel()[entries])
    distinct, which = np.unique(sorted_places, return_inverse=True)  # many decisions share a neuron
    device_entries, device_distinct, device_which = backend.put_all(entries, distinct, which)
    decisions = device_entries // k

    writes = backend.empty(count * k, recording.final.shape[1])
    strengths = backend.xp.zeros_like(writes[:, 0])
    for sublayer in recording.sublayers:
        own_places = recording.places[sublayer.source]
        run = slice(*np.searchsorted(sorted_places, [own_places.start, own_places.stop]).tolist())
        if run.start == run.stop:
            continue
        if isinstance(sublayer, SublayerRecord) and sublayer.source.is_attention:
            writes[device_entries[run]] = _head_writes(recording, sublayer, decisions[run], units[run])
        else:
            own_distinct = slice(int(which[run.start]), int(which[run.stop - 1]) + 1)
            neurons = device_distinct[own_distinct] - own_places.start  # [distinct], among those that were recorded
            which_neuron = device_which[run] - own_distinct.start  # [entries]
            if isinstance(sublayer, MixtureRecord):
                columns = _expert_columns(backend, sublayer, units[run])
            else:
                columns = sublayer.out.matrix.columns(neurons)[which_neuron]
            strength = sublayer.scaled_activations[decisions[run], neurons[which_neuron]]
            writes[device_entries[run]] = sublayer.with_gain(columns) * strength[:, None]
            strengths[device_entries[run]] = strength

    writes = writes.reshape(count, k, -1)
    recording.final_norm.apply_in_place(writes)
    return CircuitWrites(circuits, writes, strengths.reshape(count, k))


def _head_writes(recording: Recording, sublayer: SublayerRecord, decisions: Array, heads: np.ndarray) -> Array:
    """What heads[i] wrote at decisions[i]: [entries, width]. `heads` is in rising order."""
    activations = sublayer.scaled_activations
    head_width = activations.shape[1] // recording.sources.units_in(sublayer.source)
    writes = []
    for head, first, count in np.transpose(np.unique(heads, return_index=True, return_counts=True)).tolist():
        inputs = slice(head * head_width, (head + 1) * head_width)
        outputs = activations[decisions[first : first + count], inputs]
        writes.append(sublayer.out.matrix.apply(outputs, inputs))
    return sublayer.with_gain(recording.backend.xp.concatenate(writes))


def _expert_columns(backend: Backend, sublayer: MixtureRecord, neurons: np.ndarray) -> Array:
    """What each of a mixture's neurons writes when it is 1: [neurons, width]."""
    distinct, which = np.unique(neurons, return_inverse=True)
    return sublayer.block.columns(distinct)[backend.put(which)]

"""The two conventions: which heads and neurons are scored, which of them are top, and how widely the logit is spread.

`centred` scores them all, and takes the 12 of largest attribution. `paper` does what produced the paper's tables: it
scores only the loudest, and takes the 6 best heads and the 6 best neurons among those. In a mixture of experts, both
score only the neurons of the chosen experts.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, Backend
from maslov.model.recording import Recording
from maslov.readout.columns import safe_ratio

TOP_CIRCUITS = 12
PAPER_HEADS = 64  # in the whole model
PAPER_NEURONS = 16  # in each layer


@dataclass(frozen=True, eq=False)
class CircuitScores:
    top: np.ndarray  # [decisions, at most 12], circuits' places in the recording, the largest attribution first
    top_values: np.ndarray  # the same shape, their attributions
    pr: np.ndarray  # [decisions]
    pr_signed: np.ndarray  # [decisions]


def score_circuits(recording: Recording, attributions: Array, convention: str) -> CircuitScores:
    """`attributions` is [decisions, places]."""
    backend = recording.backend
    if convention == "centred":
        scored = attributions
        top = backend.top(attributions, TOP_CIRCUITS)
    else:
        heads = _loudest_heads(recording)
        neurons = _loudest_neurons(recording)
        scored = backend.take(attributions, backend.xp.concatenate([heads, neurons], 1))
        top_heads = _best_among(backend, attributions, heads, TOP_CIRCUITS // 2)
        top_neurons = _best_among(backend, attributions, neurons, TOP_CIRCUITS // 2)
        top = _best_among(backend, attributions, backend.xp.concatenate([top_heads, top_neurons], 1), TOP_CIRCUITS)

    top, top_values, sums = backend.get_all(top, backend.take(attributions, top), _participation_sums(backend, scored))
    # A participation ratio is (sum c)^2 / sum c^2.
    positive_total, positive_squares, signed_total, signed_squares = sums.astype(np.float64)
    pr = safe_ratio(positive_total**2, positive_squares)
    pr_signed = safe_ratio(signed_total**2, signed_squares)
    return CircuitScores(top, top_values, pr, pr_signed)


def _best_among(backend: Backend, attributions: Array, circuits: Array, count: int) -> Array:
    """Of [decisions, some] circuits, the `count` of largest attribution, largest first."""
    if not circuits.shape[1]:  # a state space has no neurons
        return circuits
    places = backend.top(backend.take(attributions, circuits), count)
    return backend.take(circuits, places)


def _loudest_heads(recording: Recording) -> Array:
    """The heads whose outputs have the largest norm: [decisions, at most 64]. Heads have the first places."""
    backend = recording.backend
    squared_norms = []
    for sublayer in recording.sublayers:
        if sublayer.source.is_attention:
            outputs = sublayer.activations.reshape(len(recording), recording.sources.units_in(sublayer.source), -1)
            squared_norms.append(backend.dots(outputs, outputs))
    return backend.top(backend.xp.concatenate(squared_norms, 1), PAPER_HEADS)


def _loudest_neurons(recording: Recording) -> Array:
    """Each layer's neurons of largest absolute activation: [decisions, layers * 16]."""
    backend = recording.backend
    neurons = [backend.arange(0, 0).reshape(len(recording), 0)]  # a state space has none
    for sublayer in recording.sublayers:
        if not sublayer.source.is_attention:
            units = backend.top(abs(sublayer.activations), PAPER_NEURONS)
            neurons.append(units + recording.places[sublayer.source].start)
    return backend.xp.concatenate(neurons, 1)


def _participation_sums(backend: Backend, scores: Array) -> Array:
    """The sums of c and of c^2 over the positive c, and over all: [decisions, scored] gives [4, decisions]."""
    if fused.takes(scores):
        return fused.participation_sums(scores)
    sums = backend.empty(4, len(scores))
    for rows in backend.pieces(*scores.shape, scale=2):
        signed = scores[rows]
        positive = signed.clip(min=0)
        sums[0, rows] = positive.sum(1)
        sums[1, rows] = backend.dots(positive, positive)
        sums[2, rows] = signed.sum(1)
        sums[3, rows] = backend.dots(signed, signed)
    return sums

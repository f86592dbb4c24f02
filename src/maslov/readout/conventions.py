"""The two conventions: which circuits are scored, which are top, and how wide their sum is."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.kernel import Kernel
from maslov.readout.recording import Recording
from maslov.readout.sources import circuits_of

TOP = 12
PAPER_HEADS, PAPER_NEURONS_A_LAYER = 64, 16


@dataclass(frozen=True)
class Scored:
    top: np.ndarray  # [decisions, at most 12] circuits, largest attribution first
    pr: np.ndarray  # [decisions]
    pr_signed: np.ndarray  # [decisions]


def score(kernel: Kernel, recording: Recording, attributions: Array, convention: str) -> Scored:
    backend = kernel.backend
    if convention == "centred":
        return Scored(backend.get(backend.top(attributions, TOP)), *_participation(backend, attributions))
    groups = _shortlists(kernel, recording)
    scores = [backend.take(attributions, group) for group in groups]
    best = [backend.take(group, backend.top(part, TOP // 2)) for group, part in zip(groups, scores)]
    top = backend.xp.concatenate(best, 1)
    top = backend.take(top, backend.top(backend.take(attributions, top), TOP))
    return Scored(backend.get(top), *_participation(backend, backend.xp.concatenate(scores, 1)))


def _shortlists(kernel: Kernel, recording: Recording) -> tuple[Array, Array]:
    """The heads and the neurons that the paper's tool scores, each [decisions, some] circuits."""
    spec, backend = kernel.spec, kernel.backend
    by_head = (values.reshape(-1, spec.heads, spec.head_width) for values in recording.activations[::2])
    loudness = backend.xp.concatenate([backend.dots(values, values) for values in by_head], 1)
    neurons = [
        backend.top(abs(recording.activations[step]), PAPER_NEURONS_A_LAYER) + circuits_of(spec, step).start
        for step in range(1, 2 * spec.layers, 2)
    ]
    return backend.top(loudness, PAPER_HEADS), backend.xp.concatenate(neurons, 1)


def _participation(backend: Backend, scores: Array) -> tuple[np.ndarray, np.ndarray]:
    """The ratio over the positive scores, and over all."""
    sums = backend.empty(4, len(scores))
    for rows in backend.pieces(*scores.shape, scale=2):
        piece = scores[rows]
        positive = piece.clip(min=0)
        sums[0, rows], sums[1, rows] = positive.sum(1), backend.dots(positive, positive)
        sums[2, rows], sums[3, rows] = piece.sum(1), backend.dots(piece, piece)
    total, squares, signed_total, signed_squares = backend.get(sums).astype(np.float64)
    return ratio(total**2, squares), ratio(signed_total**2, signed_squares)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by, so that no column is ever NaN."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)

"""The nearest facet of the winning token's cell, over the whole vocabulary."""

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.unembedding import Unembedding

CROWDED = 64  # past 1/64 of the vocabulary, one product is cheaper than gathering rows


def nearest_facets(
    backend: Backend,
    unembedding: Unembedding,
    logits: Array,
    tokens: np.ndarray,
    runners_up: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and tokens, each [decisions]. `bounds` are the distances to the runners-up's facets.

    By the triangle inequality on centred rows, w can be nearer than d only if
    L_t - L_w <= d (|U_t| + |U_w|), and few tokens pass that.
    """
    count, vocabulary = logits.shape
    norms, winners, reach = (unembedding.centred_norms, backend.put(tokens), backend.put(bounds.astype(np.float32)))
    best = logits[backend.put(np.arange(count)), winners]
    reach = reach * 1.001  # slack for rounding, here and on the next line
    floors = best - reach * norms[winners] - abs(best) * 1e-6
    found = []
    for part in backend.pieces(count, vocabulary, scale=2):
        lifted = reach[part, None] * norms
        lifted += logits[part]
        rows, rivals = backend.nonzero(lifted >= floors[part, None])
        crowded = np.bincount(rows) > max(16, vocabulary // CROWDED)
        found.append((rows[~crowded[rows]] + part.start, rivals[~crowded[rows]], np.flatnonzero(crowded) + part.start))
    rows, rivals, crowded = (np.concatenate(column) for column in zip(*found))
    if len(crowded):
        nearest = _nearest_by_product(backend, unembedding, logits[backend.put(crowded)], tokens[crowded])
        rows, rivals = np.append(rows, np.repeat(crowded, nearest.shape[1])), np.append(rivals, nearest)
    others = (rivals != tokens[rows]) & (rivals != runners_up[rows])
    rows, rivals = rows[others], rivals[others]
    distances = np.concatenate([bounds, distances_to(backend, unembedding, logits, rows, tokens[rows], rivals)])
    rows, rivals = np.append(np.arange(count), rows), np.append(runners_up, rivals)
    order = np.lexsort((distances, rows))
    closest = order[np.searchsorted(rows[order], np.arange(count))]
    return distances[closest], rivals[closest]


def distances_to(
    backend: Backend, unembedding: Unembedding, logits: Array, rows: np.ndarray, tokens: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """(L_t - L_w) / |U_t - U_w| for each pair, in the decision rows[i]. Equal rows tie, at distance 0."""
    at, winners, losers = backend.put(rows), backend.put(tokens), backend.put(rivals)
    squares = backend.empty(len(rows))
    for part in backend.pieces(len(rows), unembedding.rows.shape[1], scale=2):
        between = unembedding.rows[winners[part]] - unembedding.rows[losers[part]]
        squares[part] = backend.dots(between, between)
    gaps = backend.get(logits[at, winners] - logits[at, losers]).astype(np.float64)
    lengths = np.sqrt(backend.get(squares).astype(np.float64))
    return np.divide(gaps, lengths, out=np.zeros(len(rows)), where=lengths > 0)


def _nearest_by_product(backend: Backend, unembedding: Unembedding, logits: Array, tokens: np.ndarray) -> np.ndarray:
    """A few nearest tokens for each row, [rows, 4], to be measured again without this form's cancellation."""
    winners, norms = backend.put(tokens), unembedding.centred_norms
    own = (backend.put(np.arange(len(tokens))), winners)
    directions = unembedding.directions(winners, centred=True)
    squares = (-2 * directions) @ unembedding.rows.T
    squares += (2 * (directions @ unembedding.mean) + norms[winners] ** 2)[:, None]
    squares += norms**2
    nearness = (logits - logits[own][:, None]) / backend.xp.sqrt(squares.clip(min=1e-12))
    nearness[own] = -np.inf
    return backend.get(backend.top(nearness, 4))

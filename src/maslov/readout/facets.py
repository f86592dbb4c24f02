"""Facets: how far the final residual is from a tie with another token.

The residuals at which token t wins form a cell. Its facet with w lies at the distance

    (L_t - L_w) / |U_t - U_w|

Every search for near facets is in this file, and each is over the whole vocabulary.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.model.unembedding import Unembedding
from maslov.readout.columns import safe_ratio

CROWDED_SHARE = 64  # past 1/64 of the vocabulary, one product is cheaper than gathering rows
FEWEST_IN_A_CROWD = 16
FINALISTS = 4  # ranking by products loses digits, so this many are measured again exactly
TWIN_TOLERANCE = 1e-5  # two rows are twins if their squared distance is below this share of a squared length


@dataclass(frozen=True, eq=False)
class Facets:
    rivals: np.ndarray  # [decisions] or [decisions, some], the tokens beyond the facets
    distances: np.ndarray  # the same shape


class RowOverlaps:
    """Remembers `Unembedding.overlaps` by token, since each costs a product with the whole vocabulary."""

    def __init__(self, unembedding: Unembedding) -> None:
        self._unembedding = unembedding
        self._known: dict[int, Array] = {}

    def compute(self, tokens: np.ndarray) -> None:
        """Work out, in one product, those that are not yet known."""
        missing = [token for token in np.unique(tokens).tolist() if token not in self._known]
        if missing:
            overlaps = self._unembedding.overlaps(self._unembedding.backend.put(np.array(missing)))
            self._known.update(zip(missing, overlaps))

    def __getitem__(self, token: int) -> Array:
        """[vocabulary]."""
        return self._known[token]


def facet_distances(
    unembedding: Unembedding, logits: Array, decisions: np.ndarray, tokens: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """The distance to the facet of tokens[i] with rivals[i], under logits[decisions[i]]. Equal rows tie, at 0."""
    backend = unembedding.backend
    rows = backend.put(decisions)
    winners = backend.put(tokens)
    losers = backend.put(rivals)
    squared_lengths = backend.empty(len(decisions))
    for part in backend.pieces(len(decisions), unembedding.width, scale=2):
        between = unembedding.differences(winners[part], losers[part])
        squared_lengths[part] = backend.dots(between, between)
    leads = backend.get(logits[rows, winners] - logits[rows, losers]).astype(np.float64)
    lengths = np.sqrt(backend.get(squared_lengths).astype(np.float64))
    return safe_ratio(leads, lengths)


def nearest_facets(unembedding: Unembedding, logits: Array, tokens: np.ndarray, known: Facets) -> Facets:
    """The nearest facet of each decision. `known` is one facet of each, usually the runner-up's, to bound the search.

    `logits` is [decisions, vocabulary], and `tokens` [decisions].
    """
    decisions, rivals = _contenders(unembedding, logits, tokens, known.distances)
    is_new = (rivals != tokens[decisions]) & (rivals != known.rivals[decisions])
    decisions = decisions[is_new]
    rivals = rivals[is_new]
    distances = facet_distances(unembedding, logits, decisions, tokens[decisions], rivals)

    # With the known facets, take the nearest of each decision.
    everyone = np.arange(len(tokens))
    decisions = np.concatenate([everyone, decisions])
    rivals = np.concatenate([known.rivals, rivals])
    distances = np.concatenate([known.distances, distances])
    order = np.lexsort((distances, decisions))
    nearest = order[np.searchsorted(decisions[order], everyone)]
    return Facets(rivals[nearest], distances[nearest])


def _contenders(
    unembedding: Unembedding, logits: Array, tokens: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a decision and a rival whose facet may be nearer than the decision's bound d.

    By the triangle inequality on centred rows, that needs  L_t - L_w <= d (|U_t| + |U_w|),  and few tokens pass.
    """
    backend = unembedding.backend
    count, vocabulary = logits.shape
    norms = unembedding.centred_norms
    winners = backend.put(tokens)
    best = logits[backend.put(np.arange(count)), winners]
    reach = backend.put(bounds.astype(np.float32)) * 1.001  # slack for rounding, here and on the next line
    floors = best - reach * norms[winners] - abs(best) * 1e-6

    decisions = []
    rivals = []
    crowded = []
    for part in backend.pieces(count, vocabulary, scale=2):
        lifted = reach[part, None] * norms
        lifted += logits[part]
        rows, passing = backend.nonzero(lifted >= floors[part, None])
        is_crowded = np.bincount(rows) > max(FEWEST_IN_A_CROWD, vocabulary // CROWDED_SHARE)
        is_listed = ~is_crowded[rows]
        decisions.append(rows[is_listed] + part.start)
        rivals.append(passing[is_listed])
        crowded.append(np.flatnonzero(is_crowded) + part.start)

    in_crowds = np.concatenate(crowded)
    if len(in_crowds):
        finalists = rank_facets(unembedding, logits[backend.put(in_crowds)], tokens[in_crowds], FINALISTS).rivals
        decisions.append(np.repeat(in_crowds, finalists.shape[1]))
        rivals.append(finalists.ravel())
    return np.concatenate(decisions), np.concatenate(rivals)


def rank_facets(
    unembedding: Unembedding,
    logits: Array,
    tokens: np.ndarray,
    count: int,
    overlaps: RowOverlaps | None = None,
    skip_twins: bool = False,
) -> Facets:
    """The `count` nearest facets of each decision, nearest first: [decisions, count].

    All lengths come from one product, as  |U_t - U_w|^2 = |U_t|^2 - 2 U_t . U_w + |U_w|^2,  which loses digits where
    two rows are close. With `skip_twins`, such rows are put at an infinite distance, as the token itself always is.
    """
    backend = unembedding.backend
    overlaps = overlaps or RowOverlaps(unembedding)
    overlaps.compute(tokens)
    squared_norms = unembedding.centred_norms**2  # [vocabulary]

    rivals = []
    distances = []
    for part in backend.pieces(len(tokens), unembedding.vocabulary, scale=2):
        winners = backend.put(tokens[part])
        own = (backend.put(np.arange(len(winners))), winners)
        own_squares = squared_norms[winners][:, None]
        squared_lengths = backend.xp.stack([overlaps[token] for token in tokens[part].tolist()])
        squared_lengths *= -2
        squared_lengths += own_squares
        squared_lengths += squared_norms

        own_logits = logits[part][own]  # [decisions]
        nearness = logits[part] - own_logits[:, None]  # minus the distance, once divided
        nearness /= backend.xp.sqrt(squared_lengths.clip(min=1e-12))
        nearness[own] = -np.inf
        if skip_twins:
            nearness[squared_lengths <= TWIN_TOLERANCE * own_squares] = -np.inf
        nearest = backend.top(nearness, count)
        rivals.append(backend.get(nearest))
        distances.append(-backend.get(backend.take(nearness, nearest)))
    return Facets(np.concatenate(rivals), np.concatenate(distances))


def distance_to_nearest_facet(unembedding: Unembedding, logits: np.ndarray, token: int) -> float:
    """For one vector of logits, [vocabulary], under which `token` need not win. If it loses, this is negative."""
    backend = unembedding.backend
    on_device = backend.put(logits[None].astype(np.float32))
    with backend.computing():
        finalists = rank_facets(unembedding, on_device, np.array([token]), FINALISTS).rivals[0]
        rivals = finalists[finalists != token]
        distances = facet_distances(unembedding, on_device, np.zeros_like(rivals), np.full_like(rivals, token), rivals)
    return float(distances.min())

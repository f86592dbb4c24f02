"""Facets: how far the final residual is from a tie with another token.

The residuals at which token t wins form a cell. Its facet with w lies at the distance

    (L_t - L_w) / |U_t - U_w|

Every search for near facets is in this file, and each is over the whole vocabulary.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, is_accelerator
from maslov.model.unembedding import Unembedding

CROWDED_SHARE = 64  # past 1/64 of the vocabulary, one product is cheaper than gathering rows
FEWEST_IN_A_CROWD = 16
FINALISTS = 32  # ranking by products loses digits, so this many are measured again exactly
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

    def of(self, tokens: np.ndarray) -> Array:
        """[tokens, vocabulary]."""
        self.compute(tokens)
        return self._unembedding.backend.xp.stack([self._known[token] for token in tokens.tolist()])

    def __getitem__(self, token: int) -> Array:
        """[vocabulary]."""
        return self._known[token]


def facet_distances(unembedding: Unembedding, logits: Array, decisions: Array, tokens: Array, rivals: Array) -> Array:
    """The distance to the facet of tokens[i] with rivals[i], under logits[decisions[i]]. Equal rows tie, at 0."""
    backend = unembedding.backend
    lengths = backend.empty(len(decisions))
    for part in backend.pieces(len(decisions), unembedding.width, scale=2):
        between = unembedding.differences(tokens[part], rivals[part])
        lengths[part] = backend.dots(between, between) ** 0.5
    leads = logits[decisions, tokens] - logits[decisions, rivals]
    return leads / backend.xp.where(lengths > 0, lengths, np.inf)


def _distances_on_host(
    unembedding: Unembedding, logits: Array, decisions: np.ndarray, tokens: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    backend = unembedding.backend
    distances = facet_distances(unembedding, logits, *backend.put_all(decisions, tokens, rivals))
    return backend.get(distances).astype(np.float64)


def nearest_facets(unembedding: Unembedding, logits: Array, tokens: np.ndarray, known: Facets) -> Facets:
    """The nearest facet of each decision. `known` is one facet of each, usually the runner-up's, to bound the search.

    `logits` is [decisions, vocabulary], and `tokens` [decisions].
    """
    decisions, rivals = _contenders(unembedding, logits, tokens, known.distances)
    is_new = (rivals != tokens[decisions]) & (rivals != known.rivals[decisions])
    decisions = decisions[is_new]
    rivals = rivals[is_new]
    distances = _distances_on_host(unembedding, logits, decisions, tokens[decisions], rivals)

    least = known.distances.copy()  # [decisions]
    np.minimum.at(least, decisions, distances)
    improves = (distances == least[decisions]) & (distances < known.distances[decisions])
    improved, first = np.unique(decisions[improves], return_index=True)
    nearest = known.rivals.copy()
    nearest[improved] = rivals[improves][first]
    return Facets(nearest, least)


def _contenders(
    unembedding: Unembedding, logits: Array, tokens: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a decision and a rival whose facet may be nearer than the decision's bound."""
    backend = unembedding.backend
    count, vocabulary = logits.shape
    if is_accelerator(backend.device):  # it is quicker at a product than at listing what passes a test
        return _finalists(unembedding, logits, np.arange(count), tokens)

    crowd = max(FEWEST_IN_A_CROWD, vocabulary // CROWDED_SHARE)
    decisions, rivals = _within_reach(unembedding, logits, tokens, bounds, crowd)
    is_crowded = np.bincount(decisions, minlength=count) == crowd  # [decisions]
    if not is_crowded.any():
        return decisions, rivals

    crowded = np.flatnonzero(is_crowded)
    of_crowds, finalists = _finalists(unembedding, logits[backend.put(crowded)], crowded, tokens[crowded])
    is_listed = ~is_crowded[decisions]
    return np.concatenate([decisions[is_listed], of_crowds]), np.concatenate([rivals[is_listed], finalists])


def _within_reach(
    unembedding: Unembedding, logits: Array, tokens: np.ndarray, bounds: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that pass the triangle inequality, but at most `most` of each decision's.

    On centred rows, a facet that is nearer than d needs  L_t - L_w <= d (|U_t| + |U_w|),  and few tokens pass.
    """
    backend = unembedding.backend
    count, vocabulary = logits.shape
    norms = unembedding.centred_norms
    winners = backend.put(tokens)
    best = logits[backend.arange(0, count), winners]
    reach = backend.put(bounds.astype(np.float32)) * 1.001  # slack for rounding, here and on the next line
    floors = best - reach * norms[winners] - abs(best) * 1e-6
    if fused.takes(logits):
        return fused.within_reach(logits, norms, reach, floors, most)

    decisions = []
    rivals = []
    for part in backend.pieces(count, vocabulary, scale=2):
        lifted = reach[part, None] * norms
        lifted += logits[part]
        rows, passing = backend.nonzero(lifted >= floors[part, None])
        places_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
        is_kept = places_in_row < most
        decisions.append(rows[is_kept] + part.start)
        rivals.append(passing[is_kept])
    return np.concatenate(decisions), np.concatenate(rivals)


def _finalists(
    unembedding: Unembedding, logits: Array, decisions: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of each of these decisions with its few nearest rivals. `logits` has a row for each."""
    finalists = rank_facets(unembedding, logits, tokens, FINALISTS).rivals  # [decisions, finalists]
    return np.repeat(decisions, finalists.shape[1]), finalists.ravel()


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
    two rows are close. So the length between such twins is overstated, which can only bring their facet nearer. With
    `skip_twins` they are put at an infinite distance, as the token itself always is.
    """
    backend = unembedding.backend
    distinct_tokens, which = np.unique(tokens, return_inverse=True)
    distinct, which = backend.put_all(distinct_tokens, which)
    products = unembedding.overlaps(distinct) if overlaps is None else overlaps.of(distinct_tokens)
    squared_norms = unembedding.centred_norms**2  # [vocabulary]

    rivals = []
    distances = []
    for part in backend.pieces(len(tokens), unembedding.vocabulary, scale=2):
        winners = distinct[which[part]]
        own = (backend.arange(0, len(winners)), winners)
        own_squares = squared_norms[winners][:, None]
        squared_lengths = products[which[part]]  # [decisions, vocabulary], a copy
        squared_lengths *= -2
        squared_lengths += own_squares
        squared_lengths += squared_norms

        own_logits = logits[part][own]  # [decisions]
        nearness = logits[part] - own_logits[:, None]  # minus the distance, once divided
        nearness /= backend.xp.sqrt(squared_lengths.clip(min=TWIN_TOLERANCE * own_squares + 1e-12))
        nearness[own] = backend.xp.full_like(own_logits, -np.inf)
        if skip_twins:
            nearness[squared_lengths <= TWIN_TOLERANCE * own_squares] = -np.inf
        nearest = backend.top(nearness, count)
        rivals.append(nearest)
        distances.append(-backend.take(nearness, nearest))
    return Facets(*backend.get_all(backend.xp.concatenate(rivals), backend.xp.concatenate(distances)))


def distance_to_nearest_facet(unembedding: Unembedding, logits: np.ndarray, token: int) -> float:
    """For one vector of logits, [vocabulary], under which `token` need not win. If it loses, this is negative."""
    backend = unembedding.backend
    on_device = backend.put(logits[None].astype(np.float32))
    with backend.computing():
        finalists = rank_facets(unembedding, on_device, np.array([token]), FINALISTS).rivals[0]
        rivals = finalists[finalists != token]
        tokens = np.full_like(rivals, token)
        distances = _distances_on_host(unembedding, on_device, np.zeros_like(rivals), tokens, rivals)
    return float(distances.min())

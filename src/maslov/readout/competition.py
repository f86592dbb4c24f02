"""What the logits alone say of a decision: the token, its rivals, its probability, and how near it is to flipping."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.model.unembedding import Unembedding, require_finite
from maslov.readout.columns import Columns
from maslov.readout.facets import Facets, facet_distances, nearest_facets

RIVALS = 16  # how many of the highest logits are kept


@dataclass(frozen=True, eq=False)
class Competition:
    logits: Array  # [decisions, vocabulary], before any soft-cap
    rivals: np.ndarray  # [decisions, at most 16], tokens by falling logit, the model's own first
    log_partition: np.ndarray  # [decisions], the log of the softmax's denominator, after any soft-cap
    columns: Columns

    @property
    def tokens(self) -> np.ndarray:
        return self.rivals[:, 0]

    @property
    def runners_up(self) -> np.ndarray:
        return self.rivals[:, 1]


def read_competition(unembedding: Unembedding, finals: Array) -> Competition:
    """`finals` is [decisions, width], after the final norm."""
    backend = unembedding.backend
    logits = unembedding.logits(finals)
    highest = backend.top(logits, RIVALS)
    highest_logits = backend.take(logits, highest)
    values = backend.get(highest_logits).astype(np.float64)  # [decisions, rivals]
    require_finite(values)

    rivals = backend.get(highest)
    ties_to_lowest_id = np.lexsort((rivals, -values))
    rivals = np.take_along_axis(rivals, ties_to_lowest_id, 1)
    tokens = rivals[:, 0]
    runners_up = rivals[:, 1]

    mass, entropy = _mass_and_entropy(unembedding, logits, highest_logits[:, :1])
    normalised_margins = facet_distances(unembedding, logits, np.arange(len(tokens)), tokens, runners_up)
    nearest = nearest_facets(unembedding, logits, tokens, known=Facets(runners_up, normalised_margins))
    columns = {
        "token_id": tokens,
        "runner_up_id": runners_up,
        "logit": values[:, 0],
        "prob": 1 / mass,
        "entropy": entropy,
        "margin": values[:, 0] - values[:, 1],
        "normalised_margin": normalised_margins,
        "facet_distance": nearest.distances,
        "facet_id": nearest.rivals,
    }
    log_partition = unembedding.capped(values[:, 0]) + np.log(mass)
    return Competition(logits, rivals, log_partition, columns)


def _mass_and_entropy(unembedding: Unembedding, logits: Array, best: Array) -> tuple[np.ndarray, np.ndarray]:
    """Both are [decisions], and `best` is L_t, [decisions, 1].

    With d_w = L_w - L_t, the mass is the sum of exp(d_w) over the vocabulary, and p_w = exp(d_w) / mass.
    So the entropy, which is minus the sum of p_w log p_w, is log(mass) less the mean of d_w under p.
    """
    backend = unembedding.backend
    sums = backend.empty(2, len(logits))  # of exp(d_w), and of d_w exp(d_w)
    for part in backend.pieces(*logits.shape):
        below_best = unembedding.capped(logits[part]) - unembedding.capped(best[part])
        weights = backend.xp.exp(below_best)
        sums[0, part] = weights.sum(1)
        sums[1, part] = backend.dots(weights, below_best)
    mass, weighted = backend.get(sums).astype(np.float64)
    require_finite(mass)
    return mass, np.log(mass) - weighted / mass

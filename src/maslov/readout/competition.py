"""What the logits alone say of a decision: the token, its rivals, its probability, and how near it is to flipping."""

from dataclasses import dataclass, replace

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, Backend
from maslov.model.unembedding import Unembedding, require_finite
from maslov.readout.columns import Columns
from maslov.readout.facets import Facets, facet_distances, nearest_facets

RIVALS = 16  # how many of the highest logits are kept


@dataclass(frozen=True, eq=False)
class Competition:
    logits: Array  # [decisions, vocabulary], before any soft-cap
    rivals: np.ndarray  # [decisions, at most 16], tokens by falling logit, the model's own first
    rivals_on_device: Array  # the same
    log_partition: np.ndarray  # [decisions], the log of the softmax's denominator, after any soft-cap
    columns: Columns

    @property
    def tokens(self) -> np.ndarray:
        return self.rivals[:, 0]

    @property
    def runners_up(self) -> np.ndarray:
        return self.rivals[:, 1]

    def without_logits(self) -> "Competition":
        """They are its only large part."""
        return replace(self, logits=None)


def read_competition(unembedding: Unembedding, finals: Array) -> Competition:
    """`finals` is [decisions, width], after the final norm."""
    backend = unembedding.backend
    logits = unembedding.logits(finals)
    ranked = _highest(backend, logits)  # [decisions, rivals]
    ranked_logits = backend.take(logits, ranked)
    sums = softmax_sums(unembedding, logits, ranked_logits[:, :1])
    to_runner_up = facet_distances(unembedding, logits, backend.arange(0, len(logits)), ranked[:, 0], ranked[:, 1])

    rivals, *measured = backend.get_all(ranked, ranked_logits, sums, to_runner_up)
    values, (mass, weighted), normalised_margins = (array.astype(np.float64) for array in measured)
    require_finite(values)
    require_finite(mass)

    tokens = rivals[:, 0]
    runners_up = rivals[:, 1]
    nearest = nearest_facets(unembedding, logits, tokens, known=Facets(runners_up, normalised_margins))
    columns = {
        "token_id": tokens,
        "runner_up_id": runners_up,
        "logit": values[:, 0],
        "prob": 1 / mass,
        "entropy": np.log(mass) - weighted / mass,
        "margin": values[:, 0] - values[:, 1],
        "normalised_margin": normalised_margins,
        "facet_distance": nearest.distances,
        "facet_id": nearest.rivals,
    }
    log_partition = unembedding.capped(values[:, 0]) + np.log(mass)
    return Competition(logits, rivals, ranked, log_partition, columns)


def _highest(backend: Backend, logits: Array) -> Array:
    """The tokens of the highest logits, the highest first: [decisions, rivals]. Equal ones go by their ids."""
    highest = backend.top(logits, RIVALS)
    by_id = backend.take(highest, highest.argsort(axis=1))
    return backend.take(by_id, (-backend.take(logits, by_id)).argsort(axis=1, stable=True))


def softmax_sums(unembedding: Unembedding, logits: Array, best: Array) -> Array:
    """With d_w = L_w - L_t, the sums of exp(d_w) and of d_w exp(d_w): [2, decisions]. `best` is L_t, [decisions, 1].

    The first is the *mass*, and p_w = exp(d_w) / mass. So the entropy, which is minus the sum of p_w log p_w, is
    log(mass) less the mean of d_w under p.
    """
    backend = unembedding.backend
    if fused.takes(logits) and unembedding.cap is None:
        return fused.softmax_sums(logits, best)
    sums = backend.empty(2, len(logits))
    for part in backend.pieces(*logits.shape):
        below_best = unembedding.capped(logits[part]) - unembedding.capped(best[part])
        weights = backend.xp.exp(below_best)
        sums[0, part] = weights.sum(1)
        sums[1, part] = backend.dots(weights, below_best)
    return sums

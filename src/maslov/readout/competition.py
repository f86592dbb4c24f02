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

    mass = _mass_relative_to_best(unembedding, logits, highest_logits[:, :1])
    normalised_margins = facet_distances(unembedding, logits, np.arange(len(tokens)), tokens, runners_up)
    nearest = nearest_facets(unembedding, logits, tokens, known=Facets(runners_up, normalised_margins))
    columns = {
        "token_id": tokens,
        "runner_up_id": runners_up,
        "logit": values[:, 0],
        "prob": 1 / mass,
        "margin": values[:, 0] - values[:, 1],
        "normalised_margin": normalised_margins,
        "facet_distance": nearest.distances,
        "facet_id": nearest.rivals,
    }
    log_partition = unembedding.capped(values[:, 0]) + np.log(mass)
    return Competition(logits, rivals, log_partition, columns)


def _mass_relative_to_best(unembedding: Unembedding, logits: Array, best: Array) -> np.ndarray:
    """The sum of exp(L_w - L_t) over the vocabulary: [decisions]. `best` is L_t, [decisions, 1]."""
    backend = unembedding.backend
    mass = backend.empty(len(logits))
    for part in backend.pieces(*logits.shape, scale=2):
        below_best = unembedding.capped(logits[part]) - unembedding.capped(best[part])
        mass[part] = backend.xp.exp(below_best, out=below_best).sum(1)
    total = backend.get(mass).astype(np.float64)
    require_finite(total)
    return total

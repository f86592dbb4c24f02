"""One decision's neighbouring cells: the tokens that the smallest moves of the final residual would tie with."""

from dataclasses import dataclass

import numpy as np

from maslov.model.model import Model
from maslov.readout.cells import Section, sections
from maslov.readout.facets import RowOverlaps, rank_facets

NEIGHBOURS = 10


@dataclass(frozen=True)
class Neighbour:
    """A token whose cell is near the final residual.

    Attributes:
        token_id: Its id.
        token: Its text.
        distance: How far the residual is from a tie between it and the model's token.
        margin: The model's token's logit less its own.
        touches: Whether no third token wins at the nearest point of that tie. If so, the two cells share a facet.
    """

    token_id: int
    token: str
    distance: float
    margin: float
    touches: bool


@dataclass(frozen=True)
class Neighbourhood:
    """The cells around one decision.

    Attributes:
        ids: The tokens of its context.
        context: The same as text.
        token_id: The model's token.
        token: That token's text.
        neighbours: The nearest other tokens, nearest first.
        section: A plane through the residual and its two nearest facets, for drawing.
    """

    ids: list[int]
    context: str
    token_id: int
    token: str
    neighbours: list[Neighbour]
    section: Section


def neighbourhood(model: Model, ids: np.ndarray, logits: np.ndarray) -> Neighbourhood:
    """`logits`, [vocabulary], are those of the decision after the last of `ids`."""
    token = int(logits.argmax())
    with model.backend.computing():
        overlaps = RowOverlaps(model.unembedding)
        on_device = model.backend.put(logits[None].astype(np.float32))
        facets = rank_facets(model.unembedding, on_device, np.array([token]), NEIGHBOURS, overlaps, skip_twins=True)
        rivals = facets.rivals[np.isfinite(facets.distances)]  # [neighbours]
        overlaps.compute(rivals)
        (section,) = sections(model, logits[None], overlaps)
    return Neighbourhood(
        ids=ids.tolist(),
        context=model.tokenizer.decode(ids),
        token_id=token,
        token=model.tokenizer.label(token),
        neighbours=[_neighbour(model, logits, token, rival, overlaps) for rival in rivals.tolist()],
        section=section,
    )


def _neighbour(model: Model, logits: np.ndarray, token: int, rival: int, overlaps: RowOverlaps) -> Neighbour:
    get = model.backend.get
    margin = float(logits[token] - logits[rival])
    length = float(np.linalg.norm(get(model.unembedding.differences(token, rival))))

    # The nearest point of the tie is margin / length^2 times (U_rival - U_token) away from the residual.
    step = margin / length**2
    slopes = get(overlaps[rival] - overlaps[token])  # [vocabulary], how each logit changes on the way
    logits_at_tie = logits - logits[token] + step * slopes
    best_of_the_rest = np.delete(logits_at_tie, [token, rival]).max(initial=-np.inf)

    return Neighbour(
        token_id=rival,
        token=model.tokenizer.label(rival),
        distance=margin / length,
        margin=margin,
        touches=bool(best_of_the_rest < logits_at_tie[token]),
    )

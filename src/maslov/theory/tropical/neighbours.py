"""One decision's neighbouring cells."""

from dataclasses import dataclass

import numpy as np

from maslov.model.model import Model
from maslov.readout.cells import Section, sections
from maslov.readout.facets import RowOverlaps, rank_facets

NEIGHBOURS = 10


@dataclass(frozen=True)
class Neighbour:
    token_id: int
    token: str
    distance: float  # from the residual to its tie with the model's token
    margin: float
    touches: bool  # whether the nearest point of that tie is on the cell's boundary, which proves a shared facet


@dataclass(frozen=True)
class Neighbourhood:
    ids: list[int]
    context: str
    token_id: int
    token: str
    neighbours: list[Neighbour]
    section: Section


def neighbourhood(model: Model, ids: np.ndarray, logits: np.ndarray) -> Neighbourhood:
    token, label, rows = int(logits.argmax()), model.tokenizer.label, model.host_unembedding
    with model.backend.computing():
        known = RowOverlaps(model.unembedding)
        on_device = model.backend.put(logits[None].astype(np.float32))
        facets = rank_facets(model.unembedding, on_device, np.array([token]), NEIGHBOURS, known, skip_twins=True)
        nearest = facets.rivals[np.isfinite(facets.distances)].tolist()
        known.compute(np.array(nearest))
        section = next(sections(model, logits[None], known))
    neighbours = []
    for rival in nearest:
        margin, length = float(logits[token] - logits[rival]), float(np.linalg.norm(rows[token] - rows[rival]))
        at_tie = logits - logits[token] + margin / length**2 * model.backend.get(known[rival] - known[token])
        touches = bool(np.delete(at_tie, [token, rival]).max(initial=-np.inf) < at_tie[token])
        neighbours.append(Neighbour(rival, label(rival), margin / length, margin, touches))
    return Neighbourhood(ids.tolist(), model.tokenizer.decode(ids), token, label(token), neighbours, section)

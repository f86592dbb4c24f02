"""A decision's place in the power diagram: the nearest rivals' facets, and a plane section through them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.algebra.polynomials import Point, plane_cells
from maslov.core.backend import Array
from maslov.model.model import Model

REACH = 2.5  # of the section, in distances to the second facet


@dataclass(frozen=True)
class TokenCell:
    token_id: int
    token: str
    corners: list[Point]


@dataclass(frozen=True)
class Section:
    """A square centred on the residual. x points at the nearest facet, and the plane holds the second's normal,
    so both lie at their true distances."""

    reach: float
    facet_distance: float
    cells: list[TokenCell]  # the model's token first


def overlaps(model: Model, tokens: np.ndarray) -> dict[int, np.ndarray]:
    """For each distinct token, its centred row's product with every centred row: [vocabulary]."""
    unembedding, distinct = model.unembedding, np.unique(tokens)
    directions: Array = unembedding.directions(model.backend.put(distinct), centred=True)
    products = directions @ unembedding.rows.T
    products -= (directions @ unembedding.mean)[:, None]
    return dict(zip(distinct.tolist(), model.backend.get(products)))


def facet_distances(model: Model, logits: np.ndarray, token: int, overlap: np.ndarray) -> np.ndarray:
    """To each rival's tie with `token`: [vocabulary]. Infinite for the token itself, and for a row equal to its own."""
    squares = model.backend.get(model.unembedding.centred_norms) ** 2
    lengths = squares - 2 * overlap + squares[token]
    apart = lengths > 1e-5 * squares[token]
    return np.where(apart, (logits[token] - logits) / np.sqrt(np.where(apart, lengths, 1)), np.inf)


def sections(model: Model, logits: np.ndarray) -> Iterator[Section]:
    """One for each row of [decisions, vocabulary]."""
    tokens, nearest = logits.argmax(1), []
    known = overlaps(model, tokens)
    for row, token in zip(logits, tokens.tolist()):
        distances = facet_distances(model, row, token, known[token])
        first = distances.argmin()
        distances[first] = np.inf
        nearest.append((first, distances.argmin()))
    known |= overlaps(model, np.setdiff1d(nearest, tokens))
    for row, token, rivals in zip(logits, tokens.tolist(), np.array(nearest)):
        normals = model.host_unembedding[rivals].astype(np.float64) - model.host_unembedding[token]  # [2, width]
        lengths = np.linalg.norm(normals, axis=1).clip(min=1e-30)
        cosine = float(normals[0] @ normals[1] / lengths.prod())
        across, second = ((known[rival] - known[token]) / float(n) for rival, n in zip(rivals.tolist(), lengths))
        up = (second - cosine * across) / max(1e-6, 1 - cosine**2) ** 0.5
        near, far = ((row[token] - row[rivals]) / lengths).tolist()
        reach = REACH * max(far, 1e-3)
        cells = plane_cells(row, across, up, reach)
        yield Section(reach, near, [TokenCell(c.term, model.tokenizer.label(c.term), c.corners) for c in cells])

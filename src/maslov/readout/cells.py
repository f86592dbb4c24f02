"""A picture of a decision's cell: a plane section through the final residual and its two nearest facets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.algebra.polynomials import Point, plane_cells
from maslov.model.model import Model
from maslov.readout.facets import RowOverlaps, rank_facets

REACH = 2.5  # of the section, in distances to the second facet
SHORTEST_DISTANCE = 1e-3  # so that a tie still has a picture


@dataclass(frozen=True)
class TokenCell:
    """The part of a section in which one token wins."""

    token_id: int
    token: str
    corners: list[Point]


@dataclass(frozen=True)
class Section:
    """A square centred on the final residual.

    Its x axis points at the nearest facet, and its plane holds the second facet's normal, so both facets lie at
    their true distances.
    """

    reach: float  # half of the square's side
    facet_distance: float
    cells: list[TokenCell]  # the model's token first


def sections(model: Model, logits: np.ndarray, overlaps: RowOverlaps | None = None) -> Iterator[Section]:
    """One for each row of [decisions, vocabulary]."""
    overlaps = overlaps or RowOverlaps(model.unembedding)
    tokens = logits.argmax(1)
    on_device = model.backend.put(logits.astype(np.float32, copy=False))
    nearest_two = rank_facets(model.unembedding, on_device, tokens, 2, overlaps, skip_twins=True).rivals
    overlaps.compute(nearest_two)
    for row, token, rivals in zip(logits, tokens.tolist(), nearest_two):
        yield _section(model, row, token, rivals, overlaps)


def _section(model: Model, logits: np.ndarray, token: int, rivals: np.ndarray, overlaps: RowOverlaps) -> Section:
    """`logits` is [vocabulary], and `rivals` holds the tokens beyond the two nearest facets."""
    get = model.backend.get
    rival_rows = get(model.unembedding.directions(model.backend.put(rivals), centred=False))
    own_row = get(model.unembedding.directions(token, centred=False))
    normals = rival_rows.astype(np.float64) - own_row  # [2, width]
    lengths = np.linalg.norm(normals, axis=1).clip(min=1e-30)
    cosine = float(normals[0] @ normals[1] / lengths.prod())

    # How every logit changes with a unit step along each normal: [vocabulary].
    first_rival, second_rival = rivals.tolist()
    along_first = get(overlaps[first_rival] - overlaps[token]) / float(lengths[0])
    along_second = get(overlaps[second_rival] - overlaps[token]) / float(lengths[1])
    # The y axis is the part of the second normal that is at right angles to the first.
    along_y = (along_second - cosine * along_first) / max(1e-6, 1 - cosine**2) ** 0.5

    nearest, second_nearest = ((logits[token] - logits[rivals]) / lengths).tolist()
    reach = REACH * max(second_nearest, SHORTEST_DISTANCE)
    cells = [
        TokenCell(cell.term, model.tokenizer.label(cell.term), cell.corners)
        for cell in plane_cells(logits, along_first, along_y, reach)
    ]
    return Section(reach, nearest, cells)

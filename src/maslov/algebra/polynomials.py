"""Tropical polynomials, and the power diagrams into which they cut space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError

Point = tuple[float, float]


@dataclass(frozen=True)
class Cell:
    """Where one term is the largest, within a square of a plane."""

    term: int
    corners: list[Point]  # anticlockwise


class TropicalPolynomial:
    """The maximum over terms of coefficient + exponents . x. `+` and `*` are the tropical sum and product."""

    def __init__(self, exponents: ArrayLike, coefficients: ArrayLike = 0.0) -> None:
        self.exponents = np.asarray(exponents, np.float64)  # [terms, variables]
        shape, given = self.exponents.shape, np.asarray(coefficients, np.float64)
        if len(shape) != 2 or 0 in shape or given.shape not in ((), shape[:1]):
            raise InputError("a polynomial needs a row of exponents and a coefficient for each term; check the shapes")
        self.coefficients = np.broadcast_to(given, shape[:1])

    def terms(self, x: ArrayLike) -> np.ndarray:
        """[..., variables] to [..., terms]."""
        return np.asarray(x, np.float64) @ self.exponents.T + self.coefficients

    def __call__(self, x: ArrayLike) -> np.ndarray:
        return self.terms(x).max(-1)

    def winner(self, x: ArrayLike) -> np.ndarray:
        return self.terms(x).argmax(-1)

    def __add__(self, other: "TropicalPolynomial") -> "TropicalPolynomial":
        return TropicalPolynomial(
            np.concatenate([self.exponents, other.exponents]), np.append(self.coefficients, other.coefficients)
        )

    def __mul__(self, other: "TropicalPolynomial") -> "TropicalPolynomial":
        exponents = (self.exponents[:, None] + other.exponents).reshape(-1, self.exponents.shape[1])
        return TropicalPolynomial(exponents, np.add.outer(self.coefficients, other.coefficients).ravel())

    def power_diagram(self) -> tuple[np.ndarray, np.ndarray]:
        """Sites and weights: the winner at x is the site of least |x - site|^2 - weight."""
        return self.exponents, (self.exponents**2).sum(1) + 2 * self.coefficients

    def section(self, origin: ArrayLike, axes: ArrayLike, reach: float) -> list[Cell]:
        """The cells of the square origin + x axes[0] + y axes[1], for x and y within `reach` of 0."""
        across, up = np.asarray(axes, np.float64) @ self.exponents.T
        return plane_cells(self.terms(origin), across, up, reach)


def plane_cells(heights: np.ndarray, across: np.ndarray, up: np.ndarray, reach: float) -> list[Cell]:
    """The same, from each term's value at the origin and its two slopes. The origin's cell is first.

    The maximum is convex, so cells that are right at their corners are right throughout. Terms that win at
    some corner are added until none is left.
    """
    if not 0 < reach < np.inf:
        raise InputError(f"a section's reach cannot be {reach}; give a number above 0")
    first = int(heights.argmax())
    heights, across, up = heights - heights[first], across - across[first], up - up[first]
    possible = np.append(first, np.flatnonzero(heights + reach * (abs(across) + abs(up)) > 0))
    planes = np.array([heights[possible], across[possible], up[possible]], np.float64)  # [3, possible]
    tolerance = 1e-9 * reach * abs(planes[1:]).max()
    square = [(-reach, -reach), (reach, -reach), (reach, reach), (-reach, reach)]
    cells = {0: square}
    known = {0: planes[:, 0].tolist()}
    while True:
        owners = [term for term, corners in cells.items() for _ in corners]
        values = np.array([(1, *corner) for corners in cells.values() for corner in corners]) @ planes
        beaten = values.max(1) > values[np.arange(len(owners)), owners] + tolerance
        if not (new := sorted(set(values.argmax(1)[beaten].tolist()) - known.keys())):
            return [Cell(int(possible[term]), corners) for term, corners in cells.items()]
        for term in new:
            plane, own = planes[:, term].tolist(), square
            for other in cells:
                own = _where_above(own, plane, known[other])
                cells[other] = _where_above(cells[other], known[other], plane)
            known[term], cells[term] = plane, own
            cells = {term: corners for term, corners in cells.items() if len(corners) > 2}


def _where_above(corners: list[Point], plane: list[float], other: list[float]) -> list[Point]:
    height, across, up = (mine - theirs for mine, theirs in zip(plane, other))
    leads = [height + across * x + up * y for x, y in corners]
    kept = []
    for i, ((x, y), lead) in enumerate(zip(corners, leads)):
        (last_x, last_y), last = corners[i - 1], leads[i - 1]
        if lead * last < 0:
            along = last / (last - lead)
            kept.append((last_x + along * (x - last_x), last_y + along * (y - last_y)))
        if lead >= 0:
            kept.append((x, y))
    return kept

"""Tropical polynomials, and the power diagrams into which they cut space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError

Point = tuple[float, float]
Plane = list[float]  # a term over the square: its height at the origin, its slope across and its slope up

TIE = 1e-9  # a lead of this share of the steepest rise across the square counts as none


@dataclass(frozen=True)
class Cell:
    """The convex polygon where one term of a polynomial is the largest, within a square of a plane.

    Attributes:
        term: The term's number.
        corners: The polygon's corners as (x, y), anticlockwise.
    """

    term: int
    corners: list[Point]


class TropicalPolynomial:
    """The function x -> max over terms of (coefficient + <exponents, x>).

    `f + g` is the tropical sum, which is the maximum of the two, and `f * g` the tropical product, which is their
    ordinary sum. A model's top logit is such a polynomial in the residual, with a term for each token.

    Args:
        exponents: Each term's slopes, [terms, variables].
        coefficients: Each term's constant, [terms], or one for all.

    Attributes:
        exponents: The slopes in float64, [terms, variables].
        coefficients: The constants in float64, [terms].

    Example:
        >>> relu = TropicalPolynomial([[0], [1]])
        >>> relu([[-2], [3]])
        array([0., 3.])
    """

    def __init__(self, exponents: ArrayLike, coefficients: ArrayLike = 0.0) -> None:
        self.exponents = np.asarray(exponents, np.float64)
        constants = np.asarray(coefficients, np.float64)
        is_matrix = self.exponents.ndim == 2 and self.exponents.size > 0
        if not is_matrix or constants.shape not in ((), (len(self.exponents),)):
            raise InputError("a polynomial needs a row of exponents and a coefficient for each term; check the shapes")
        self.coefficients = np.broadcast_to(constants, len(self.exponents))

    def terms(self, x: ArrayLike) -> np.ndarray:
        """Evaluate every term.

        Args:
            x: A point or several, [..., variables].

        Returns:
            Each term's value there, [..., terms].

        Example:
            >>> TropicalPolynomial([[1, 0], [0, 1]], coefficients=[0, 2]).terms([4, 3])
            array([4., 5.])
        """
        return np.asarray(x, np.float64) @ self.exponents.T + self.coefficients

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate the polynomial.

        Args:
            x: A point or several, [..., variables].

        Returns:
            The largest term's value there, [...].

        Example:
            >>> polynomial = TropicalPolynomial([[1, 0], [0, 1]], coefficients=[0, 2])
            >>> polynomial([[4, 3], [9, 3]])
            array([5., 9.])
        """
        return self.terms(x).max(axis=-1)

    def winner(self, x: ArrayLike) -> np.ndarray:
        """Find which term is the largest.

        Args:
            x: A point or several, [..., variables].

        Returns:
            The term's number, [...]. Where several tie, it is the lowest.

        Example:
            >>> TropicalPolynomial([[1, 0], [0, 1]], coefficients=[0, 2]).winner([[4, 3], [9, 3]])
            array([1, 0])
        """
        return self.terms(x).argmax(axis=-1)

    def __add__(self, other: "TropicalPolynomial") -> "TropicalPolynomial":
        exponents = np.concatenate([self.exponents, other.exponents])
        coefficients = np.append(self.coefficients, other.coefficients)
        return TropicalPolynomial(exponents, coefficients)

    def __mul__(self, other: "TropicalPolynomial") -> "TropicalPolynomial":
        variables = self.exponents.shape[1]
        exponents = self.exponents[:, None] + other.exponents  # [terms, the other's terms, variables]
        coefficients = np.add.outer(self.coefficients, other.coefficients)
        return TropicalPolynomial(exponents.reshape(-1, variables), coefficients.ravel())

    def power_diagram(self) -> tuple[np.ndarray, np.ndarray]:
        """Describe the terms' cells as a power diagram: the winner at x has the least |x - site|^2 - weight.

        Returns:
            The sites, [terms, variables], and their weights, [terms].

        Example:
            >>> sites, weights = TropicalPolynomial([[1, 0], [0, 1]], coefficients=[0, 2]).power_diagram()
            >>> weights
            array([1., 5.])
        """
        weights = (self.exponents**2).sum(axis=1) + 2 * self.coefficients
        return self.exponents, weights

    def section(self, origin: ArrayLike, axes: ArrayLike, reach: float) -> list[Cell]:
        """Cut the terms' cells with the square of the points origin + x axes[0] + y axes[1].

        Args:
            origin: The square's centre, [variables].
            axes: The two directions that span it, [2, variables].
            reach: How far x and y go to each side of 0.

        Returns:
            The cell of each term that wins somewhere in the square. The origin's is first.

        Example:
            >>> cells = TropicalPolynomial([[0, 0], [1, 0]]).section([-1, 0], axes=np.eye(2), reach=2)
            >>> cells[1]
            Cell(term=1, corners=[(1.0, -2.0), (2, -2), (2, 2), (1.0, 2.0)])
        """
        across, up = np.asarray(axes, np.float64) @ self.exponents.T  # each is [terms]
        return plane_cells(self.terms(origin), across, up, reach)


def plane_cells(heights: np.ndarray, across: np.ndarray, up: np.ndarray, reach: float) -> list[Cell]:
    """Divide a square among the terms heights + x across + y up, by which is the largest.

    The maximum is convex, so cells that are right at their corners are right throughout. Terms that win at
    some corner are added until none is left.

    Args:
        heights: Each term's value at the origin, [terms].
        across: Its slope along x, [terms].
        up: Its slope along y, [terms].
        reach: How far x and y go to each side of 0.

    Returns:
        The cell of each term that wins somewhere in the square. The origin's is first.

    Example:
        >>> from maslov.algebra.polynomials import plane_cells
        >>> cells = plane_cells(np.array([0, 1, -9]), across=np.array([1, 0, 0]), up=np.zeros(3), reach=2)
        >>> [cell.term for cell in cells]
        [1, 0]
    """
    if not 0 < reach < np.inf:
        raise InputError(f"a section's reach cannot be {reach}; give a number above 0")
    contenders, planes = _contenders(heights, across, up, reach)
    tolerance = TIE * reach * abs(planes[1:]).max()
    diagram = _Diagram(planes, reach)
    while missing := diagram.missing_winners(tolerance):
        for contender in missing:
            diagram.add(contender)
    return [Cell(term=int(contenders[contender]), corners=corners) for contender, corners in diagram.cells.items()]


def _contenders(heights: np.ndarray, across: np.ndarray, up: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The origin's winner, and after it the terms that pass it somewhere in the square.

    It returns their numbers, [contenders], and their planes less the winner's, [3, contenders].
    """
    winner = int(heights.argmax())
    heights = heights - heights[winner]
    across = across - across[winner]
    up = up - up[winner]
    best_leads = heights + reach * (abs(across) + abs(up))  # [terms], each at its own best corner
    contenders = np.append(winner, np.flatnonzero(best_leads > 0))
    planes = np.array([heights[contenders], across[contenders], up[contenders]], np.float64)
    return contenders, planes


class _Diagram:
    """The square, divided among the contenders that have been added. At first contender 0 has it all."""

    def __init__(self, planes: np.ndarray, reach: float) -> None:
        self._planes = planes  # [3, contenders]
        self._square = [(-reach, -reach), (reach, -reach), (reach, reach), (-reach, reach)]
        self._added: dict[int, Plane] = {0: planes[:, 0].tolist()}  # as lists, which are quicker for single numbers
        self.cells = {0: self._square}

    def missing_winners(self, tolerance: float) -> list[int]:
        """The contenders, not yet added, that win at a corner of another's cell."""
        owners = []
        points = []
        for owner, corners in self.cells.items():
            for x, y in corners:
                owners.append(owner)
                points.append((1, x, y))
        values = np.array(points) @ self._planes  # [corners, contenders]
        owners_values = values[np.arange(len(owners)), owners]
        is_lost = values.max(axis=1) > owners_values + tolerance  # [corners]
        winners = set(values.argmax(axis=1)[is_lost].tolist())
        return sorted(winners - self._added.keys())

    def add(self, contender: int) -> None:
        """Give a contender the part of each cell where it is higher, and drop the cells that this empties."""
        plane: Plane = self._planes[:, contender].tolist()
        won = self._square
        for other in self.cells:
            won = _where_above(won, plane, self._added[other])
            self.cells[other] = _where_above(self.cells[other], self._added[other], plane)
        self._added[contender] = plane
        self.cells[contender] = won
        self.cells = {owner: corners for owner, corners in self.cells.items() if len(corners) > 2}


def _where_above(corners: list[Point], plane: Plane, other: Plane) -> list[Point]:
    """Clip a convex polygon to where `plane` is at least as high as `other`, by Sutherland and Hodgman's method."""
    height = plane[0] - other[0]
    across = plane[1] - other[1]
    up = plane[2] - other[2]
    leads = [height + across * x + up * y for x, y in corners]
    clipped = []
    for index, (x, y) in enumerate(corners):
        lead = leads[index]
        last_lead = leads[index - 1]
        if lead * last_lead < 0:  # the edge from the last corner crosses the line where the planes meet
            last_x, last_y = corners[index - 1]
            along = last_lead / (last_lead - lead)
            clipped.append((last_x + along * (x - last_x), last_y + along * (y - last_y)))
        if lead >= 0:
            clipped.append((x, y))
    return clipped

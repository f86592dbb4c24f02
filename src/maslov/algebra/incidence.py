"""Projective incidence calculus, where a proposition is a vector. Bundy's calculus of worlds is its diagonal limit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.worlds import Incidence, Worlds
from maslov.core.errors import InputError

ORTHOGONAL = 1e-9  # an overlap of at most this share of the Gram matrix's largest entry counts as none


class Frame:
    """Propositions as directions in one space. The evidence for them is a sum of source vectors.

    In a language model the propositions are the tokens, and their directions are the rows of the unembedding.

    Args:
        directions: A direction for each proposition, [propositions, width].

    Attributes:
        directions: The same, in float64.

    Example:
        >>> Frame([[1, 0], [1, 1]]).directions.shape
        (2, 2)
    """

    def __init__(self, directions: ArrayLike) -> None:
        self.directions = _as_rows(directions)

    @classmethod
    def of_incidences(cls, incidences: Sequence[Incidence]) -> "Frame":
        """Turn classical propositions into directions, with an axis for each world.

        Args:
            incidences: The propositions, over the same worlds.

        Returns:
            A frame whose Gram matrix holds the probability of each two propositions together. So that matrix is
            diagonal where they exclude each other.

        Example:
            >>> worlds = Worlds(4)
            >>> Frame.of_incidences([worlds.incidence([0, 1]), worlds.incidence([1, 2])]).gram()
            array([[0.5 , 0.25],
                   [0.25, 0.5 ]])
        """
        return cls([incidence.holds * np.sqrt(incidence.weights) for incidence in incidences])

    def gram(self) -> np.ndarray:
        """Compute how the propositions overlap.

        Returns:
            The dot product of each two directions, [propositions, propositions].

        Example:
            >>> Frame([[1, 0], [1, 1]]).gram()
            array([[1., 1.],
                   [1., 2.]])
        """
        return self.directions @ self.directions.T

    def coherence(self, first: int, second: int) -> float:
        """Compute the cosine between two propositions' directions.

        Args:
            first: One proposition's number.
            second: The other's.

        Returns:
            The cosine, from -1 to 1.

        Example:
            >>> Frame([[1, 0], [3, 4]]).coherence(0, 1)
            0.6
        """
        one = self.directions[first]
        other = self.directions[second]
        return float(one @ other / np.sqrt((one @ one) * (other @ other)))

    def pairings(self, sources: ArrayLike) -> np.ndarray:
        """Compute each source's contribution to each proposition's logit.

        Args:
            sources: The sources' vectors, [sources, width], or one vector.

        Returns:
            The dot products of the sources with the directions, [sources, propositions].

        Example:
            >>> Frame([[1, 0], [1, 1]]).pairings([[2, 3]])
            array([[2., 5.]])
        """
        return _as_rows(sources) @ self.directions.T

    def pivotalities(self, sources: ArrayLike, token: int, rival: int) -> np.ndarray:
        """Compute how much each source favours one proposition over another: its differential incidence.

        Args:
            sources: The sources' vectors, [sources, width], or one vector.
            token: The favoured proposition's number.
            rival: The other's.

        Returns:
            Each source's contribution to the token, less that to the rival, [sources].

        Example:
            >>> Frame([[1, 0], [1, 1]]).pivotalities([[2, 3], [0, -1]], token=0, rival=1)
            array([-3.,  1.])
        """
        return _as_rows(sources) @ (self.directions[token] - self.directions[rival])

    def pivotality_bounds(self, sources: ArrayLike, token: int, rival: int) -> np.ndarray:
        """Bound the size of each source's pivotality, from its length alone.

        For directions of lengths a and b and coherence c, the bound is the source's length times
        sqrt((a - b)^2 + 2ab(1 - c)). So at coherence 1 it vanishes only if the two lengths are equal.

        Args:
            sources: The sources' vectors, [sources, width], or one vector.
            token: One proposition's number.
            rival: The other's.

        Returns:
            What no pivotality can exceed in size, [sources].

        Example:
            >>> Frame([[2, 0], [1, 0]]).pivotality_bounds([[3, 4]], token=0, rival=1)
            array([5.])
        """
        token_length, rival_length = np.linalg.norm(self.directions[[token, rival]], axis=1)
        incoherence = max(0.0, 1 - self.coherence(token, rival))
        distance = np.sqrt((token_length - rival_length) ** 2 + 2 * token_length * rival_length * incoherence)
        return np.linalg.norm(_as_rows(sources), axis=1) * distance

    def probabilities(self, sources: ArrayLike, temperature: float = 1.0) -> np.ndarray:
        """Weigh the propositions by the sources' evidence.

        Args:
            sources: The sources' vectors, [sources, width], or one vector.
            temperature: What the logits are divided by, above 0.

        Returns:
            The softmax of the summed contributions, [propositions].

        Example:
            >>> Frame(np.eye(2)).probabilities([[1, 0], [1, 1]]).round(3)
            array([0.731, 0.269])
        """
        return product_of_experts(self.pairings(sources), temperature)

    def classical(self, sources: ArrayLike) -> list[Incidence]:
        """Take the diagonal limit, in which each proposition is one world. The directions must be orthogonal.

        Args:
            sources: The sources' vectors, [sources, width], or one vector. Their evidence weights the worlds.

        Returns:
            Each proposition's incidence.

        Example:
            >>> first, second = Frame(np.eye(2)).classical([[1, 1]])
            >>> first.probability, (first & second).probability
            (0.5, 0.0)
        """
        gram = self.gram()
        overlaps = gram - np.diag(gram.diagonal())
        if abs(overlaps).max() > ORTHOGONAL * abs(gram).max():
            raise InputError("these propositions overlap, so they are no disjoint worlds; give orthogonal directions")
        worlds = Worlds(self.probabilities(sources))
        return [worlds.incidence([world]) for world in range(len(gram))]

    def facet_distance(self, point: ArrayLike, token: int) -> float:
        """Measure how far a point is inside the cell where one proposition wins.

        Args:
            point: The summed evidence, [width].
            token: The proposition's number.

        Returns:
            The least distance to the plane where it ties with a rival, over all rivals. It is negative outside
            the cell.

        Example:
            >>> Frame([[0, 0], [-1, 0], [0, -3]]).facet_distance([2, 1], token=0)
            1.0
        """
        normals = np.delete(self.directions[token] - self.directions, token, axis=0)  # [rivals, width]
        leads = normals @ np.asarray(point, np.float64)  # [rivals]
        lengths = np.linalg.norm(normals, axis=1)
        # A rival with the token's own direction ties everywhere, so its distance is 0.
        distances = np.divide(leads, lengths, out=np.zeros(len(leads)), where=lengths > 0)
        return float(distances.min(initial=np.inf))


def product_of_experts(contributions: ArrayLike, temperature: float = 1.0) -> np.ndarray:
    """Let each source reweight a uniform measure by the exponential of its contributions.

    Args:
        contributions: Each source's contribution to each proposition, [sources, propositions].
        temperature: What the contributions are divided by, above 0.

    Returns:
        The normalised measure, [propositions]. It is the softmax of the summed contributions.

    Example:
        >>> product_of_experts(np.log([[3, 1], [1, 2]]))
        array([0.6, 0.4])
    """
    if not 0 < temperature < np.inf:
        raise InputError(f"the temperature cannot be {temperature}; give a number above 0")
    logits = _as_rows(contributions).sum(axis=0)  # [propositions]
    mass = np.exp((logits - logits.max()) / temperature)
    return mass / mass.sum()


def participation_ratio(values: ArrayLike) -> float:
    """Measure how many values share a sum: PR, the square of their sum over the sum of their squares.

    Any k of the values sum to at most |sum| sqrt(k / PR).

    Args:
        values: The values, of any shape.

    Returns:
        The ratio. It is n for n equal values, and 0 if all are 0.

    Example:
        >>> participation_ratio([2, 2, 2, 0])
        3.0
    """
    array = np.asarray(values, np.float64)
    if not array.any():
        return 0.0
    return float(array.sum() ** 2 / (array**2).sum())


def _as_rows(vectors: ArrayLike) -> np.ndarray:
    """A float64 matrix. A single vector becomes its one row."""
    return np.atleast_2d(np.asarray(vectors, np.float64))

"""The geometry-valued semiring: finite multisets of vectors, under union and all pairwise sums.

A value stands for the function r -> sum over its vectors of (<r, vector> + bias), in whichever scalar
semiring it is later evaluated. So one value answers every static ablation, at every temperature, for
any Gram matrix. It answers no causal question: two networks can share it and differ under ablation.
"""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.semirings import COUNTING, Semiring, log_semiring
from maslov.core.errors import InputError

Value = TypeVar("Value")
MOST_EXPANDED = 1 << 20  # vectors

# Both a union and a product are as wide as their widest part.
_WIDEST = Semiring[int](name="width", zero=1, one=1, plus=max, times=max, lift=int)


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """A multiset of vectors, each with a bias. Make one with `of`.

    `a + b` is the union, and `a * b` is all pairwise sums. Both are lazy: the result is a tree whose leaves list
    vectors, so a product costs only its factors.

    Attributes:
        rows: At a leaf, each bias followed by its vector, [vectors, 1 + width]. None for a union or a product.
        parts: The operands of a union or a product.
        is_product: Whether the parts are multiplied, and not united.
    """

    rows: np.ndarray | None = None
    parts: tuple["Vectors", ...] = ()
    is_product: bool = False

    @classmethod
    def of(cls, vectors: ArrayLike, biases: ArrayLike = 0.0) -> "Vectors":
        """Make a multiset by listing its vectors.

        Args:
            vectors: The vectors, [vectors, width], or one vector, [width].
            biases: A bias for each, [vectors], or one for all.

        Returns:
            The multiset of those vectors.

        Example:
            >>> pair = Vectors.of([[1, 0], [0, 1]])
            >>> pair * pair + pair
            <Vectors: 6>
        """
        matrix = np.atleast_2d(np.asarray(vectors, np.float64))
        bias_column = np.broadcast_to(np.asarray(biases, np.float64), len(matrix))
        return cls(rows=np.column_stack([bias_column, matrix]))

    def __add__(self, other: "Vectors") -> "Vectors":
        return Vectors(parts=(self, other))

    def __mul__(self, other: "Vectors") -> "Vectors":
        return Vectors(parts=(self, other), is_product=True)

    def __repr__(self) -> str:
        return f"<Vectors: {self.count():,}>"

    def count(self) -> int:
        """Count the vectors, with repeats, without listing them.

        Returns:
            The size of the multiset.

        Example:
            >>> GEOMETRIC.product([Vectors.of([[0], [1]])] * 40).count()
            1099511627776
        """
        return self._fold(COUNTING, len)

    def evaluate(self, point: ArrayLike, temperature: float = 1.0) -> float:
        """Compute T log sum exp((<point, vector> + bias) / T) over the vectors.

        This is a homomorphism into the log semiring, so each leaf is evaluated by itself and nothing is expanded.

        Args:
            point: Where to evaluate, such as a residual, [width].
            temperature: T, from 0 up. At 0 the result is the maximum.

        Returns:
            The soft maximum of the vectors' logits at that point.

        Example:
            >>> Vectors.of([[1, 0], [0, 1]], biases=[0, 0.5]).evaluate([2, 3], temperature=0)
            3.5
        """
        semiring = log_semiring(temperature)
        coordinates = np.asarray(point, np.float64)

        def evaluate_leaf(rows: np.ndarray) -> float:
            width = rows.shape[1] - 1  # 0 for a bare bias, which fits any point
            if width not in (0, len(coordinates)):
                raise InputError(f"the point has {len(coordinates)} dimensions and the vectors {width}; match them")
            logits = rows[:, 0] + rows[:, 1:] @ coordinates[:width]  # [vectors]
            return semiring.sum(logits.tolist())

        return self._fold(semiring, evaluate_leaf)

    def expand(self) -> Counter[tuple[float, ...]]:
        """List the multiset. One of over `MOST_EXPANDED` vectors is refused.

        Returns:
            How often each member occurs, as (bias, *vector). A bare bias counts as the zero vector.

        Example:
            >>> coin = Vectors.of([[0], [1]])
            >>> (coin * coin).expand()
            Counter({(0.0, 1.0): 2, (0.0, 0.0): 1, (0.0, 2.0): 1})
        """
        if self.count() > MOST_EXPANDED:
            raise InputError(f"this holds over {MOST_EXPANDED:,} vectors; evaluate it without expanding")
        columns = self._fold(_WIDEST, lambda rows: rows.shape[1])

        def padded(rows: np.ndarray) -> np.ndarray:
            return np.pad(rows, ((0, 0), (0, columns - rows.shape[1])))

        members = self._fold(_listing_semiring(columns), padded)  # [vectors, columns]
        return Counter(map(tuple, members.tolist()))

    def _fold(self, semiring: Semiring[Value], of_leaf: Callable[[np.ndarray], Value]) -> Value:
        """Compute the tree in another semiring, and each shared part only once.

        It keeps its own stack, since a sum over a vocabulary is 50,000 deep.
        """
        values: dict[int, Value] = {}  # by each node's id
        stack = [self]
        while stack:
            node = stack[-1]
            waiting = [part for part in node.parts if id(part) not in values]
            if waiting:
                stack += waiting
                continue
            stack.pop()
            if id(node) in values:
                continue
            if node.rows is not None:
                values[id(node)] = of_leaf(node.rows)
            else:
                combine = semiring.product if node.is_product else semiring.sum
                values[id(node)] = combine(values[id(part)] for part in node.parts)
        return values[id(self)]


def _listing_semiring(columns: int) -> Semiring[np.ndarray]:
    """The geometric semiring without its laziness: a value is the matrix of its members, [vectors, columns]."""

    def union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.concatenate([first, second])

    def pairwise_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first[:, None] + second).reshape(-1, columns)

    return Semiring(
        name="listing",
        zero=np.zeros((0, columns)),
        one=np.zeros((1, columns)),
        plus=union,
        times=pairwise_sums,
        lift=lambda bias: bias * np.eye(1, columns),
    )


GEOMETRIC = Semiring[Vectors](
    name="geometric",
    zero=Vectors(),  # the union of nothing
    one=Vectors(is_product=True),  # the product of nothing, which is the zero vector
    plus=operator.add,
    times=operator.mul,
    lift=lambda bias: Vectors.of([], bias),
)

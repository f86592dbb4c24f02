"""The geometry-valued semiring: finite multisets of vectors, under union and all pairwise sums.

A value stands for the function r -> sum over its vectors of (<r, vector> + bias), in whichever scalar
semiring it is later evaluated. So one value answers every static ablation, at every temperature, for
any Gram matrix. It answers no causal question: two networks can share it and differ under ablation.
"""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.semirings import COUNTING, Semiring, log_semiring
from maslov.core.errors import InputError

Value = TypeVar("Value")
MOST_EXPANDED = 1 << 20  # vectors


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """`a + b` is the union and `a * b` all pairwise sums. Both are lazy, so a product costs only its factors."""

    rows: np.ndarray | None = None  # [vectors, 1 + width], each after its bias; None for a union or product
    parts: tuple["Vectors", ...] = ()
    is_product: bool = False

    @classmethod
    def of(cls, vectors: ArrayLike, biases: ArrayLike = 0.0) -> "Vectors":
        """`vectors` is [vectors, width], or one vector."""
        matrix = np.atleast_2d(np.asarray(vectors, np.float64))
        return cls(np.column_stack([np.broadcast_to(np.asarray(biases, np.float64), len(matrix)), matrix]))

    def __add__(self, other: "Vectors") -> "Vectors":
        return Vectors(None, (self, other))

    def __mul__(self, other: "Vectors") -> "Vectors":
        return Vectors(None, (self, other), is_product=True)

    def __repr__(self) -> str:
        return f"<Vectors: {self.count():,}>"

    def count(self) -> int:
        return self._fold(COUNTING, len)

    def evaluate(self, point: ArrayLike, temperature: float = 1.0) -> float:
        """T log sum exp((<point, vector> + bias) / T), or at temperature 0 the maximum: a homomorphism."""
        ring, r = log_semiring(temperature), np.asarray(point, np.float64)

        def leaf(rows: np.ndarray) -> float:
            if rows.shape[1] not in (1, 1 + len(r)):
                raise InputError(f"the point has {len(r)} dimensions and the vectors {rows.shape[1] - 1}; match them")
            return ring.sum((rows[:, 0] + rows[:, 1:] @ r[: rows.shape[1] - 1]).tolist())

        return self._fold(ring, leaf)

    def expand(self) -> Counter[tuple[float, ...]]:
        """The multiset itself, each member as (bias, *vector). A bare bias counts as the zero vector."""
        if self.count() > MOST_EXPANDED:
            raise InputError(f"this holds over {MOST_EXPANDED:,} vectors; evaluate it without expanding")
        widest = Semiring[int]("width", 1, 1, max, max, int)
        width = self._fold(widest, lambda rows: rows.shape[1])
        listing = Semiring[Any](
            "listing",
            np.zeros((0, width)),
            np.zeros((1, width)),
            lambda a, b: np.concatenate([a, b]),
            lambda a, b: (a[:, None] + b).reshape(-1, width),
            float,
        )
        rows = self._fold(listing, lambda rows: np.pad(rows, ((0, 0), (0, width - rows.shape[1]))))
        return Counter(map(tuple, rows.tolist()))

    def _fold(self, ring: Semiring[Value], leaf: Callable[[np.ndarray], Value]) -> Value:
        """Each shared part once, and without recursion: a sum over a vocabulary is 50,000 deep."""
        done: dict[int, Value] = {}
        stack = [self]
        while stack:
            node = stack[-1]
            if waiting := [part for part in node.parts if id(part) not in done]:
                stack += waiting
                continue
            if id(stack.pop()) not in done:
                combine = ring.product if node.is_product else ring.sum
                done[id(node)] = combine(done[id(p)] for p in node.parts) if node.rows is None else leaf(node.rows)
        return done[id(self)]


GEOMETRIC = Semiring[Vectors](
    "geometric", Vectors(), Vectors(is_product=True), operator.add, operator.mul, lambda bias: Vectors.of([], bias)
)

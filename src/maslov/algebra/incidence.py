"""Incidence calculus: Bundy's, where a proposition is a set of worlds, and the projective one, where it is a vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Incidence:
    """The worlds where a proposition holds. Unlike probabilities, these combine by `&`, `|` and `~`."""

    holds: np.ndarray  # [worlds], boolean
    weights: np.ndarray  # [worlds], which sum to 1

    def __and__(self, other: "Incidence") -> "Incidence":
        return Incidence(self.holds & other.holds, self.weights)

    def __or__(self, other: "Incidence") -> "Incidence":
        return Incidence(self.holds | other.holds, self.weights)

    def __invert__(self) -> "Incidence":
        return Incidence(~self.holds, self.weights)

    def implies(self, other: "Incidence") -> "Incidence":
        return ~self | other

    @property
    def probability(self) -> float:
        return float(self.weights[self.holds].sum())

    def given(self, condition: "Incidence") -> float:
        if not condition.probability:
            raise InputError("the condition has probability 0; condition on something possible")
        return (self & condition).probability / condition.probability


class Worlds:
    """A finite sample space: so many equally likely worlds, or one for each weight."""

    def __init__(self, weights: int | ArrayLike) -> None:
        mass = np.ones(max(0, weights)) if isinstance(weights, int) else np.asarray(weights, np.float64)
        if mass.ndim != 1 or (mass < 0).any() or not 0 < mass.sum() < np.inf:
            raise InputError("the worlds' weights must be a list of numbers from 0 up, not all of them 0")
        self.weights = mass / mass.sum()

    def incidence(self, worlds: Sequence[int]) -> Incidence:
        holds = np.zeros(len(self.weights), bool)
        holds[list(worlds)] = True
        return Incidence(holds, self.weights)

    def lower_bounds(
        self, facts: Mapping[str, Incidence], rules: Sequence[tuple[str, Sequence[str], Incidence]]
    ) -> dict[str, Incidence]:
        """Where each proposition must hold, by modus ponens. A rule is (head, body, where the rule holds)."""
        nowhere, changed = self.incidence([]), True
        known = {head: nowhere for head, _, _ in rules} | dict(facts)
        while changed:
            changed = False
            for head, body, where in rules:
                for premise in body:
                    where &= known.get(premise, nowhere)
                if (where & ~known[head]).holds.any():
                    known[head], changed = known[head] | where, True
        return known


class Frame:
    """Projective incidence calculus: propositions are directions, and evidence is a sum of source vectors."""

    def __init__(self, directions: ArrayLike) -> None:
        self.directions = np.atleast_2d(np.asarray(directions, np.float64))  # [propositions, width]

    @classmethod
    def of_incidences(cls, incidences: Sequence[Incidence]) -> "Frame":
        """Its Gram kernel is each conjunction's probability, so it is diagonal where they exclude each other."""
        return cls([one.holds * np.sqrt(one.weights) for one in incidences])

    def gram(self) -> np.ndarray:
        """How propositions overlap: [propositions, propositions]."""
        return self.directions @ self.directions.T

    def coherence(self, first: int, second: int) -> float:
        a, b = self.directions[[first, second]]
        return float(a @ b / np.sqrt((a @ a) * (b @ b)))

    def pairings(self, sources: ArrayLike) -> np.ndarray:
        """Sources [sources, width] to their contributions [sources, propositions]."""
        return np.atleast_2d(np.asarray(sources, np.float64)) @ self.directions.T

    def pivotalities(self, sources: ArrayLike, token: int, rival: int) -> np.ndarray:
        """The differential incidences: [sources]."""
        return np.atleast_2d(np.asarray(sources, np.float64)) @ (self.directions[token] - self.directions[rival])

    def pivotality_bounds(self, sources: ArrayLike, token: int, rival: int) -> np.ndarray:
        """What no pivotality can exceed in size: [sources]. It vanishes at coherence 1 only for equal lengths."""
        a, b = np.linalg.norm(self.directions[[token, rival]], axis=1)
        reach = np.sqrt((a - b) ** 2 + 2 * a * b * max(0.0, 1 - self.coherence(token, rival)))
        return np.linalg.norm(np.atleast_2d(np.asarray(sources, np.float64)), axis=1) * reach

    def probabilities(self, sources: ArrayLike, temperature: float = 1.0) -> np.ndarray:
        return product_of_experts(self.pairings(sources), temperature)

    def classical(self, sources: ArrayLike) -> list[Incidence]:
        """The diagonal limit: each proposition as one world of its own, weighted by the evidence."""
        gram = self.gram()
        if abs(gram - np.diag(np.diag(gram))).max() > 1e-9 * abs(gram).max():
            raise InputError("these propositions overlap, so they are no disjoint worlds; give orthogonal directions")
        worlds = Worlds(self.probabilities(sources))
        return [worlds.incidence([world]) for world in range(len(gram))]

    def facet_distance(self, point: ArrayLike, token: int) -> float:
        """How far `point` is inside the token's cell, over all rivals; negative outside it."""
        between = np.delete(self.directions[token] - self.directions, token, 0)
        leads, lengths = between @ np.asarray(point, np.float64), np.linalg.norm(between, axis=1)
        return float(np.divide(leads, lengths, out=np.zeros(len(leads)), where=lengths > 0).min(initial=np.inf))


def product_of_experts(contributions: ArrayLike, temperature: float = 1.0) -> np.ndarray:
    """Each row of [sources, propositions] reweights a uniform measure by its exponential. The result is the softmax."""
    if not 0 < temperature < np.inf:
        raise InputError(f"the temperature cannot be {temperature}; give a number above 0")
    logits = np.atleast_2d(np.asarray(contributions, np.float64)).sum(0)
    mass = np.exp((logits - logits.max()) / temperature)
    return mass / mass.sum()


def participation_ratio(values: ArrayLike) -> float:
    """(sum)^2 / sum of squares. Any k of the values sum to at most |sum| sqrt(k / PR)."""
    array = np.asarray(values, np.float64)
    return float(array.sum() ** 2 / (array**2).sum()) if array.any() else 0.0

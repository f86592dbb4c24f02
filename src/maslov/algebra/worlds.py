"""Bundy's incidence calculus, where a proposition is the set of worlds in which it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Incidence:
    """The worlds where a proposition holds. Make one with `Worlds.incidence`.

    Unlike probabilities, incidences combine exactly, by `&`, `|` and `~`.

    Attributes:
        holds: Whether the proposition holds in each world, [worlds].
        weights: The worlds' probabilities, which sum to 1, [worlds].
    """

    holds: np.ndarray
    weights: np.ndarray

    def __and__(self, other: "Incidence") -> "Incidence":
        return Incidence(self.holds & other.holds, self.weights)

    def __or__(self, other: "Incidence") -> "Incidence":
        return Incidence(self.holds | other.holds, self.weights)

    def __invert__(self) -> "Incidence":
        return Incidence(~self.holds, self.weights)

    def implies(self, other: "Incidence") -> "Incidence":
        """Form the implication from this proposition to another.

        Args:
            other: The conclusion, over the same worlds.

        Returns:
            The worlds where this proposition fails or the other holds.

        Example:
            >>> worlds = Worlds(4)
            >>> worlds.incidence([0, 1]).implies(worlds.incidence([1])).holds
            array([False,  True,  True,  True])
        """
        return ~self | other

    @property
    def probability(self) -> float:
        """The total weight of the worlds where the proposition holds."""
        return float(self.weights[self.holds].sum())

    def given(self, condition: "Incidence") -> float:
        """Compute the proposition's conditional probability.

        Args:
            condition: What is known to hold, over the same worlds. Its probability must be above 0.

        Returns:
            The probability of both, over that of the condition.

        Example:
            >>> worlds = Worlds(4)
            >>> worlds.incidence([0, 1]).given(worlds.incidence([1, 2]))
            0.5
        """
        if not condition.probability:
            raise InputError("the condition has probability 0; condition on something possible")
        return (self & condition).probability / condition.probability


class Worlds:
    """A finite sample space.

    Args:
        weights: A number of equally likely worlds, or a weight from 0 up for each world, [worlds].

    Attributes:
        weights: The worlds' probabilities, which sum to 1, [worlds].

    Example:
        >>> Worlds([1, 1, 2]).weights
        array([0.25, 0.25, 0.5 ])
    """

    def __init__(self, weights: int | ArrayLike) -> None:
        mass = np.ones(max(0, weights)) if isinstance(weights, int) else np.asarray(weights, np.float64)
        if mass.ndim != 1 or (mass < 0).any() or not 0 < mass.sum() < np.inf:
            raise InputError("the worlds' weights must be a list of numbers from 0 up, not all of them 0")
        self.weights = mass / mass.sum()

    def incidence(self, worlds: Sequence[int]) -> Incidence:
        """Make the proposition that holds in just the given worlds.

        Args:
            worlds: The worlds' numbers.

        Returns:
            The proposition's incidence.

        Example:
            >>> Worlds([1, 1, 2]).incidence([0, 2]).probability
            0.75
        """
        holds = np.zeros(len(self.weights), bool)
        holds[list(worlds)] = True
        return Incidence(holds, self.weights)

    def lower_bounds(
        self, facts: Mapping[str, Incidence], rules: Sequence[tuple[str, Sequence[str], Incidence]]
    ) -> dict[str, Incidence]:
        """Find where each proposition must hold, by applying modus ponens until nothing changes.

        Args:
            facts: Where some propositions are known to hold, by their names.
            rules: Each is (head, body, incidence). In the worlds of its incidence, the head holds if all the
                propositions of the body do.

        Returns:
            For each fact and each rule's head, the worlds where it is proved. It may hold in others too.

        Example:
            >>> worlds = Worlds(4)
            >>> facts = {"rain": worlds.incidence([0, 1])}
            >>> rules = [("wet", ["rain"], worlds.incidence([1, 2, 3]))]
            >>> worlds.lower_bounds(facts, rules)["wet"].holds
            array([False,  True, False, False])
        """
        nowhere = self.incidence([])
        known = {head: nowhere for head, _, _ in rules}
        known.update(facts)
        changed = True
        while changed:
            changed = False
            for head, body, rule_incidence in rules:
                proved = rule_incidence
                for premise in body:
                    proved &= known.get(premise, nowhere)
                newly_proved = proved & ~known[head]
                if newly_proved.holds.any():
                    known[head] |= proved
                    changed = True
        return known

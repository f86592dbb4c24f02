"""The best paths through a weighted graph, as tropical powers, Bellman-Ford and the closure give them.

A value is infinite where there is no path: -inf under max-plus, and inf under min-plus.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError

NO_NODE = -1


@dataclass(frozen=True, eq=False)
class Walks:
    """The best walks of one length, between each two nodes.

    Attributes:
        values: Each best walk's weight, [from, to].
        witnesses: For each step, the node before `to` on the best walk of so many steps, [from, to].
    """

    values: np.ndarray
    witnesses: list[np.ndarray]

    def path(self, start: int, end: int) -> list[int] | None:
        """Trace the best walk between two nodes.

        Args:
            start: The first node.
            end: The last node.

        Returns:
            The walk's nodes in order, or None if no walk of this length joins them.

        Example:
            >>> edges = [[0, 4, 5], [-np.inf, 0, 4], [-np.inf, -np.inf, 0]]
            >>> tropical_power(edges, steps=2).path(0, 2)
            [0, 1, 2]
        """
        if np.isinf(self.values[start, end]):
            return None
        backwards = [end]
        for previous in reversed(self.witnesses):
            backwards.append(int(previous[start, backwards[-1]]))
        return backwards[::-1]


@dataclass(frozen=True, eq=False)
class BestPaths:
    """The best paths of any length from one node, the source. Where there is a `cycle`, they do not exist.

    Attributes:
        values: The weight of the best path to each node, [nodes].
        previous: The node before each on its path, [nodes]. It is -1 at the source, and where there is no path.
        cycle: A reachable cycle that improves a path every time round, with its first node repeated at the end.
            None if there is none.
    """

    values: np.ndarray
    previous: np.ndarray
    cycle: list[int] | None = None

    def path(self, end: int) -> list[int] | None:
        """Trace the best path from the source to a node. Where there is a `cycle`, this is refused.

        Args:
            end: The last node.

        Returns:
            The path's nodes in order, or None if the source does not reach that node.

        Example:
            >>> edges = [[0, 4, 5], [-np.inf, 0, 4], [-np.inf, -np.inf, 0]]
            >>> bellman_ford(edges, source=0).path(2)
            [0, 1, 2]
        """
        if self.cycle:
            raise endless_cycle_error(self.cycle)
        if np.isinf(self.values[end]):
            return None
        backwards = [end]
        while self.previous[backwards[-1]] >= 0:
            backwards.append(int(self.previous[backwards[-1]]))
        return backwards[::-1]


@dataclass(frozen=True, eq=False)
class Closure:
    """The best paths of any length, between each two nodes.

    Attributes:
        values: Each best path's weight, [from, to].
        previous: The node before `to` on that path, [from, to]. It is -1 on the diagonal, and where there is no path.
    """

    values: np.ndarray
    previous: np.ndarray

    def path(self, start: int, end: int) -> list[int] | None:
        """Trace the best path between two nodes.

        Args:
            start: The first node.
            end: The last node.

        Returns:
            The path's nodes in order, or None if there is no path.

        Example:
            >>> edges = [[0, 4, 5], [-np.inf, 0, 4], [-np.inf, -np.inf, 0]]
            >>> closure(edges).path(0, 2)
            [0, 1, 2]
        """
        return BestPaths(values=self.values[start], previous=self.previous[start]).path(end)


def endless_cycle_error(cycle: list[int]) -> InputError:
    """The refusal to name a best path, for the code that meets such a cycle."""
    nodes = " > ".join(map(str, cycle))
    return InputError(f"the cycle {nodes} gains without end, so no path is best; use a power")

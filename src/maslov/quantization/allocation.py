"""Choosing a width for each block at a given size: a knapsack with one choice a block, solved exactly."""

import math
from collections.abc import Sequence

import numpy as np

from maslov.interventions.rounding import WIDTHS


def mean_bits(sizes: Sequence[int], widths: Sequence[int]) -> float:
    return sum(size * bits for size, bits in zip(sizes, widths)) / sum(sizes)


def neighbours(bits: float) -> list[int]:
    """The whole widths just below and above `bits`, and `bits` itself if it is whole."""
    return [width for width in WIDTHS if math.ceil(bits) - 1 <= width <= math.floor(bits) + 1]


class _Knapsack:
    def __init__(self, sizes: Sequence[int], costs: np.ndarray) -> None:
        """`costs` is [blocks, widths], infinite where a width is ruled out."""
        self._units = np.array(sizes) // math.gcd(*sizes)
        self.least = np.full(self._units.sum() * WIDTHS[-1] + 1, np.inf)  # the least cost at each exact size
        self.least[0] = 0
        self.means = np.arange(len(self.least)) / self._units.sum()
        self._choices = []
        for unit, row in zip(self._units, costs):
            options = np.full((len(WIDTHS), len(self.least)), np.inf)
            for i, bits in enumerate(WIDTHS):
                options[i, unit * bits :] = self.least[: len(self.least) - unit * bits] + row[i]
            self._choices.append(options.argmin(0).astype(np.int8))
            self.least = options.min(0)

    def widths(self, total: int) -> tuple[int, ...]:
        chosen = []
        for unit, choice in zip(self._units[::-1], self._choices[::-1]):
            chosen.append(WIDTHS[choice[total]])
            total -= unit * chosen[-1]
        return tuple(chosen[::-1])


def cheapest(sizes: Sequence[int], costs: np.ndarray, bits: float) -> tuple[int, ...]:
    """The widths of least summed cost whose mean is at most `bits`; of equals, the largest."""
    table = _Knapsack(sizes, costs)
    fitting = table.least[table.means <= bits + 1e-9]
    return table.widths(len(fitting) - 1 - int(fitting[::-1].argmin()))


def at_random(sizes: Sequence[int], bits: float, rng: np.random.Generator) -> tuple[int, ...]:
    """A mix of the widths next to `bits`, at that mean or the least above it that such a mix can have.

    That is a harder baseline than shuffling a plan's own widths, which puts its 2 and 3 bits on fragile blocks.
    """
    costs = rng.random((len(sizes), len(WIDTHS))) * np.array(sizes)[:, None]
    table = _Knapsack(sizes, np.where(np.isin(WIDTHS, neighbours(bits)), costs, np.inf))
    return table.widths(int(np.argmax((table.means >= bits - 1e-9) & np.isfinite(table.least))))

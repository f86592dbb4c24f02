"""Choosing a width for each block at a given size: a knapsack with one choice a block, solved exactly.

A block's size is its number of weights, and its width is the number of bits that each of them gets.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from maslov.interventions.rounding import WIDTHS, largest_level

Widths = tuple[int, ...]  # one for each block, in the order of `model.sources.sublayers`

ROUNDING_SLACK = 1e-9  # bits, so that a mean which equals its target is not lost to floating point


def mean_bits(sizes: Sequence[int], widths: Sequence[int]) -> float:
    total_bits = sum(size * bits for size, bits in zip(sizes, widths))
    return total_bits / sum(sizes)


def neighbours(bits: float) -> list[int]:
    """The whole widths just below and above `bits`, and `bits` itself if it is whole."""
    below = math.ceil(bits) - 1
    above = math.floor(bits) + 1
    return [width for width in WIDTHS if below <= width <= above]


def predicted_costs(measured: Sequence[Mapping[int, float]]) -> np.ndarray:
    """Each block's KL at every width, [blocks, widths], from its KL at the widths that were measured."""
    costs = np.empty((len(measured), len(WIDTHS)))
    for row, kl_by_width in zip(costs, measured):
        row[:] = [_predicted_kl(kl_by_width, bits) for bits in WIDTHS]
    return costs


def _predicted_kl(kl_by_width: Mapping[int, float], bits: int) -> float:
    """A small error's KL is proportional to its variance, and so to the square of the grid's spacing."""
    nearest = min(kl_by_width, key=lambda width: abs(width - bits))
    spacing_ratio = largest_level(nearest) / largest_level(bits)
    return kl_by_width[nearest] * spacing_ratio**2


def cheapest(sizes: Sequence[int], costs: np.ndarray, bits: float) -> Widths:
    """The widths of least summed cost whose mean is at most `bits`. `costs` is [blocks, widths].

    Of several that cost the same, this gives the one with the most bits.
    """
    knapsack = _Knapsack(sizes, costs)
    affordable = knapsack.least_cost[knapsack.mean_bits <= bits + ROUNDING_SLACK]
    best_totals = np.flatnonzero(affordable == affordable.min())
    return knapsack.widths(int(best_totals[-1]))


def at_random(sizes: Sequence[int], bits: float, rng: np.random.Generator) -> Widths:
    """A mix of the widths next to `bits`, at that mean or the least above it that such a mix can have.

    That is a harder baseline than shuffling a plan's own widths, which puts its 2 and 3 bits on fragile blocks.
    """
    costs = rng.random((len(sizes), len(WIDTHS))) * np.array(sizes)[:, None]  # [blocks, widths]
    is_allowed = np.isin(WIDTHS, neighbours(bits))  # [widths]
    knapsack = _Knapsack(sizes, np.where(is_allowed, costs, np.inf))

    is_large_enough = knapsack.mean_bits >= bits - ROUNDING_SLACK
    is_reachable = np.isfinite(knapsack.least_cost)
    smallest_total = int(np.argmax(is_large_enough & is_reachable))
    return knapsack.widths(smallest_total)


class _Knapsack:
    """For every total number of bits, the cheapest widths that add up to exactly that.

    Sizes and totals are counted in units of the sizes' greatest common divisor, which keeps the table short.
    """

    def __init__(self, sizes: Sequence[int], costs: np.ndarray) -> None:
        """`costs` is [blocks, widths], infinite where a width is ruled out."""
        self._sizes = np.array(sizes) // math.gcd(*sizes)  # [blocks]
        total_count = self._sizes.sum() * WIDTHS[-1] + 1
        self.mean_bits = np.arange(total_count) / self._sizes.sum()  # [totals]

        # With no block yet, only a total of 0 can be reached.
        self.least_cost = np.full(total_count, np.inf)  # [totals]
        self.least_cost[0] = 0
        self._choices: list[np.ndarray] = []  # for each block, [totals]: the place in WIDTHS of its best width
        for size, block_costs in zip(self._sizes, costs):
            self._add_block(size, block_costs)

    def _add_block(self, size: int, costs: np.ndarray) -> None:
        total_count = len(self.least_cost)
        options = np.full((len(WIDTHS), total_count), np.inf)  # [widths, totals]
        for option, bits, cost in zip(options, WIDTHS, costs):
            spent = size * bits
            option[spent:] = self.least_cost[: total_count - spent] + cost
        self._choices.append(options.argmin(0).astype(np.int8))
        self.least_cost = options.min(0)

    def widths(self, total: int) -> Widths:
        """The cheapest widths with this total, found by walking back from the last block."""
        backwards = []
        for size, choices in zip(reversed(self._sizes), reversed(self._choices)):
            bits = WIDTHS[choices[total]]
            backwards.append(bits)
            total -= size * bits
        return tuple(reversed(backwards))

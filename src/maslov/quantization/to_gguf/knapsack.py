"""One option from each menu, so that the sizes fit and the costs sum to least. The answer is exact.

The menus are taken one at a time. Of all the ways to choose so far, only the *frontier* is kept: those that no other
way beats in both size and cost (Nemhauser and Ullmann, 1969).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Value = TypeVar("Value")


@dataclass(frozen=True)
class Option(Generic[Value]):
    value: Value
    size: int
    cost: float


def cheapest_within(menus: Sequence[Sequence[Option[Value]]], capacity: int) -> list[Option[Value]]:
    """The smallest options must fit. Of choices that cost the same, this gives the smallest."""
    smallest = [min(option.size for option in menu) for menu in menus]
    spare = capacity - sum(smallest)

    # A model's layers have few distinct sizes, and so few distinct sums. Its odd, large embeddings come last.
    order = np.argsort(smallest, kind="stable").tolist()
    spent = np.zeros(1, np.int64)  # [frontier], of the spare room
    costs = np.zeros(1)  # [frontier]
    history = []  # for each menu: its number, the places that were kept, and the length of the frontier before
    for number in order:
        extra_sizes = np.array([option.size - smallest[number] for option in menus[number]])
        own_costs = np.array([option.cost for option in menus[number]])
        all_spent = (extra_sizes[:, None] + spent).ravel()  # [options * frontier]
        all_costs = (own_costs[:, None] + costs).ravel()
        kept = _frontier(all_spent, all_costs, spare)
        history.append((number, kept, len(spent)))
        spent = all_spent[kept]
        costs = all_costs[kept]

    chosen = {}
    place = len(spent) - 1  # the largest on the frontier is the cheapest
    for number, kept, last_length in reversed(history):
        option, place = divmod(int(kept[place]), last_length)
        chosen[number] = menus[number][option]
    return [chosen[number] for number in range(len(menus))]


def _frontier(sizes: np.ndarray, costs: np.ndarray, capacity: int) -> np.ndarray:
    """The places of those that fit, and are cheaper than every smaller one. They come by rising size."""
    by_size = np.argsort(sizes, kind="stable")  # quick, since the sizes are a few sorted runs
    by_size = by_size[sizes[by_size] <= capacity]
    cheapest_so_far = np.minimum.accumulate(costs[by_size])
    improving = by_size[np.diff(cheapest_so_far, prepend=np.inf) < 0]
    is_last_of_its_size = np.diff(sizes[improving], append=capacity + 1) > 0
    return improving[is_last_of_its_size]

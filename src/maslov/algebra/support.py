"""Support numbers: the fewest sources that decide a token alone, or whatever the others do."""

import math
from dataclasses import dataclass

import numpy as np

from maslov.algebra.contest import Contest
from maslov.algebra.support_search import IsolatedSearch, RobustSearch, SupportSearch


@dataclass(frozen=True)
class Support:
    """What is known of a support number: a bound from below, and the smallest set that was found to suffice.

    Attributes:
        lower: No smaller set suffices. It is one more than `among` where no set does.
        sources: The smallest set found, or None if none was.
        rivals: The rivals that the search considered. The lower bound holds against these alone.
        among: How many sources there are.
    """

    lower: int
    sources: tuple[int, ...] | None
    rivals: tuple[int, ...]
    among: int

    @property
    def upper(self) -> int | None:
        """The size of the smallest set found, or None if none was."""
        return None if self.sources is None else len(self.sources)

    @property
    def exact(self) -> bool:
        """Whether the set found is proved smallest, or it is proved that no set suffices."""
        if self.upper:
            return self.lower == self.upper
        return self.lower == self.among + 1

    @property
    def reducibility(self) -> str:
        """Whether fewer than all the sources suffice: "reducible", "irreducible", or "undecided" for lack of time."""
        if self.upper and self.upper < self.among:
            return "reducible"
        if self.lower >= self.among:
            return "irreducible"
        return "undecided"


def support_number(contest: Contest, time_limit: float = math.inf) -> Support:
    """Find sigma: the size of the smallest set of sources whose sum alone has the token as its strict argmax.

    Args:
        contest: The token, its rivals and the sources.
        time_limit: The seconds to search for. When they run out, the result has bounds that need not meet.

    Returns:
        The smallest set found, and a bound from below on the size of any such set.

    Example:
        >>> support = support_number(Contest.of_table([[3, 4, 0], [3, 0, 4], [0, 1, 1]]))
        >>> support.sources, support.exact, support.reducibility
        ((0, 1), True, 'reducible')
    """
    return _solve(IsolatedSearch(contest, time_limit))


def robust_support_number(contest: Contest, time_limit: float = math.inf) -> Support:
    """Find the smallest set of sources that keeps the token however the others are scaled down or removed.

    That is the smallest set whose `coalition_bound` survives.

    Args:
        contest: The token, its rivals and the sources.
        time_limit: The seconds to search for. When they run out, the result has bounds that need not meet.

    Returns:
        The smallest set found, and a bound from below on the size of any such set.

    Example:
        >>> contest = Contest.of_table([[3, 0], [1, 0], [0, 3.5]])
        >>> support_number(contest).upper
        1
        >>> robust_support_number(contest).sources
        (0, 1)
    """
    return _solve(RobustSearch(contest, time_limit))


def _solve(search: SupportSearch) -> Support:
    search.run()
    sources = None if search.best is None else tuple(np.flatnonzero(search.best).tolist())
    return Support(
        lower=min(search.lower, search.upper),
        sources=sources,
        rivals=tuple(search.rivals),
        among=search.contest.sources,
    )

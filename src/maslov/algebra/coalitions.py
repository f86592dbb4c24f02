"""What a set of sources guarantees, and how few must go to flip the token. Both are exact, against every rival.

A vocabulary is large, and most of it is no threat. So each search first gives every rival a cheap floor, under
which its answer cannot lie. It then examines the rivals from the lowest floor up, until no floor is low enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import PIECE, Contest

SLACK = 1 + 1e-6  # on a bound that rules rivals out, for rounding
FIRST_BATCH = 32  # rivals
LEAST_FULL_BATCH = 64  # rivals; batches grow at least this far, however many sources there are


@dataclass(frozen=True)
class Bound:
    """The token's least lead over any rival, when only some sources can be counted on.

    Attributes:
        lead: That lead, in logits. It is above 0 where the token survives.
        rival: The rival against which the lead is least.
    """

    lead: float
    rival: int

    @property
    def survives(self) -> bool:
        """Whether the token is strictly ahead of every rival."""
        return self.lead > 0


@dataclass(frozen=True)
class Flip:
    """A smallest set of sources without which the token does not lead.

    Attributes:
        sources: The sources' numbers. There are none if the token does not lead even with all.
        rival: The rival that ties or wins without them.
    """

    sources: tuple[int, ...]
    rival: int

    @property
    def number(self) -> int:
        """The flip number: how many sources must go."""
        return len(self.sources)


def isolated_bound(contest: Contest, kept: ArrayLike) -> Bound:
    """Find the token's lead when only some sources are summed. Where it survives, that set *decides* the token.

    Args:
        contest: The token, its rivals and the sources.
        kept: The sources to sum, as numbers or as a mask.

    Returns:
        The least lead over any rival, and that rival.

    Example:
        >>> contest = Contest.of_table([[3, 0], [1, 0], [0, 3.5]])
        >>> isolated_bound(contest, [0])
        Bound(lead=3.0, rival=1)
    """
    leads = contest.leads(contest.mask(kept))  # [tokens]
    return Bound(lead=float(leads.min()), rival=int(leads.argmin()))


def coalition_bound(contest: Contest, kept: ArrayLike) -> Bound:
    """Find the token's least lead when some sources stay, and each other may be scaled down or removed at will.

    The worst case against a rival removes just those other sources that favour the token over it.

    Args:
        contest: The token, its rivals and the sources.
        kept: The sources that stay, as numbers or as a mask.

    Returns:
        The least lead over any rival in its worst case, and that rival.

    Example:
        >>> contest = Contest.of_table([[3, 0], [1, 0], [0, 3.5]])
        >>> coalition_bound(contest, [0])
        Bound(lead=-0.5, rival=1)
        >>> coalition_bound(contest, [0, 1]).survives
        True
    """
    rivals, leads = weakest_rivals(contest, contest.mask(kept), count=1)
    return Bound(lead=float(leads[0]), rival=int(rivals[0]))


def weakest_rivals(contest: Contest, kept: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the rivals over which the token's worst-case lead, as in `coalition_bound`, is least.

    The first is the least of all. The search goes on for the others only where they could overturn the token.

    Args:
        contest: The token, its rivals and the sources.
        kept: A mask of the sources that stay, [sources].
        count: The most rivals to return.

    Returns:
        The rivals, and the worst-case lead over each, least first. Both are [at most count].

    Example:
        >>> from maslov.algebra.coalitions import weakest_rivals
        >>> contest = Contest.of_table([[2, 3, 0], [2, 0, 3]])
        >>> weakest_rivals(contest, contest.mask([0]), count=2)
        (array([1, 2]), array([-1.,  1.]))
    """
    removable = ~kept
    floors = _floors_of_leads(contest, kept)
    rivals = np.zeros(0, np.int64)
    leads = np.zeros(0)
    for batch in _batches_by_floor(contest, floors):
        if floors[batch[0]] > _highest_lead_of_interest(leads, count):
            break
        at_risk = contest.pivotalities(batch, removable).clip(min=0).sum(axis=1)  # [batch]
        rivals = np.append(rivals, batch)
        leads = np.append(leads, contest.margins[batch] - at_risk)
        weakest = np.lexsort((rivals, leads))[:count]
        rivals = rivals[weakest]
        leads = leads[weakest]
    return rivals, leads


def _floors_of_leads(contest: Contest, kept: np.ndarray) -> np.ndarray:
    """A floor under the worst-case lead over each rival, [tokens]."""
    removable = ~kept
    if not removable.any():
        return contest.margins
    # What can be taken away is half the removable sources' sum plus half their absolute sum.
    # By the Cauchy-Schwarz inequality, the absolute sum of n numbers is at most sqrt(n) times their length.
    absolute_sums = SLACK * np.sqrt(removable.sum()) * contest.spreads(removable)
    return (contest.margins + contest.leads(kept) - absolute_sums) / 2


def _highest_lead_of_interest(leads: np.ndarray, count: int) -> float:
    """Another rival matters if it is the weakest of all, or overturns the token and earns a place in the list."""
    if not len(leads):
        return np.inf
    to_be_listed = min(0.0, leads[-1]) if len(leads) == count else 0.0
    return max(leads[0], to_be_listed)


def flip_number(contest: Contest) -> Flip:
    """Find the fewest sources whose removal lets a rival tie or win.

    Against one rival, it is best to remove the most pivotal sources first, until they have taken the whole margin.

    Args:
        contest: The token, its rivals and the sources.

    Returns:
        A smallest such set, and the rival that it lets in.

    Example:
        >>> flip = flip_number(Contest.of_table([[2, 0], [3, 0], [1, 0], [0, 2]]))
        >>> flip.number, flip.sources
        (2, (1, 0))
    """
    margins = contest.margins  # [tokens]
    runner_up = int(margins.argmin())
    if margins.min() <= 0:
        return Flip(sources=(), rival=runner_up)

    # Any k sources sum to at most sqrt(k) times the length of all, which gives each rival a least k.
    lengths = contest.spreads(np.ones(contest.sources, bool))  # [tokens]
    with np.errstate(divide="ignore"):
        floors = (margins / (SLACK * lengths)) ** 2

    best = Flip(sources=tuple(range(contest.sources)), rival=runner_up)  # with no source left, all tokens tie
    for batch in _batches_by_floor(contest, floors):
        most = best.number - 1
        if most == 0 or floors[batch[0]] > most:
            break
        smaller = _smallest_flip(contest, batch, most)
        if smaller is not None:
            best = smaller
    return best


def _smallest_flip(contest: Contest, rivals: np.ndarray, most: int) -> Flip | None:
    """The smallest flip to one of `rivals`, or None if each takes over `most` sources."""
    pivotalities = contest.pivotalities(rivals)  # [rivals, sources]
    negated_largest = np.partition(-pivotalities, most - 1, axis=1)[:, :most]  # only these need sorting
    largest = -np.sort(negated_largest, axis=1)  # [rivals, most], descending
    is_enough = largest.cumsum(axis=1) >= contest.margins[rivals, None]
    needed = np.where(is_enough.any(axis=1), is_enough.argmax(axis=1) + 1, most + 1)  # [rivals]
    easiest = int(needed.argmin())
    if needed[easiest] > most:
        return None
    most_pivotal = np.argsort(-pivotalities[easiest], kind="stable")[: needed[easiest]]
    return Flip(sources=tuple(most_pivotal.tolist()), rival=int(rivals[easiest]))


def _batches_by_floor(contest: Contest, floors: np.ndarray) -> Iterator[np.ndarray]:
    """The rivals by ascending floor. The batches start small, since the first often settles the question."""
    tokens = np.argsort(floors, kind="stable")
    rivals = tokens[tokens != contest.token]
    full_size = max(LEAST_FULL_BATCH, PIECE // contest.sources)
    start = 0
    size = FIRST_BATCH
    while start < len(rivals):
        yield rivals[start : start + size]
        start += size
        size = min(2 * size, full_size)

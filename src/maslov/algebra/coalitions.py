"""What a set of sources guarantees, and how few must go to flip the token. Exact, against every rival."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import PIECE, Contest

SLACK = 1 + 1e-6  # on a bound that rules rivals out, for rounding


@dataclass(frozen=True)
class Bound:
    lead: float  # above 0 where the token survives
    rival: int  # against which the lead is least

    @property
    def survives(self) -> bool:
        return self.lead > 0


@dataclass(frozen=True)
class Flip:
    sources: tuple[int, ...]  # a smallest set without which the token no longer leads
    rival: int

    @property
    def number(self) -> int:
        return len(self.sources)


def isolated_bound(contest: Contest, kept: ArrayLike) -> Bound:
    """The token's lead when only `kept` is summed. Where it survives, that set *decides* the token."""
    leads = contest.leads(contest.mask(kept))
    return Bound(float(leads.min()), int(leads.argmin()))


def coalition_bound(contest: Contest, kept: ArrayLike) -> Bound:
    """Its least lead when `kept` stays, and every other source may be scaled down or removed at will."""
    rivals, leads = weakest_rivals(contest, contest.mask(kept), 1)
    return Bound(float(leads[0]), int(rivals[0]))


def weakest_rivals(contest: Contest, kept: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` rivals and the worst-case leads over them, least first. The first is the least of all;
    and the search goes on for the others only where they overturn the token."""
    rest, floors = ~kept, contest.margins
    if rest.any():
        # What can be taken away is half the sum plus half the absolute sum, which Cauchy and Schwarz bound.
        floors = (floors + contest.leads(kept) - SLACK * np.sqrt(rest.sum()) * contest.spreads(rest)) / 2
    rivals, leads = np.zeros(0, np.int64), np.zeros(0)
    for batch in _in_order(contest, floors):
        if len(leads) and floors[batch[0]] > max(leads[0], min(0.0, leads[-1] if len(leads) == count else 0.0)):
            break
        worst = contest.margins[batch] - contest.pivotalities(batch, rest).clip(min=0).sum(1)
        rivals, leads = np.append(rivals, batch), np.append(leads, worst)
        order = np.lexsort((rivals, leads))[:count]
        rivals, leads = rivals[order], leads[order]
    return rivals, leads


def flip_number(contest: Contest) -> Flip:
    """The fewest sources whose removal lets a rival tie or win."""
    margins = contest.margins
    if margins.min() <= 0:
        return Flip((), int(margins.argmin()))
    # Any k sources sum to at most sqrt(k) times the length of all, which gives each rival a least k.
    with np.errstate(divide="ignore"):
        floors = (margins / (SLACK * contest.spreads(np.ones(contest.sources, bool)))) ** 2
    best = Flip(tuple(range(contest.sources)), int(margins.argmin()))
    for batch in _in_order(contest, floors):
        if best.number == 1 or floors[batch[0]] > best.number - 1:
            break
        table = contest.pivotalities(batch)
        depth = best.number - 1
        largest = -np.sort(np.partition(-table, depth - 1, 1)[:, :depth], 1)
        enough = largest.cumsum(1) >= margins[batch, None]
        needed = np.where(enough.any(1), enough.argmax(1) + 1, best.number)
        if needed.min() < best.number:
            row = int(needed.argmin())
            best = Flip(tuple(np.argsort(-table[row], kind="stable")[: needed[row]].tolist()), int(batch[row]))
    return best


def _in_order(contest: Contest, floors: np.ndarray) -> Iterator[np.ndarray]:
    """The rivals by ascending floor, in batches that grow."""
    order = np.argsort(floors, kind="stable")
    order, start, size = order[order != contest.token], 0, 32
    while start < len(order):
        yield order[start : start + size]
        start, size = start + size, min(2 * size, max(64, PIECE // contest.sources))

"""Support numbers: the fewest sources that decide a token alone, or whatever the others do.

Each is a binary program with one constraint a rival. It is solved against a few rivals; the answer is
checked against all, and those that beat it join the few. A solution against some rivals is a lower
bound, and a set that passes against all is an upper one, so a time limit leaves both.
"""

import math
import time
from dataclasses import dataclass

import numpy as np

from maslov.algebra.coalitions import weakest_rivals
from maslov.algebra.contest import Contest

RIVALS_AT_ONCE = 8
GREEDY_STEPS = 256


@dataclass(frozen=True)
class Support:
    lower: int  # no smaller set does it; one more than all the sources where none does
    sources: tuple[int, ...] | None  # the smallest set found
    rivals: tuple[int, ...]  # against these alone, the lower bound holds
    among: int  # how many sources there are

    @property
    def upper(self) -> int | None:
        return None if self.sources is None else len(self.sources)

    @property
    def exact(self) -> bool:
        return self.lower == (self.upper or self.among + 1)

    @property
    def reducibility(self) -> str:
        """Whether fewer than all the sources suffice."""
        if self.upper and self.upper < self.among:
            return "reducible"
        return "irreducible" if self.lower >= self.among else "undecided"


def support_number(contest: Contest, time_limit: float = math.inf) -> Support:
    """Sigma: the smallest set whose sum alone has the token as its strict argmax."""
    return _Isolated(contest, time_limit).solve()


def robust_support_number(contest: Contest, time_limit: float = math.inf) -> Support:
    """The smallest set whose `coalition_bound` survives."""
    return _Robust(contest, time_limit).solve()


class _Search:
    """For the fewest sources x with `rows @ x > thresholds`, a row for each rival."""

    def __init__(self, contest: Contest, time_limit: float) -> None:
        self.contest, self.deadline = contest, time.monotonic() + time_limit
        self.rivals: list[int] = []
        self.rows, self.thresholds = np.zeros((0, contest.sources)), np.zeros(0)
        self.cuts: list[tuple[np.ndarray, float]] = []
        self.lower = 1
        self.best = np.ones(contest.sources, bool) if contest.margins.min() > 0 else None
        self.admit(np.argsort(contest.margins, kind="stable")[: min(RIVALS_AT_ONCE, contest.tokens - 1)])

    def atoms(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def violators(self, kept: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def mend(self, kept: np.ndarray | None) -> None:
        """Look cheaply for a set that passes, from nothing or from one that nearly does."""
        raise NotImplementedError

    @property
    def upper(self) -> int:
        return self.contest.sources + 1 if self.best is None else int(self.best.sum())

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def admit(self, rivals: np.ndarray) -> bool:
        """Whether any was new."""
        if new := [rival for rival in rivals.tolist() if rival not in self.rivals]:
            rows, thresholds = self.atoms(self.contest.pivotalities(np.array(new)))
            self.rivals += new
            self.rows, self.thresholds = np.concatenate([self.rows, rows]), np.append(self.thresholds, thresholds)
        return bool(new)

    def passes(self, kept: np.ndarray) -> bool:
        violators = self.violators(kept)
        if not len(violators):
            self.best = kept.copy() if kept.sum() < self.upper else self.best
            return True
        if not self.admit(violators):
            # A tie, which the program's "at least" lets through: something must change in the token's favour.
            row = self.rows[self.rivals.index(violators[0])]
            helping, harming = ~kept & (row > 0), kept & (row < 0)
            self.cuts.append((helping.astype(np.float64) - harming, 1.0 - harming.sum()))
        return False

    def solve(self) -> Support:
        self.mend(None)
        self._bound_by_each_rival()
        patience = 0.25  # of the time left; it grows where a program is stopped short with nothing to show
        while self.lower < self.upper and self.left > 0:
            kept = self._program(patience * self.left if self.left > 0.2 else self.left)
            if kept is None:
                patience = 1.0
            elif not self.passes(kept) and self.left > 0:
                self.mend(kept)
                self._bound_by_each_rival()
        sources = None if self.best is None else tuple(np.flatnonzero(self.best).tolist())
        return Support(min(self.lower, self.upper), sources, tuple(self.rivals), self.contest.sources)

    def _bound_by_each_rival(self) -> None:
        enough = (-np.sort(-self.rows, 1)).cumsum(1) >= self.thresholds[:, None] - 1e-9
        needed = np.where(enough.any(1), enough.argmax(1) + 1, self.contest.sources + 1)
        self.lower = max(self.lower, int(needed.max()))

    def _program(self, seconds: float) -> np.ndarray | None:
        """A set smaller than the best that holds off the known rivals, if one is found. Raises the lower bound."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        count = self.contest.sources
        scales = np.maximum(abs(self.rows).max(1), 1e-300)
        constraints = [
            LinearConstraint(self.rows / scales[:, None], self.thresholds / scales),
            LinearConstraint(np.ones(count), self.lower, self.upper - 1),
            *(LinearConstraint(row, least) for row, least in self.cuts),
        ]
        # Presolve gains nothing on dense rows, and on long ones it overruns the time limit.
        options = {"presolve": False, "mip_rel_gap": 0} | (
            {"time_limit": max(0, seconds)} if seconds < math.inf else {}
        )
        found = milp(np.ones(count), integrality=1, bounds=Bounds(0, 1), constraints=constraints, options=options)
        if found.status == 2:  # infeasible
            self.lower = self.upper
        elif found.mip_dual_bound is not None and math.isfinite(found.mip_dual_bound):
            self.lower = max(self.lower, math.ceil(found.mip_dual_bound - 1e-6))
        return None if found.x is None else found.x > 0.5


class _Isolated(_Search):
    def atoms(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pivotalities, np.zeros(len(pivotalities))

    def violators(self, kept: np.ndarray) -> np.ndarray:
        leads = self.contest.leads(kept)
        beaten = np.flatnonzero(leads <= 0)
        return beaten[np.argsort(leads[beaten], kind="stable")[:RIVALS_AT_ONCE]]

    def mend(self, kept: np.ndarray | None) -> None:
        """Add the source that most lifts the weakest leads, until the set passes or is no gain."""
        if kept is None:
            self._try_singles()
        chosen = np.zeros(self.contest.sources, bool) if kept is None else kept.copy()
        for _ in range(GREEDY_STEPS):
            if chosen.sum() + 1 >= self.upper or self.left <= 0:
                return
            after = (self.rows @ chosen)[:, None] + self.rows  # [rivals, sources]
            ranking = after.min(0) + 0.1 * after.clip(max=0).mean(0)
            chosen[np.where(chosen, -np.inf, ranking).argmax()] = True
            if (self.rows @ chosen > 0).all() and self.passes(chosen):
                self._prune(chosen)
                return

    def _try_singles(self) -> None:
        untried = np.ones(self.contest.sources, bool)
        while (untried := untried & (self.rows > 0).all(0)).any():
            source = np.where(untried, self.rows.min(0), -np.inf).argmax()
            if self.left <= 0 or self.passes(np.arange(len(untried)) == source):
                return
            untried[source] = False
        self.lower = 2

    def _prune(self, chosen: np.ndarray) -> None:
        for source in np.flatnonzero(chosen):
            chosen[source] = False
            chosen[source] = not (self.left > 0 and (self.rows @ chosen > 0).all() and self.passes(chosen))


class _Robust(_Search):
    """The sources left out must never take a whole margin with them."""

    def atoms(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pivotalities.clip(min=0), -pivotalities.clip(max=0).sum(1)

    def violators(self, kept: np.ndarray) -> np.ndarray:
        rivals, leads = weakest_rivals(self.contest, kept, 2 * RIVALS_AT_ONCE)
        return rivals[leads <= 0]

    def mend(self, kept: np.ndarray | None) -> None:
        """Leave out the sources that cost the known rivals' margins least, as long as they fit."""
        if self.best is None:
            self.lower = self.upper
        while self.lower < self.upper and self.left > 0:
            known, shares = len(self.rivals), self.rows / self.contest.margins[self.rivals, None]
            order = np.lexsort((np.linalg.norm(shares, axis=0), np.zeros(shares.shape[1]) if kept is None else kept))
            fitting = int((shares[:, order].cumsum(1) < 1).all(0).sum())
            chosen = ~np.isin(np.arange(len(order)), order[:fitting])
            if chosen.sum() >= self.upper or self.passes(chosen) or len(self.rivals) == known:
                return

"""The search behind the support numbers. Call it through `support_number` and `robust_support_number`.

A support number is a binary program with one constraint a rival. It is solved against a few rivals; the answer is
checked against all, and those that beat it join the few. A solution against some rivals is a lower bound, and a set
that passes against all is an upper one, so a time limit leaves both.

Every set of sources here is a mask, [sources].
"""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from maslov.algebra.coalitions import weakest_rivals
from maslov.algebra.contest import Contest

RIVALS_AT_ONCE = 8
GREEDY_STEPS = 256  # sources that one greedy attempt may add
DEFICIT_WEIGHT = 0.1  # in a greedy step, of the mean deficit against the rivals, beside the worst lead
FIRST_PATIENCE = 0.25  # the share of the time left that one binary program gets
LAST_SECONDS = 0.2  # with no more than this left, one program gets it all
SUM_TOLERANCE = 1e-9  # for rounding in a sum of pivotalities
SOLVER_TOLERANCE = 1e-6  # for rounding in the solver's bound
LEAST_SCALE = 1e-300  # keeps a row of zeros from being divided by 0
INFEASIBLE = 2  # a status of SciPy's `milp`


@dataclass(frozen=True)
class _Cut:
    """The constraint `weights @ kept >= least`, which rules out a set that only ties."""

    weights: np.ndarray  # [sources]
    least: float


class SupportSearch(ABC):
    """A search for the smallest set `kept` with `gains @ kept > thresholds`, which has a row for each known rival."""

    def __init__(self, contest: Contest, time_limit: float) -> None:
        self.contest = contest
        self.lower = 1  # no smaller set passes
        self.best: np.ndarray | None = None  # the smallest set that has passed
        self.rivals: list[int] = []  # those known so far
        self._deadline = time.monotonic() + time_limit
        self._gains = np.zeros((0, contest.sources))  # [rivals, sources]
        self._thresholds = np.zeros(0)  # [rivals]
        self._cuts: list[_Cut] = []

        if contest.margins.min() > 0:
            self.best = np.ones(contest.sources, bool)
        closest_first = np.argsort(contest.margins, kind="stable")  # the token itself is last
        self._admit(closest_first[: min(RIVALS_AT_ONCE, contest.tokens - 1)])

    @abstractmethod
    def _constraints(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From pivotalities [rivals, sources], the gains [rivals, sources] and the thresholds [rivals]."""

    @abstractmethod
    def _violators(self, kept: np.ndarray) -> np.ndarray:
        """A few rivals from the whole vocabulary that `kept` does not hold off, the worst first."""

    @abstractmethod
    def _guess(self, near_miss: np.ndarray | None) -> None:
        """Look cheaply for a set that passes, from nothing or from one that nearly does."""

    @property
    def upper(self) -> int:
        """The size of the best set, or one more than all the sources while there is none."""
        if self.best is None:
            return self.contest.sources + 1
        return int(self.best.sum())

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def _is_open(self) -> bool:
        """Whether the bounds are apart, and there is time to close them."""
        return self.lower < self.upper and self._seconds_left > 0

    def run(self) -> None:
        """Move `lower` and `upper` together, until they meet or the time is up."""
        self._guess(None)
        self._bound_by_each_rival()
        patience = FIRST_PATIENCE
        while self._is_open:
            seconds = self._seconds_left
            if seconds > LAST_SECONDS:
                seconds *= patience
            kept = self._solve_binary_program(seconds)
            if kept is None:
                patience = 1.0  # it was stopped short with nothing to show, so the next gets all the time
            elif not self._try(kept) and self._seconds_left > 0:
                self._guess(kept)
                self._bound_by_each_rival()

    def _admit(self, rivals: np.ndarray) -> bool:
        """Add the rivals' constraints, and say whether any was new."""
        new = [rival for rival in rivals.tolist() if rival not in self.rivals]
        if not new:
            return False
        gains, thresholds = self._constraints(self.contest.pivotalities(np.array(new)))
        self.rivals += new
        self._gains = np.concatenate([self._gains, gains])
        self._thresholds = np.append(self._thresholds, thresholds)
        return True

    def _try(self, kept: np.ndarray) -> bool:
        """Say whether a set passes against every rival. Keep it if it is the best, and learn from it if it fails."""
        violators = self._violators(kept)
        if not len(violators):
            if kept.sum() < self.upper:
                self.best = kept.copy()
            return True
        if not self._admit(violators):
            self._cut_tie(kept, violators[0])
        return False

    def _cut_tie(self, kept: np.ndarray, rival: int) -> None:
        """A program can only ask for "at least", which lets a tie through. So demand a change in the token's favour."""
        gains = self._gains[self.rivals.index(rival)]  # [sources]
        worth_adding = ~kept & (gains > 0)
        worth_dropping = kept & (gains < 0)
        # The sources added and the sources dropped number at least 1 together.
        weights = worth_adding.astype(np.float64) - worth_dropping
        self._cuts.append(_Cut(weights=weights, least=1.0 - worth_dropping.sum()))

    def _bound_by_each_rival(self) -> None:
        """No set is smaller than the fewest sources that hold off any one rival."""
        descending = -np.sort(-self._gains, axis=1)  # [rivals, sources]
        is_enough = descending.cumsum(axis=1) >= self._thresholds[:, None] - SUM_TOLERANCE
        needed = np.where(is_enough.any(axis=1), is_enough.argmax(axis=1) + 1, self.contest.sources + 1)  # [rivals]
        self.lower = max(self.lower, int(needed.max()))

    def _solve_binary_program(self, seconds: float) -> np.ndarray | None:
        """A set smaller than the best that holds off the known rivals, if one is found. It also lifts `lower`."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        ones = np.ones(self.contest.sources)
        scales = np.maximum(abs(self._gains).max(axis=1), LEAST_SCALE)  # [rivals]
        constraints = [
            LinearConstraint(self._gains / scales[:, None], lb=self._thresholds / scales),
            LinearConstraint(ones, lb=self.lower, ub=self.upper - 1),
        ]
        constraints += [LinearConstraint(cut.weights, lb=cut.least) for cut in self._cuts]

        # Presolve gains nothing on dense rows, and on long ones it overruns the time limit.
        options: dict[str, float] = {"presolve": False, "mip_rel_gap": 0}
        if seconds < math.inf:
            options["time_limit"] = max(0, seconds)
        solution = milp(ones, integrality=1, bounds=Bounds(0, 1), constraints=constraints, options=options)

        if solution.status == INFEASIBLE:
            self.lower = self.upper
        elif solution.mip_dual_bound is not None and math.isfinite(solution.mip_dual_bound):
            self.lower = max(self.lower, math.ceil(solution.mip_dual_bound - SOLVER_TOLERANCE))
        if solution.x is None:
            return None
        return solution.x > 0.5  # each is 0 or 1, up to rounding


class IsolatedSearch(SupportSearch):
    """The search for sigma: the kept sources' pivotalities must sum to more than 0 against each rival."""

    def _constraints(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pivotalities, np.zeros(len(pivotalities))

    def _violators(self, kept: np.ndarray) -> np.ndarray:
        leads = self.contest.leads(kept)  # [tokens]
        violators = np.flatnonzero(leads <= 0)
        worst_first = np.argsort(leads[violators], kind="stable")
        return violators[worst_first[:RIVALS_AT_ONCE]]

    def _guess(self, near_miss: np.ndarray | None) -> None:
        """Add the most helpful source until the set passes, or is no smaller than the best."""
        if near_miss is None:
            self._try_single_sources()
            kept = np.zeros(self.contest.sources, bool)
        else:
            kept = near_miss.copy()
        for _ in range(GREEDY_STEPS):
            if kept.sum() + 1 >= self.upper or self._seconds_left <= 0:
                return
            kept[self._most_helpful_source(kept)] = True
            if self._holds_off_known_rivals(kept) and self._try(kept):
                self._prune(kept)
                return

    def _most_helpful_source(self, kept: np.ndarray) -> int:
        """The source outside `kept` that most lifts the weakest leads."""
        leads = self._gains @ kept  # [rivals]
        leads_after = leads[:, None] + self._gains  # [rivals, sources]
        mean_deficits = leads_after.clip(max=0).mean(axis=0)  # [sources], none above 0
        merits = leads_after.min(axis=0) + DEFICIT_WEIGHT * mean_deficits
        return int(np.where(kept, -np.inf, merits).argmax())

    def _holds_off_known_rivals(self, kept: np.ndarray) -> bool:
        """A cheap check, which spares most sets the one against the whole vocabulary."""
        return bool((self._gains @ kept > 0).all())

    def _try_single_sources(self) -> None:
        """Find a source that decides the token alone, or prove that it takes two or more."""
        candidates = np.ones(self.contest.sources, bool)
        while True:
            candidates &= (self._gains > 0).all(axis=0)  # each failure brings rivals that rule out others too
            if not candidates.any():
                self.lower = 2
                return
            source = np.where(candidates, self._gains.min(axis=0), -np.inf).argmax()
            alone = np.arange(self.contest.sources) == source
            if self._seconds_left <= 0 or self._try(alone):
                return
            candidates[source] = False

    def _prune(self, kept: np.ndarray) -> None:
        """Drop each source that a passing set can do without."""
        for source in np.flatnonzero(kept):
            kept[source] = False
            is_spare = self._seconds_left > 0 and self._holds_off_known_rivals(kept) and self._try(kept)
            if not is_spare:
                kept[source] = True


class RobustSearch(SupportSearch):
    """The search for robust sigma: the sources left out must never take a whole margin with them."""

    def _constraints(self, pivotalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # In the worst case every source that favours the rival stays, and the kept ones must outweigh them all.
        for_token = pivotalities.clip(min=0)
        for_rival = -pivotalities.clip(max=0).sum(axis=1)
        return for_token, for_rival

    def _violators(self, kept: np.ndarray) -> np.ndarray:
        rivals, leads = weakest_rivals(self.contest, kept, count=2 * RIVALS_AT_ONCE)
        return rivals[leads <= 0]

    def _guess(self, near_miss: np.ndarray | None) -> None:
        """Leave out the cheapest sources, and try again for as long as that brings new rivals to light."""
        if self.best is None:  # the token does not win with all the sources, so no set makes it safe
            self.lower = self.upper
        while self._is_open:
            known = len(self.rivals)
            kept = self._without_cheapest_sources(near_miss)
            if kept.sum() >= self.upper or self._try(kept) or len(self.rivals) == known:
                return

    def _without_cheapest_sources(self, near_miss: np.ndarray | None) -> np.ndarray:
        """What is left after dropping the sources that cost the known rivals' margins least, as long as they fit."""
        shares = self._gains / self.contest.margins[self.rivals, None]  # [rivals, sources], of each margin
        costs = np.linalg.norm(shares, axis=0)  # [sources]
        goes_last = np.zeros(len(costs)) if near_miss is None else near_miss
        order = np.lexsort((costs, goes_last))
        fits = (shares[:, order].cumsum(axis=1) < 1).all(axis=0)  # [sources], in that order
        kept = np.ones(len(order), bool)
        kept[order[: fits.sum()]] = False
        return kept

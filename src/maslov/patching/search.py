"""A small set of heads, or of edges, that keeps a behaviour. Here either is called a *part*.

    faithfulness = (gap - corrupt gap) / (clean gap - corrupt gap),  with every part outside the set patched

The parts are ranked by the size of their scores, and sets of the first 1, 2, 4, ... are rerun. A few more sizes are
then tried just below the smallest that is faithful enough. Faithfulness may pass 1, where a set lacks the parts that
work against the behaviour, and that counts as no better than falling as far short.

Only the *searched* pairs have a say in the ranking and the size. The others are held out, to test the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

FINER_SIZES = 3  # between two sizes of which one is twice the other
RANDOM_SETS = 3
HELD_OUT_EVERY = 4
FEWEST_PAIRS_TO_HOLD_OUT = 8
LEAST_SPAN = 1e-3  # logits between the clean and the corrupt gap; below this, faithfulness is rounding error

Rerun = Callable[[Sequence[np.ndarray]], np.ndarray]  # from sets of parts to patch, to the gaps: [sets, pairs]


def searched_pairs(count: int, seed: int) -> np.ndarray:
    """Whether each pair is searched, or else held out. They are drawn, since files often cycle through templates."""
    if count < FEWEST_PAIRS_TO_HOLD_OUT:
        return np.ones(count, bool)
    return np.random.default_rng(seed).permutation(count) >= count // HELD_OUT_EVERY


@dataclass(frozen=True, eq=False)
class Tried:
    """A set that was rerun."""

    kept: np.ndarray  # [size], the parts' numbers
    gaps: np.ndarray  # [pairs]


@dataclass(frozen=True, eq=False)
class Baselines:
    clean_gaps: np.ndarray  # [pairs]
    corrupt_gaps: np.ndarray  # [pairs]

    def faithfulness(self, gaps: np.ndarray, pairs: np.ndarray | slice = slice(None)) -> float | None:
        """Over some of the pairs. None where there are none, or their clean and corrupt gaps do not differ."""
        spans = (self.clean_gaps - self.corrupt_gaps)[pairs]
        if not len(spans) or abs(spans.mean()) < LEAST_SPAN:
            return None
        return float((gaps - self.corrupt_gaps)[pairs].mean() / spans.mean())


@dataclass(frozen=True, eq=False)
class Found:
    best: Tried
    curve: list[Tried]  # by size
    baselines: Baselines


@dataclass(frozen=True, eq=False)
class Search:
    scores: np.ndarray  # [parts], their estimates or else their effects, over the searched pairs
    is_searched: np.ndarray  # [pairs]
    rerun: Rerun
    tidy: Callable[[np.ndarray], np.ndarray] = lambda kept: kept  # drops the parts of a set that can do nothing

    def run(self, clean_gaps: np.ndarray, corrupt_gaps: np.ndarray | None, wanted: float) -> Found | None:
        """None where there is no behaviour to keep. Without `corrupt_gaps`, those of the empty set take their place."""
        count = len(self.scores)
        doubling = [1 << power for power in range((count - 1).bit_length())]
        tried = self._try_first([0, *doubling, count])
        baselines = Baselines(clean_gaps, tried[0].gaps if corrupt_gaps is None else corrupt_gaps)
        if baselines.faithfulness(clean_gaps, self.is_searched) is None:
            return None

        enough = self._smallest_faithful_size(tried, baselines, wanted)
        too_few = max((size for size in tried if size < enough), default=0)
        between = np.linspace(too_few, enough, FINER_SIZES + 2).round().astype(int).tolist()
        tried |= self._try_first(sorted(set(between) - set(tried)))

        by_size = {len(one.kept): one for _, one in sorted(tried.items())}
        best = tried[self._smallest_faithful_size(tried, baselines, wanted)]
        return Found(best, list(by_size.values()), baselines)

    def _smallest_faithful_size(self, tried: dict[int, Tried], baselines: Baselines, wanted: float) -> int:
        for size in sorted(tried):
            faithfulness = baselines.faithfulness(tried[size].gaps, self.is_searched)
            if faithfulness is not None and abs(1 - faithfulness) <= 1 - wanted:
                return size
        return len(self.scores)

    def outside(self, kept: np.ndarray) -> np.ndarray:
        """The parts to patch, where these are kept."""
        return np.setdiff1d(np.arange(len(self.scores)), kept)

    def outside_random_sets(self, size: int, seed: int) -> list[np.ndarray]:
        """The parts to patch for each control."""
        generator = np.random.default_rng(seed)
        return [self.outside(generator.choice(len(self.scores), size, replace=False)) for _ in range(RANDOM_SETS)]

    def _try_first(self, sizes: list[int]) -> dict[int, Tried]:
        """For each size, keep that many parts from the top of the ranking."""
        ranking = largest_first(self.scores)
        sets = [ranking if size == len(ranking) else self.tidy(ranking[:size]) for size in sizes]
        distinct = {len(kept): kept for kept in sets}  # each holds the one before, so its size tells it apart
        gaps = dict(zip(distinct, self.rerun([self.outside(kept) for kept in distinct.values()])))
        return {size: Tried(kept, gaps[len(kept)]) for size, kept in zip(sizes, sets)}


def largest_first(scores: np.ndarray) -> np.ndarray:
    """The numbers of the parts, by the size of their scores, whatever their signs."""
    return np.argsort(-np.abs(scores), kind="stable")

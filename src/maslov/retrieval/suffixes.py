"""The sorted suffixes of a text that fits in memory, which tell at once how far any two of them agree."""

import numpy as np


class Minima:
    """Answers questions about the least of a stretch of [values], for many stretches at once."""

    def __init__(self, values: np.ndarray) -> None:
        # levels[k, i] is the least of the 2 ** k values from i on, or of as many as there are.
        self._levels = np.empty((len(values).bit_length(), len(values)), values.dtype)
        self._levels[0] = values
        for level in range(1, len(self._levels)):
            half = 1 << (level - 1)
            shorter = self._levels[level - 1]
            self._levels[level, :-half] = np.minimum(shorter[:-half], shorter[half:])
            self._levels[level, -half:] = shorter[-half:]

    def over(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The least value in each stretch, none of which is empty. All three arrays are [stretches]."""
        levels = np.log2(stops - starts).astype(np.int64)  # two overlapping stretches of this level cover each
        return np.minimum(self._levels[levels, starts], self._levels[levels, stops - (1 << levels)])

    def first_at_most(self, starts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The first index from each start on whose value is at most its bound, or else the number of values."""
        count = self._levels.shape[1]
        indices = starts
        for level in reversed(range(len(self._levels))):
            can_skip = self._levels[level].take(indices, mode="clip") > bounds
            indices = indices + can_skip * (1 << level)
        return np.minimum(indices, count)


class Suffixes:
    """The suffixes of a text of [tokens].

    Attributes:
        ranks: The place in sorted order of the suffix that starts at each token, [tokens].
    """

    def __init__(self, text: np.ndarray) -> None:
        from pydivsufsort import divsufsort, kasai

        starts = divsufsort(text)
        self.ranks = np.empty(len(text), np.int64)
        self.ranks[starts] = np.arange(len(text))
        self._shared_with_next = Minima(kasai(text, starts))

    def common_lengths(self, starts: np.ndarray, other_starts: np.ndarray) -> np.ndarray:
        """For how many tokens each pair of distinct suffixes agrees. All three arrays are [pairs]."""
        # Two suffixes share as much as the least that any two neighbours between them do.
        ranks = self.ranks[starts]
        other_ranks = self.ranks[other_starts]
        return self._shared_with_next.over(np.minimum(ranks, other_ranks), np.maximum(ranks, other_ranks))

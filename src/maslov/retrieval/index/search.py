"""Binary search in one shard, for many stretches of a text at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.retrieval.index.comparison import common_lengths
from maslov.retrieval.index.shard import END, WORD_BYTES, Shard

FEWEST_FOR_SIGNPOSTS = 64  # searches; reading the signposts from a cold disk would cost more than fewer do


@dataclass(frozen=True)
class Stretches:
    """Stretch i is text[starts[i] : starts[i] + lengths[i]]."""

    text: np.ndarray  # [tokens], as codes
    starts: np.ndarray  # [stretches]
    lengths: np.ndarray  # [stretches]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray) -> "Stretches":
        return Stretches(self.text, self.starts[which], self.lengths[which])


@dataclass(frozen=True)
class Rows:
    """Ranges of a shard's rows. The suffixes in a range all start with the same tokens."""

    starts: np.ndarray  # [ranges]
    stops: np.ndarray  # [ranges]

    def __getitem__(self, which: np.ndarray) -> "Rows":
        return Rows(self.starts[which], self.stops[which])

    @property
    def counts(self) -> np.ndarray:
        return np.maximum(self.stops - self.starts, 0)  # only a damaged table gives less


def longest_matches(shard: Shard, stretches: Stretches, followed: bool) -> np.ndarray:
    """How many of each stretch's first tokens occur in the shard, [stretches]. With `followed`, before a token."""
    # The best match is a neighbour of the place where the stretch would be sorted in. One suffix may stand in
    # between that is followed by nothing, because the shard ends there, so one more row is looked at.
    rows = _rows_before(shard, stretches, then=np.full(len(stretches), END))
    neighbours = np.clip(rows[:, None] + np.arange(-1, 2), 0, len(shard) - 1)  # [stretches, 3]
    places = shard.places(neighbours.ravel())
    lengths = _shared(shard, places, stretches[np.repeat(np.arange(len(stretches)), 3)])
    if followed:
        following = shard.codes_at(places + lengths)
        lengths -= (following == END) | (following == shard.separator)
    return lengths.reshape(neighbours.shape).max(axis=1, initial=0)


def rows_of(shard: Shard, stretches: Stretches, followed: bool) -> Rows:
    """The rows that start with each stretch. With `followed`, only those that go on with a token."""
    lowest, past_highest = (0, shard.separator) if followed else (END, shard.separator + 1)
    twice = stretches[np.tile(np.arange(len(stretches)), 2)]
    rows = _rows_before(shard, twice, then=np.repeat([lowest, past_highest], len(stretches)))
    return Rows(starts=rows[: len(stretches)], stops=rows[len(stretches) :])


def occurs_before(shard: Shard, stretches: Stretches, codes: np.ndarray) -> np.ndarray:
    """Whether each stretch occurs with its one of `codes` right after it. Both arrays are [stretches]."""
    rows = _rows_before(shard, stretches, then=codes)
    places = shard.places(np.minimum(rows, len(shard) - 1))
    has_stretch = _shared(shard, places, stretches) == stretches.lengths
    return has_stretch & (shard.codes_at(places + stretches.lengths) == codes)


def narrow(shard: Shard, rows: Rows, depths: np.ndarray, codes: np.ndarray) -> Rows:
    """The part of each range in which its one of `codes` comes after the `depths` tokens that the range shares."""
    both_depths = np.tile(depths, 2)
    bounds = np.concatenate([codes, codes + 1])

    def is_before(searches: np.ndarray, tried: np.ndarray) -> np.ndarray:
        return shard.codes_at(shard.places(tried) + both_depths[searches]) < bounds[searches]

    found = _bisect(Rows(np.tile(rows.starts, 2), np.tile(rows.stops, 2)), is_before)
    return Rows(starts=found[: len(codes)], stops=found[len(codes) :])


def _rows_before(shard: Shard, stretches: Stretches, then: np.ndarray) -> np.ndarray:
    """How many suffixes sort before each stretch with its code `then` after it. Both arrays are [stretches]."""
    sought_words = _first_words(shard, stretches, then)

    def is_before(searches: np.ndarray, tried: np.ndarray) -> np.ndarray:
        places = shard.places(tried)
        words = shard.words(places)
        sought = sought_words[searches]
        before = words < sought  # the first word settles nearly every comparison
        unsettled = np.flatnonzero((words == sought) | (places > shard.last_word_place))
        if len(unsettled):
            which = searches[unsettled]
            before[unsettled] = _sorts_before(shard, places[unsettled], stretches[which], then[which])
        return before

    return _bisect(_rows_to_search(shard, sought_words), is_before)


def _rows_to_search(shard: Shard, sought_words: np.ndarray) -> Rows:
    """For each of [stretches] words, the rows between the nearest signposts that are surely before it and after it."""
    if len(sought_words) < FEWEST_FOR_SIGNPOSTS:
        return Rows(np.zeros(len(sought_words), np.int64), np.full(len(sought_words), len(shard)))
    words, rows = shard.signposts
    starts = rows[np.searchsorted(words, sought_words, side="left")] + 1
    stops = rows[np.searchsorted(words, sought_words, side="right") + 1]
    return Rows(starts, stops)


def _bisect(rows: Rows, is_before: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """The first row of each range for which `is_before(searches, rows)` is false, or the range's end: [searches]."""
    # With the largest ranges first, those that are still being searched are always the first few.
    order = np.argsort(-rows.counts)
    starts = rows.starts[order]
    counts = rows.counts[order]
    while open_count := np.count_nonzero(counts):
        counts = counts[:open_count]
        halves = counts >> 1
        goes_on = is_before(order[:open_count], starts[:open_count] + halves)
        starts[:open_count] += goes_on * (counts - halves)
        counts = halves
    found = np.empty_like(starts)
    found[order] = starts
    return found


def _first_words(shard: Shard, stretches: Stretches, then: np.ndarray) -> np.ndarray:
    """The first 8 bytes of what is sought, as `Shard.words` would give them: [stretches]."""
    steps = np.arange(WORD_BYTES // shard.width)
    lengths = stretches.lengths[:, None]
    codes = stretches.text.take(stretches.starts[:, None] + steps, mode="clip")  # [stretches, steps]
    codes = np.where(steps == lengths, np.clip(then, 0, shard.separator)[:, None], codes)
    filling = np.where(then > shard.separator, shard.separator, 0)  # so that it sorts after all such words, or before
    codes = np.where(steps > lengths, filling[:, None], codes)
    words = codes.astype(shard.codes.dtype).view(">u8")  # [stretches, 1]
    return words[:, 0].astype(np.uint64)


def _sorts_before(shard: Shard, places: np.ndarray, stretches: Stretches, then: np.ndarray) -> np.ndarray:
    """Whether the suffix at each place sorts before its stretch with its code `then` after it."""
    shared = _shared(shard, places, stretches)
    in_stretch = stretches.text.take(stretches.starts + shared, mode="clip")
    sought = np.where(shared < stretches.lengths, in_stretch, then)
    return shard.codes_at(places + shared) < sought


def _shared(shard: Shard, places: np.ndarray, stretches: Stretches) -> np.ndarray:
    """How many of each stretch's first tokens stand at its place."""
    return common_lengths(shard.codes, places, stretches.text, stretches.starts, stretches.lengths)

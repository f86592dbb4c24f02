"""The commonest tokens after a match, without reading all of its occurrences.

A match's rows are sorted by the token that comes next. So a look at every s-th row of a shard tells each token's count
there to within s. That rules out all but a few tokens, whose counts a binary search then gives exactly.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import row_slices
from maslov.retrieval.index.suffix_index import Index, Occurrences
from maslov.retrieval.keys import BITS, TOKEN_MASK
from maslov.retrieval.table import NO_TOKEN

FIRST_LOOK = 128  # rows looked at for each match, at first
CLOSER = 4  # how many times as many the next look takes
MATCHES_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Tally:
    """How often tokens followed matches. An *entry* is one match with one token."""

    matches: np.ndarray  # [entries]
    tokens: np.ndarray  # [entries]
    counts: np.ndarray  # [entries]

    @classmethod
    def of(cls, matches: np.ndarray, tokens: np.ndarray) -> "Tally":
        """Count sightings, each of a token after a match. Both arrays are [sightings]."""
        entries, counts = np.unique((matches << BITS) | tokens, return_counts=True)
        return cls(entries >> BITS, entries & TOKEN_MASK, counts)

    def __getitem__(self, which: np.ndarray) -> "Tally":
        return Tally(self.matches[which], self.tokens[which], self.counts[which])

    def ranked(self) -> tuple["Tally", np.ndarray]:
        """The entries by match, then by falling count, then by id; and each one's rank for its match, from 0."""
        ordered = self[np.lexsort((self.tokens, -self.counts, self.matches))]
        first_of_match = np.searchsorted(ordered.matches, ordered.matches)  # [entries]
        return ordered, np.arange(len(ordered.matches)) - first_of_match

    def top(self, match_count: int, cap: int) -> np.ndarray:
        """Each match's commonest tokens, with ties to the lowest id: [matches, 1 to cap], padded with NO_TOKEN."""
        ordered, ranks = self.ranked()
        is_kept = ranks < cap
        top = np.full((match_count, ranks[is_kept].max(initial=0) + 1), NO_TOKEN)
        top[ordered.matches[is_kept], ranks[is_kept]] = ordered.tokens[is_kept]
        return top


def commonest_successors(index: Index, found: Occurrences, cap: int) -> np.ndarray:
    """The tokens that most often follow each match, which was found with `followed`. It is `Tally.top`'s array."""
    # Common words are matched again and again in a text, and are the costly ones. Equal matches have equal rows.
    identities = np.column_stack([found.lengths, *(rows.starts for rows in found.rows), found.counts])
    _, distinct, which = np.unique(identities, axis=0, return_index=True, return_inverse=True)

    tallies = []
    for part in row_slices(len(distinct), MATCHES_AT_ONCE):
        tallies += _contenders(index, found[distinct], np.arange(part.start, part.stop), cap)
    tally = Tally(
        matches=np.concatenate([tally.matches for tally in tallies]),
        tokens=np.concatenate([tally.tokens for tally in tallies]),
        counts=np.concatenate([tally.counts for tally in tallies]),
    )
    return tally.top(len(distinct), cap)[which.ravel()]


def _contenders(index: Index, found: Occurrences, matches: np.ndarray, cap: int) -> list[Tally]:
    """For these matches, the exact counts of some tokens, among which are the top `cap`."""
    totals = found.counts
    shards = np.sum([rows.counts > 0 for rows in found.rows], axis=0)  # [matches], how many shards have each
    tallies = []
    look = FIRST_LOOK
    while len(matches):
        strides = totals // look + 1  # [matches]
        seen, ranks = _sightings(index, found, matches, strides).ranked()

        # A token that was seen k times occurs over (k - shards) * stride times, and under (k + shards) * stride.
        # So one that was seen 2 * shards times less than another is rarer. That holds too of one that was never seen.
        needed = np.zeros(len(totals), np.int64)  # [matches], the sightings that a token needs to be in the top
        last_of_top = seen[ranks == cap - 1]
        slack = np.where(strides > 1, 2 * shards - 1, 0)
        needed[last_of_top.matches] = last_of_top.counts - slack[last_of_top.matches]
        is_settled = (strides == 1) | (needed > 0)

        contenders = seen[is_settled[seen.matches] & (seen.counts >= needed[seen.matches])]
        was_sampled = strides[contenders.matches] > 1
        sampled = contenders[was_sampled]
        exact_counts = index.followed_by(found[sampled.matches], sampled.tokens).counts
        tallies += [contenders[~was_sampled], Tally(sampled.matches, sampled.tokens, exact_counts)]

        matches = matches[~is_settled[matches]]
        look *= CLOSER
    return tallies


def _sightings(index: Index, found: Occurrences, matches: np.ndarray, strides: np.ndarray) -> Tally:
    """What follows these matches in every stride-th of their rows."""
    owners = []
    codes = []
    for shard, rows in zip(index.shards, found.rows):
        looks = -(-rows.counts[matches] // strides[matches])  # rounded up
        owner = np.repeat(matches, looks)  # [looks], the match that each is for
        first_looks = np.cumsum(looks) - looks  # [matches]
        steps = np.arange(len(owner)) - np.repeat(first_looks, looks)  # [looks], from 0 again for each match
        places = shard.places(rows.starts[owner] + steps * strides[owner])
        owners.append(owner)
        codes.append(shard.codes_at(places + found.lengths[owner]))
    return Tally.of(np.concatenate(owners), index.ids_of(np.concatenate(codes)))

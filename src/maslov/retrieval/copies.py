"""Matches of any length inside the context itself. They need no store.

A place's *lead* is the text before it. Sort the places by their leads, read backwards. Of all that a decision can see,
the one whose lead agrees longest with the end of its context is then the nearest on one side or the other.
"""

from dataclasses import dataclass

import numpy as np

from maslov.retrieval.keys import BITS
from maslov.retrieval.suffixes import Minima, Suffixes
from maslov.text.contexts import Contexts

NOWHERE = -1


@dataclass(frozen=True)
class Repeats:
    """Every earlier occurrence, with a token after it, of the longest end of each context that has one."""

    lengths: np.ndarray  # [decisions], of that end, or 0
    decisions: np.ndarray  # [occurrences], whose context each is in
    columns: np.ndarray  # [occurrences], where the token after each stands


def copied_lengths(contexts: Contexts, tokens: np.ndarray) -> np.ndarray:
    """The longest end of each context followed by its token, the token included, that occurs in the context.

    `tokens` and the result are [decisions].
    """
    leads = _Leads(contexts, tokens)
    shared = np.maximum(*(leads.nearest(side).shared for side in leads.sides))
    return shared + 1  # the token itself; where it never occurs, NOWHERE gives 0


def longest_repeats(contexts: Contexts, shortest: int) -> Repeats:
    """Find where the end of each context occurred before. A match of under `shortest` tokens lists no occurrences."""
    leads = _Leads(contexts, tokens=None)
    nearest = [leads.nearest(side) for side in leads.sides]
    lengths = np.maximum(nearest[0].shared, nearest[1].shared)

    decisions = []
    places = []
    for side, found in zip(leads.sides, nearest):
        while len(found.decisions):  # each round takes every decision one occurrence further out
            is_match = found.shared >= np.maximum(lengths[found.decisions], shortest)
            decisions.append(found.decisions[is_match])
            places.append(side.places[found.slots[is_match]])
            found = leads.next_visible(side, found.decisions[is_match], found.slots[is_match] + 1)
    return Repeats(lengths, np.concatenate(decisions), columns=leads.column_of(np.concatenate(places)))


@dataclass(frozen=True)
class _Side:
    """The places in sorted order or in its reverse, so that looking to either side is looking forward."""

    places: np.ndarray  # [places]
    earliest: Minima  # of `places`
    first_slots: np.ndarray  # [decisions], where in `places` each decision starts to look


@dataclass(frozen=True)
class _Found:
    """One place for each of some decisions."""

    decisions: np.ndarray  # [found]
    slots: np.ndarray  # [found], where each place stands on its side
    shared: np.ndarray  # [found], how many tokens of its lead agree with the context's end, or NOWHERE


class _Leads:
    """The places of a batch's texts, sorted by their leads. A *place* is an index into the texts laid end to end.

    With `tokens`, which is [decisions], a decision looks only at the places where its own token stands.
    """

    def __init__(self, contexts: Contexts, tokens: np.ndarray | None) -> None:
        rows, columns = contexts.tokens.shape
        self._row_length = 1 + columns
        markers = (1 << BITS) + np.arange(rows)  # one of its own before each text, so that no match runs past it
        text = np.column_stack([markers, contexts.tokens]).ravel()  # [places]
        self._backwards = Suffixes(text[::-1].astype(np.uint32))
        self._last_place = len(text) - 1
        self._ends = contexts.rows * self._row_length + 1 + contexts.columns  # [decisions], each context's last place

        # A decision looks within one group of places: its text, or the occurrences of its token in its text.
        all_places = np.arange(len(text))
        self._groups = all_places // self._row_length
        self._sought_groups = contexts.rows
        if tokens is not None:
            self._groups = (self._groups << BITS) + text
            self._sought_groups = (contexts.rows << BITS) + tokens

        places = all_places[all_places % self._row_length > 0]  # without the markers
        # One number sorts a place by its group and then by its lead, since every rank is below len(text).
        keys = self._groups[places] * len(text) + self._rank(places - 1)
        order = np.argsort(keys)
        places = places[order]
        sought_keys = self._sought_groups * len(text) + self._rank(self._ends)  # [decisions]
        slots = np.searchsorted(keys[order], sought_keys)
        self.sides = (
            _Side(places, Minima(places), first_slots=slots),
            _Side(places[::-1], Minima(places[::-1]), first_slots=len(places) - slots),
        )

    def _rank(self, ends: np.ndarray) -> np.ndarray:
        """Where the text that ends at each place stands among all such texts, read backwards."""
        return self._backwards.ranks[self._last_place - ends]

    def column_of(self, places: np.ndarray) -> np.ndarray:
        return places % self._row_length - 1

    def nearest(self, side: _Side) -> _Found:
        """Every decision's nearest place on one side, among those that it can see."""
        return self.next_visible(side, np.arange(len(self._ends)), side.first_slots)

    def next_visible(self, side: _Side, decisions: np.ndarray, slots: np.ndarray) -> _Found:
        """The first place from each slot on that lies in its decision's context. Both arrays are [found]."""
        ends = self._ends[decisions]
        slots = side.earliest.first_at_most(slots, ends)
        places = side.places.take(slots, mode="clip")
        exists = (slots < len(side.places)) & (self._groups[places] == self._sought_groups[decisions])

        shared = np.full(len(decisions), NOWHERE)
        lead_ends = places[exists] - 1
        shared[exists] = self._backwards.common_lengths(self._last_place - lead_ends, self._last_place - ends[exists])
        return _Found(decisions, slots, shared)

"""Recitations: the runs of a text that the model would write out by itself.

At each position the model was given the text's own tokens. Where its choice is the text's next token, greedy decoding
and the text go on from the same context. So it writes a run of such positions whole, once it is given what precedes it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

COPIED_FROM_LENGTH = 8  # a run is copied if the median of its `copied_length` is at least this


@dataclass(frozen=True)
class Run:
    """`start` and `stop` index a document's tokens."""

    start: int
    stop: int

    @property
    def decisions(self) -> slice:
        """The decision at each position predicts the token after it."""
        return slice(self.start - 1, self.stop - 1)


def runs_of(is_recited: np.ndarray, min_length: int) -> list[Run]:
    """The maximal runs of at least `min_length` decisions that pick the text's token. `is_recited` is [decisions]."""
    starts, stops = _starts_and_stops(is_recited)
    is_long = stops - starts >= min_length
    return [Run(start, stop) for start, stop in zip(starts[is_long].tolist(), stops[is_long].tolist())]


def longest_run(is_recited: np.ndarray) -> int:
    """The length of the longest run, however short it is. `is_recited` is [decisions]."""
    starts, stops = _starts_and_stops(is_recited)
    return int((stops - starts).max(initial=0))


def _starts_and_stops(is_recited: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.diff(is_recited.astype(np.int8), prepend=0, append=0)
    starts = np.flatnonzero(edges > 0) + 1  # a decision's token comes one after it
    stops = np.flatnonzero(edges < 0) + 1
    return starts, stops


def is_copied(run: Run, copied_lengths: np.ndarray) -> bool:
    """Whether the model may only have copied the run out of its context. `copied_lengths` is [decisions]."""
    return bool(np.median(copied_lengths[run.decisions]) >= COPIED_FROM_LENGTH)


def longest_copy(run: Run, copied_lengths: np.ndarray) -> Run:
    """The longest stretch that ends in the run and had occurred before. It may start before the run."""
    lengths = copied_lengths[run.decisions]
    last = int(lengths.argmax())
    stop = run.start + last + 1
    return Run(stop - int(lengths[last]), stop)


def earlier_start(ids: np.ndarray, copy: Run, context_start: int) -> int:
    """Where the tokens of `copy` first stand in the context that ends with them. `ids` is the document, [tokens]."""
    wanted = ids[copy.start : copy.stop]
    stretches = sliding_window_view(ids[context_start : copy.stop], len(wanted))  # [starts, length]
    return context_start + int((stretches == wanted).all(axis=1).argmax())

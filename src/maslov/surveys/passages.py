"""Which decisions a survey makes.

The text is cut into *passages*: chunks, or runs of consecutive windows. A passage is what is sampled, and what the
bootstrap resamples. The decisions of the passages that are kept are numbered from 0, in reading order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.surveys.options import SurveyOptions
from maslov.surveys.sampling import spread_sample
from maslov.text.corpus import Corpus

# The windows in a run:
SHORTEST_RUN = 64
SAMPLED_RUN = 16  # sampled runs lie far apart, so they can be short and many


@dataclass(frozen=True, eq=False)
class Spans:
    """Consecutive decisions of one document each, in reading order: whole documents, replies, or parts of those."""

    documents: np.ndarray  # [spans], the document that each lies in
    offsets: np.ndarray  # [spans], how many of that document's decisions come before it
    sizes: np.ndarray  # [spans]

    def cut_every(self, length: int) -> "Spans":
        """The same decisions, with a new span wherever a multiple of `length` of a document's have gone by."""
        stops = self.offsets + self.sizes  # [spans]
        first_cells = self.offsets // length  # [spans]
        cell_counts = np.where(self.sizes > 0, divide_rounding_up(stops, length) - first_cells, 0)  # [spans]

        # Each of these is [new spans].
        parents = np.repeat(np.arange(len(stops)), cell_counts)
        ranks_in_parent = np.arange(len(parents)) - _starts(cell_counts)[parents]
        cell_starts = (first_cells[parents] + ranks_in_parent) * length
        offsets = np.maximum(cell_starts, self.offsets[parents])
        sizes = np.minimum(cell_starts + length, stops[parents]) - offsets
        return Spans(self.documents[parents], offsets, sizes)


@dataclass(frozen=True, eq=False)
class Passages:
    """The passages of a survey, in reading order.

    The decisions that the survey could make are its *candidates*, which are numbered through all of `spans`. A passage
    holds consecutive candidates. In the text they are consecutive too, unless a user's turn parts two replies.
    """

    spans: Spans
    span_starts: np.ndarray  # [spans], the first candidate of each
    firsts: np.ndarray  # [passages], the first candidate of each
    edges: np.ndarray  # [passages + 1]; passage p holds the decisions from edges[p] up to edges[p + 1]

    def decisions_of(self, passage: int) -> np.ndarray:
        """[decisions], their numbers."""
        return np.arange(self.edges[passage], self.edges[passage + 1])

    def holding(self, decisions: np.ndarray) -> np.ndarray:
        """[decisions], the passage that holds each."""
        return np.searchsorted(self.edges, decisions, "right") - 1

    def locate(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The document of each decision, and how many that document has before it. Both are [decisions]."""
        passages = self.holding(decisions)
        candidates = self.firsts[passages] + decisions - self.edges[passages]
        spans = np.searchsorted(self.span_starts, candidates, "right") - 1
        return self.spans.documents[spans], self.spans.offsets[spans] + candidates - self.span_starts[spans]


def decisions_in(lengths: Any, options: SurveyOptions) -> Any:
    """How many decisions a document of this length has. It takes one length or an array of them."""
    if options.window is None:
        return lengths
    return np.maximum(0, (lengths - options.window) // options.stride + 1)


def tokens_for(decisions: int, options: SurveyOptions) -> int:
    """How much of a document its first so many decisions read, with the token that follows the last."""
    if options.window is None:
        return decisions + 1
    return options.window + (decisions - 1) * options.stride + 1


def choose_passages(corpus: Corpus, options: SurveyOptions) -> Passages:
    """Cuts each document into passages, and keeps those that `sample` or `limit` asks for."""
    full_size = _full_passage_size(options)
    spans = _reply_spans(corpus) if options.replies else _document_spans(corpus, options)
    spans = spans.cut_every(full_size)
    span_starts = _starts(spans.sizes)

    # Replies that lie in the same chunk make one passage.
    is_new_document = np.diff(spans.documents, prepend=-1) != 0
    is_new_chunk = np.diff(spans.offsets // full_size, prepend=-1) != 0
    firsts = span_starts[is_new_document | is_new_chunk]  # [passages]
    sizes = np.diff(firsts, append=spans.sizes.sum())  # [passages]

    if options.sample:
        firsts, sizes = spread_sample(firsts, sizes, options.sample, options.passages or 1, options.seed)

    edges = np.concatenate([[0], np.cumsum(sizes)])
    if options.limit:
        edges = np.unique(np.minimum(edges, min(options.limit, edges[-1])))
        firsts = firsts[: len(edges) - 1]
    return Passages(spans, span_starts, firsts, edges)


def divide_rounding_up(amount: Any, divisor: int) -> Any:
    """For a whole number, or an array of them."""
    return (amount + divisor - 1) // divisor


def _full_passage_size(options: SurveyOptions) -> int:
    """The decisions in a passage that the end of its document does not cut short."""
    if not options.window:
        return options.length
    if options.sample:
        return SAMPLED_RUN
    return max(SHORTEST_RUN, options.window // options.stride)


def _document_spans(corpus: Corpus, options: SurveyOptions) -> Spans:
    sizes = decisions_in(corpus.lengths(), options)
    return Spans(documents=np.arange(len(sizes)), offsets=np.zeros_like(sizes), sizes=sizes)


def _reply_spans(corpus: Corpus) -> Spans:
    """The decisions that predict a reply's tokens. Each is made one position before its token."""
    if corpus.reply_starts is None or corpus.reply_ends is None:
        raise ValueError("its corpus has no replies")
    documents = np.searchsorted(corpus.document_ends, corpus.reply_starts, "right")  # [replies]
    document_starts = _starts(corpus.lengths())[documents]  # [replies]
    return Spans(
        documents, offsets=corpus.reply_starts - 1 - document_starts, sizes=corpus.reply_ends - corpus.reply_starts
    )


def _starts(sizes: np.ndarray) -> np.ndarray:
    """Where each of several things starts, when they are laid end to end."""
    return np.cumsum(sizes) - sizes

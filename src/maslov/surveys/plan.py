"""Which decisions a survey makes. They are numbered in reading order, and grouped three ways:

- a *passage* is a chunk or a run of windows: what is sampled, and what the bootstrap resamples;
- a *shard* is a range of decisions that is written as one file;
- a *batch* is the part of a shard that runs in one pass.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from maslov.core.backend import row_slices
from maslov.surveys.options import SurveyOptions
from maslov.text.batch import Batch
from maslov.text.contexts import Contexts
from maslov.text.corpus import Corpus

SAMPLED_RUN = 16  # windows; sampled runs lie far apart, so they can be short and many
SHORTEST_RUN = 64


def decisions_in(lengths: Any, options: SurveyOptions) -> Any:
    """For documents of these lengths."""
    if options.window is None:
        return lengths
    return np.maximum(0, (lengths - options.window) // options.stride + 1)


def tokens_for(decisions: int, options: SurveyOptions) -> int:
    """How much of a document that many decisions read, with the token after the last."""
    return 1 + (decisions if options.window is None else options.window + (decisions - 1) * options.stride)


class Plan:
    def __init__(self, corpus: Corpus, bos: tuple[int, ...], options: SurveyOptions, shard_size: int) -> None:
        self.corpus, self.options, self._bos = corpus, options, np.array(bos, np.int64)
        size = options.length
        if options.window:
            size = SAMPLED_RUN if options.sample else max(SHORTEST_RUN, options.window // options.stride)
        available = decisions_in(corpus.lengths(), options)
        passages = -(-available // size)
        # For each passage: its document, its first decision within that document, and its decisions.
        documents = np.repeat(np.arange(len(corpus)), passages)
        firsts = (np.arange(len(documents)) - (np.cumsum(passages) - passages)[documents]) * size
        counts = np.minimum(size, available[documents] - firsts)
        kept = _spread(counts, options.sample, options.seed) if options.sample else slice(None)
        self._documents, self._firsts, counts = documents[kept], firsts[kept], counts[kept]
        self._edges = np.concatenate([[0], np.cumsum(counts)])
        if options.limit:
            self._edges = np.unique(np.minimum(self._edges, options.limit))
        self.decisions = int(self._edges[-1])
        self.short_documents = int((available == 0).sum())
        cuts = np.arange(0, self.decisions, shard_size)
        if not options.window:  # a chunk runs once, so it lies in one shard
            cuts = self._edges[np.searchsorted(self._edges, cuts)]
        self._shard_edges = np.unique(np.append(cuts, self.decisions))

    @property
    def shards(self) -> int:
        return len(self._shard_edges) - 1

    def decisions_of(self, shard: int) -> range:
        return range(*self._shard_edges[shard : shard + 2].tolist())

    def batches(self, shard: int, positions: int) -> Iterator[Batch]:
        """Each of at most `positions` tokens, or of one text."""
        span = self.decisions_of(shard)
        if self.options.window:
            at_once = max(1, positions // self.options.window)
            for part in row_slices(len(span), -(-len(span) // -(-len(span) // at_once))):
                yield self._batch(np.arange(span.start + part.start, span.start + part.stop))
            return
        first, last = np.searchsorted(self._edges, [span.start, span.stop])
        lengths = np.diff(self._edges[first : last + 1])
        order = np.argsort(-lengths, kind="stable")  # like lengths together, so that little is padding
        while len(order):
            longest = lengths[order[0]]
            fitting = order[: max(1, positions // (longest + len(self._bos)))]
            fitting = fitting[2 * lengths[fitting] + 16 >= longest]
            order = order[len(fitting) :]
            yield self._batch(np.concatenate([np.arange(*self._edges[p : p + 2]) for p in first + fitting]))

    def _batch(self, decisions: np.ndarray) -> Batch:
        options, corpus = self.options, self.corpus
        passages = np.searchsorted(self._edges, decisions, "right") - 1
        documents, within = self._documents[passages], decisions - self._edges[passages]
        if options.window:
            lengths = np.full(len(decisions), options.window)
            positions = options.window - 1 + (self._firsts[passages] + within) * options.stride
            ends = np.arange(len(decisions))
        else:
            lengths, positions = within + 1, self._firsts[passages] + within
            ends = np.flatnonzero(np.diff(passages, append=-1))
        texts, firsts = [], []
        for end in ends:  # the last decision of each text
            bos = self._bos[: len(self._bos) * int(corpus.from_text[documents[end]])]
            ids = corpus.ids(documents[end])[positions[end] + 1 - lengths[end] : positions[end] + 1]
            texts.append(np.concatenate([bos, ids]))
            firsts.append(len(texts[-1]) - 1 if options.window else len(bos))
        document_ends = corpus.document_ends[documents]
        following = np.where(documents > 0, corpus.document_ends[documents - 1], 0) + positions + 1
        next_ids = corpus.tokens[np.minimum(following, document_ends - 1)].astype(np.int64)
        columns = {
            "document": documents,
            "position": positions,
            "context_length": lengths,
            "next_id": np.ma.masked_array(next_ids, following >= document_ends),
            "passage": passages,
        }
        return Batch(decisions, Contexts.of(texts, firsts), columns)


def _spread(counts: np.ndarray, decisions: int, seed: int) -> np.ndarray:
    """One passage from each of equal stretches, so that every passage is as likely as any other."""
    wanted = int(np.clip(round(decisions / counts.mean()), 1, len(counts))) if len(counts) else 0
    rng = np.random.default_rng(seed)
    stretches = np.arange(wanted + 1) * len(counts) // max(1, wanted)
    turned = rng.integers(stretches[:-1], stretches[1:]) + rng.integers(max(1, len(counts)))
    return np.sort(turned % max(1, len(counts)))

"""The rule `longest`: propose what followed the longest match of a context's end, in the corpus or in the context."""

import numpy as np

from maslov.retrieval.copies import longest_repeats
from maslov.retrieval.index.successors import Tally, commonest_successors
from maslov.retrieval.matches import Matches
from maslov.retrieval.table import NO_TOKEN
from maslov.text.contexts import Contexts

SHORTEST = 4  # tokens; the paper's rules see up to 3


class LongestRule:
    """What the rule proposes for a batch of decisions. Without `matches` it looks only in the contexts.

    Attributes:
        spans: The length of the longer match, [decisions].
        in_corpus: Whether the rule fires on the corpus's match, [decisions]. A tie goes to the context's.
        listed: The match's successors by count and then by id: [decisions, at most the cap], padded with NO_TOKEN.
    """

    def __init__(self, contexts: Contexts, matches: Matches | None, cap: int) -> None:
        repeats = longest_repeats(contexts, SHORTEST)
        corpus_lengths = 0 if matches is None else matches.lengths
        self.spans = np.maximum(repeats.lengths, corpus_lengths)
        self.in_corpus = (self.spans > repeats.lengths) & (self.spans >= SHORTEST)

        followers = contexts.tokens[contexts.rows[repeats.decisions], repeats.columns]  # [occurrences]
        self.listed = Tally.of(repeats.decisions, followers.astype(np.int64)).top(len(contexts), cap)
        if matches is not None and self.in_corpus.any():
            from_corpus = commonest_successors(matches.index, matches.found[self.in_corpus], cap)
            width = max(self.listed.shape[1], from_corpus.shape[1])
            self.listed = _widened(self.listed, width)
            self.listed[self.in_corpus] = _widened(from_corpus, width)


def _widened(listed: np.ndarray, width: int) -> np.ndarray:
    """[decisions, fewer] as [decisions, width]."""
    return np.pad(listed, ((0, 0), (0, width - listed.shape[1])), constant_values=NO_TOKEN)

"""The longest match of each context in a store's corpus, for a whole batch of decisions at once.

One binary search from each token of a text finds how far the text matches onward from there. A context's longest
match then starts at the first token whose match reaches the context's end.
"""

import numpy as np

from maslov.retrieval.index.search import Stretches
from maslov.retrieval.index.successors import commonest_successors
from maslov.retrieval.index.suffix_index import Index
from maslov.retrieval.table import NO_TOKEN
from maslov.text.contexts import Contexts

TRIES_AT_ONCE = 1 << 9  # a search for fewer takes hardly less time
GROWTH = 4  # the lengths that are tried stay within this many times the one that is known to occur


class Matches:
    """The longest end of each context that occurs in the corpus with a token after it.

    Attributes:
        lengths: Its length, or 0: [decisions].
        found: Where it occurs with a token after it. A match of length 0 occurs nowhere.
    """

    def __init__(self, index: Index, contexts: Contexts) -> None:
        self.index = index
        ids, self._stops = _end_to_end(contexts)
        suffixes = index.suffixes_of(ids)
        self._text = suffixes.text

        reaches = index.reaches(suffixes, followed=True)  # [tokens], never falling
        match_starts = np.searchsorted(reaches, self._stops)  # [decisions]
        self.lengths = np.maximum(self._stops - match_starts, 0)
        self.found = index.find(self._last_tokens(np.arange(len(contexts)), self.lengths), followed=True)
        for rows in self.found.rows:  # a search for no tokens finds them everywhere
            rows.stops[self.lengths == 0] = rows.starts[self.lengths == 0]

    def _last_tokens(self, decisions: np.ndarray, lengths: np.ndarray) -> Stretches:
        return Stretches(self._text, self._stops[decisions] - lengths, lengths)

    def columns(self, tokens: np.ndarray) -> dict[str, np.ndarray]:
        """The match columns for the model's `tokens`. They and every column are [decisions]."""
        counts = self.found.counts
        token_counts = self.index.followed_by(self.found, tokens).counts
        commonest = commonest_successors(self.index, self.found, cap=1)[:, 0]
        return {
            "match_length": self.lengths,
            "match_count": counts,
            "match_token_id": np.ma.masked_equal(commonest, NO_TOKEN),
            "match_prob": np.ma.masked_array(token_counts / np.maximum(counts, 1), mask=counts == 0),
            "recited_length": self._recited_lengths(tokens, follows_match=token_counts > 0),
        }

    def _recited_lengths(self, tokens: np.ndarray, follows_match: np.ndarray) -> np.ndarray:
        """The longest end of each context with its token that occurs. It is at most the match and the token."""
        occurs = np.where(follows_match, self.lengths + 1, 0)  # [decisions], a length that is known to occur
        fails = np.where(follows_match, self.lengths + 2, self.lengths + 1)  # and one that is known not to
        fails = np.maximum(fails, 2)  # with no match, the token has not yet been sought alone
        undecided = np.flatnonzero(fails - occurs > 1)
        while len(undecided):
            # Most answers are short, so the lengths that are tried stay near the one that occurs.
            low = occurs[undecided, None]
            high = np.minimum(fails[undecided, None], GROWTH * (low + 1))
            tries = min(max(1, TRIES_AT_ONCE // len(undecided)), int((high - low).max()) - 1)
            fractions = np.arange(1, tries + 1) / (tries + 1)
            lengths = low + 1 + (fractions * (high - low - 1)).astype(np.int64)  # [undecided, tries]

            decisions = np.repeat(undecided, tries)
            leads = self._last_tokens(decisions, lengths.ravel() - 1)
            does_occur = self.index.occurs_before(leads, tokens[decisions]).reshape(lengths.shape)
            occurs[undecided] = np.where(does_occur, lengths, low).max(axis=1)
            fails[undecided] = np.where(does_occur, fails[undecided, None], lengths).min(axis=1)
            undecided = undecided[fails[undecided] - occurs[undecided] > 1]
        return occurs


def _end_to_end(contexts: Contexts) -> tuple[np.ndarray, np.ndarray]:
    """What the decisions see, as [tokens] with NO_TOKEN after each text; and where each context stops."""
    seen = np.zeros(len(contexts.tokens), np.int64)  # [texts]
    np.maximum.at(seen, contexts.rows, contexts.columns + 1)
    texts = [np.append(text[:length], NO_TOKEN) for text, length in zip(contexts.tokens, seen)]
    text_starts = np.cumsum(seen + 1) - (seen + 1)
    return np.concatenate(texts), text_starts[contexts.rows] + contexts.columns + 1

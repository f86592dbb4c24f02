"""How far stretches of a shard agree with stretches of a text."""

import numpy as np

from maslov.core.backend import row_slices
from maslov.retrieval.suffixes import Suffixes

FIRST_WINDOW = 8  # tokens
GROWTH = 6  # how many times as long each window is as the one before
TOKENS_AT_ONCE = 1 << 20
SORTING_COST = 256  # about how many tokens can be compared in the time that it takes to sort one


def common_lengths(
    corpus: np.ndarray, places: np.ndarray, text: np.ndarray, starts: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """For how many tokens corpus[place:] agrees with text[start:], up to a limit that lies within the text.

    `places`, `starts`, `limits` and the result are [pairs].
    """
    limits = np.minimum(limits, len(corpus) - places)
    lengths = np.zeros(len(places), np.int64)
    pairs = np.arange(len(places))  # those that have agreed so far
    compared = 0
    window = FIRST_WINDOW
    while len(pairs):
        # In a long copy, or a run of one token, many pairs go over the same tokens, and comparing would be quadratic.
        is_repetitive = len(pairs) * window > max(TOKENS_AT_ONCE, SORTING_COST * len(text))
        compare = _by_sorting if is_repetitive else _token_by_token
        agreed = compare(corpus, places[pairs] + compared, text, starts[pairs] + compared, window)
        lengths[pairs] += agreed
        compared += window
        pairs = pairs[(agreed == window) & (limits[pairs] > compared)]
        window = min(window * GROWTH, int(limits[pairs].max(initial=0)) - compared)
    return np.minimum(lengths, limits)


def _token_by_token(
    corpus: np.ndarray, places: np.ndarray, text: np.ndarray, starts: np.ndarray, window: int
) -> np.ndarray:
    """How many of the next `window` tokens agree, [pairs]. What it says past the end of an array means nothing."""
    steps = np.arange(window + 1)
    agreed = np.empty(len(places), np.int64)
    for part in row_slices(len(places), TOKENS_AT_ONCE // window):
        in_corpus = corpus.take(places[part, None] + steps, mode="clip")  # [pairs, window + 1]
        in_text = text.take(starts[part, None] + steps, mode="clip")
        differs = in_corpus != in_text
        differs[:, window] = True
        agreed[part] = differs.argmax(axis=1)
    return agreed


def _by_sorting(
    corpus: np.ndarray, places: np.ndarray, text: np.ndarray, starts: np.ndarray, window: int
) -> np.ndarray:
    """The same, from the sorted suffixes of all the tokens in question, each of which is read once."""
    corpus_tokens, corpus_starts = _covered(corpus, places, window)
    text_tokens, text_starts = _covered(text, starts, window)
    suffixes = Suffixes(np.concatenate([corpus_tokens, text_tokens]).astype(np.uint32))
    return np.minimum(suffixes.common_lengths(corpus_starts, len(corpus_tokens) + text_starts), window)


def _covered(tokens: np.ndarray, starts: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that any window covers, in order, and where each of the [windows] starts among them."""
    distinct, which = np.unique(starts, return_inverse=True)
    own_lengths = np.minimum(np.diff(distinct, append=distinct[-1] + window), window)  # up to the next window
    new_starts = np.cumsum(own_lengths) - own_lengths
    indices = np.arange(own_lengths.sum()) + np.repeat(distinct - new_starts, own_lengths)
    return tokens.take(indices, mode="clip"), new_starts[which]

"""The keys under which the tables file a context.

A context's *history* is its last three tokens packed into one integer, with the latest in the lowest bits:

    | third from last: 21 bits | second from last: 21 bits | last: 21 bits |

Each table's key is cut from the history, so a whole batch of contexts is looked up with a few integer operations.
"""

from dataclasses import dataclass

import numpy as np

LONGEST_SPAN = 3  # tokens in a history
BITS = 21  # for each of them
TOKEN_MASK = (1 << BITS) - 1

# The two highest values are markers. No token has such an id.
ABSENT = TOKEN_MASK  # stands before the start of a document
OPEN = TOKEN_MASK - 1  # stands for any open-class token in a skeleton

NO_KEY = -1


@dataclass(frozen=True)
class TableKind:
    """How a table reads a context."""

    rule: str  # the rule that the table serves
    span: int  # how many of the last tokens make its key
    skeleton: bool = False  # whether the key blanks out the open-class tokens


# In order of precedence.
TABLES = {
    "quad": TableKind(rule="quad", span=3),
    "tri": TableKind(rule="tri", span=2),
    "bi": TableKind(rule="bi", span=1),
    "grammar3": TableKind(rule="grammar", span=3, skeleton=True),
    "grammar2": TableKind(rule="grammar", span=2, skeleton=True),
    "uni": TableKind(rule="uni", span=0),
}


def table_names(closed_ids: np.ndarray) -> list[str]:
    """The tables of a store with this closed class. Without one there is no grammar rule."""
    has_grammar = len(closed_ids) > 0
    return [name for name, kind in TABLES.items() if has_grammar or not kind.skeleton]


def closed_mask(closed_ids: np.ndarray) -> np.ndarray:
    """Whether each id that a key can hold is in the closed class: [2 ** BITS]."""
    is_closed = np.zeros(1 << BITS, bool)
    is_closed[closed_ids] = True
    return is_closed


def histories(tokens: np.ndarray) -> np.ndarray:
    """The history of the context that ends at each position. Both arrays are [..., positions]."""
    padding = np.full((*tokens.shape[:-1], LONGEST_SPAN - 1), ABSENT, np.int64)
    padded = np.concatenate([padding, tokens], axis=-1)
    third_from_last = padded[..., :-2]
    second_from_last = padded[..., 1:-1]
    last = padded[..., 2:]
    return (third_from_last << (2 * BITS)) | (second_from_last << BITS) | last


def suffix(history: np.ndarray, span: int) -> np.ndarray:
    """Each history's last `span` tokens, still packed."""
    return history & ((1 << (span * BITS)) - 1)


def keys_of(history: np.ndarray, kind: TableKind, is_closed: np.ndarray) -> np.ndarray:
    """Each history's key in a table of this kind, or NO_KEY where the context is shorter than the table's span."""
    keys = suffix(history, kind.span)
    if kind.span == 0:
        return keys
    earliest_token = keys >> ((kind.span - 1) * BITS)
    if kind.skeleton:
        keys = _skeletons(history, kind.span, is_closed)
    return np.where(earliest_token == ABSENT, NO_KEY, keys)


def _skeletons(history: np.ndarray, span: int, is_closed: np.ndarray) -> np.ndarray:
    """Each history's last `span` tokens, with OPEN in place of those outside the closed class."""
    skeletons = np.zeros_like(history)
    for shift in range(0, span * BITS, BITS):
        token = (history >> shift) & TOKEN_MASK
        skeletons |= np.where(is_closed[token], token, OPEN) << shift
    return skeletons


def pack(tokens: np.ndarray) -> np.ndarray:
    """Turn [keys, span] tokens, in reading order, into [keys] keys."""
    span = tokens.shape[1]
    return tokens @ (1 << _shifts(span))


def unpack(keys: np.ndarray, span: int) -> np.ndarray:
    """Turn [keys] keys into [keys, span] tokens, in reading order."""
    return (keys[:, None] >> _shifts(span)) & TOKEN_MASK


def _shifts(span: int) -> np.ndarray:
    """The lowest bit of each of a key's tokens, in reading order: [span]."""
    return BITS * np.arange(span)[::-1]

"""The last three tokens of a context, packed into one integer, and each table's key within it."""

from dataclasses import dataclass

import numpy as np

BITS = 21
ABSENT = (1 << BITS) - 1  # before the start of a document
OPEN = ABSENT - 1  # the grammar's placeholder for any open-class token


@dataclass(frozen=True)
class TableKind:
    rule: str
    span: int
    skeleton: bool = False


# In order of precedence.
TABLES = {
    "quad": TableKind("quad", 3),
    "tri": TableKind("tri", 2),
    "bi": TableKind("bi", 1),
    "grammar3": TableKind("grammar", 3, skeleton=True),
    "grammar2": TableKind("grammar", 2, skeleton=True),
    "uni": TableKind("uni", 0),
}


def histories(tokens: np.ndarray) -> np.ndarray:
    """For each place of [..., positions], its own token in the low bits and the two before it above."""
    padding = np.full((*tokens.shape[:-1], 2), ABSENT, np.int64)
    padded = np.concatenate([padding, tokens], -1)
    return padded[..., :-2] << 2 * BITS | padded[..., 1:-1] << BITS | padded[..., 2:]


def last(history: np.ndarray, span: int) -> np.ndarray:
    return history & ((1 << span * BITS) - 1)


def closed_mask(closed_ids: np.ndarray) -> np.ndarray:
    mask = np.zeros(1 << BITS, bool)
    mask[closed_ids] = True
    return mask


def keys_of(history: np.ndarray, kind: TableKind, closed: np.ndarray) -> np.ndarray:
    """A table's keys, or -1 where the context is too short for it."""
    keys = last(history, kind.span)
    if kind.span == 0:
        return keys
    too_short = keys >> (kind.span - 1) * BITS == ABSENT
    if kind.skeleton:
        keys = np.zeros_like(history)
        for shift in range(0, kind.span * BITS, BITS):
            token = history >> shift & ABSENT
            keys |= np.where(closed[token], token, OPEN) << shift
    return np.where(too_short, -1, keys)

"""A batch of contexts: rows of tokens, and the places in them where decisions are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Contexts:
    """Decision i sees tokens[rows[i], : columns[i] + 1]. Decisions are in reading order."""

    tokens: np.ndarray  # [batch, positions], padded on the right
    rows: np.ndarray  # [decisions]
    columns: np.ndarray  # [decisions]

    @classmethod
    def of(cls, texts: Sequence[np.ndarray], firsts: Sequence[int]) -> "Contexts":
        """Each text decides at every column from its first on."""
        columns = [np.arange(first, len(text)) for text, first in zip(texts, firsts)]
        rows = np.repeat(np.arange(len(texts)), [len(part) for part in columns])
        return cls(padded(texts), rows, np.concatenate(columns))

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, decisions: slice) -> "Contexts":
        """Some of the decisions, among the same texts."""
        return Contexts(self.tokens, self.rows[decisions], self.columns[decisions])

    def select(self, decisions: slice | np.ndarray) -> "Contexts":
        """Some of the decisions, with only the tokens that they need."""
        kept, rows = np.unique(self.rows[decisions], return_inverse=True)
        columns = self.columns[decisions]
        return Contexts(self.tokens[kept, : columns.max() + 1], rows, columns)


def padded(texts: Sequence[np.ndarray]) -> np.ndarray:
    """[texts, longest]. Padding goes on the right, where no real position can see it."""
    tokens = np.zeros((len(texts), max(map(len, texts))), np.int64)
    for row, text in enumerate(texts):
        tokens[row, : len(text)] = text
    return tokens

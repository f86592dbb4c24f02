"""A batch of contexts: rows of tokens, and the places in them where decisions are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Contexts:
    """Texts, and the decisions in them, in reading order. Decision i sees tokens[rows[i], : columns[i] + 1]."""

    tokens: np.ndarray  # [batch, positions], padded on the right
    rows: np.ndarray  # [decisions], the text that each is in
    columns: np.ndarray  # [decisions], the position of the last token that each sees

    @classmethod
    def of(cls, texts: Sequence[np.ndarray], firsts: Sequence[int]) -> "Contexts":
        """Contexts in which text i makes a decision at every column from `firsts[i]` on."""
        columns_by_text = [np.arange(first, len(text)) for text, first in zip(texts, firsts)]
        decisions_by_text = [len(columns) for columns in columns_by_text]
        return cls(
            tokens=padded(texts),
            rows=np.repeat(np.arange(len(texts)), decisions_by_text),
            columns=np.concatenate(columns_by_text),
        )

    def __len__(self) -> int:
        """The number of decisions."""
        return len(self.rows)

    def only(self, decisions: slice) -> "Contexts":
        """Some of the decisions, among the same texts."""
        return Contexts(tokens=self.tokens, rows=self.rows[decisions], columns=self.columns[decisions])

    def select(self, decisions: slice | np.ndarray) -> "Contexts":
        """Some of the decisions, with only the texts and positions that they need. The texts are numbered anew."""
        kept_texts, rows = np.unique(self.rows[decisions], return_inverse=True)
        columns = self.columns[decisions]
        positions = columns.max() + 1
        return Contexts(tokens=self.tokens[kept_texts, :positions], rows=rows, columns=columns)


def padded(texts: Sequence[np.ndarray]) -> np.ndarray:
    """The texts as one array, [texts, longest]. Padding goes on the right, where no real position can see it."""
    longest = max(len(text) for text in texts)
    tokens = np.zeros((len(texts), longest), np.int64)
    for row, text in enumerate(texts):
        tokens[row, : len(text)] = text
    return tokens

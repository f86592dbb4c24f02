"""A batch of contexts: rows of tokens, and the places in them where decisions are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

NO_TOKEN = -1


@dataclass(frozen=True, eq=False)
class Contexts:
    """Texts, and the decisions in them, in reading order. Decision i sees tokens[rows[i], : columns[i] + 1]."""

    tokens: np.ndarray  # [batch, positions], padded on the right
    rows: np.ndarray  # [decisions], the text that each is in
    columns: np.ndarray  # [decisions], the position of the last token that each sees
    next_ids: np.ndarray | None = None  # [decisions], the text's own next tokens, masked where it ends
    bos_lengths: np.ndarray | None = None  # [batch], how many tokens the tokenizer put before each text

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

    @classmethod
    def of_prompt(cls, ids: np.ndarray, bos_length: int) -> "Contexts":
        """One text, [tokens], which makes a decision at every token after its BOS."""
        following = np.append(ids[bos_length + 1 :], NO_TOKEN)
        next_ids = np.ma.masked_equal(following, NO_TOKEN)
        return replace(cls.of([ids], [bos_length]), next_ids=next_ids, bos_lengths=np.array([bos_length]))

    def __len__(self) -> int:
        """The number of decisions."""
        return len(self.rows)

    def lengths(self) -> np.ndarray:
        """How many tokens each decision sees, without a BOS: [decisions]."""
        if self.bos_lengths is None:
            return self.columns + 1
        return self.columns + 1 - self.bos_lengths[self.rows]

    def only(self, decisions: slice | np.ndarray) -> "Contexts":
        """Some of the decisions, among the same texts."""
        next_ids = None if self.next_ids is None else self.next_ids[decisions]
        return replace(self, rows=self.rows[decisions], columns=self.columns[decisions], next_ids=next_ids)

    def select(self, decisions: slice | np.ndarray) -> "Contexts":
        """Some of the decisions, with only the texts and positions that they need. The texts are numbered anew."""
        kept = self.only(decisions)
        kept_texts, rows = np.unique(kept.rows, return_inverse=True)
        positions = kept.columns.max() + 1
        bos_lengths = None if self.bos_lengths is None else self.bos_lengths[kept_texts]
        return replace(kept, tokens=self.tokens[kept_texts, :positions], rows=rows, bos_lengths=bos_lengths)


def padded(texts: Sequence[np.ndarray]) -> np.ndarray:
    """The texts as one array, [texts, longest]. Padding goes on the right, where no real position can see it."""
    longest = max(len(text) for text in texts)
    tokens = np.zeros((len(texts), longest), np.int64)
    for row, text in enumerate(texts):
        tokens[row, : len(text)] = text
    return tokens

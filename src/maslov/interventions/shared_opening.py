"""Attention for passes whose edits all lie after some position. What comes before it is run once, and shared."""

from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.attention import Attention, KeyValueCache, Memory
from maslov.model.kernel import Kernel


@dataclass(frozen=True, eq=False)
class SharedOpening(Memory):
    """For a pass whose row i goes on from the opening of the text texts[i]. It never changes the saved keys."""

    backend: Backend
    saved: KeyValueCache
    texts: np.ndarray  # [rows]

    @classmethod
    def of(cls, kernel: Kernel, openings: np.ndarray) -> "SharedOpening":
        """Run the model on [texts, positions]."""
        saved = kernel.cache(*openings.shape)
        kernel.advance(kernel.embed(openings, cache=saved), last_only=True)
        return cls(kernel.backend, saved, np.arange(len(openings)))

    def of_texts(self, texts: np.ndarray) -> "SharedOpening":
        return replace(self, texts=self.texts[texts])

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        join = self.backend.xp.concatenate
        texts = self.backend.put(self.texts)
        all_keys = join([self.saved.keys[attention.layer][texts], keys], 2)
        all_values = join([self.saved.values[attention.layer][texts], values], 2)
        return super().attend(attention, queries, all_keys, all_values, positions)

"""Decisions that run in one pass, with their places in the text."""

from dataclasses import dataclass

import numpy as np

from maslov.text.contexts import Contexts


@dataclass(frozen=True, eq=False)
class Batch:
    decisions: np.ndarray  # [decisions], their numbers in reading order
    contexts: Contexts
    columns: dict[str, np.ndarray]  # each [decisions]: document, position, context_length, next_id and passage

    def select(self, kept: np.ndarray) -> "Batch":
        columns = {name: column[kept] for name, column in self.columns.items()}
        return Batch(self.decisions[kept], self.contexts.select(kept), columns)

"""The unembedding and its centred view. No centred copy is kept: it is often a model's largest matrix."""

import numpy as np

from maslov.core.backend import Array, Backend


class Unembedding:
    def __init__(self, backend: Backend, rows: Array) -> None:
        self.rows = rows  # [vocabulary, width]
        pieces = [rows[part] for part in backend.pieces(*rows.shape)]
        total = np.sum([backend.get(piece.sum(0)) for piece in pieces], 0, dtype=np.float64)
        self.mean = backend.put(np.asarray(total / len(rows), np.float32))  # [width]
        squares = [backend.dots(centred, centred) for centred in (piece - self.mean for piece in pieces)]
        self.centred_norms = backend.xp.concatenate(squares) ** 0.5  # [vocabulary]

    def directions(self, tokens: Array, centred: bool) -> Array:
        """[tokens, width]."""
        return self.rows[tokens] - self.mean if centred else self.rows[tokens]

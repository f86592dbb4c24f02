"""The unembedding U, which turns a final residual into logits, and its centred view.

Adding one vector to every row of U changes no probability. The *centred* rows, U less its mean row, are free of that
choice. No centred copy is kept, since U is often a model's largest matrix.

A few models add a bias b to the logits. No write passes through it, so it is a part of the source `bias`.
"""

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.matrix import Matrix, Selection


class Unembedding:
    def __init__(self, matrix: Matrix, cap: float | None = None, bias: Array | None = None) -> None:
        self.matrix = matrix
        self.bias = bias  # [vocabulary]
        self.backend = matrix.backend
        self.vocabulary, self.width = matrix.shape
        self.cap = cap
        self.mean = self._mean_row()  # [width]
        self.centred_norms = self._centred_norms()  # [vocabulary]

    def logits(self, finals: Array) -> Array:
        """[rows, width], after the final norm, to [rows, vocabulary], before any soft-cap."""
        logits = self.matrix.apply(finals)
        if self.bias is not None:
            logits += self.bias
        return logits

    def mean_logits(self, finals: Array) -> Array:
        """Over the vocabulary: [rows, width] to [rows]."""
        means = finals @ self.mean
        return means if self.bias is None else means + self.bias.mean()

    def biases(self, tokens: Selection, centred: bool) -> Array | float:
        """The tokens' parts of b: [tokens], or 0 for a model that has none."""
        if self.bias is None:
            return 0.0
        return self.bias[tokens] - self.bias.mean() if centred else self.bias[tokens]

    def head_start(self, tokens: Selection, rivals: Selection) -> Array | float:
        """b_t - b_w for each pair."""
        return self.biases(tokens, centred=False) - self.biases(rivals, centred=False)

    def capped(self, logits: Array) -> Array:
        """The logits as the softmax sees them."""
        return soft_cap(self.backend, logits, self.cap)

    def directions(self, tokens: Selection, centred: bool) -> Array:
        """The tokens' rows: [tokens, width]."""
        rows = self.matrix.rows(tokens)
        return rows - self.mean if centred else rows

    def differences(self, tokens: Selection, rivals: Selection) -> Array:
        """U_t - U_w for each pair, the direction in which t gains on w: [pairs, width]."""
        return self.matrix.rows(tokens) - self.matrix.rows(rivals)

    def overlaps(self, tokens: Array) -> Array:
        """The product of each token's centred row with every centred row: [tokens, vocabulary]."""
        directions = self.directions(tokens, centred=True)
        products = self.matrix.apply(directions)
        products -= (directions @ self.mean)[:, None]
        return products

    def _mean_row(self) -> Array:
        total = np.zeros(self.width, np.float64)
        for part in self.backend.pieces(self.vocabulary, self.width):
            total += self.backend.get(self.matrix.rows(part).sum(0))
        return self.backend.put((total / self.vocabulary).astype(np.float32))

    def _centred_norms(self) -> Array:
        squares = []
        for part in self.backend.pieces(self.vocabulary, self.width):
            centred = self.directions(part, centred=True)
            squares.append(self.backend.dots(centred, centred))
        return self.backend.xp.concatenate(squares) ** 0.5


def soft_cap(backend: Backend, logits: Array, cap: float | None) -> Array:
    """cap * tanh(logits / cap), on the device or on the host. Without a cap, the logits themselves."""
    if cap is None:
        return logits
    xp = np if isinstance(logits, np.ndarray) else backend.xp
    return cap * xp.tanh(logits / cap)


def require_finite(values: np.ndarray) -> None:
    """`values` are logits, or made from them."""
    if not np.isfinite(values).all():
        raise InputError("the model's logits are NaN or infinite; check its weights for NaN, and any tap")

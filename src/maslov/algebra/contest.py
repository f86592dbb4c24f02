"""One token against all its rivals, as a sum of sources. Everything here is static, and in float64.

D[w, j] is source j's pivotality against the rival w: its contribution to the token, less that to w.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError

LARGEST_TABLE = 1 << 25  # entries; past this a table is never built
PIECE = 1 << 21  # entries worked on at once


class Contest(ABC):
    """Make one with `of_table` or `of_vectors`. A set of sources is a boolean mask, [sources]."""

    def __init__(self, sources: int, tokens: int, token: int) -> None:
        if not sources or tokens < 2 or not 0 <= token < tokens:
            raise InputError(
                f"token {token} of {tokens}, with {sources} sources, is no contest; give a source and a rival"
            )
        self.sources, self.tokens, self.token = sources, tokens, token

    @staticmethod
    def of_table(contributions: ArrayLike, token: int = 0) -> "Contest":
        """`contributions` is [sources, tokens]."""
        table = np.asarray(contributions, np.float64)
        if table.ndim != 2 or not np.isfinite(table).all():
            raise InputError("the contributions must be finite numbers, a row for each source and a column a token")
        return _Tabled(np.ascontiguousarray(table.T), token)

    @staticmethod
    def of_vectors(sources: ArrayLike, directions: ArrayLike, token: int = 0) -> "Contest":
        """Sources [sources, width] and the tokens' directions [tokens, width]."""
        vectors, rows = np.asarray(sources, np.float64), np.asarray(directions)
        if len(vectors) * len(rows) > LARGEST_TABLE:
            return _Factored(vectors, rows, token)
        table = np.empty((len(rows), len(vectors)))
        for part in pieces(len(rows), rows.shape[1]):
            table[part] = rows[part].astype(np.float64) @ vectors.T
        return _Tabled(table, token)

    @abstractmethod
    def for_token(self, token: int) -> "Contest":
        """The same sources, for another token."""

    @abstractmethod
    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """D[rivals, among]."""

    @abstractmethod
    def _sums(self, kept: np.ndarray) -> np.ndarray:
        """[tokens]: each one's logit from the `kept` sources, up to a constant."""

    @abstractmethod
    def spreads(self, among: np.ndarray) -> np.ndarray:
        """[tokens]: the Euclidean length of D[w, among]."""

    def leads(self, kept: np.ndarray) -> np.ndarray:
        """[tokens]: the token's lead over each rival from the `kept` sources alone; infinite over itself."""
        sums = self._sums(kept)
        leads = sums[self.token] - sums
        leads[self.token] = np.inf
        return leads

    @cached_property
    def margins(self) -> np.ndarray:
        return self.leads(np.ones(self.sources, bool))

    def mask(self, sources: ArrayLike) -> np.ndarray:
        """From the sources' numbers, or from a mask."""
        given = np.asarray(sources)
        if given.dtype == bool and given.shape == (self.sources,):
            return given
        if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= self.sources):
            raise InputError(f"a source is out of range; use numbers from 0 to {self.sources - 1}")
        return np.isin(np.arange(self.sources), given)


class _Tabled(Contest):
    def __init__(self, table: np.ndarray, token: int) -> None:
        super().__init__(table.shape[1], len(table), token)
        self._table = table  # [tokens, sources]

    def for_token(self, token: int) -> Contest:
        return _Tabled(self._table, token)

    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        every = self._table[self.token] - self._table[rivals]
        return every if among is None else every[:, among]

    def _sums(self, kept: np.ndarray) -> np.ndarray:
        return self._table @ kept.astype(np.float64)

    def spreads(self, among: np.ndarray) -> np.ndarray:
        own, weights = self._table[self.token], among.astype(np.float64)
        parts = pieces(self.tokens, 32 * self.sources)
        return np.sqrt(np.concatenate([(self._table[part] - own) ** 2 @ weights for part in parts]))


class _Factored(Contest):
    def __init__(self, vectors: np.ndarray, rows: np.ndarray, token: int) -> None:
        super().__init__(len(vectors), len(rows), token)
        self._vectors, self._rows = vectors, rows

    def for_token(self, token: int) -> Contest:
        return _Factored(self._vectors, self._rows, token)

    def _between(self, rivals: np.ndarray | slice) -> np.ndarray:
        return self._rows[self.token].astype(np.float64) - self._rows[rivals]

    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        every = self._between(rivals) @ self._vectors.T
        return every if among is None else every[:, among]

    def _sums(self, kept: np.ndarray) -> np.ndarray:
        total = self._vectors[kept].sum(0) if 8 * kept.sum() < len(kept) else kept.astype(np.float64) @ self._vectors
        parts = pieces(self.tokens, 32 * len(total))
        return np.concatenate([self._rows[part].astype(np.float64) @ total for part in parts])

    def spreads(self, among: np.ndarray) -> np.ndarray:
        width = self._rows.shape[1]
        moments = np.zeros((width, width))
        for part in pieces(self.sources, width):
            chosen = self._vectors[part][among[part]]
            moments += chosen.T @ chosen
        betweens = (self._between(part) for part in pieces(self.tokens, width))
        return np.sqrt(np.concatenate([np.vecdot(between @ moments, between) for between in betweens]).clip(min=0))


def pieces(count: int, width: int) -> Iterator[slice]:
    step = max(1, PIECE // width)
    return (slice(start, start + step) for start in range(0, count, step))

"""One token against all its rivals, as a sum of sources. Everything here is static, and in float64.

D[w, j] is source j's pivotality against the rival w: its contribution to the token, less that to w.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError
from maslov.core.lazy_rows import Rows, as_rows

LARGEST_TABLE = 1 << 25  # entries; past this a table is never built
PIECE = 1 << 21  # entries worked on at once
CACHE_DIVISOR = 32  # a piece that is read only once is this much smaller, so that it stays in the processor's cache
FEW_KEPT = 8  # where under one source in this many is kept, gathering them beats a product with all


class Contest(ABC):
    """A token, its rivals, and the sources whose contributions sum to their logits.

    Make one with `of_table` or `of_vectors`. A set of sources is a boolean mask, [sources].

    Attributes:
        sources: How many sources there are.
        tokens: How many tokens there are, the rivals and the token together.
        token: The token whose lead is in question. It need not be the winner.
    """

    def __init__(self, sources: int, tokens: int, token: int) -> None:
        if not sources or tokens < 2 or not 0 <= token < tokens:
            raise InputError(
                f"token {token} of {tokens}, with {sources} sources, is no contest; give a source and a rival"
            )
        self.sources = sources
        self.tokens = tokens
        self.token = token

    @staticmethod
    def of_table(contributions: ArrayLike, token: int = 0) -> "Contest":
        """Make a contest from each source's contribution to each token's logit.

        Args:
            contributions: A table of finite numbers, [sources, tokens].
            token: The column of the token in question.

        Returns:
            The contest between that token and all the others.

        Example:
            >>> contest = Contest.of_table([[2, 3, 0], [2, 0, 3]], token=0)
            >>> contest.margins
            array([inf,  1.,  1.])
        """
        table = np.asarray(contributions, np.float64)
        if table.ndim != 2 or not np.isfinite(table).all():
            raise InputError("the contributions must be finite numbers, a row for each source and a column a token")
        return _TableContest(np.ascontiguousarray(table.T), token)

    @staticmethod
    def of_vectors(sources: ArrayLike, directions: ArrayLike, token: int = 0) -> "Contest":
        """Make a contest in which a contribution is the dot product of a source with a token's direction.

        Where the table of all those products would be large, its parts are computed as they are needed.

        Args:
            sources: The sources' vectors, [sources, width].
            directions: The tokens' directions, such as the rows of an unembedding, [tokens, width].
            token: The row of the token in question.

        Returns:
            The contest between that token and all the others.

        Example:
            >>> contest = Contest.of_vectors([[1, 0], [0, 1]], directions=[[2, 2], [3, 0], [0, 3]])
            >>> contest.margins
            array([inf,  1.,  1.])
        """
        vectors = np.asarray(sources, np.float64)
        rows = as_rows(directions)  # widened piece by piece, since an unembedding is large
        if len(vectors) * len(rows) > LARGEST_TABLE:
            return _VectorContest(vectors, rows, token)
        table = np.empty((len(rows), len(vectors)))  # [tokens, sources]
        for part in pieces(len(rows), rows.shape[1]):
            table[part] = rows[part].astype(np.float64) @ vectors.T
        return _TableContest(table, token)

    @abstractmethod
    def for_token(self, token: int) -> "Contest":
        """Ask about another token, with the same sources.

        Args:
            token: The other token.

        Returns:
            A contest that shares this one's arrays.

        Example:
            >>> Contest.of_table([[2, 3, 0], [2, 0, 3]]).for_token(1).margins
            array([-1., inf,  0.])
        """

    @abstractmethod
    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """Compute how much each source favours the token over each of some rivals.

        Args:
            rivals: The rivals' numbers, [rivals].
            among: A mask of the sources to report, [sources]. By default all are reported.

        Returns:
            D[rivals, among], as [rivals, reported sources].

        Example:
            >>> Contest.of_table([[2, 3, 0], [2, 0, 3]]).pivotalities(np.array([1]))
            array([[-1.,  2.]])
        """

    @abstractmethod
    def spreads(self, among: np.ndarray) -> np.ndarray:
        """Compute the Euclidean length of some sources' pivotalities, against each rival.

        Args:
            among: A mask of the sources, [sources].

        Returns:
            The length of D[w, among] for each token w, [tokens].

        Example:
            >>> Contest.of_table([[3, 0], [0, 4]]).spreads(np.array([True, True]))
            array([0., 5.])
        """

    @abstractmethod
    def _logits(self, kept: np.ndarray) -> np.ndarray:
        """Each token's logit from the `kept` sources alone, [tokens]."""

    def leads(self, kept: np.ndarray) -> np.ndarray:
        """Compute the token's lead over each rival when only some sources are summed.

        Args:
            kept: A mask of the sources to sum, [sources].

        Returns:
            The token's logit less each rival's, [tokens]. Its lead over itself is infinite.

        Example:
            >>> Contest.of_table([[2, 3, 0], [2, 0, 3]]).leads(np.array([True, False]))
            array([inf, -1.,  2.])
        """
        logits = self._logits(kept)
        leads = logits[self.token] - logits
        leads[self.token] = np.inf
        return leads

    @cached_property
    def margins(self) -> np.ndarray:
        """The token's lead over each rival with all the sources summed, [tokens]. It is infinite over itself."""
        return self.leads(np.ones(self.sources, bool))

    def mask(self, sources: ArrayLike) -> np.ndarray:
        """Turn a set of sources into a mask.

        Args:
            sources: The sources' numbers, or a mask, which is returned as it is.

        Returns:
            Whether each source is in the set, [sources].

        Example:
            >>> Contest.of_table([[2, 3, 0], [2, 0, 3]]).mask([1])
            array([False,  True])
        """
        given = np.asarray(sources)
        if given.dtype == bool and given.shape == (self.sources,):
            return given
        are_whole = given.dtype.kind in ("i", "u")
        if given.size and (not are_whole or given.min() < 0 or given.max() >= self.sources):
            raise InputError(f"a source is out of range; use numbers from 0 to {self.sources - 1}")
        return np.isin(np.arange(self.sources), given)


class _TableContest(Contest):
    """A contest that holds every contribution."""

    def __init__(self, table: np.ndarray, token: int) -> None:
        super().__init__(sources=table.shape[1], tokens=len(table), token=token)
        self._table = table  # [tokens, sources]

    def for_token(self, token: int) -> Contest:
        return _TableContest(self._table, token)

    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        of_all = self._table[self.token] - self._table[rivals]  # [rivals, sources]
        return of_all if among is None else of_all[:, among]

    def spreads(self, among: np.ndarray) -> np.ndarray:
        own = self._table[self.token]  # [sources]
        weights = among.astype(np.float64)
        parts = pieces(self.tokens, CACHE_DIVISOR * self.sources)
        squares = [(self._table[part] - own) ** 2 @ weights for part in parts]
        return np.sqrt(np.concatenate(squares))

    def _logits(self, kept: np.ndarray) -> np.ndarray:
        return self._table @ kept.astype(np.float64)


class _VectorContest(Contest):
    """A contest that holds the two factors of a table that is too large to build."""

    def __init__(self, vectors: np.ndarray, directions: Rows, token: int) -> None:
        super().__init__(sources=len(vectors), tokens=len(directions), token=token)
        self._vectors = vectors  # [sources, width]
        self._directions = directions  # [tokens, width], in the caller's precision

    def for_token(self, token: int) -> Contest:
        return _VectorContest(self._vectors, self._directions, token)

    def pivotalities(self, rivals: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        of_all = self._differences(rivals) @ self._vectors.T  # [rivals, sources]
        return of_all if among is None else of_all[:, among]

    def spreads(self, among: np.ndarray) -> np.ndarray:
        # For a difference u, the sum of <u, source>^2 is u' M u, where M is the sources' second moment.
        width = self._directions.shape[1]
        moments = np.zeros((width, width))
        for part in pieces(self.sources, width):
            chosen = self._vectors[part][among[part]]  # [chosen, width]
            moments += chosen.T @ chosen

        squares = []
        for part in pieces(self.tokens, width):
            differences = self._differences(part)
            squares.append(np.vecdot(differences @ moments, differences))
        return np.sqrt(np.concatenate(squares).clip(min=0))

    def _logits(self, kept: np.ndarray) -> np.ndarray:
        if FEW_KEPT * kept.sum() < len(kept):
            total = self._vectors[kept].sum(axis=0)  # [width]
        else:
            total = kept.astype(np.float64) @ self._vectors
        parts = pieces(self.tokens, CACHE_DIVISOR * len(total))
        return np.concatenate([self._directions[part].astype(np.float64) @ total for part in parts])

    def _differences(self, rivals: np.ndarray | slice) -> np.ndarray:
        """The token's direction less each rival's, [rivals, width]."""
        return self._directions[self.token].astype(np.float64) - self._directions[rivals]


def pieces(count: int, width: int) -> Iterator[slice]:
    """Cut a matrix's rows into runs of about `PIECE` entries, to bound the memory that working on one takes.

    Args:
        count: How many rows there are.
        width: How many entries a row has.

    Returns:
        Slices that cover the rows in order. Each has at least one row, and the last may reach past the end.

    Example:
        >>> from maslov.algebra.contest import pieces
        >>> list(pieces(3000, width=1024))
        [slice(0, 2048, None), slice(2048, 4096, None)]
    """
    step = max(1, PIECE // width)
    return (slice(start, start + step) for start in range(0, count, step))

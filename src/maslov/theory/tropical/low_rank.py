"""Low-rank unembeddings, fitted with and without the residuals' moments, and scored on held-out decisions.

The centred unembedding is  U = Q S V^T,  its singular value decomposition. Every fit projects the logits on a few
directions among the columns of Q. The SVD takes the first columns. The data-aware fit first rotates them, so that the
first ones carry the most of the logits that real residuals give.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Backend, row_slices
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.lazy_rows import Rows, parts_of
from maslov.model.unembedding import soft_cap
from maslov.theory.tropical.fidelity import Fidelity, estimate_fidelity

ROWS_AT_ONCE = 128
NEGLIGIBLE_EIGENVALUE = 1e-12  # as a share of the largest
GREATEST_COMPRESSION = 128  # no rank is tried below the full rank over this


@dataclass(frozen=True)
class LowRankFit:
    """Three unembeddings of one rank, each against the real one on held-out decisions.

    Attributes:
        rank: The rank of each.
        data_aware: The rows projected on the top left singular vectors of U Sigma^(1/2), where Sigma holds the second
            moments of the final residuals.
        svd: The rows projected on the top left singular vectors of U itself.
        svd_with_mean: A control: the SVD, with the mean residual's exact logits as a bias.
        kl_over_svd: The data-aware fit's KL less the SVD's, paired by decision.
    """

    rank: int
    data_aware: Fidelity
    svd: Fidelity
    svd_with_mean: Fidelity
    kl_over_svd: Estimate


@dataclass(frozen=True, eq=False)
class Factors:
    """A fit at every rank at once. At rank r, its logits are  x @ down[:, :r] @ up[:r]."""

    down: np.ndarray  # [width, highest rank], float64
    up: np.ndarray  # [highest rank, vocabulary], float32


@dataclass(frozen=True, eq=False)
class Scores:
    same_token: np.ndarray  # [ranks, decisions], whether the fit chooses the real token
    kl: np.ndarray  # the same shape: KL(real || fit), in nats


class CentredRows:
    """The unembedding less its mean row, with the S and V of its decomposition. Q is as large as U, and is not kept."""

    def __init__(self, rows: Rows, mean_row: np.ndarray, gram: np.ndarray) -> None:
        self.mean_row = mean_row.astype(np.float32)  # [width]
        self._rows = rows  # [vocabulary, width], not centred
        eigenvalues, eigenvectors = np.linalg.eigh(gram)  # smallest first
        kept = eigenvalues > NEGLIGIBLE_EIGENVALUE * eigenvalues[-1]
        self._singular_values = np.sqrt(eigenvalues[kept][::-1])  # [full rank]
        self._axes = eigenvectors[:, kept][:, ::-1]  # [width, full rank]
        self._scaled_axes = self._axes * self._singular_values  # V S, from a residual to its logits' coordinates in Q
        self.full_rank = len(self._singular_values)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """[..., width] to [..., vocabulary]. Centring the rows, and not the logits, keeps their digits."""
        logits = np.empty((*vectors.shape[:-1], len(self._rows)), np.float32)
        for part in parts_of(self._rows.shape):
            logits[..., part] = vectors.astype(np.float32) @ (self._rows[part] - self.mean_row).T
        return logits

    def svd_factors(self, rank: int) -> Factors:
        return self._factors(np.eye(self.full_rank)[:, :rank])

    def data_aware_factors(self, rank: int, finals: np.ndarray) -> Factors:
        """`finals` are the residuals to fit, [decisions, width]."""
        coordinates = finals @ self._scaled_axes  # [decisions, full rank]
        _, directions = np.linalg.eigh(coordinates.T @ coordinates)  # smallest first
        return self._factors(directions[:, ::-1][:, :rank])

    def _factors(self, directions: np.ndarray) -> Factors:
        """The projection on some orthonormal directions among the columns of Q: [full rank, rank]."""
        to_directions = (self._axes / self._singular_values) @ directions  # [width, rank], since Q = U V / S
        return Factors(down=self._scaled_axes @ directions, up=self.logits(to_directions.T))


class Scorer:
    """Holds the real distributions at a few decisions, `finals` of [decisions, width], and scores fits against them."""

    def __init__(self, centred: CentredRows, finals: np.ndarray, cap: float | None) -> None:
        self._centred = centred
        self._finals = finals
        self._cap = cap
        self._mean_logits = finals @ centred.mean_row[:, None]  # [decisions, 1]

        logits = centred.logits(finals)  # [decisions, vocabulary]
        self._tokens = logits.argmax(1)
        logits = self._for_softmax(logits)
        self._probs = np.exp(logits)
        partitions = self._probs.sum(1)
        self._probs /= partitions[:, None]
        self._entropies = np.log(partitions) - np.vecdot(self._probs, logits)  # [decisions]

    def score(self, factors: Factors, ranks: list[int], origin: np.ndarray, origin_logits: np.ndarray) -> Scores:
        """`origin`, [width], keeps its exact logits, [vocabulary]. Only the difference from it goes through the fit."""
        logits = np.tile(origin_logits, (len(self._finals), 1))  # [decisions, vocabulary]
        reduced = ((self._finals - origin) @ factors.down).astype(np.float32)  # [decisions, highest rank]

        same_token = []
        kl = []
        done = 0
        for rank in ranks:  # each adds its new directions to the logits of the rank before
            logits += reduced[:, done:rank] @ factors.up[done:rank]
            done = rank
            same_token.append(logits.argmax(1) == self._tokens)
            kl.append(self._kl(logits))
        return Scores(same_token=np.array(same_token), kl=np.array(kl))

    def _kl(self, logits: np.ndarray) -> np.ndarray:
        logits = self._for_softmax(logits)
        log_partitions = np.log([np.exp(row).sum() for row in logits])  # a row at a time stays in the cache
        cross_entropies = log_partitions - np.vecdot(self._probs, logits)
        return (cross_entropies - self._entropies).clip(min=0)

    def _for_softmax(self, logits: np.ndarray) -> np.ndarray:
        """Centred logits after any soft-cap, and shifted so that no exponential overflows."""
        if self._cap is not None:  # unlike the softmax, a cap is changed by centring
            logits = soft_cap(Backend(), logits + self._mean_logits, self._cap)
        return logits - logits.max(1, keepdims=True)


def low_rank_fits(
    centred: CentredRows,
    fitting: np.ndarray,
    scoring: np.ndarray,
    passages: np.ndarray,
    advance: Callable[[int], object],
    cap: float | None = None,
) -> list[LowRankFit]:
    """Fit on the final residuals `fitting`, and score on `scoring`. Each is [decisions, width].

    `passages` holds the passage of each scoring decision, and `cap` is the model's soft-cap on its logits.
    """
    ranks = _ranks_to_try(centred.full_rank)
    if not ranks:
        return []
    data_aware_factors = centred.data_aware_factors(ranks[-1], fitting)
    svd_factors = centred.svd_factors(ranks[-1])
    mean_final = fitting.mean(0, dtype=np.float64)  # [width]
    mean_logits = centred.logits(mean_final)  # [vocabulary]
    zero = np.zeros_like(mean_final)
    zero_logits = np.zeros_like(mean_logits)

    def score(part: slice) -> dict[str, Scores]:
        finals = scoring[part]
        scorer = Scorer(centred, finals, cap)
        by_method = {
            "data_aware": scorer.score(data_aware_factors, ranks, zero, zero_logits),
            "svd": scorer.score(svd_factors, ranks, zero, zero_logits),
            "svd_with_mean": scorer.score(svd_factors, ranks, mean_final, mean_logits),
        }
        advance(len(finals))
        return by_method

    parts = list(Backend().map(score, row_slices(len(scoring), ROWS_AT_ONCE)))
    data_aware = _joined([part["data_aware"] for part in parts])
    svd = _joined([part["svd"] for part in parts])
    svd_with_mean = _joined([part["svd_with_mean"] for part in parts])

    bootstrap = Bootstrap(passages)
    return [
        LowRankFit(
            rank=rank,
            data_aware=estimate_fidelity(bootstrap, data_aware.same_token[row], data_aware.kl[row]),
            svd=estimate_fidelity(bootstrap, svd.same_token[row], svd.kl[row]),
            svd_with_mean=estimate_fidelity(bootstrap, svd_with_mean.same_token[row], svd_with_mean.kl[row]),
            kl_over_svd=bootstrap.mean(data_aware.kl[row] - svd.kl[row]),
        )
        for row, rank in enumerate(ranks)
    ]


def _ranks_to_try(full_rank: int) -> list[int]:
    powers_of_two = [2**power for power in range(full_rank.bit_length())]
    return [rank for rank in powers_of_two if full_rank / GREATEST_COMPRESSION <= rank < full_rank]


def _joined(parts: list[Scores]) -> Scores:
    return Scores(
        same_token=np.concatenate([part.same_token for part in parts], axis=1),
        kl=np.concatenate([part.kl for part in parts], axis=1),
    )

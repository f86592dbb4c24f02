"""Low-rank unembeddings, fitted with and without the residuals' moments, and scored on held-out decisions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Backend, row_slices
from maslov.core.intervals import Bootstrap, Estimate
from maslov.theory.tropical.hard_heads import Fidelity

METHODS = ("data_aware", "svd", "svd_with_mean")
ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class LowRankFit:
    rank: int
    data_aware: Fidelity  # the rows projected on the top left singular vectors of U Sigma^(1/2)
    svd: Fidelity
    svd_with_mean: Fidelity  # a control: SVD, plus the mean residual's exact logits as a bias
    kl_over_svd: Estimate  # the data-aware fit's KL less SVD's, paired


def low_rank_fits(
    rows: np.ndarray,
    moments: tuple[np.ndarray, np.ndarray],
    fitting: np.ndarray,
    scoring: np.ndarray,
    passages: np.ndarray,
    advance: Callable[[int], object],
    cap: float | None = None,
) -> list[LowRankFit]:
    """`moments` are the rows' mean and centred moments. `fitting` and `scoring` are final residuals.
    `cap` is the logits' soft-cap, before which the mean row's exact logit is added back."""
    mean_row, gram = moments
    squares, axes = np.linalg.eigh(gram)
    kept = squares > 1e-12 * squares[-1]
    lengths, axes = np.sqrt(squares[kept][::-1]), axes[:, kept][:, ::-1]
    ranks = [rank for rank in (2**power for power in range(20)) if len(lengths) / 128 <= rank < len(lengths)]
    # The centred rows are orthonormal columns times `scaled.T`, so a fit is a rotation among those columns.
    scaled = axes * lengths
    coordinates = fitting @ scaled
    turns = [np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1], np.eye(len(lengths))]
    centred, used = rows - mean_row.astype(np.float32), max(ranks, default=0)
    aware, plain = (
        (scaled @ turn[:, :used], np.ascontiguousarray((centred @ (axes / lengths @ turn[:, :used]).astype("f")).T))
        for turn in turns
    )
    mean = fitting.mean(0, dtype=np.float64)

    def score(part: slice) -> np.ndarray:
        """[2, methods, ranks, decisions]: whether the token is kept, and the KL."""
        finals = scoring[part]
        common = finals @ mean_row.astype(np.float32)[:, None]

        def for_softmax(logits: np.ndarray) -> np.ndarray:
            logits = logits if cap is None else cap * np.tanh((logits + common) / cap)
            return logits - logits.max(1, keepdims=True)

        true = finals @ centred.T
        tokens, true = true.argmax(1), for_softmax(true)
        probs = np.exp(true)
        totals = probs.sum(1)
        probs /= totals[:, None]
        entropies = np.log(totals) - np.vecdot(probs, true)

        def scores(into: np.ndarray, out: np.ndarray, shift: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            logits = np.tile(centred @ shift.astype(np.float32), (len(finals), 1))
            reduced = ((finals - shift) @ into).astype(np.float32)
            for done, rank in zip([0, *ranks], ranks):
                logits += reduced[:, done:rank] @ out[done:rank]
                shifted = for_softmax(logits)
                kl = np.log([np.exp(row).sum() for row in shifted]) - np.vecdot(probs, shifted) - entropies
                yield logits.argmax(1) == tokens, kl.clip(min=0)

        found = [list(scores(*fit, shift)) for fit, shift in ((aware, 0 * mean), (plain, 0 * mean), (plain, mean))]
        advance(len(finals))
        return np.array(found).transpose(2, 0, 1, 3)

    if not ranks:
        return []
    same, kl = np.concatenate(list(Backend().map(score, row_slices(len(scoring), ROWS_AT_ONCE))), 3)
    bootstrap = Bootstrap(passages)
    return [
        LowRankFit(
            rank=rank,
            kl_over_svd=bootstrap.mean(kl[0, i] - kl[1, i]),
            **{
                method: Fidelity(bootstrap.share(same[m, i]), bootstrap.mean(kl[m, i], least=0.0))
                for m, method in enumerate(METHODS)
            },
        )
        for i, rank in enumerate(ranks)
    ]

"""Three measures of how computed a decision is: participation, tropical rank and treewidth. Are they one wall?"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from maslov.algebra import Contest, RankBounds, rank_bounds, support_number, treewidth_bounds
from maslov.core.backend import Backend
from maslov.core.intervals import Bootstrap, Estimate
from maslov.model.model import Model
from maslov.theory.tropical.sample import GeometrySample

EPSILONS = (0.25, 1.0, 4.0)  # in logits
TAUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
SIGMA_SECONDS = 1.0


@dataclass(frozen=True)
class Treewidth:
    """Medians over graphs, of the degeneracy and of the min-fill width."""

    lower: float
    upper: float


@dataclass(frozen=True)
class TreewidthRow:
    tau: float
    graphs: int
    candidates: Treewidth | None  # of decisions' top tokens
    random: Treewidth


@dataclass(frozen=True)
class RouteComplexity:
    n: int
    pr: float  # a median
    sigma: float  # a median of the smallest deciding sets of blocks found
    treewidth: Treewidth
    ranks: list[RankBounds]


def centred_logits(model: Model, finals: np.ndarray) -> np.ndarray:
    """[decisions, vocabulary]. A row's mean decides nothing, and would only cost the linear fit a rank."""
    logits = finals @ model.host_unembedding.T
    logits -= logits.mean(1, keepdims=True)
    return logits


def _cosines(model: Model, tokens: np.ndarray) -> np.ndarray:
    rows = model.host_unembedding[tokens] - model.backend.get(model.unembedding.mean)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-30)
    return np.triu(rows @ rows.T, 1)


def _treewidths(cosines: np.ndarray, tau: float) -> tuple[int, int]:
    joined = np.triu(cosines > tau, 1)
    return treewidth_bounds(joined | joined.T)


def _median(bounds: np.ndarray | list[tuple[int, int]]) -> Treewidth:
    return Treewidth(*np.median(bounds, 0).tolist())


def treewidth_sweep(
    model: Model, logits: np.ndarray, top: int, rng: np.random.Generator, advance: Callable[[int], object]
) -> list[TreewidthRow]:
    """Two of a decision's `top` tokens are joined when their centred cosine exceeds tau."""
    own = list(Backend().top(logits, top)) if len(logits) else []
    drawn = [rng.permutation(model.spec.vocabulary)[:top] for _ in range(max(1, len(own)))]
    bounds = []
    for tokens in own + drawn:
        cosines = _cosines(model, tokens)
        bounds.append([_treewidths(cosines, tau) for tau in TAUS])
        advance(1)
    return [
        TreewidthRow(tau, len(drawn), _median(found[: len(own)]) if own else None, _median(found[len(own) :]))
        for tau, found in zip(TAUS, np.array(bounds).swapaxes(0, 1))
    ]


def walls(
    model: Model,
    sample: GeometrySample,
    chosen: dict[str, list[int]],
    top: int,
    tau: float,
    advance: Callable[[int], object],
) -> tuple[dict[str, RouteComplexity], dict[str, Estimate]]:
    """For the `chosen` decisions of each route; and over all of them, Spearman's correlations."""
    from scipy.stats import rankdata

    found, rows, every = {}, [], [decision for decisions in chosen.values() for decision in decisions]
    for route, decisions in chosen.items():
        logits, measures = centred_logits(model, sample.finals[decisions]), []
        for decision, tokens in zip(decisions, Backend().top(logits, top)):
            blocks = sample.blocks[decision]
            sigma = support_number(Contest.of_table(blocks @ model.host_unembedding.T, int(tokens[0])), SIGMA_SECONDS)
            widths = _treewidths(_cosines(model, tokens), tau)
            measures.append((sample.columns["pr"][decision], sigma.upper or len(blocks), *widths))
            advance(1)
        pr, size, lower, upper = np.median(measures, 0).tolist()
        found[route] = RouteComplexity(len(decisions), pr, size, Treewidth(lower, upper), rank_bounds(logits, EPSILONS))
        rows += measures
    ranked = dict(zip(("pr", "sigma", "treewidth"), rankdata(rows, axis=0).T[[0, 1, 3]]))
    bootstrap = Bootstrap(sample.columns["passage"][every])
    return found, {f"{a}_{b}": bootstrap.correlation(ranked[a], ranked[b]) for a, b in combinations(ranked, 2)}

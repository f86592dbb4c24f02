"""Graphs of tokens, and their treewidth. Two tokens are joined when the cosine of their centred rows exceeds tau."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from maslov.algebra import treewidth_bounds
from maslov.core.backend import Backend
from maslov.model.model import Model

TAUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
SHORTEST_ROW = 1e-30  # so that a row which equals the mean has cosines of 0


@dataclass(frozen=True)
class Treewidth:
    """Bounds on a graph's treewidth. Over several graphs, each is a median.

    Attributes:
        lower: The degeneracy.
        upper: The width of a min-fill elimination.
    """

    lower: float
    upper: float


@dataclass(frozen=True)
class TreewidthRow:
    """The treewidth of token graphs at one threshold.

    Attributes:
        tau: Two tokens are joined when the cosine of their centred rows exceeds this.
        graphs: How many graphs each median is over.
        candidates: For the graphs of decisions' top tokens. None where there are no decisions.
        random: For graphs of as many random tokens.
    """

    tau: float
    graphs: int
    candidates: Treewidth | None
    random: Treewidth


class TokenGraph:
    """Some tokens, [tokens], with the cosine of each pair. It is a graph once a threshold is chosen."""

    def __init__(self, model: Model, tokens: np.ndarray) -> None:
        backend = model.backend
        rows = backend.get(model.unembedding.directions(backend.put(tokens), centred=True))  # [tokens, width]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=SHORTEST_ROW)
        self._cosines = rows @ rows.T  # [tokens, tokens]

    def treewidth(self, tau: float) -> Treewidth:
        joined = np.triu(self._cosines > tau, 1)  # one triangle, so that rounding cannot join a pair one way only
        lower, upper = treewidth_bounds(joined | joined.T)
        return Treewidth(lower, upper)


def median_treewidth(treewidths: Sequence[Treewidth]) -> Treewidth:
    return Treewidth(
        lower=float(np.median([treewidth.lower for treewidth in treewidths])),
        upper=float(np.median([treewidth.upper for treewidth in treewidths])),
    )


def treewidth_sweep(
    model: Model, logits: np.ndarray, top: int, rng: np.random.Generator, advance: Callable[[int], object]
) -> list[TreewidthRow]:
    """At each of TAUS, the graphs of decisions' `top` tokens against random ones.

    `logits` is [decisions, vocabulary]. With no decisions, there is still one random graph.
    """
    top_tokens = list(Backend().top(logits, top)) if len(logits) else []
    graph_count = max(1, len(top_tokens))
    random_tokens = [rng.permutation(model.spec.vocabulary)[:top] for _ in range(graph_count)]
    candidates = _treewidths_by_tau(model, top_tokens, advance)
    random = _treewidths_by_tau(model, random_tokens, advance)
    return [
        TreewidthRow(
            tau=tau,
            graphs=graph_count,
            candidates=median_treewidth(candidates[tau]) if top_tokens else None,
            random=median_treewidth(random[tau]),
        )
        for tau in TAUS
    ]


def _treewidths_by_tau(
    model: Model, token_sets: Sequence[np.ndarray], advance: Callable[[int], object]
) -> dict[float, list[Treewidth]]:
    treewidths: dict[float, list[Treewidth]] = {tau: [] for tau in TAUS}
    for tokens in token_sets:
        graph = TokenGraph(model, tokens)
        for tau in TAUS:
            treewidths[tau].append(graph.treewidth(tau))
        advance(1)
    return treewidths

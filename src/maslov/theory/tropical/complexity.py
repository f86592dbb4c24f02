"""Three measures of how computed a decision is: participation, tropical rank and treewidth.

Each may be a *wall* between the decisions that are retrieved and those that are composed. Comparing them by route, and
with each other, shows whether they are one wall or three.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from maslov.algebra import Contest, RankBounds, rank_bounds, support_number
from maslov.core.backend import Backend
from maslov.core.errors import argument
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.theory.tropical.sample import DrawnDecision, GeometrySample
from maslov.theory.tropical.token_graphs import TokenGraph, Treewidth, median_treewidth

RANK_TOLERANCES = (0.25, 1.0, 4.0)  # the epsilons of the rank bounds, in logits
SIGMA_SECONDS = 1.0  # for the search at each decision
FEWEST_PER_ROUTE = 8


@dataclass(frozen=True)
class RouteComplexity:
    """The measures over a random few of one route's decisions.

    Attributes:
        n: How many decisions were measured. It is the same for every route, so that their ranks can be compared.
        pr: The median participation ratio.
        sigma: The median size of the smallest set of blocks that was found to decide the token.
        treewidth: The median treewidth of the graph of a decision's top tokens.
        ranks: Bounds on the tropical rank of these decisions' logits, at each of a few tolerances.
    """

    n: int
    pr: float
    sigma: float
    treewidth: Treewidth
    ranks: list[RankBounds]


@dataclass(frozen=True)
class DecisionComplexity:
    passage: int
    pr: float
    sigma: int
    treewidth: Treewidth


@dataclass(frozen=True)
class RouteComparison:
    by_route: dict[str, RouteComplexity] = field(default_factory=dict)
    correlations: dict[str, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on the routes that had too few decisions


def centred_logits(model: Model, finals: np.ndarray) -> np.ndarray:
    """[decisions, width] to [decisions, vocabulary]. A row's mean decides nothing, and would cost a fit one rank."""
    logits = model.host_weights.unembed.apply(finals)
    logits -= logits.mean(1, keepdims=True)
    return logits


def compare_routes(
    model: Model, sample: GeometrySample, routes: Sequence[str], top: int, tau: float, progress: bool
) -> RouteComparison:
    """Measure equally many decisions of each route that has enough. `top` and `tau` define a decision's graph."""
    drawn = {}
    notes = []
    for route in routes:
        decisions = sample.drawn.get(route, [])
        if len(decisions) >= FEWEST_PER_ROUTE:
            drawn[route] = decisions
        else:
            notes.append(
                f"Only {len(decisions)} decisions are {route}, and comparing that route needs {FEWEST_PER_ROUTE}; "
                f"give more text or a larger {argument('sample')}."
            )
    if not drawn:
        return RouteComparison(notes=notes)

    per_route = min(len(decisions) for decisions in drawn.values())
    by_route = {}
    all_measures = []
    with progress_bar("Measures by route", per_route * len(drawn), "decisions", progress) as bar:
        for route, decisions in drawn.items():
            by_route[route], measures = _measure_route(model, sample, decisions[:per_route], top, tau, bar.update)
            all_measures.extend(measures)
    return RouteComparison(by_route=by_route, correlations=_rank_correlations(all_measures), notes=notes)


def _measure_route(
    model: Model,
    sample: GeometrySample,
    decisions: Sequence[DrawnDecision],
    top: int,
    tau: float,
    advance: Callable[[int], object],
) -> tuple[RouteComplexity, list[DecisionComplexity]]:
    """The route's summary, and the measures of each of its decisions."""
    numbers = [decision.number for decision in decisions]
    logits = centred_logits(model, sample.finals[numbers])  # [decisions, vocabulary]
    top_tokens = Backend().top(logits, top)  # [decisions, top], the model's own first

    measures = []
    for decision, tokens in zip(decisions, top_tokens):
        measure = DecisionComplexity(
            passage=int(sample.columns["passage"][decision.number]),
            pr=float(sample.columns["pr"][decision.number]),
            sigma=_smallest_deciding_set(model, decision.writes, int(tokens[0])),
            treewidth=TokenGraph(model, tokens).treewidth(tau),
        )
        measures.append(measure)
        advance(1)

    summary = RouteComplexity(
        n=len(decisions),
        pr=float(np.median([measure.pr for measure in measures])),
        sigma=float(np.median([measure.sigma for measure in measures])),
        treewidth=median_treewidth([measure.treewidth for measure in measures]),
        ranks=rank_bounds(logits, RANK_TOLERANCES),
    )
    return summary, measures


def _smallest_deciding_set(model: Model, writes: np.ndarray, token: int) -> int:
    """The fewest of `writes`, [blocks, width], that were found to choose `token`. If none were, all of them."""
    contributions = model.host_weights.unembed.apply(writes)  # [blocks, vocabulary]
    support = support_number(Contest.of_table(contributions, token), SIGMA_SECONDS)
    return support.upper or len(writes)


def _rank_correlations(measures: Sequence[DecisionComplexity]) -> dict[str, Estimate]:
    """Spearman's correlation of each pair of measures, under a name such as "pr_sigma"."""
    from scipy.stats import rankdata

    ranks = {
        "pr": rankdata([measure.pr for measure in measures]),
        "sigma": rankdata([measure.sigma for measure in measures]),
        "treewidth": rankdata([measure.treewidth.upper for measure in measures]),
    }
    bootstrap = Bootstrap(np.array([measure.passage for measure in measures]))
    correlations = {}
    for first, second in combinations(ranks, 2):
        correlations[f"{first}_{second}"] = bootstrap.correlation(ranks[first], ranks[second])
    return correlations

"""What a report shows beside its tables: distributions by route, near misses, and examples in their context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.reports.sample import Sample

MEASURES = ("margin", "facet_distance")
CIRCUIT_MEASURES = ("pr", "mu")
BINS = 24
LAST_EDGE_QUANTILE = 0.99  # so that a few outliers do not squeeze the rest into one bin
NEAR_MISSES_SHOWN = 10  # for each route
TOKEN_ID_BITS = 32
EXAMPLE_QUANTILES = (0.25, 0.5, 0.75, 0.95)  # of the route's margins
CONTEXT_TOKENS_SHOWN = 24

Edges = dict[str, np.ndarray]  # by measure, [bins + 1]


@dataclass(frozen=True)
class Distribution:
    """A histogram of one measure, for each route.

    Attributes:
        edges: The edges of the bins, one more than there are bins. The last bin also holds all that lies above it.
        shares: For each route that occurs, the share of its decisions in each bin. With no store, the key is "all".
    """

    edges: list[float]
    shares: dict[str, list[float]]


@dataclass(frozen=True)
class NearMiss:
    """A pair of tokens: the model picked the one, and the store's prediction lay just across the nearest facet.

    Attributes:
        token_id: The model's token.
        token: Its text.
        store_token_id: The store's prediction.
        store_token: Its text.
        count: How many decisions have this pair.
    """

    token_id: int
    token: str
    store_token_id: int
    store_token: str
    count: int


@dataclass(frozen=True)
class Example:
    """One decision of a survey, in its context.

    Attributes:
        route: "retrieved", "selected" or "composed".
        document: The number of its document in the survey.
        position: The index, in that document, of the context's last token.
        context: The end of the text that the model saw.
        token: The model's token.
        store_token: The store's prediction.
        margin: How far the token's logit leads the runner-up's.
    """

    route: str
    document: int
    position: int
    context: str
    token: str
    store_token: str
    margin: float


def shared_edges(samples: Sequence[Sample]) -> Edges:
    """One set of bins for all of a report's surveys, so that their histograms can be read side by side."""
    edges: Edges = {}
    for sample in samples:
        for measure in _measures_of(sample):
            own = _bin_edges(measure, sample[measure])
            if measure not in edges or own[-1] > edges[measure][-1]:
                edges[measure] = own
    return edges


def distributions(sample: Sample, edges: Edges) -> dict[str, Distribution]:
    return {measure: _distribution(sample, measure, edges[measure]) for measure in _measures_of(sample)}


def _measures_of(sample: Sample) -> tuple[str, ...]:
    """Those that get a histogram. A survey with no decisions has none."""
    if not len(sample):
        return ()
    return MEASURES + CIRCUIT_MEASURES if sample.has_circuits else MEASURES


def _distribution(sample: Sample, measure: str, edges: np.ndarray) -> Distribution:
    values = sample[measure]  # [decisions]
    bin_count = len(edges) - 1
    bins = np.searchsorted(edges, values, side="right") - 1  # [decisions]
    bins = bins.clip(0, bin_count - 1)

    groups = sample.routes if sample.store else sample.groups
    shares = {}
    for group, where in groups.items():
        if where.any():
            counts = np.bincount(bins[where], minlength=bin_count)
            shares[group] = (counts / where.sum()).tolist()
    return Distribution(edges.tolist(), shares)


def _bin_edges(measure: str, values: np.ndarray) -> np.ndarray:
    if measure == "mu":  # a count, so each bin is centred on a whole number
        return np.arange(values.max() + 2) - 0.5
    last_edge = np.quantile(values, LAST_EDGE_QUANTILE)
    if last_edge == 0:
        last_edge = 1
    return np.linspace(0, last_edge, BINS + 1)


def near_misses(sample: Sample) -> dict[str, list[NearMiss]]:
    """For each route, the commonest pairs in which the nearest facet is the store's prediction.

    A retrieved token is the store's prediction itself, so that route is left out.
    """
    if not sample.store:
        return {}
    near = sample["facet_id"] == sample["store_token_id"]
    return {route: _commonest_pairs(sample, near & sample.routes[route]) for route in ("selected", "composed")}


def _commonest_pairs(sample: Sample, where: np.ndarray) -> list[NearMiss]:
    # Each pair is packed into one integer, since NumPy counts integers much faster than rows.
    packed = (sample["token_id"][where] << TOKEN_ID_BITS) | sample["store_token_id"][where]
    pairs, counts = np.unique(packed, return_counts=True)  # each [distinct pairs]

    tokenizer = sample.survey.folder.tokenizer
    commonest = []
    for index in np.argsort(-counts, kind="stable")[:NEAR_MISSES_SHOWN]:
        token_id, store_token_id = divmod(int(pairs[index]), 1 << TOKEN_ID_BITS)
        near_miss = NearMiss(
            token_id=token_id,
            token=tokenizer.label(token_id),
            store_token_id=store_token_id,
            store_token=tokenizer.label(store_token_id),
            count=int(counts[index]),
        )
        commonest.append(near_miss)
    return commonest


def examples(sample: Sample) -> list[Example]:
    """A few decisions of each route, from close calls to clear ones."""
    found = []
    for route, where in sample.routes.items():
        found += [_example(sample, route, row) for row in _rows_across_margins(sample, where)]
    return found


def _rows_across_margins(sample: Sample, where: np.ndarray) -> list[int]:
    """Of the decisions in the mask `where`, those whose margins stand at EXAMPLE_QUANTILES."""
    rows = np.flatnonzero(where)
    if not len(rows):
        return []
    ranks = sorted({int(quantile * len(rows)) for quantile in EXAMPLE_QUANTILES})
    by_margin = np.argpartition(sample["margin"][rows], ranks)  # sorted at those ranks alone
    return rows[by_margin[ranks]].tolist()


def _example(sample: Sample, route: str, row: int) -> Example:
    tokenizer = sample.survey.folder.tokenizer
    document = int(sample["document"][row])
    position = int(sample["position"][row])
    context_ids = sample.survey.context_ids(document, position)
    return Example(
        route=route,
        document=document,
        position=position,
        context=tokenizer.decode(context_ids[-CONTEXT_TOKENS_SHOWN:]),
        token=tokenizer.label(int(sample["token_id"][row])),
        store_token=tokenizer.label(int(sample["store_token_id"][row])),
        margin=sample["margin"][row],
    )

"""What a report's page shows beside the tables: distributions by route, and examples in their context."""

from dataclasses import dataclass

import numpy as np

from maslov.reports.sample import Sample

BINS = 24
MEASURES = ("margin", "facet_distance", "pr", "mu")
EXAMPLE_QUANTILES = (0.25, 0.5, 0.75, 0.95)  # of the route's margins
CONTEXT_SHOWN = 24  # tokens


@dataclass(frozen=True)
class Distribution:
    edges: list[float]  # the last bin also holds all that lies above it
    shares: dict[str, list[float]]  # for each route that occurs, of its decisions


@dataclass(frozen=True)
class Example:
    route: str
    document: int
    position: int
    context: str
    token: str
    store_token: str
    margin: float


def distributions(sample: Sample) -> dict[str, Distribution]:
    def of(name: str) -> Distribution:
        values = sample[name]
        whole = np.arange(values.max() + 2) - 0.5 if name == "mu" else None
        edges = np.linspace(0, np.quantile(values, 0.99) or 1, BINS + 1) if whole is None else whole
        bins = (np.searchsorted(edges, values, "right") - 1).clip(0, len(edges) - 2)
        groups = {group: where for group, where in (sample.routes or sample.groups).items() if where.any()}
        shares = {
            group: np.bincount(bins[where], None, len(edges) - 1) / where.sum() for group, where in groups.items()
        }
        return Distribution(edges.tolist(), {group: counts.tolist() for group, counts in shares.items()})

    return {name: of(name) for name in MEASURES if len(sample)}


def examples(sample: Sample) -> list[Example]:
    tokenizer, found = sample.survey.folder.tokenizer, []
    for route, where in sample.routes.items():
        rows = np.flatnonzero(where)
        places = sorted({int(share * len(rows)) for share in EXAMPLE_QUANTILES if len(rows)})
        for row in rows[np.argpartition(sample["margin"][rows], places)[places]] if places else ():
            document, position = int(sample["document"][row]), int(sample["position"][row])
            context = tokenizer.decode(sample.survey.context_ids(document, position)[-CONTEXT_SHOWN:])
            tokens = (tokenizer.label(int(sample[name][row])) for name in ("token_id", "store_token_id"))
            found.append(Example(route, document, position, context, next(tokens), next(tokens), sample["margin"][row]))
    return found

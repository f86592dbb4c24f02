"""Sections 4.2, 4.3 and 4.5: how a decision is carried, and how near it is to another."""

from dataclasses import dataclass

import numpy as np

from maslov.reports.sample import MATCHING_BINS, Sample
from maslov.reports.table import Cells, ReportTable

PAIRS = 10


def _means(sample: Sample, *columns: str) -> dict[str, Cells]:
    return {
        group: {column: sample.bootstrap.mean(sample[column], where, least=0.0) for column in columns}
        for group, where in sample.groups.items()
    }


def participation(sample: Sample) -> ReportTable:
    note = (
        "Mean participation ratio: the effective number of circuits in the token's logit. Under the paper "
        "convention only a shortlist is scored, so the sum looks tens of times narrower."
    )
    return ReportTable("How wide is the sum?", note, _means(sample, "pr", "pr_signed"))


def separation(sample: Sample) -> ReportTable:
    rows = _means(sample, "margin", "facet_distance", "mu")
    for group, where in sample.groups.items():
        rows[group]["emergent"] = sample.bootstrap.share(sample["mu"] == 0, where)
    note = "Means. mu counts the 12 top circuits that would pick the token alone; emergent is the share with none."
    return ReportTable("Margin and multiplicity", note, rows, ("emergent",))


def correlation(sample: Sample) -> ReportTable:
    rows = {
        group: {
            name: sample.bootstrap.correlation(sample[name], sample["mu"], where)
            for name in ("margin", "facet_distance")
        }
        for group, where in sample.groups.items()
    }
    return ReportTable("Correlation with mu", "Pearson's r, decision by decision.", rows)


def matched_gap(sample: Sample) -> ReportTable:
    bootstrap, composed, supported = sample.bootstrap, sample.routes["composed"], sample["mu"] >= 1

    def cells(where: np.ndarray) -> Cells:
        return {
            "covered": bootstrap.share(supported, where & ~composed),
            "composed": bootstrap.share(supported, where & composed),
            "gap": bootstrap.gap(supported, where & ~composed, where & composed),
        }

    rows = {f"{name} margin": cells(where) for name, where in sample.terciles("margin").items()}
    rows["all"] = cells(sample.groups["all"])
    bins = sample.quantiles(sample["margin"], MATCHING_BINS, composed)
    rows["matched"] = {"gap": bootstrap.gap(supported, ~composed, composed, bins)}
    note = (
        "The share with mu of 1 or more, by tercile of margin. Matched compares like with like within each tenth "
        "of the composed decisions' margins."
    )
    return ReportTable.of_shares("Does the gap in mu survive matching on margin?", note, rows)


def nearest_facet(sample: Sample) -> ReportTable:
    tests = {"is_runner_up": "runner_up_id"} | ({"is_store_prediction": "store_token_id"} if sample.store else {})
    rows = {
        group: {
            name: sample.bootstrap.share(sample["facet_id"] == sample[column], where) for name, column in tests.items()
        }
        for group, where in sample.groups.items()
    }
    note = "Whose cell lies across the nearest facet. For a near miss of the rule, it is the store's."
    return ReportTable.of_shares("The nearest facet", note, rows)


@dataclass(frozen=True)
class NearMiss:
    token_id: int
    token: str
    store_token_id: int
    store_token: str
    count: int


def near_misses(sample: Sample) -> dict[str, list[NearMiss]]:
    """For each route but retrieved, the commonest pairs in which the nearest facet is the store's prediction."""
    label, found = sample.survey.folder.tokenizer.label, {}
    for route, where in list(sample.routes.items())[1:]:
        near = where & (sample["facet_id"] == sample["store_token_id"])
        pairs, counts = np.unique(sample["token_id"][near] << 32 | sample["store_token_id"][near], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:PAIRS]
        ids = [
            (*divmod(pair, 1 << 32), count)
            for pair, count in zip(pairs[commonest].tolist(), counts[commonest].tolist())
        ]
        found[route] = [NearMiss(token, label(token), other, label(other), count) for token, other, count in ids]
    return found


def blocks(sample: Sample) -> ReportTable:
    rows = _means(sample, "reconstruction_error", "block_pr", "blocks_to_flip")
    note = (
        "Means: how far the blocks' attributions sum from the logit, the effective number of blocks behind the margin, "
        "and how many must be taken out of the sum to flip the token (static, and where any number does)."
    )
    return ReportTable("Blocks", note, rows)

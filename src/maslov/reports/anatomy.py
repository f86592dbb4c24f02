"""Sections 4.2, 4.3 and 4.5: how a decision is carried, and how near it is to another."""

import numpy as np

from maslov.reports.by_route import means_by_route, shares_by_route
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable


def participation(sample: Sample) -> ReportTable:
    rows = means_by_route(sample, "pr", "pr_signed")
    note = (
        "Mean participation ratio: the effective number of circuits in the token's logit. Under the paper "
        "convention only a shortlist is scored, so the sum looks tens of times narrower."
    )
    return ReportTable("How wide is the sum?", note, rows)


def separation(sample: Sample) -> ReportTable:
    if not sample.has_circuits:
        return ReportTable("Margin", "Means.", means_by_route(sample, "margin", "facet_distance"))
    rows = means_by_route(sample, "margin", "facet_distance", "mu")
    emergent = sample["mu"] == 0
    for group, where in sample.groups.items():
        rows[group]["emergent"] = sample.bootstrap.share(emergent, where)
    note = "Means. mu counts the 12 top circuits that would pick the token alone; emergent is the share with none."
    return ReportTable("Margin and multiplicity", note, rows, shares=("emergent",))


def correlation(sample: Sample) -> ReportTable:
    rows = {}
    for group, where in sample.groups.items():
        rows[group] = {
            "margin": sample.bootstrap.correlation(sample["margin"], sample["mu"], where),
            "facet_distance": sample.bootstrap.correlation(sample["facet_distance"], sample["mu"], where),
        }
    return ReportTable("Correlation with mu", "Pearson's r, decision by decision.", rows)


def matched_gap(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    composed = sample.routes["composed"]
    covered = ~composed
    supported = sample["mu"] >= 1

    def cells(where: np.ndarray) -> Cells:
        return {
            "covered": bootstrap.share(supported, where & covered),
            "composed": bootstrap.share(supported, where & composed),
            "gap": bootstrap.gap(supported, where & covered, where & composed),
        }

    rows = {f"{tercile} margin": cells(where) for tercile, where in sample.terciles("margin").items()}
    rows["all"] = cells(sample.groups["all"])
    rows["matched"] = {"gap": bootstrap.gap(supported, covered, composed, sample.margin_strata(among=composed))}
    note = (
        "The share with mu of 1 or more, by tercile of margin. Matched compares like with like within each tenth "
        "of the composed decisions' margins."
    )
    return ReportTable.of_shares("Does the gap in mu survive matching on margin?", note, rows)


def nearest_facet(sample: Sample) -> ReportTable:
    flags = {"is_runner_up": sample["facet_id"] == sample["runner_up_id"]}
    if sample.store:
        flags["is_store_prediction"] = sample["facet_id"] == sample["store_token_id"]
    rows = shares_by_route(sample, flags)
    note = "Whose cell lies across the nearest facet. For a near miss of the rule, it is the store's."
    return ReportTable.of_shares("The nearest facet", note, rows)


def blocks(sample: Sample) -> ReportTable:
    rows = means_by_route(sample, "reconstruction_error", "block_pr", "blocks_to_flip")
    note = (
        "Means: how far the blocks' attributions sum from the logit, the effective number of blocks behind the margin, "
        "and how many must be taken out of the sum to flip the token (static, and where any number does)."
    )
    return ReportTable("Blocks", note, rows)

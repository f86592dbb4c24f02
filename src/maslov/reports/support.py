"""Open problem O2: how few sources decide a token, and whether that follows the participation ratio."""

import numpy as np

from maslov.core.intervals import Estimate
from maslov.reports.by_route import means_by_route, shares_by_route
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable

REDUCIBILITY = ("reducible", "irreducible", "undecided")


def numbers(sample: Sample) -> ReportTable:
    rows = means_by_route(sample, "sigma_low", "sigma", "robust_sigma_low", "robust_sigma", "flip_number")
    note = (
        "Means, all static. sigma is the fewest sources whose sum alone picks the token, and robust_sigma the fewest "
        "that keep it whatever is taken from the others. Each is an upper bound, and _low the lower; they differ where "
        "the time limit came first."
    )
    return ReportTable("Support numbers", note, rows)


def against_participation(sample: Sample) -> ReportTable:
    bounds_meet = sample["sigma"] == sample["sigma_low"]
    rows = {}
    for group, where in sample.groups.items():
        rows[group] = {
            "pr": sample.bootstrap.mean(sample["pr"], where, least=0.0),
            "sigma_with_pr": _correlation_with_pr(sample, "sigma", where),
            "robust_sigma_with_pr": _correlation_with_pr(sample, "robust_sigma", where),
            "sigma_exact": sample.bootstrap.share(bounds_meet, where),
        }
    note = "The mean PR, and Pearson's r between it and each support number's upper bound."
    return ReportTable("Does sigma follow PR?", note, rows, shares=("sigma_exact",))


def _correlation_with_pr(sample: Sample, column: str, where: np.ndarray) -> Estimate:
    known = ~np.isnan(sample[column])
    return sample.bootstrap.correlation(sample[column], sample["pr"], where & known)


def controls(sample: Sample) -> ReportTable:
    def cells(column: str) -> Cells:
        sigma = sample[column]  # NaN where no set of sources was found
        return {
            "elected": sample.bootstrap.share(~np.isnan(sigma)),
            "sigma": sample.bootstrap.mean(sigma, least=0.0),
        }

    rows = {
        "the token": cells("sigma"),
        "the runner-up": cells("runner_up_sigma"),
        "a random token": cells("random_sigma"),
    }
    note = (
        "How often some set of sources was found to elect each token, and its mean size. Where other tokens are as "
        "easily elected, a small sigma is cherry-picking."
    )
    return ReportTable("Controls for sigma", note, rows, shares=("elected",))


def reducibility(sample: Sample) -> ReportTable:
    flags = {verdict: sample["reducibility"] == verdict for verdict in REDUCIBILITY}
    rows = shares_by_route(sample, flags)
    return ReportTable.of_shares("Reducibility", "Whether fewer than all the sources decide the token.", rows)

"""Open problem O2: how few sources decide a token, and whether that follows the participation ratio."""

import numpy as np

from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable


def numbers(sample: Sample) -> ReportTable:
    columns = ("sigma_low", "sigma", "robust_sigma_low", "robust_sigma", "flip_number")
    rows = {
        group: {name: sample.bootstrap.mean(sample[name], where, least=0.0) for name in columns}
        for group, where in sample.groups.items()
    }
    note = (
        "Means, all static. sigma is the fewest sources whose sum alone picks the token, and robust_sigma the fewest "
        "that keep it whatever is taken from the others. Each is an upper bound, and _low the lower; they differ where "
        "the time limit came first."
    )
    return ReportTable("Support numbers", note, rows)


def against_participation(sample: Sample) -> ReportTable:
    bootstrap, pr = sample.bootstrap, sample["pr"]
    rows = {
        group: {"pr": bootstrap.mean(pr, where, least=0.0)}
        | {
            f"{name}_with_pr": bootstrap.correlation(sample[name], pr, where & ~np.isnan(sample[name]))
            for name in ("sigma", "robust_sigma")
        }
        | {"sigma_exact": bootstrap.share(sample["sigma"] == sample["sigma_low"], where)}
        for group, where in sample.groups.items()
    }
    note = "The mean PR, and Pearson's r between it and each support number's upper bound."
    return ReportTable("Does sigma follow PR?", note, rows, ("sigma_exact",))


def controls(sample: Sample) -> ReportTable:
    bootstrap, rows = sample.bootstrap, {}
    for name, column in (
        ("the token", "sigma"),
        ("the runner-up", "runner_up_sigma"),
        ("a random token", "random_sigma"),
    ):
        found = ~np.isnan(sample[column])
        rows[name] = {"elected": bootstrap.share(found), "sigma": bootstrap.mean(sample[column], least=0.0)}
    note = (
        "How often some set of sources was found to elect each token, and its mean size. Where other tokens are as "
        "easily elected, a small sigma is cherry-picking."
    )
    return ReportTable("Controls for sigma", note, rows, ("elected",))


def reducibility(sample: Sample) -> ReportTable:
    verdicts = sample["reducibility"]
    rows = {
        group: {
            name: sample.bootstrap.share(verdicts == name, where) for name in ("reducible", "irreducible", "undecided")
        }
        for group, where in sample.groups.items()
    }
    return ReportTable.of_shares("Reducibility", "Whether fewer than all the sources decide the token.", rows)

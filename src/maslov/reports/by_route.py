"""The rows of the commonest kind of table: one for each route, and then one for all decisions together."""

import numpy as np

from maslov.reports.sample import Masks, Sample
from maslov.reports.table import Cells


def means_by_route(sample: Sample, *columns: str) -> dict[str, Cells]:
    """Each row has the mean of each column. The columns are never negative."""
    rows = {}
    for group, where in sample.groups.items():
        rows[group] = {column: sample.bootstrap.mean(sample[column], where, least=0.0) for column in columns}
    return rows


def shares_by_route(sample: Sample, flags: Masks, among: np.ndarray | None = None) -> dict[str, Cells]:
    """Each row has the share of each of `flags`. With the mask `among`, only those decisions are counted."""
    rows = {}
    for group, in_group in sample.groups.items():
        where = in_group if among is None else in_group & among
        rows[group] = {name: sample.bootstrap.share(flag, where) for name, flag in flags.items()}
    return rows

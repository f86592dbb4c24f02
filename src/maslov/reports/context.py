"""How much context the decisions need, and how that stands to their routes."""

import numpy as np

from maslov.readout.context_needed import LENGTHS
from maslov.reports.by_route import shares_by_route
from maslov.reports.sample import Masks, Sample
from maslov.reports.table import ReportTable

LONGEST_TRIED = max(LENGTHS)
BANDS = {"1": (1, 1), "2 to 4": (2, 4), "5 to 8": (5, 8), "9 to 32": (9, LONGEST_TRIED)}  # in tokens, both included


def need_by_route(sample: Sample) -> ReportTable:
    counted, caveat = _with_long_contexts(sample)
    rows = shares_by_route(sample, _bands(sample), among=counted)
    note = (
        "The share of decisions that the model still makes from only so many last tokens. One that needs 4 or fewer is "
        f"a short n-gram that the model holds, even where the store lacks it. {caveat}"
    )
    return ReportTable.of_shares("How many tokens of context are needed?", note, rows)


def split_by_need(sample: Sample) -> ReportTable:
    counted, caveat = _with_long_contexts(sample)
    rows = {}
    for name, in_band in _bands(sample).items():
        rows[name] = {route: sample.bootstrap.share(took, in_band & counted) for route, took in sample.routes.items()}
    note = f"The routes of the decisions that need so many tokens. {caveat}"
    return ReportTable.of_shares("The split, by context needed", note, rows)


def _bands(sample: Sample) -> Masks:
    needed = sample["context_needed"]
    bands = {name: (needed >= least) & (needed <= most) for name, (least, most) in BANDS.items()}
    return bands | {"more": np.isnan(needed)}


def _with_long_contexts(sample: Sample) -> tuple[np.ndarray, str]:
    """A mask of the decisions to count, and a sentence on which they are. A short context cannot need much."""
    is_long = sample["context_length"] > LONGEST_TRIED
    if is_long.any():
        return is_long, f"Only decisions with more than {LONGEST_TRIED} tokens of context are counted."
    return ~is_long, f"No context here has more than {LONGEST_TRIED} tokens, so none can need more."

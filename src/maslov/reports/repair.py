"""Section 4.4 (v) and open problem O3: predicted flips that later layers rescue, and what undoes a rescue.

A decision is rescued if taking its top circuit out of the final sum would flip it, and yet the rerun model keeps it.
A later block or head undoes the rescue if the token flips when both are ablated. Every array is [decisions].
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.model.source import Source
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable

NOT_NEGATIVE = (0.0, np.inf)


def rescue(sample: Sample) -> ReportTable:
    def cells(where: np.ndarray) -> Cells:
        return {
            "margin": sample.bootstrap.mean(sample["margin"], where, least=0.0),
            "rescued": sample.bootstrap.share(sample["rescued"], where),
        }

    predicted = sample.predicted_to_flip()
    quartiles = sample.quartiles("margin", among=predicted)
    rows = {f"{quartile} quarter": cells(where) for quartile, where in quartiles.items()}
    rows["all"] = cells(predicted)
    note = "Of the decisions that the static sum predicts to flip, those that the rerun model keeps, by margin."
    return ReportTable("Rescue by margin", note, rows, shares=("rescued",))


def by_blocks(sample: Sample) -> ReportTable:
    undoing_blocks = sample["undoing_blocks"]

    def cells(where: np.ndarray) -> Cells:
        return {
            "none_undoes": sample.bootstrap.share(undoing_blocks == 0, where),
            "undoing_blocks": sample.bootstrap.mean(undoing_blocks, where, least=0.0),
        }

    rows = {
        "all rescues": cells(sample["rescued"]),
        "before the last layer": cells(_later_layers(sample) > 0),
    }
    note = (
        "Each later block is ablated along with the top circuit. A top circuit in the last layer has no later "
        "block, so the second row is the real test."
    )
    return ReportTable("Rescues that no block undoes", note, rows, shares=("none_undoes",))


@dataclass(frozen=True, eq=False)
class _RescueSums:
    """Sums over the rescued decisions, each [resamples]."""

    rescues: np.ndarray
    undoing_heads: np.ndarray
    tried_heads: np.ndarray
    pr: np.ndarray

    @property
    def undo_rate(self) -> np.ndarray:
        return self.undoing_heads / self.tried_heads


def by_heads(sample: Sample) -> ReportTable:
    all_heads = sum(sample.survey.heads_by_layer)
    later_heads = _summed_over_later_layers(sample, np.array(sample.survey.heads_by_layer))

    def cells(statistic: Callable[[_RescueSums], np.ndarray]) -> Cells:
        def of_sums(*sums: np.ndarray) -> np.ndarray:
            return statistic(_RescueSums(*sums))

        columns = (sample["undoing_heads"], later_heads, sample["pr"])
        return {"value": sample.bootstrap.estimate(of_sums, *columns, where=later_heads > 0, bounds=NOT_NEGATIVE)}

    rows = {
        "undo rate": cells(lambda sums: sums.undo_rate),
        "1 / PR": cells(lambda sums: sums.rescues / sums.pr),
        # A constant, but undefined like the others in a resample that has no rescues.
        "1 / heads": cells(lambda sums: np.where(sums.rescues > 0, 1 / all_heads, np.nan)),
        "rate times PR": cells(lambda sums: sums.undo_rate * sums.pr / sums.rescues),
        "rate times heads": cells(lambda sums: sums.undo_rate * all_heads),
    }
    note = (
        "The share of later heads that undo a rescue, beside two guesses at it: 1 over the mean PR of the same "
        "decisions, which depends on the convention, and 1 over the model's heads. A product near 1 bears a guess out."
    )
    return ReportTable("How often does one head undo a rescue?", note, rows)


def clustering(sample: Sample) -> ReportTable:
    undoing_heads = np.nan_to_num(sample["undoing_heads"])
    has_pairs = undoing_heads >= 2
    pairs = undoing_heads * (undoing_heads - 1) / 2

    observed = np.zeros(len(sample))
    observed[has_pairs] = [_pairs_in_one_layer(sources) for sources in sample.values("undoing_sources", has_pairs)]

    # Of all the pairs of later heads, a known share lies in one layer. So no shuffle needs to be drawn:
    # `shuffled` is exactly the mean of `observed` over all of them.
    heads = np.array(sample.survey.heads_by_layer)  # [layers]
    later_heads = _summed_over_later_layers(sample, heads)
    all_pairs = np.maximum(1, later_heads * (later_heads - 1) / 2)
    shuffled = pairs * _summed_over_later_layers(sample, heads * (heads - 1) / 2) / all_pairs

    def ratio_of_sums(numerator: np.ndarray, denominator: np.ndarray) -> Cells:
        ratio = sample.bootstrap.estimate(
            lambda count, above, below: above / below, numerator, denominator, where=has_pairs, bounds=NOT_NEGATIVE
        )
        return {"value": ratio}

    rows = {
        "observed": ratio_of_sums(observed, pairs),
        "shuffled": ratio_of_sums(shuffled, pairs),
        "observed over shuffled": ratio_of_sums(observed, shuffled),
    }
    note = "Of the pairs of heads that undo the same rescue, the share in one layer. A ratio above 1 is clustering."
    return ReportTable("Do the undoing heads share layers?", note, rows)


def _later_layers(sample: Sample) -> np.ndarray:
    """For a rescued decision, how many layers come after its top circuit's. For the others, 0."""
    rescued = sample["rescued"]
    last_layer = sample.survey.layers - 1
    later = np.zeros(len(sample), np.int64)
    later[rescued] = [last_layer - Source.parse(name).layer for name in sample.values("top_source", rescued)]
    return later


def _summed_over_later_layers(sample: Sample, by_layer: np.ndarray) -> np.ndarray:
    """The sum of `by_layer`, [layers], over each decision's `_later_layers`."""
    over_last_layers = np.concatenate([[0], by_layer[::-1].cumsum()])  # by their count
    return over_last_layers[_later_layers(sample)]


def _pairs_in_one_layer(sources: list[str]) -> int:
    """How many pairs of the heads among `sources` share a layer."""
    parsed = [Source.parse(name) for name in sources]
    heads_by_layer = Counter(source.layer for source in parsed if source.kind == "head")
    return sum(math.comb(heads, 2) for heads in heads_by_layer.values())

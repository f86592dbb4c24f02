"""Section 4.4 (v) and open problem O3: predicted flips that later layers rescue, and what undoes a rescue."""

from collections import Counter

import numpy as np

from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable


def _layer(source: str) -> int:
    return int(source[1:].partition(".")[0])


def _later_layers(sample: Sample) -> np.ndarray:
    """After the top circuit's, for rescued decisions; 0 for the others."""
    rescued, later = sample["rescued"], np.zeros(len(sample), np.int64)
    later[rescued] = [sample.survey.layers - 1 - _layer(name) for name in sample.values("top_source", rescued)]
    return later


def rescue(sample: Sample) -> ReportTable:
    bootstrap, predicted = sample.bootstrap, sample["pivotality_1"] > sample["margin"]
    bands = {f"{name} quarter": where for name, where in sample.quartiles("margin", predicted).items()}
    rows = {
        name: {
            "margin": bootstrap.mean(sample["margin"], where, least=0.0),
            "rescued": bootstrap.share(sample["rescued"], where),
        }
        for name, where in (bands | {"all": predicted}).items()
    }
    note = "Of the decisions that the static sum predicts to flip, those that the rerun model keeps, by margin."
    return ReportTable("Rescue by margin", note, rows, ("rescued",))


def by_blocks(sample: Sample) -> ReportTable:
    bootstrap, undoing = sample.bootstrap, sample["undoing_blocks"]
    rows = {
        name: {
            "none_undoes": bootstrap.share(undoing == 0, where),
            "undoing_blocks": bootstrap.mean(undoing, where, least=0.0),
        }
        for name, where in (("all rescues", sample["rescued"]), ("before the last layer", _later_layers(sample) > 0))
    }
    note = (
        "Each later block is ablated along with the top circuit. A top circuit in the last layer has no later "
        "block, so the second row is the real test."
    )
    return ReportTable("Rescues that no block undoes", note, rows, ("none_undoes",))


def by_heads(sample: Sample) -> ReportTable:
    survey, tried = sample.survey, _later_layers(sample) * sample.survey.heads
    heads = survey.layers * survey.heads
    statistics = {
        "undo rate": lambda n, undid, tried, pr: undid / tried,
        "1 / PR": lambda n, undid, tried, pr: n / pr,
        "1 / heads": lambda n, undid, tried, pr: n / n / heads,
        "rate times PR": lambda n, undid, tried, pr: undid / tried * pr / n,
        "rate times heads": lambda n, undid, tried, pr: undid / tried * heads,
    }
    columns = (sample["undoing_heads"], tried, sample["pr"])
    rows = {
        name: {"value": sample.bootstrap.estimate(statistic, *columns, where=tried > 0, bounds=(0.0, np.inf))}
        for name, statistic in statistics.items()
    }
    note = (
        "The share of later heads that undo a rescue, beside two guesses at it: 1 over the mean PR of the same "
        "decisions, which depends on the convention, and 1 over the model's heads. A product near 1 bears a guess out."
    )
    return ReportTable("How often does one head undo a rescue?", note, rows)


def clustering(sample: Sample) -> ReportTable:
    heads, undoing = sample.survey.heads, np.nan_to_num(sample["undoing_heads"])
    several, pairs, together = undoing >= 2, undoing * (undoing - 1) / 2, np.zeros(len(sample))
    together[several] = [
        sum(count * (count - 1) // 2 for count in Counter(_layer(name) for name in names if ".H" in name).values())
        for names in sample.values("undoing_sources", several)
    ]
    # Over all shuffles of the later heads, this is exactly how many pairs share a layer.
    shuffled = pairs * (heads - 1) / np.maximum(1, _later_layers(sample) * heads - 1)
    ratios = {
        "observed": (together, pairs),
        "shuffled": (shuffled, pairs),
        "observed over shuffled": (together, shuffled),
    }
    rows = {
        name: {"value": sample.bootstrap.estimate(lambda n, a, b: a / b, *parts, where=several, bounds=(0.0, np.inf))}
        for name, parts in ratios.items()
    }
    note = "Of the pairs of heads that undo the same rescue, the share in one layer. A ratio above 1 is clustering."
    return ReportTable("Do the undoing heads share layers?", note, rows)

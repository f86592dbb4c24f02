"""Section 4.4 (i) to (iv), and 4.6: which decisions flip under an intervention."""

import numpy as np

from maslov.core.intervals import Estimate
from maslov.readout.columns import DEPTHS
from maslov.reports.logistic import fit
from maslov.reports.sample import MATCHING_BINS, Sample
from maslov.reports.table import Cells, ReportTable


def by_route(sample: Sample) -> ReportTable:
    rows = {
        group: {f"flip_{k}": sample.bootstrap.share(sample[f"flip_{k}"], where) for k in DEPTHS}
        for group, where in sample.groups.items()
    }
    note = "How often the token changes when its k top circuits are ablated together and the model is run again."
    return ReportTable.of_shares("Flips by route", note, rows)


def by_margin(sample: Sample) -> ReportTable:
    mu = sample["mu"]
    kinds = {"mu_0": mu == 0, "mu_1": mu == 1, "mu_2_or_more": mu >= 2, "all": mu >= 0}
    rows = {
        f"{name} margin": {kind: sample.bootstrap.share(sample["flip_1"], where & held) for kind, held in kinds.items()}
        for name, where in sample.terciles("margin").items()
    }
    return ReportTable.of_shares("Flips by margin and mu", "flip_1, by tercile of margin.", rows)


def backups(sample: Sample) -> ReportTable:
    bootstrap, flip, supported = sample.bootstrap, sample["flip_1"], sample["top_supports"]
    alone, backed = supported & (sample["mu"] == 1), supported & (sample["mu"] >= 2)
    high = sample.quantiles(sample["margin"], 2, supported) == 1
    rows = {
        name: {
            "no_backup": bootstrap.share(flip, where & alone),
            "backup": bootstrap.share(flip, where & backed),
            "protection": bootstrap.gap(flip, where & alone, where & backed),
        }
        for name, where in (("low margin", ~high), ("high margin", high))
    }
    bins = sample.quantiles(sample["margin"], MATCHING_BINS, backed)
    rows["matched"] = {"protection": bootstrap.gap(flip, alone, backed, bins)}
    note = (
        "flip_1 where the ablated circuit would pick the token alone, by whether another top circuit would too. "
        "Protection is the difference; matched takes it within tenths of margin."
    )
    return ReportTable.of_shares("Do backups protect?", note, rows)


def identity(sample: Sample) -> ReportTable:
    predicted, flip = sample["pivotality_1"] > sample["margin"], sample["flip_1"]
    rows = {
        name: {"flipped": sample.bootstrap.share(where & flip), "held": sample.bootstrap.share(where & ~flip)}
        for name, where in (("predicted to flip", predicted), ("predicted to hold", ~predicted))
    }
    note = (
        "The static prediction, pivotality_1 > margin, against the real flip_1. The four shares sum to all decisions."
    )
    return ReportTable.of_shares("The linear flip identity", note, rows)


def additivity(sample: Sample) -> ReportTable:
    def cells(k: int) -> Cells:
        share, predicted, flip = (
            sample.bootstrap.share,
            sample[f"pivotality_{k}"] > sample["margin"],
            sample[f"flip_{k}"],
        )
        return {
            "agreement": share(predicted == flip),
            "predicted_that_flip": share(flip, predicted),
            "flips_predicted": share(predicted, flip),
        }

    note = "Whether k circuits' summed pivotality exceeds the margin, against the real flip_k."
    return ReportTable.of_shares("Do joint ablations add?", note, {f"k = {k}": cells(k) for k in DEPTHS})


def logistic(sample: Sample) -> ReportTable:
    bootstrap, flip = sample.bootstrap, sample["flip_1"]
    features = {"margin": sample["margin"], "pivotality": sample["pivotality_1"], "mu_2_or_more": sample["mu"] >= 2}
    weights, loss = fit(bootstrap, features, flip)
    _, loss_without = fit(bootstrap, {name: features[name] for name in ("margin", "pivotality")}, flip)
    rows = {f"weight of {name}": estimate for name, estimate in weights.items()}
    undefined = Estimate(None, None, None, len(sample))
    rows["log-loss"] = undefined if loss is None else bootstrap.mean(loss, least=0.0)
    cost = None if loss is None or loss_without is None else loss_without - loss
    rows["cost of dropping mu"] = undefined if cost is None else bootstrap.mean(cost)
    note = "A logistic fit of flip_1 on standardised features. The log-loss is the mean on these decisions, in nats."
    return ReportTable("What governs a flip?", note, {name: {"value": estimate} for name, estimate in rows.items()})


def coherence(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    rows = {
        f"{name} quarter": {
            "coherence": bootstrap.mean(sample["coherence"], where),
            "abs_pivotality": bootstrap.mean(abs(sample["pivotality_1"]), where, least=0.0),
            "margin": bootstrap.mean(sample["margin"], where, least=0.0),
            "flip_1": bootstrap.share(sample["flip_1"], where),
        }
        for name, where in sample.quartiles("coherence").items()
    }
    note = "By the cosine between the token's and the runner-up's rows. What near-synonyms share cancels in pivotality."
    return ReportTable("Coherence, pivotality and flips", note, rows, ("flip_1",))


def quantisation(sample: Sample) -> ReportTable:
    bands = {"all": sample.groups["all"]} | {f"{name}_margin": at for name, at in sample.terciles("margin").items()}
    rows = {
        group: {name: _mean_rate(sample, where & band) for name, band in bands.items()}
        for group, where in sample.groups.items()
    }
    note = "The mean share of blocks whose write, when rounded, flips the token: over all, and by tercile of margin."
    return ReportTable.of_shares("Flips under write quantisation", note, rows)


def _mean_rate(sample: Sample, where: np.ndarray) -> Estimate:
    rates = sample["quant_flip_rate"]
    return sample.bootstrap.estimate(lambda count, total: total / count, rates, where=where, bounds=(0.0, 1.0))


def ablation_matched(sample: Sample) -> ReportTable:
    return _beyond_margin(sample, "flip_1", "Does the route add to the margin, under ablation?")


def quantisation_matched(sample: Sample) -> ReportTable:
    return _beyond_margin(sample, "quant_flip_rate", "Does the route add to the margin, under quantisation?")


def _beyond_margin(sample: Sample, column: str, title: str) -> ReportTable:
    composed, values = sample.routes["composed"], sample[column]
    bins = sample.quantiles(sample["margin"], MATCHING_BINS, composed)
    rows = {
        f"{route} less composed": {
            "raw": sample.bootstrap.gap(values, sample.routes[route], composed),
            "at_matched_margin": sample.bootstrap.gap(values, sample.routes[route], composed, bins),
        }
        for route in ("retrieved", "selected")
    }
    note = (
        f"The difference in {column}, as it stands and within tenths of the composed decisions' margins. "
        "Where the second holds 0, the route is not seen to add anything to the margin."
    )
    return ReportTable.of_shares(title, note, rows)

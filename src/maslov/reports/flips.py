"""Section 4.4 (i) to (iv), and 4.6: which decisions flip under an intervention."""

import numpy as np

from maslov.core.intervals import Estimate
from maslov.readout.columns import DEPTHS
from maslov.reports.by_route import shares_by_route
from maslov.reports.logistic import fit_logistic
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable


def by_route(sample: Sample) -> ReportTable:
    columns = [f"flip_{depth}" for depth in DEPTHS]
    rows = shares_by_route(sample, {column: sample[column] for column in columns})
    note = "How often the token changes when its k top circuits are ablated together and the model is run again."
    return ReportTable.of_shares("Flips by route", note, rows)


def by_margin(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    flipped = sample["flip_1"]
    mu = sample["mu"]
    rows = {}
    for tercile, where in sample.terciles("margin").items():
        rows[f"{tercile} margin"] = {
            "mu_0": bootstrap.share(flipped, where & (mu == 0)),
            "mu_1": bootstrap.share(flipped, where & (mu == 1)),
            "mu_2_or_more": bootstrap.share(flipped, where & (mu >= 2)),
            "all": bootstrap.share(flipped, where),
        }
    return ReportTable.of_shares("Flips by margin and mu", "flip_1, by tercile of margin.", rows)


def backups(sample: Sample) -> ReportTable:
    """A backup is a second top circuit that would pick the token alone, when the ablated one would too."""
    bootstrap = sample.bootstrap
    flipped = sample["flip_1"]
    supported = sample["top_supports"]
    without_backup = supported & (sample["mu"] == 1)
    with_backup = supported & (sample["mu"] >= 2)

    def cells(where: np.ndarray) -> Cells:
        return {
            "no_backup": bootstrap.share(flipped, where & without_backup),
            "backup": bootstrap.share(flipped, where & with_backup),
            "protection": bootstrap.gap(flipped, where & without_backup, where & with_backup),
        }

    high_margin = sample.above_median_margin(among=supported)
    strata = sample.margin_strata(among=with_backup)
    rows = {
        "low margin": cells(~high_margin),
        "high margin": cells(high_margin),
        "matched": {"protection": bootstrap.gap(flipped, without_backup, with_backup, strata)},
    }
    note = (
        "flip_1 where the ablated circuit would pick the token alone, by whether another top circuit would too. "
        "Protection is the difference; matched takes it within tenths of margin."
    )
    return ReportTable.of_shares("Do backups protect?", note, rows)


def identity(sample: Sample) -> ReportTable:
    flipped = sample["flip_1"]

    def cells(where: np.ndarray) -> Cells:
        return {
            "flipped": sample.bootstrap.share(where & flipped),
            "held": sample.bootstrap.share(where & ~flipped),
        }

    predicted = sample.predicted_to_flip()
    rows = {"predicted to flip": cells(predicted), "predicted to hold": cells(~predicted)}
    note = (
        "The static prediction, pivotality_1 > margin, against the real flip_1. The four shares sum to all decisions."
    )
    return ReportTable.of_shares("The linear flip identity", note, rows)


def additivity(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    rows = {}
    for depth in DEPTHS:
        predicted = sample.predicted_to_flip(depth)
        flipped = sample[f"flip_{depth}"]
        rows[f"k = {depth}"] = {
            "agreement": bootstrap.share(predicted == flipped),
            "predicted_that_flip": bootstrap.share(flipped, where=predicted),
            "flips_predicted": bootstrap.share(predicted, where=flipped),
        }
    note = "Whether k circuits' summed pivotality exceeds the margin, against the real flip_k."
    return ReportTable.of_shares("Do joint ablations add?", note, rows)


def logistic(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    flipped = sample["flip_1"]
    features_without_mu = {"margin": sample["margin"], "pivotality": sample["pivotality_1"]}
    features = features_without_mu | {"mu_2_or_more": sample["mu"] >= 2}
    fit = fit_logistic(bootstrap, features, flipped)
    fit_without_mu = fit_logistic(bootstrap, features_without_mu, flipped)

    figures = {f"weight of {feature}": weight for feature, weight in fit.weights.items()}
    if fit.losses is None or fit_without_mu.losses is None:
        undefined = Estimate(value=None, low=None, high=None, n=len(sample))
        figures["log-loss"] = undefined
        figures["cost of dropping mu"] = undefined
    else:
        figures["log-loss"] = bootstrap.mean(fit.losses, least=0.0)
        figures["cost of dropping mu"] = bootstrap.mean(fit_without_mu.losses - fit.losses)

    rows = {name: {"value": figure} for name, figure in figures.items()}
    note = "A logistic fit of flip_1 on standardised features. The log-loss is the mean on these decisions, in nats."
    return ReportTable("What governs a flip?", note, rows)


def coherence(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    rows = {}
    for quartile, where in sample.quartiles("coherence").items():
        rows[f"{quartile} quarter"] = {
            "coherence": bootstrap.mean(sample["coherence"], where),
            "abs_pivotality": bootstrap.mean(abs(sample["pivotality_1"]), where, least=0.0),
            "margin": bootstrap.mean(sample["margin"], where, least=0.0),
            "flip_1": bootstrap.share(sample["flip_1"], where),
        }
    note = "By the cosine between the token's and the runner-up's rows. What near-synonyms share cancels in pivotality."
    return ReportTable("Coherence, pivotality and flips", note, rows, shares=("flip_1",))


def quantisation(sample: Sample) -> ReportTable:
    terciles = sample.terciles("margin")
    rows = {}
    for group, where in sample.groups.items():
        cells = {"all": _mean_flip_rate(sample, where)}
        for tercile, in_tercile in terciles.items():
            cells[f"{tercile}_margin"] = _mean_flip_rate(sample, where & in_tercile)
        rows[group] = cells
    note = "The mean share of blocks whose write, when rounded, flips the token: over all, and by tercile of margin."
    return ReportTable.of_shares("Flips under write quantisation", note, rows)


def _mean_flip_rate(sample: Sample, where: np.ndarray) -> Estimate:
    """A mean whose interval stays within 0 and 1."""
    rates = sample["quant_flip_rate"]
    return sample.bootstrap.estimate(lambda count, total: total / count, rates, where=where, bounds=(0.0, 1.0))


def ablation_matched(sample: Sample) -> ReportTable:
    return _gaps_to_composed(sample, "flip_1", title="Does the route add to the margin, under ablation?")


def quantisation_matched(sample: Sample) -> ReportTable:
    return _gaps_to_composed(sample, "quant_flip_rate", title="Does the route add to the margin, under quantisation?")


def _gaps_to_composed(sample: Sample, column: str, title: str) -> ReportTable:
    """How much more often the other routes flip than composed decisions do, before and after matching on margin."""
    flips = sample[column]
    composed = sample.routes["composed"]
    strata = sample.margin_strata(among=composed)
    rows = {}
    for route in ("retrieved", "selected"):
        rows[f"{route} less composed"] = {
            "raw": sample.bootstrap.gap(flips, sample.routes[route], composed),
            "at_matched_margin": sample.bootstrap.gap(flips, sample.routes[route], composed, strata),
        }
    note = (
        f"The difference in {column}, as it stands and within tenths of the composed decisions' margins. "
        "Where the second holds 0, the route is not seen to add anything to the margin."
    )
    return ReportTable.of_shares(title, note, rows)

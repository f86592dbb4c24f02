"""Scott's claims on interventions: sections 4.4, 4.6 and 5.1."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from maslov.core.intervals import Estimate
from maslov.reports.sample import MATCHING_BINS
from maslov.theory.claims import published as p
from maslov.theory.claims.claim import NEGATIVE, POSITIVE, Band, Claim
from maslov.theory.claims.readings import Measure, ProbeRows, between, cell

RESCUES = "rescues before the last layer"
FLIPS = "decisions that flip and decisions that hold"


def _by_margin(among: Callable[[np.ndarray], np.ndarray]) -> Measure:
    def measure(reading: ProbeRows) -> Estimate:
        low, _, high = reading.terciles("margin", among(reading["mu"])).values()
        return reading.bootstrap.gap(reading["flip_1"], low, high)

    return measure


def _by_coherence(column: str) -> Measure:
    def measure(reading: ProbeRows) -> Estimate:
        lowest, *_, highest = reading.quartiles("coherence").values()
        return reading.bootstrap.gap(abs(reading[column]), lowest, highest)

    return measure


def _at_matched_margin(column: str, route: str) -> Measure:
    """Composed less `route`."""

    def measure(reading: ProbeRows) -> Estimate:
        composed = reading.route("composed")
        bins = reading.quantiles(reading["margin"], MATCHING_BINS, composed)
        lower = ~reading[column] if reading[column].dtype == bool else -reading[column]
        return reading.bootstrap.gap(lower, reading.route(route), composed, bins)

    return measure


def _rescue_by_margin(reading: ProbeRows) -> Estimate:
    predicted = reading["pivotality_1"] > reading["margin"]
    high = reading.quantiles(reading["margin"], 2, predicted) == 1
    return reading.bootstrap.gap(reading["rescued"], predicted & high, predicted & ~high)


def _joint_flips(reading: ProbeRows) -> Estimate:
    predicted = reading["pivotality_3"] > reading["margin"]
    return reading.bootstrap.gap(reading["flip_3"], predicted, ~predicted)


def _resting_on_mu(measure: Measure) -> Measure:
    """Its n is that of the decisions with mu of 2 or more, since few of those say little."""
    return lambda reading: replace(measure(reading), n=int((reading["mu"] >= 2).sum()))


def _weight(feature: str) -> Measure:
    return cell("flip_logistic", f"weight of {feature}", "value")


CLAIMS: list[Claim[ProbeRows]] = [
    Claim(
        name="flips_selected",
        section="4.4 i",
        statement="Selected tokens flip more often than retrieved ones",
        paper="40% against 22% / 48% against 26%",
        quantity="flips at k = 1, selected less retrieved",
        measure=between("flip_1", "selected", "retrieved"),
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="flips_composed",
        section="4.4 i",
        statement="Composed tokens flip more often than selected ones",
        paper="54% against 40% / 61% against 48%",
        quantity="flips at k = 1, composed less selected",
        measure=between("flip_1", "composed", "selected"),
        band=POSITIVE,
        share=True,
        controls={"the same, at matched margin": _at_matched_margin("flip_1", "selected")},
    ),
    Claim(
        name="margin_redundant",
        section="4.4 i",
        statement="Flips fall with the margin where mu is 2 or more",
        paper="76, 41, 17% by tercile",
        quantity="flips, lowest tercile less highest",
        measure=_by_margin(lambda mu: mu >= 2),
        band=POSITIVE,
        share=True,
        needs="decisions with mu of 2 or more",
    ),
    Claim(
        name="margin_emergent",
        section="4.4 i",
        statement="Flips fall with the margin where mu is 0",
        paper="69, 27, 7% by tercile",
        quantity="flips, lowest tercile less highest",
        measure=_by_margin(lambda mu: mu == 0),
        band=POSITIVE,
        share=True,
        needs="decisions with mu of 0",
    ),
    Claim(
        name="backups",
        section="4.4 ii",
        statement="Backups do not protect a token",
        paper="without and with: 90 and 80% at low margin, 4 and 21% at high",
        quantity="flips without a backup less with one, at matched margin",
        measure=cell("backups", "matched", "protection"),
        band=Band(below=0.1),
        share=True,
        needs="decisions that two circuits would each pick alone",
    ),
    Claim(
        name="misses",
        section="4.4 iii",
        statement="Few decisions flip without pivotality above the margin",
        paper="3 / 17 of 300",
        quantity="share of decisions that flip unpredicted",
        measure=cell("flip_identity", "predicted to hold", "flipped"),
        band=Band(below=0.1),
        share=True,
        controls={"share of flips that are predicted": cell("additivity", "k = 1", "flips_predicted")},
    ),
    Claim(
        name="weight_margin",
        section="4.4 iii",
        statement="Margin protects against a flip",
        paper="-4.21 / -3.11",
        quantity="its standardised logistic weight",
        measure=_weight("margin"),
        band=NEGATIVE,
        needs=FLIPS,
    ),
    Claim(
        name="weight_pivotality",
        section="4.4 iii",
        statement="Pivotality causes flips",
        paper="2.82 / 1.16",
        quantity="its standardised logistic weight",
        measure=_weight("pivotality"),
        band=POSITIVE,
        needs=FLIPS,
    ),
    Claim(
        name="weight_mu",
        section="4.4 iii",
        statement="mu of 2 or more has little weight beside them",
        paper="-0.60 / 0.06",
        quantity="its standardised logistic weight",
        measure=_resting_on_mu(_weight("mu_2_or_more")),
        band=Band(-1, 1),
        needs="decisions with mu of 2 or more",
    ),
    Claim(
        name="dropping_mu",
        section="4.4 iii",
        statement="Dropping mu from the fit costs next to nothing",
        paper="0.0035 / 0.000",
        quantity="rise in log-loss",
        measure=_resting_on_mu(cell("flip_logistic", "cost of dropping mu", "value")),
        band=Band(below=0.01),
        needs=FLIPS,
    ),
    Claim(
        name="coherence_pivotality",
        section="4.4 iv",
        statement="Pivotality falls as the runner-up becomes a near-synonym",
        paper="1.47 to 0.86",
        quantity="mean absolute pivotality, lowest quarter of coherence less highest",
        measure=_by_coherence("pivotality_1"),
        band=POSITIVE,
    ),
    Claim(
        name="coherence_flips",
        section="4.4 iv",
        statement="Flips fall as the runner-up becomes a near-synonym",
        paper="53% to 18%",
        quantity="flips, lowest quarter of coherence less highest",
        measure=_by_coherence("flip_1"),
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="rescued",
        section="4.4 v",
        statement="About half of the predicted flips are rescued",
        paper="about 50%, on Qwen",
        quantity="share rescued",
        measure=cell("rescue", "all", "rescued"),
        published=p.on_either_qwen(0.4, 0.6),
        share=True,
    ),
    Claim(
        name="rescue_by_margin",
        section="4.4 v",
        statement="Rescue grows with the margin",
        paper="14, 39, 50, 61% by margin",
        quantity="share rescued, upper half of margin less lower",
        measure=_rescue_by_margin,
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="no_block_undoes",
        section="4.4 v",
        statement="Some rescues survive the loss of any one later block",
        paper="18 to 34%",
        quantity="share of rescues before the last layer",
        measure=cell("repair_by_blocks", "before the last layer", "none_undoes"),
        band=Band(above=0.05),
        published=p.on_either_qwen(0.18, 0.34, p.POINTS),
        share=True,
        probe="repair",
        needs=RESCUES,
    ),
    Claim(
        name="one_over_pr",
        section="4.4 v",
        statement="A head undoes a rescue at a rate of the order of 1 / PR",
        paper="4.0 to 4.1% against 2.5 to 2.8%, or 1.5",
        quantity="the rate times PR",
        measure=cell("repair_by_heads", "rate times PR", "value"),
        band=Band(1 / 3, 3),
        probe="repair",
        controls={"the rate times the heads": cell("repair_by_heads", "rate times heads", "value")},
        needs=RESCUES,
    ),
    Claim(
        name="shared_layers",
        section="4.4 v",
        statement="The heads that undo a rescue share layers",
        paper="no figure",
        quantity="pairs in one layer, over those of shuffled heads",
        measure=cell("repair_clustering", "observed over shuffled", "value"),
        band=Band(above=1),
        probe="repair",
        needs="rescues that two heads each undo",
    ),
    Claim(
        name="int4",
        section="4.6",
        statement="Rounding a write to 4 bits flips composed tokens more than retrieved ones",
        paper="5.9% against 3.6% / 18.8% against 2.4%",
        quantity="flips, composed less retrieved",
        measure=between("quant_flip_rate", "composed", "retrieved"),
        band=POSITIVE,
        share=True,
        probe="quant",
        controls={"the same, at matched margin": _at_matched_margin("quant_flip_rate", "retrieved")},
    ),
    Claim(
        name="joint_flips",
        section="5.1",
        statement="Summed pivotality predicts joint flips",
        paper="approximately",
        quantity="flips at k = 3 where one is predicted, less where none is",
        measure=_joint_flips,
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="joint_accuracy",
        section="5.1",
        statement="Summed pivotality is right four times in five",
        paper="75 to 83%, on Qwen",
        quantity="share predicted rightly at k = 3",
        measure=cell("additivity", "k = 3", "agreement"),
        published=p.on_either_qwen(0.75, 0.83, p.POINTS),
        share=True,
    ),
]

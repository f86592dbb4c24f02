"""Scott's claims on interventions: sections 4.4, 4.6 and 5.1."""

from dataclasses import replace

import numpy as np

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import NEGATIVE, POSITIVE, Band, Claim
from maslov.theory.claims.evidence import ProbeSample
from maslov.theory.claims.measures import Measure, cell, route_gap
from maslov.theory.claims.published import POINTS, on_either_qwen

NEEDS_RESCUES = "rescues before the last layer"
NEEDS_FLIPS = "decisions that flip and decisions that hold"


def _fall_with_margin_where_redundant(sample: ProbeSample) -> Estimate:
    return _fall_with_margin(sample, among=sample["mu"] >= 2)


def _fall_with_margin_where_emergent(sample: ProbeSample) -> Estimate:
    return _fall_with_margin(sample, among=sample["mu"] == 0)


def _fall_with_margin(sample: ProbeSample, among: np.ndarray) -> Estimate:
    """The share that flips in the lowest tercile of margin, less that in the highest."""
    terciles = sample.terciles("margin", among)
    return sample.bootstrap.gap(sample["flip_1"], terciles["low"], terciles["high"])


def _fall_with_coherence(column: str) -> Measure:
    """A column's mean absolute value in the lowest quarter of coherence, less that in the highest."""

    def measure(sample: ProbeSample) -> Estimate:
        quartiles = sample.quartiles("coherence")
        return sample.bootstrap.gap(abs(sample[column]), quartiles["lowest"], quartiles["highest"])

    return measure


def _composed_at_matched_margin(column: str, less: str) -> Measure:
    """A column's mean on composed decisions, less its mean on another route at the same margins."""

    def measure(sample: ProbeSample) -> Estimate:
        composed = sample.routes["composed"]
        # `gap` weighs the strata as its second group is spread over them. So composed goes second, and the values are
        # turned over to mend the sign. Flags stay flags, for which the interval has a floor.
        values = sample[column]
        opposite = ~values if values.dtype == bool else -values
        return sample.bootstrap.gap(opposite, sample.routes[less], composed, sample.margin_strata(among=composed))

    return measure


def _rescue_by_margin(sample: ProbeSample) -> Estimate:
    predicted = sample.predicted_to_flip()
    high_margin = sample.above_median_margin(among=predicted)
    return sample.bootstrap.gap(sample["rescued"], predicted & high_margin, predicted & ~high_margin)


def _joint_flips(sample: ProbeSample) -> Estimate:
    predicted = sample.predicted_to_flip(depth=3)
    return sample.bootstrap.gap(sample["flip_3"], predicted, ~predicted)


def _resting_on_mu(quantity: Measure) -> Measure:
    """The same quantity, with n counting only the decisions with mu of 2 or more, since few of those say little."""

    def measure(sample: ProbeSample) -> Estimate:
        redundant = sample["mu"] >= 2
        return replace(quantity(sample), n=int(redundant.sum()))

    return measure


def _logistic_weight(feature: str) -> Measure:
    return cell("flip_logistic", f"weight of {feature}", "value")


CLAIMS: list[Claim[ProbeSample]] = [
    Claim(
        name="flips_selected",
        section="4.4 i",
        statement="Selected tokens flip more often than retrieved ones",
        paper="40% against 22% / 48% against 26%",
        quantity="flips at k = 1, selected less retrieved",
        measure=route_gap("flip_1", "selected", less="retrieved"),
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="flips_composed",
        section="4.4 i",
        statement="Composed tokens flip more often than selected ones",
        paper="54% against 40% / 61% against 48%",
        quantity="flips at k = 1, composed less selected",
        measure=route_gap("flip_1", "composed", less="selected"),
        band=POSITIVE,
        share=True,
        controls={"the same, at matched margin": _composed_at_matched_margin("flip_1", less="selected")},
    ),
    Claim(
        name="margin_redundant",
        section="4.4 i",
        statement="Flips fall with the margin where mu is 2 or more",
        paper="76, 41, 17% by tercile",
        quantity="flips, lowest tercile less highest",
        measure=_fall_with_margin_where_redundant,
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
        measure=_fall_with_margin_where_emergent,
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
        measure=_logistic_weight("margin"),
        band=NEGATIVE,
        needs=NEEDS_FLIPS,
    ),
    Claim(
        name="weight_pivotality",
        section="4.4 iii",
        statement="Pivotality causes flips",
        paper="2.82 / 1.16",
        quantity="its standardised logistic weight",
        measure=_logistic_weight("pivotality"),
        band=POSITIVE,
        needs=NEEDS_FLIPS,
    ),
    Claim(
        name="weight_mu",
        section="4.4 iii",
        statement="mu of 2 or more has little weight beside them",
        paper="-0.60 / 0.06",
        quantity="its standardised logistic weight",
        measure=_resting_on_mu(_logistic_weight("mu_2_or_more")),
        band=Band(above=-1, below=1),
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
        needs=NEEDS_FLIPS,
    ),
    Claim(
        name="coherence_pivotality",
        section="4.4 iv",
        statement="Pivotality falls as the runner-up becomes a near-synonym",
        paper="1.47 to 0.86",
        quantity="mean absolute pivotality, lowest quarter of coherence less highest",
        measure=_fall_with_coherence("pivotality_1"),
        band=POSITIVE,
    ),
    Claim(
        name="coherence_flips",
        section="4.4 iv",
        statement="Flips fall as the runner-up becomes a near-synonym",
        paper="53% to 18%",
        quantity="flips, lowest quarter of coherence less highest",
        measure=_fall_with_coherence("flip_1"),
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
        published=on_either_qwen(0.4, 0.6),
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
        published=on_either_qwen(0.18, 0.34, points=POINTS),
        share=True,
        probe="repair",
        needs=NEEDS_RESCUES,
    ),
    Claim(
        name="one_over_pr",
        section="4.4 v",
        statement="A head undoes a rescue at a rate of the order of 1 / PR",
        paper="4.0 to 4.1% against 2.5 to 2.8%, or 1.5",
        quantity="the rate times PR",
        measure=cell("repair_by_heads", "rate times PR", "value"),
        band=Band(above=1 / 3, below=3),
        probe="repair",
        controls={"the rate times the heads": cell("repair_by_heads", "rate times heads", "value")},
        needs=NEEDS_RESCUES,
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
        measure=route_gap("quant_flip_rate", "composed", less="retrieved"),
        band=POSITIVE,
        share=True,
        probe="quant",
        controls={"the same, at matched margin": _composed_at_matched_margin("quant_flip_rate", less="retrieved")},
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
        published=on_either_qwen(0.75, 0.83, points=POINTS),
        share=True,
    ),
]

"""From the evidence on some models to a verdict on every claim."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from maslov.core.intervals import Estimate
from maslov.theory.claims import on_anatomy, on_interventions, on_scale, on_theory
from maslov.theory.claims.claim import ALPAY, NOT_TESTABLE, Band, Claim
from maslov.theory.claims.evidence import Evidence
from maslov.theory.claims.on_scale import Ladder
from maslov.theory.claims.probes import other_convention

NEEDS_THE_PAPERS_SETUP = "the model, store and convention of which the paper says this"
PROBES_IN_WINDOWS = ("windows", "repair")


def _in_paper_order(claims: list[Claim[Any]]) -> list[Claim[Any]]:
    """Scott's by section, where Table 1 opens section 4, and then Alpay and Senturk's."""
    scott = [claim for claim in claims if claim.source != ALPAY]
    alpay = [claim for claim in claims if claim.source == ALPAY]
    scott.sort(key=lambda claim: claim.section.replace("Table 1", "4"))
    return scott + alpay


CLAIMS = _in_paper_order([*on_anatomy.CLAIMS, *on_interventions.CLAIMS, *on_theory.CLAIMS, *on_scale.CLAIMS])


@dataclass(frozen=True)
class SecondReading:
    """A figure that stands beside a claim's own: the same quantity read another way, or a control.

    Attributes:
        name: "chunks" for the quantity on many more decisions, read in chunks; a convention's name for the same under
            that convention; or else the control's label.
        n: How many decisions or cases it rests on.
        measured: Its value.
        low: The lower end of its 95% interval, if it has one.
        high: The upper end, if it has one.
        verdict: By the claim's own rule. A control has none.
    """

    name: str
    n: int
    measured: float
    low: float | None
    high: float | None
    verdict: str | None


@dataclass(frozen=True)
class Judgement:
    """One claim on one model: what the paper says, what was measured, and the verdict.

    Attributes:
        name: The claim's key, the same on every model.
        source: The paper's authors.
        section: Where the paper says it.
        claim: The claim in one sentence.
        paper: The paper's own value.
        quantity: What was measured, in words.
        share: Whether the quantity is a share, or a difference of shares.
        model: The model's name. A claim about scale lists all of its models, with commas.
        rule: Where the quantity must lie on this model. None if the paper claims nothing of it.
        n: How many decisions or cases the value rests on.
        measured: The value, or None if it could not be measured.
        low: The lower end of its 95% interval, if it has one.
        high: The upper end, if it has one.
        verdict: "holds", "differs", "inconclusive" or "not testable here".
        needs: What is lacking, for a claim that is not testable here.
        beside: Other readings of the quantity, and its controls.
    """

    name: str
    source: str
    section: str
    claim: str
    paper: str
    quantity: str
    share: bool
    model: str
    rule: str | None
    n: int
    measured: float | None
    low: float | None
    high: float | None
    verdict: str
    needs: str | None
    beside: list[SecondReading]


def judge(models: list[Evidence], convention: str) -> list[Judgement]:
    """Judge each claim on each model, and each claim about scale once across them."""
    judgements = []
    for claim in CLAIMS:
        if claim in on_scale.CLAIMS:
            judgements.append(_judge_across_models(claim, models, convention))
        else:
            judgements += [_judge_on_model(claim, evidence, convention) for evidence in models]
    return judgements


def _judge_on_model(claim: Claim[Any], evidence: Evidence, convention: str) -> Judgement:
    band = claim.band
    matches_the_paper = claim.published_under in (None, convention, evidence.store.kind)
    if matches_the_paper and evidence.known_as in claim.published:
        band = claim.published[evidence.known_as]
    subjects = {probe: evidence.of_probe(probe) for probe in _probes_read(claim, convention)}
    return _judgement(claim, evidence.model, band, subjects)


def _judge_across_models(claim: Claim[Ladder], models: list[Evidence], convention: str) -> Judgement:
    # Routes can be compared only against the same store, so the ladder is the models that have the commonest one.
    commonest_store, _ = Counter(evidence.store.fingerprint for evidence in models).most_common(1)[0]
    rungs = [evidence for evidence in models if evidence.store.fingerprint == commonest_store]
    rungs.sort(key=lambda rung: rung.parameters)

    subjects = {}
    for probe in _probes_read(claim, convention):
        subjects[probe] = Ladder(
            parameters=[rung.parameters for rung in rungs],
            heads=[rung.heads for rung in rungs],
            samples=[rung.surveys[probe] for rung in rungs],
        )
    names = ", ".join(rung.model for rung in rungs)
    return _judgement(claim, names, claim.band, subjects)


def _probes_read(claim: Claim[Any], convention: str) -> list[str]:
    """Windows are costly and therefore few, so a claim on them is also read in chunks, under both conventions."""
    if claim.probe in PROBES_IN_WINDOWS:
        return [claim.probe, "chunks", other_convention(convention)]
    return [claim.probe]


def _judgement(claim: Claim[Any], model: str, band: Band | None, subjects: dict[str, Any]) -> Judgement:
    """`subjects` has what the claim measures, by probe. The verdict is that on the claim's own probe."""
    found = claim.measure(subjects[claim.probe])
    if band is None:
        needs = NEEDS_THE_PAPERS_SETUP
    elif found.value is None:
        needs = claim.needs
    else:
        needs = None
    return Judgement(
        name=claim.name,
        source=claim.source,
        section=claim.section,
        claim=claim.statement,
        paper=claim.paper,
        quantity=claim.quantity,
        share=claim.share,
        model=model,
        rule=band.in_words(as_percent=claim.share) if band else None,
        n=found.n,
        measured=found.value,
        low=found.low,
        high=found.high,
        verdict=_verdict(claim, band, found),
        needs=needs,
        beside=_second_readings(claim, band, subjects),
    )


def _verdict(claim: Claim[Any], band: Band | None, found: Estimate) -> str:
    return band.judge(found, claim.exact) if band else NOT_TESTABLE


def _second_readings(claim: Claim[Any], band: Band | None, subjects: dict[str, Any]) -> list[SecondReading]:
    """The quantity on the other probes, and then the controls. What could not be measured is left out."""
    readings = []

    def add(name: str, found: Estimate, verdict: str | None) -> None:
        if found.value is not None:
            readings.append(
                SecondReading(name, n=found.n, measured=found.value, low=found.low, high=found.high, verdict=verdict)
            )

    for probe, subject in subjects.items():
        if probe != claim.probe:
            found = claim.measure(subject)
            add(probe, found, verdict=_verdict(claim, band, found))
    for label, control in claim.controls.items():
        add(label, control(subjects[claim.probe]), verdict=None)
    return readings

"""From the evidence on some models to a verdict on every claim."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from maslov.core.intervals import Estimate
from maslov.theory.claims import on_anatomy as claims_anatomy
from maslov.theory.claims import on_interventions as claims_causal
from maslov.theory.claims import on_scale as claims_scale
from maslov.theory.claims import on_theory as claims_theory
from maslov.theory.claims.claim import ALPAY, NOT_TESTABLE, Band, Claim
from maslov.theory.claims.probes import other_convention
from maslov.theory.claims.readings import Probed

OF_ONE_MODEL: list[Claim[Any]] = [*claims_anatomy.CLAIMS, *claims_causal.CLAIMS, *claims_theory.CLAIMS]
CLAIMS: list[Claim[Any]] = sorted(
    [*OF_ONE_MODEL, *claims_scale.CLAIMS],
    key=lambda claim: (1, "") if claim.source == ALPAY else (0, claim.section.replace("Table 1", "4")),
)
UNPUBLISHED = "the model, store and convention of which the paper says this"


@dataclass(frozen=True)
class SecondReading:
    """The same quantity read another way, which is judged too; or a control, which is not."""

    name: str
    n: int
    measured: float
    low: float | None
    high: float | None
    verdict: str | None


@dataclass(frozen=True)
class Judgement:
    name: str
    source: str
    section: str
    claim: str
    paper: str
    quantity: str
    share: bool
    model: str  # for a claim about scale, all of them, with commas
    rule: str | None  # where the quantity must lie, on this model
    n: int
    measured: float | None
    low: float | None
    high: float | None
    verdict: str
    needs: str | None  # for one that is not testable here
    beside: list[SecondReading]


def judge(models: list[Probed], convention: str) -> list[Judgement]:
    return [finding for claim in CLAIMS for finding in _findings(claim, models, convention)]


def _findings(claim: Claim[Any], models: list[Probed], convention: str) -> Iterator[Judgement]:
    readings = [
        claim.probe,
        *(("chunks", other_convention(convention)) if claim.probe in ("windows", "repair") else ()),
    ]
    if claim in claims_scale.CLAIMS:
        stores = [model.store.fingerprint for model in models]
        shared = max(stores, key=stores.count)
        ladder = sorted((model for model in models if model.store.fingerprint == shared), key=lambda m: m.parameters)
        subjects = {name: [(model, model.surveys[name]) for model in ladder] for name in readings}
        yield _finding(claim, ", ".join(model.model for model in ladder), claim.band, subjects)
        return
    for model in models:
        found = {name: model.surveys.get(name, model.figures) for name in readings}
        comparable = claim.published_under in (None, convention, model.store.kind)
        band = claim.published.get(model.known_as, claim.band) if comparable else claim.band
        yield _finding(claim, model.model, band, found)


def _finding(claim: Claim[Any], model: str, band: Band | None, subjects: dict[str, Any]) -> Judgement:
    """The first subject is the claim's own, and the others stand beside it."""

    def verdict(found: Estimate) -> str:
        return band.judge(found, claim.exact) if band else NOT_TESTABLE

    own = subjects.pop(claim.probe)
    found = claim.measure(own)
    others = {name: claim.measure(subject) for name, subject in subjects.items()}
    others |= {name: control(own) for name, control in claim.controls.items()}
    return Judgement(
        name=claim.name,
        source=claim.source,
        section=claim.section,
        claim=claim.statement,
        paper=claim.paper,
        quantity=claim.quantity,
        share=claim.share,
        model=model,
        rule=band.words(claim.share) if band else None,
        n=found.n,
        measured=found.value,
        low=found.low,
        high=found.high,
        verdict=verdict(found),
        needs=UNPUBLISHED if band is None else claim.needs if found.value is None else None,
        beside=[
            SecondReading(name, one.n, one.value, one.low, one.high, verdict(one) if name in subjects else None)
            for name, one in others.items()
            if one.value is not None
        ],
    )

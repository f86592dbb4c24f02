"""`certify`: the coalitions behind a prompt's last decision, against the whole vocabulary. All of it is static."""

import logging
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from maslov.algebra import Contest, Support, coalition_bound, isolated_bound
from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least, require_choice, require_seconds
from maslov.core.input_files import PathLike
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.coalitions import control_tokens, find_coalitions
from maslov.readout.decomposition import LEVELS, last_decision, source_names, source_vectors
from maslov.readout.facets import distance_to_nearest_facet
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.certificates import certificate as document

MOST_CONTROLS = 100
LONGEST_ATOM = 4096  # sources; past this an atom's weights are left for the checker to compute
log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Rule:
    """`token <- sources`, with bounds on how few sources such a rule can have."""

    kind: str  # isolated: their sum alone decides the token; robust: whatever is taken from the others
    token_id: int
    token: str
    sources: list[str] | None  # the smallest set found
    lower: int
    upper: int | None
    exact: bool
    lead: float | None  # the token's least lead under the rule


@dataclass(frozen=True)
class Coalition:
    sources: list[str]
    isolated_lead: float  # when the others are all removed
    bound: float  # the least lead when any of them may be scaled down or removed
    rival_id: int  # against which that is least
    rival: str
    survives: bool
    facet_distance: float  # of the coalition's sum: the token survives any other sum shorter than this
    rest_norm: float  # the length of the others' real sum


@dataclass(frozen=True, repr=False)
class Certification(ResultWithPage):
    model: str
    ids: list[int]
    level: str
    sources: int
    token_id: int
    token: str
    margin: float
    flip_number: int
    flip_sources: list[str]
    flip_rival_id: int
    flip_rival: str
    sigma: Rule
    robust_sigma: Rule
    reducibility: str
    controls: list[Rule]  # sigma for the runner-up, then for random tokens
    coalition: Coalition | None  # the sources given as `keep`, or else those of the robust rule
    time_limit: float
    certificate: dict[str, Any] = field(compare=False)

    def __repr__(self) -> str:
        return f"<Certification of {self.token!r} by {self.model}: {self.reducibility}, flip number {self.flip_number}>"

    def save(self, path: PathLike) -> None:
        document.write(Path(path), self.certificate)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "certificate"}


def certify(
    model: Model,
    prompt: PromptLike,
    *,
    level: str = "block",
    out: PathLike | None = None,
    keep: str | Iterable[str] | None = None,
    controls: int = 3,
    time_limit: float = defaults.CERTIFY_SECONDS,
    seed: int = 0,
    chat: bool = False,
    progress: bool = True,
) -> Certification:
    """The flip number and support numbers of the last decision, among its blocks, heads or neurons.

    Where `time_limit` seconds do not settle a support number, it is given as bounds. `controls` random tokens
    get one too, and `keep` names a coalition of your own to bound.
    """
    started = time.monotonic()
    require_choice("level", level, LEVELS)
    require_seconds(time_limit)
    require_at_least("seed", seed, 0)
    if not 0 <= controls <= MOST_CONTROLS:
        raise InputError(f"--controls cannot be {controls}; give 0 to {MOST_CONTROLS}")
    if out is not None:
        document.check_destination(Path(out))
    names, label = source_names(model, level), model.tokenizer.label
    kept = None if keep is None else _numbers(names, [keep] if isinstance(keep, str) else keep, level)
    ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids
    activity, logits = last_decision(model, ids)
    token, runner_up = np.argsort(-logits, kind="stable")[:2].tolist()
    vectors = next(source_vectors(model, activity, level))
    contest = Contest.of_vectors(vectors, model.host_unembedding, token)
    if contest.margins.min() <= 0:
        log.warning("The decision is a tie within float32's rounding, so all its sources together do not decide it.")
    others = control_tokens(contest.tokens, token, runner_up, controls, seed)
    with progress_bar("Certifying", 3 + len(others), "questions", progress) as bar:
        found = find_coalitions(contest, others, started, time_limit, bar.update)

    claims = [(contest, found.sigma, "isolated"), (contest, found.robust, "robust")]
    claims += [(contest.for_token(other), support, "isolated") for other, support in found.controls.items()]
    rules = [_rule(model, names, *claim) for claim in claims]
    flip_sources, chosen = (
        [names[source] for source in found.flip.sources],
        found.robust.sources if kept is None else kept,
    )
    content = {
        "token_id": token,
        "sources": names,
        "flip": {"sources": flip_sources, "rival_id": found.flip.rival},
        "reducibility": found.sigma.reducibility,
        "rules": [_written(rule, *claim[:2]) for rule, claim in zip(rules, claims)],
    }
    result = Certification(
        model=model.name,
        ids=ids.tolist(),
        level=level,
        sources=len(names),
        token_id=token,
        token=label(token),
        margin=float(contest.margins.min()),
        flip_number=found.flip.number,
        flip_sources=flip_sources,
        flip_rival_id=found.flip.rival,
        flip_rival=label(found.flip.rival),
        sigma=rules[0],
        robust_sigma=rules[1],
        reducibility=found.sigma.reducibility,
        controls=rules[2:],
        coalition=None if chosen is None else _coalition(model, names, contest, vectors, list(chosen)),
        time_limit=time_limit,
        certificate=_certificate(model, ids, level, activity, content),
    )
    if out is not None:
        result.save(out)
    return result


def _numbers(names: list[str], keep: Iterable[str], level: str) -> list[int]:
    places = {name.lower(): place for place, name in enumerate(names)}
    try:
        return sorted({places[part.strip().lower()] for name in keep for part in name.split("+")})
    except KeyError as error:
        some = ", ".join([*names[:3], "...", *names[-3:]])
        raise InputError(f"unknown source {error.args[0]!r:.60}; at --level {level} they are {some}") from None


def _rule(model: Model, names: list[str], contest: Contest, support: Support, kind: str) -> Rule:
    sources, lead = None, None
    if support.sources is not None:
        strengths = contest.pivotalities(np.array(support.rivals[:1]))[0]
        sources = [names[source] for source in sorted(support.sources, key=lambda source: -strengths[source])]
        lead = (isolated_bound if kind == "isolated" else coalition_bound)(contest, support.sources).lead
    label = model.tokenizer.label(contest.token)
    return Rule(kind, contest.token, label, sources, support.lower, support.upper, support.exact, lead)


def _coalition(model: Model, names: list[str], contest: Contest, vectors: np.ndarray, kept: list[int]) -> Coalition:
    mask = contest.mask(kept)
    bound, leads = coalition_bound(contest, mask), contest.leads(mask)
    logits = -leads
    logits[contest.token] = 0
    return Coalition(
        sources=[names[source] for source in kept],
        isolated_lead=float(leads.min()),
        bound=bound.lead,
        rival_id=bound.rival,
        rival=model.tokenizer.label(bound.rival),
        survives=bound.survives,
        facet_distance=distance_to_nearest_facet(model.unembedding, logits, contest.token),
        rest_norm=float(np.linalg.norm((~mask).astype(np.float64) @ vectors)),
    )


def _written(rule: Rule, contest: Contest, support: Support) -> dict[str, Any]:
    """Each atom reads: the weights of the sources kept sum to more than the threshold."""
    atoms = []
    for rival, row in zip(support.rivals, contest.pivotalities(np.array(support.rivals))):
        weights, threshold = (row, 0.0) if rule.kind == "isolated" else (row.clip(min=0), -row.clip(max=0).sum())
        listed = document.encoded(weights) if len(row) <= LONGEST_ATOM else None
        atoms.append({"rival_id": rival, "threshold": float(threshold) + 0.0, "weights": listed})
    body = "" if rule.sources is None else f"{rule.token_id} <- {', '.join(rule.sources)}. "
    bound = f"No {rule.kind} rule for {rule.token_id} of size {rule.lower - 1} or less." if rule.lower > 1 else ""
    claim = {"kind": rule.kind, "head": rule.token_id, "body": rule.sources, "none_up_to": rule.lower - 1}
    return {"pic": f"[{rule.kind}] {body}{bound}".strip(), **claim, "atoms": atoms}


def _certificate(model: Model, ids: np.ndarray, level: str, activity: Recording, content: Any) -> dict[str, Any]:
    origin = model.provenance
    revision = origin.commit if origin.location == origin.checkpoint else None
    measurements = {
        "embed": document.encoded(model.backend.get(activity.embedding)),
        "sublayers": [document.encoded(model.backend.get(part.activations)) for part in activity.sublayers],
        "scale": float(activity.final_norm.scale[0, 0]),
        "write_scales": [float(part.post_norm.scale[0, 0]) for part in activity.sublayers if part.post_norm],
    }
    identity = {"name": model.name, "location": origin.location, "revision": revision}
    return document.sealed(
        {"model": identity, "ids": ids.tolist(), "level": level, **content, "measurements": measurements}
    )

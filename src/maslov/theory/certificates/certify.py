"""`certify`: the coalitions behind a prompt's last decision, against the whole vocabulary.

All of it is static: a source is taken out of the final sum, and the rest of the model does not react.
"""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from maslov.algebra import Contest, Support, coalition_bound, isolated_bound
from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least, require_choice, require_seconds, require_within
from maslov.core.input_files import PathLike
from maslov.core.progress import progress_bar
from maslov.model.model import Model, require_kernel
from maslov.model.recording import Recording
from maslov.readout.coalitions import control_tokens, find_coalitions
from maslov.readout.decomposition import LEVELS, last_decision, source_names, source_vectors
from maslov.readout.facets import distance_to_nearest_facet
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.certificates.certificate import (
    Atom,
    Certificate,
    FlipClaim,
    Level,
    Measurements,
    ModelIdentity,
    RuleClaim,
    RuleKind,
    check_destination,
    encoded,
    rule_text,
    sealed,
)
from maslov.theory.certificates.certification import Certification, Coalition, Rule

MOST_CONTROLS = 100
OWN_QUESTIONS = 3  # the token's flip number, its support number and its robust support number
LONGEST_ATOM = 4096  # sources; past this an atom's weights are left for the checker to compute

log = logging.getLogger("maslov")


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
    """Find how few sources decide the token after a prompt, and how few overturn it.

    Args:
        model: From `maslov.load`.
        prompt: Text, or token ids.
        level: What counts as one source. "block" keeps each attention block and MLP whole, "head" splits
            attention into heads, and "neuron" splits the MLPs into neurons too.
        out: A file to write the certificate to. An older certificate is replaced.
        keep: The names of a coalition of your own, to test whether it decides the token without the others.
        controls: How many random tokens get a support number too, from 0 to 100. The runner-up always gets one.
        time_limit: In seconds. A support number that is not settled by then is given as bounds.
        seed: Chooses the random tokens.
        chat: Whether to put the prompt in the model's chat template.
        progress: Whether to show a progress bar.

    Returns:
        The flip number and the support numbers, with a certificate that `check_certificate` can verify.

    Example:
        >>> result = maslov.certify(model, "The capital of France is", level="head", out="paris.json")
        >>> result.flip_number, result.sigma.sources
    """
    require_kernel(model, "certify")
    started = time.monotonic()
    require_choice("level", level, LEVELS)
    require_seconds(time_limit)
    require_at_least("seed", seed, 0)
    require_within("controls", controls, 0, MOST_CONTROLS)
    if out is not None:
        check_destination(Path(out))
    ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids

    recording, logits = last_decision(model, ids)
    names = source_names(model, level, recording)
    kept = None if keep is None else _places_of(keep, names, level)
    token, runner_up = np.argsort(-logits, kind="stable")[:2].tolist()
    vectors = next(source_vectors(model, recording, level))  # [sources, width]
    contest = Contest.of_vectors(vectors, model.host_unembedding, token)
    margin = float(contest.margins.min())
    if margin <= 0:
        log.warning("The decision is a tie within float32's rounding, so all its sources together do not decide it.")

    others = control_tokens(contest.tokens, token, runner_up, controls, seed)
    with progress_bar("Certifying", OWN_QUESTIONS + len(others), "questions", progress) as bar:
        found = find_coalitions(contest, others, started, time_limit, bar.update)

    findings = [_Finding("isolated", contest, found.sigma), _Finding("robust", contest, found.robust)]
    for other, support in found.controls.items():
        findings.append(_Finding("isolated", contest.for_token(other), support))
    rules = [finding.rule(model, names) for finding in findings]
    sigma, robust_sigma, *control_rules = rules
    flip_sources = [names[place] for place in found.flip.sources]
    members = found.robust.sources if kept is None else kept

    certificate = Certificate(
        model=ModelIdentity(
            name=model.name,
            location=model.provenance.location,
            revision=model.provenance.revision,
            adapter=model.provenance.adapter,
        ),
        ids=ids.tolist(),
        level=cast(Level, level),
        token_id=token,
        sources=names,
        flip=FlipClaim(sources=flip_sources, rival_id=found.flip.rival),
        reducibility=found.sigma.reducibility,
        rules=[finding.claim(rule.sources) for finding, rule in zip(findings, rules)],
        measurements=_measurements(recording),
    )
    result = Certification(
        model=model.name,
        ids=ids.tolist(),
        level=level,
        sources=len(names),
        token_id=token,
        token=model.tokenizer.label(token),
        margin=margin,
        flip_number=found.flip.number,
        flip_sources=flip_sources,
        flip_rival_id=found.flip.rival,
        flip_rival=model.tokenizer.label(found.flip.rival),
        sigma=sigma,
        robust_sigma=robust_sigma,
        reducibility=found.sigma.reducibility,
        controls=control_rules,
        coalition=None if members is None else _coalition(model, names, contest, vectors, list(members)),
        time_limit=time_limit,
        certificate=sealed(certificate),
    )
    if out is not None:
        result.save(out)
    return result


def _places_of(keep: str | Iterable[str], names: list[str], level: str) -> list[int]:
    """Where the sources to keep are among `names`. One entry may join several with "+"."""
    entries = [keep] if isinstance(keep, str) else keep
    place_by_name = {name.lower(): place for place, name in enumerate(names)}
    places = set()
    for entry in entries:
        for part in entry.split("+"):
            name = part.strip().lower()
            if name not in place_by_name:
                some = ", ".join([*names[:3], "...", *names[-3:]])
                raise InputError(f"unknown source {name!r:.60}; at {argument('level', level)} they are {some}")
            places.add(place_by_name[name])
    return sorted(places)


@dataclass(frozen=True, eq=False)
class _Finding:
    """What the search found of one support number."""

    kind: RuleKind
    contest: Contest
    support: Support

    def rule(self, model: Model, names: list[str]) -> Rule:
        """The finding as the user gets it."""
        support = self.support
        sources = None
        lead = None
        if support.sources is not None:
            sources = [names[place] for place in self._strongest_first(support.sources)]
            bound = isolated_bound if self.kind == "isolated" else coalition_bound
            lead = bound(self.contest, support.sources).lead
        return Rule(
            kind=self.kind,
            token_id=self.contest.token,
            token=model.tokenizer.label(self.contest.token),
            sources=sources,
            lower=support.lower,
            upper=support.upper,
            exact=support.exact,
            lead=lead,
        )

    def _strongest_first(self, places: Iterable[int]) -> list[int]:
        """By their pivotality against the first rival that the search considered."""
        first_rival = np.array(self.support.rivals[:1])
        strengths = self.contest.pivotalities(first_rival)[0]  # [sources]
        return sorted(places, key=lambda place: -strengths[place])

    def claim(self, body: list[str] | None) -> RuleClaim:
        """The finding as the certificate states it. `body` names the set that was found."""
        rivals = self.support.rivals
        pivotalities = self.contest.pivotalities(np.array(rivals))  # [rivals, sources]
        none_up_to = self.support.lower - 1
        return RuleClaim(
            pic=rule_text(self.kind, self.contest.token, body, none_up_to),
            kind=self.kind,
            head=self.contest.token,
            body=body,
            none_up_to=none_up_to,
            atoms=[self._atom(rival, row) for rival, row in zip(rivals, pivotalities)],
        )

    def _atom(self, rival: int, pivotalities: np.ndarray) -> Atom:
        """`pivotalities` is [sources]."""
        if self.kind == "isolated":
            weights = pivotalities
            threshold = 0.0
        else:
            # At worst, every source that favours the rival stays. Those kept must outweigh them all.
            weights = pivotalities.clip(min=0)
            threshold = abs(float(pivotalities.clip(max=0).sum()))
        listed = encoded(weights) if len(weights) <= LONGEST_ATOM else None
        return Atom(rival_id=rival, threshold=threshold, weights=listed)


def _coalition(model: Model, names: list[str], contest: Contest, vectors: np.ndarray, members: list[int]) -> Coalition:
    """`vectors` is [sources, width], and `members` are places among them."""
    is_member = contest.mask(members)  # [sources]
    bound = coalition_bound(contest, is_member)
    leads = contest.leads(is_member)  # [vocabulary]

    # The logits of the coalition's sum, shifted so that the token's is 0.
    logits = -leads
    logits[contest.token] = 0
    rest = (~is_member).astype(np.float64) @ vectors  # [width]
    return Coalition(
        sources=[names[place] for place in members],
        isolated_lead=float(leads.min()),
        bound=bound.lead,
        rival_id=bound.rival,
        rival=model.tokenizer.label(bound.rival),
        survives=bound.survives,
        facet_distance=distance_to_nearest_facet(model.unembedding, logits, contest.token),
        rest_norm=float(np.linalg.norm(rest)),
    )


def _measurements(recording: Recording) -> Measurements:
    """The recording has one decision."""
    get = recording.backend.get
    post_norms = [sublayer.post_norm for sublayer in recording.sublayers]
    return Measurements(
        embed=encoded(get(recording.embedding)),
        sublayers=[encoded(get(sublayer.activations)) for sublayer in recording.sublayers],
        scale=float(recording.final_norm.scale[0, 0]),
        write_scales=[float(norm.scale[0, 0]) for norm in post_norms if norm is not None],
    )

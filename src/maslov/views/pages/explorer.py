"""The explorer: a trace, cut down to what its script shows.

Field names, repeated for a thousand decisions, would swell the page. So each record here is a named tuple, which JSON
writes as a list, and the page has each kind's field names once. `assets/explorer/data.js` joins the two again.
"""

from typing import Any, NamedTuple

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.explanations.details import TEMPERATURES, Detail
from maslov.explanations.trace import Decision, Trace
from maslov.readout.cells import Section
from maslov.retrieval.evidence import Passage
from maslov.retrieval.store_info import StoreInfo
from maslov.views.pages.page import Page
from maslov.views.pages.spellings import as_shown, note_on, spelling_notes
from maslov.views.stores import passage_place
from maslov.views.terminal import ROUTE_MEANINGS, quoted, store_with_rules, visible
from maslov.views.trace.answer import say_contrast, say_target
from maslov.views.trace.lens import show_lens
from maslov.views.trace.parts import margin_parts
from maslov.views.trace.sentences import (
    contrast_sentence,
    level_sentence,
    match_passage,
    match_sentence,
    need_sentence,
    origin_phrase,
    route_sentence,
    rule_passage,
    rule_sentence,
    split_sentence,
    tap_sentence,
    target_sentence,
)
from maslov.views.trace.sides import show_lead_tables, show_target_tables

# Long arrays travel as whole numbers, which are shorter to write.
UNITS_PER_LOGIT = 1000
UNITS_PER_REACH = 100  # the section's drawing runs from -100 to 100
EXPERTS_KEPT = 12  # of each decision


class PassageRecord(NamedTuple):
    before: str
    match: str
    successor: str
    after: str
    source: str


class RivalRecord(NamedTuple):
    token: str
    prob: float
    is_candidate: bool | None  # None without a store


class ProposalRecord(NamedTuple):
    token: str
    rule: str
    prob: float


class CircuitRecord(NamedTuple):
    name: str
    to_logit: float
    to_margin: float
    own_token: str
    agrees: int  # 1 if its own token is the model's, and else 0


class ExpertRecord(NamedTuple):
    name: str
    weight: float
    to_logit: float
    to_margin: float


class CellRecord(NamedTuple):
    token: str
    corners: list[int]  # x, y, x, y and so on, in UNITS_PER_REACH


class DecisionRecord(NamedTuple):
    read: str
    hit: bool  # false where the text has another token than the model predicts
    generated: bool
    token_note: str  # where the model's token is hard to read
    route: str | None
    origin: str  # a phrase that follows the route
    route_sentence: str
    rule_sentence: str
    need_sentence: str
    tap_sentence: str
    passage: PassageRecord | None
    match_sentence: str
    match_passage: PassageRecord | None
    prob: float
    margin: float
    facet_distance: float
    facet_token: str
    mu: int | None  # None, like `pr`, unless the model is split into heads and neurons
    pr: float | None
    rivals: list[RivalRecord]  # the model's own token first
    proposals: list[ProposalRecord]  # the store's prediction first
    circuits: list[CircuitRecord]
    experts: list[ExpertRecord]  # the top ones; empty unless the model is a mixture
    block_leads: list[list[int]]  # [rivals after the first][blocks], in UNITS_PER_LOGIT
    leads: list[float]  # [rivals after the first], in logits: the sums of `block_leads` before rounding
    head_leads: list[list[int]]  # [layers][its heads], over the runner-up, in UNITS_PER_LOGIT
    top_probs: list[float]  # [temperatures]
    reach: float
    cells: list[CellRecord]  # the model's own token first


FIELD_NAMES = {
    "decision": DecisionRecord._fields,
    "passage": PassageRecord._fields,
    "rival": RivalRecord._fields,
    "proposal": ProposalRecord._fields,
    "circuit": CircuitRecord._fields,
    "expert": ExpertRecord._fields,
    "cell": CellRecord._fields,
}


def explorer(trace: Trace) -> str:
    panels = panel_values(trace.model, trace.convention, trace.store, trace.rules, trace.level, trace.level_reason)
    return _sections_on_last_decision(trace).html(
        title="Every token, explained",
        template="explorer.html",
        tapped=trace.tapped,
        has_experts=bool(trace[-1].experts),
        data=explorer_data(trace),
        **panels,
    )


def panel_values(
    model: str, convention: str, store: StoreInfo | None, rules: str, level: str, level_reason: str | None
) -> dict[str, Any]:
    """What the explorer's template says that is the same for every text."""
    return {
        "model": visible(model),
        "convention": convention,
        "store": visible(store_with_rules(store, rules)) if store else None,
        "routes": ROUTE_MEANINGS,
        "no_circuits": visible(level_sentence(level, level_reason)),
    }


def explorer_data(trace: Trace) -> dict[str, Any]:
    """What the explorer's script is given of one text, in a saved page or by the server."""
    if trace.details is None:
        made_with = argument("detail", False)
        raise InputError(f"this trace was made with {made_with}, and the explorer needs the details; explain it again")
    last = trace[-1]
    return {
        "fields": FIELD_NAMES,
        "units_per_logit": UNITS_PER_LOGIT,
        "texts": [as_shown(text) for text in trace.texts],
        "notes": spelling_notes([decision.read for decision in trace], trace.texts),
        "is_edited": trace.tapped,
        "blocks": list(margin_parts(last)),
        "active_experts": len(last.experts),
        "temperatures": TEMPERATURES,
        "against": _named_tokens_sentence(trace),
        "decisions": [_decision_record(trace, decision, detail) for decision, detail in zip(trace, trace.details)],
    }


def _named_tokens_sentence(trace: Trace) -> str:
    """Where the user's `token` and `against` stand, for the verdict on the last decision."""
    sentences = []
    if target := trace.token:
        if target.split:
            sentences.append(f"You named {quoted(target.text)}. {split_sentence(target, 'explained')}")
        sentences.append(target_sentence(trace[-1], target))
    if against := trace.against:
        if against.split:
            sentences.append(f"You named {quoted(against.text)}. {split_sentence(against, 'compared')}")
        sentences.append(contrast_sentence(trace[-1], against))
    return " ".join(sentences)


def _sections_on_last_decision(trace: Trace) -> Page:
    """These do not follow the selection, so they are the terminal's own views."""
    page = Page()
    where = f"after the last {quoted(trace[-1].read)}"
    if trace.token:
        page.heading(f"The token {quoted(trace.token.token)}, {where}")
        say_target(page, trace, trace.token)
        show_target_tables(page, trace)
    if trace.against:
        page.heading(f"One token against another, {where}")
        say_contrast(page, trace[-1], trace.against)
        show_lead_tables(page, trace)
    show_lens(page, trace)
    return page


def _decision_record(trace: Trace, decision: Decision, detail: Detail) -> DecisionRecord:
    return DecisionRecord(
        read=quoted(decision.read),
        hit=decision.next_id in (None, decision.token_id),
        generated=decision.generated,
        token_note=note_on(decision.token),
        route=decision.route,
        origin=origin_phrase(decision),
        route_sentence=route_sentence(decision, trace.store),
        rule_sentence=visible(rule_sentence(decision, trace.store)),
        need_sentence=need_sentence(decision) if trace.need else "",
        tap_sentence=tap_sentence(decision.tap_parts),
        passage=_passage_record(rule_passage(decision)),
        match_sentence=match_sentence(decision),
        match_passage=_passage_record(match_passage(decision)),
        prob=round(decision.prob, 5),
        margin=round(decision.margin, 5),
        facet_distance=round(decision.facet_distance, 5),
        facet_token=quoted(decision.facet_token),
        mu=decision.mu,
        pr=None if decision.pr is None else round(decision.pr, 5),
        rivals=_rival_records(decision),
        proposals=_proposal_records(detail),
        circuits=_circuit_records(decision),
        experts=_expert_records(decision),
        block_leads=_in_units(detail.leads),
        leads=[round(sum(by_block), 4) for by_block in detail.leads],
        head_leads=_in_units(detail.heads),
        top_probs=[round(prob, 5) for prob in detail.top_probs],
        reach=float(f"{detail.section.reach:.4g}"),
        cells=_cell_records(detail.section),
    )


def _passage_record(passage: Passage | None) -> PassageRecord | None:
    if passage is None:
        return None
    return PassageRecord(
        before=visible(passage.before),
        match=visible(passage.match),
        successor=visible(passage.successor),
        after=visible(passage.after),
        source=passage_place(passage, folders=False),  # a page is passed around, and its maker's folders should not be
    )


def _rival_records(decision: Decision) -> list[RivalRecord]:
    return [
        RivalRecord(token=quoted(rival.token), prob=round(rival.prob, 6), is_candidate=rival.candidate)
        for rival in decision.rivals
    ]


def _proposal_records(detail: Detail) -> list[ProposalRecord]:
    return [
        ProposalRecord(token=quoted(proposal.token), rule=proposal.rule, prob=round(proposal.prob, 6))
        for proposal in detail.proposed
    ]


def _circuit_records(decision: Decision) -> list[CircuitRecord]:
    return [
        CircuitRecord(
            name=circuit.name,
            to_logit=round(circuit.attribution, 3),
            to_margin=round(circuit.pivotality, 3),
            own_token=quoted(circuit.own_token),
            agrees=int(circuit.own_argmax == decision.token_id),
        )
        for circuit in decision.circuits
    ]


def _expert_records(decision: Decision) -> list[ExpertRecord]:
    return [
        ExpertRecord(
            name=expert.name,
            weight=round(expert.weight, 3),
            to_logit=round(expert.attribution, 3),
            to_margin=round(expert.pivotality, 3),
        )
        for expert in decision.experts[:EXPERTS_KEPT]
    ]


def _cell_records(section: Section) -> list[CellRecord]:
    records = []
    for cell in section.cells:
        corners = UNITS_PER_REACH * np.ravel(cell.corners) / section.reach  # [2 * corners]
        records.append(CellRecord(token=quoted(cell.token), corners=np.rint(corners).astype(int).tolist()))
    return records


def _in_units(logits: list[list[float]]) -> list[list[int]]:
    return [[round(UNITS_PER_LOGIT * logit) for logit in row] for row in logits]

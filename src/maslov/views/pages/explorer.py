"""The explorer: a trace, cut down to what its script shows. Lists stand for records, to keep the page small."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.explanations.details import TEMPERATURES, Detail
from maslov.explanations.explain import Decision, Trace
from maslov.retrieval.evidence import Passage
from maslov.views.pages.templates import render
from maslov.views.terminal import ROUTE_MEANINGS, quoted, visible
from maslov.views.trace.sentences import contrast_sentence, route_sentence, rule_sentence


def explorer(trace: Trace) -> str:
    if trace.details is None:
        raise InputError("this trace was made with detail=False, and the explorer needs the details; explain it again")
    data = {
        "texts": [re.sub(r"[^\n\t]+", lambda run: visible(run[0]), text) for text in (*trace.texts, trace[-1].token)],
        "blocks": [*trace[-1].blocks, "bias"],
        "temperatures": TEMPERATURES,
        "against": trace.against and contrast_sentence(trace[-1], trace.against),
        "decisions": [_decision(trace, *both) for both in zip(trace, trace.details)],
    }
    store = visible(str(trace.store)) if trace.store else None
    about = {"model": visible(trace.model), "convention": trace.convention, "store": store}
    return render("explorer.html", title="Every token, explained", data=data, routes=ROUTE_MEANINGS, **about)


def _thousandths(values: Any) -> Any:
    return np.rint(1000 * np.array(values)).astype(int).tolist()


def _passage(passage: Passage) -> list[str]:
    source = PurePath(passage.document).name if passage.document else "this text"  # pages travel; folders should not
    return list(map(visible, (passage.before, passage.match, passage.successor, passage.after, source)))


def _decision(trace: Trace, row: Decision, detail: Detail) -> dict[str, Any]:
    section = detail.section
    return {
        "read": quoted(row.read),
        "hit": row.next_id in (None, row.token_id),
        "generated": row.generated,
        "route": row.route,
        "why": route_sentence(row),
        "rule": visible(rule_sentence(row, trace.store)),
        "passage": row.evidence and _passage(row.evidence.passage),
        **{name: round(getattr(row, name), 5) for name in ("prob", "margin", "facet_distance", "mu", "pr")},
        "facet": quoted(row.facet_token),
        "rivals": [[quoted(rival.token), round(rival.prob, 6), rival.candidate] for rival in row.rivals],
        "proposed": [[quoted(one.token), one.rule, round(one.prob, 6)] for one in detail.proposed],
        "circuits": [
            [
                c.name,
                round(c.attribution, 3),
                round(c.pivotality, 3),
                quoted(c.own_token),
                +(c.own_argmax == row.token_id),
            ]
            for c in row.circuits
        ],
        "leads": _thousandths(detail.leads),
        "totals": [round(sum(leads), 4) for leads in detail.leads],
        "heads": _thousandths(detail.heads),
        "top_probs": [round(prob, 5) for prob in detail.top_probs],
        "reach": float(f"{section.reach:.4g}"),
        "cells": [[quoted(c.token), _thousandths(np.ravel(c.corners) / section.reach / 10)] for c in section.cells],
    }

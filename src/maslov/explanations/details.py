"""What the explorer shows of a decision beyond its row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import row_slices
from maslov.model.model import Model
from maslov.readout.attribution import block_attributions, head_attributions
from maslov.readout.cells import Section, sections
from maslov.readout.reader import Anatomy
from maslov.readout.recording import Recording
from maslov.retrieval.routes import Proposals, rule_of

TEMPERATURES = tuple(tenths / 10 for tenths in range(11))
PROPOSED_KEPT = 5
SECTIONS_AT_ONCE = 136


@dataclass(frozen=True)
class Proposed:
    token_id: int
    token: str
    rule: str
    prob: float  # the model's


@dataclass(frozen=True)
class Detail:
    heads: list[list[float]]  # [layers][heads], pivotalities
    leads: list[list[float]]  # for each rival after the first, each block's part of the lead over it; `bias` last
    top_probs: list[float]  # the token's probability over the whole vocabulary, at each of TEMPERATURES
    proposed: list[Proposed]  # the store's prediction, then its next candidates
    section: Section


def details_of(
    model: Model, recording: Recording, anatomy: Anatomy, proposals: Proposals | None, rivals: int
) -> Iterator[Detail]:
    kernel, put, rows = model.kernel, model.backend.put, model.unembedding.rows
    betweens = [rows[put(anatomy.rivals[:, 0])] - rows[put(rival)] for rival in anatomy.rivals.T[1:rivals]]
    leads = np.stack([block_attributions(kernel, recording, between) for between in betweens], 1)
    heads = head_attributions(kernel, recording, betweens[0])
    predictions = proposals.predictions().tolist() if proposals else []
    for part in row_slices(len(heads), SECTIONS_AT_ONCE):
        logits = model.backend.get(anatomy.logits[part])
        for i, (row, section) in enumerate(zip(kernel.capped(logits), sections(model, logits)), part.start):
            proposed = [
                Proposed(
                    token, model.tokenizer.label(token), rule, float(np.exp(row[token] - anatomy.log_partition[i]))
                )
                for token, rule in (_first_candidates(proposals, i, predictions[i]) if proposals else {}).items()
            ]
            yield Detail(heads[i].tolist(), leads[i].tolist(), _top_probs(row), proposed, section)


def _first_candidates(proposals: Proposals, decision: int, prediction: int) -> dict[int, str]:
    rules: dict[int, str] = {}
    for name, listed in [
        *((n, ranked[decision]) for n, ranked in proposals.lists.items()),
        ("uni", proposals.frequent),
    ]:
        for token in listed[:PROPOSED_KEPT].tolist():
            rules.setdefault(token, rule_of(name))
    order = [token for token in dict.fromkeys([prediction, *rules]) if token >= 0]
    return {token: rules.get(token, "induction") for token in order[:PROPOSED_KEPT]}


def _top_probs(logits: np.ndarray) -> list[float]:
    below, probs = logits - logits.max(), []
    for temperature in TEMPERATURES[:0:-1]:
        if temperature < 0.5:  # what is this far down adds nothing, and its exponential is slow
            below = below[below > -30 * temperature]
        probs.append(1 / float(np.exp(below / temperature).sum()))
    return [1.0, *reversed(probs)]

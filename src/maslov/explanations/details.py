"""What the explorer page shows of a decision, beyond its row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import row_slices
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.attribution import head_attributions, lead_parts
from maslov.readout.cells import Section, sections
from maslov.readout.competition import Competition
from maslov.retrieval.routes import Proposals, rule_of

TEMPERATURES = tuple(tenths / 10 for tenths in range(11))
RIVALS_KEPT = 5  # the model's own token among them
PROPOSED_KEPT = 5
SECTIONS_AT_ONCE = 136  # half of the smallest batch
NEGLIGIBLE_EXPONENT = -30  # exp of this adds nothing to a float32 sum that holds a 1


@dataclass(frozen=True)
class Proposed:
    """A token that the store proposes."""

    token_id: int
    token: str
    rule: str
    prob: float  # the model's


@dataclass(frozen=True)
class Detail:
    heads: list[list[float]]  # [layers][its heads], pivotalities
    leads: list[list[float]]  # for each rival after the first, each block's part of the lead over it; `bias` last
    top_probs: list[float]  # the token's probability over the whole vocabulary, at each of TEMPERATURES
    proposed: list[Proposed]  # the store's prediction, then its next candidates
    section: Section


def details_of(
    model: Model, recording: Recording, competition: Competition, proposals: Proposals | None
) -> Iterator[Detail]:
    backend = model.backend
    tokens = backend.put(competition.tokens)
    rivals = competition.rivals[:, 1:RIVALS_KEPT]
    by_rival = [lead_parts(recording, model.unembedding, tokens, backend.put(rival)) for rival in rivals.T]
    leads = np.stack(by_rival, 1)  # [decisions, rivals, parts]
    along_margin = model.unembedding.differences(tokens, backend.put(competition.runners_up))
    heads = head_attributions(recording, along_margin)
    candidates = _first_candidates(proposals) if proposals is not None else [{}] * len(recording)

    for part in row_slices(len(recording), SECTIONS_AT_ONCE):
        logits = backend.get(competition.logits[part])  # [decisions, vocabulary]
        for index, section in enumerate(sections(model, logits), part.start):
            capped = model.unembedding.capped(logits[index - part.start])
            proposed = []
            for token, rule in candidates[index].items():
                prob = float(np.exp(capped[token] - competition.log_partition[index]))
                proposed.append(Proposed(token, model.tokenizer.label(token), rule, prob))
            yield Detail(
                heads=[of_layer[index].tolist() for of_layer in heads],
                leads=leads[index].tolist(),
                top_probs=_top_probs(capped),
                proposed=proposed,
                section=section,
            )


def _first_candidates(proposals: Proposals) -> list[dict[int, str]]:
    """For each decision, the store's prediction and then its next few candidates, each with its rule."""
    by_decision = []
    for index, prediction in enumerate(proposals.predictions().tolist()):
        lists = {name: ranked[index] for name, ranked in proposals.lists.items()}
        lists["uni"] = proposals.frequent
        first_rules: dict[int, str] = {}
        for name, listed in lists.items():
            for token in listed[:PROPOSED_KEPT].tolist():
                first_rules.setdefault(token, rule_of(name))
        # The prediction is on no list only where induction made it, under a cap of 0. Lists are padded with -1.
        rules = {prediction: "induction"} | first_rules
        tokens = [token for token in rules if token >= 0][:PROPOSED_KEPT]
        by_decision.append({token: rules[token] for token in tokens})
    return by_decision


def _top_probs(logits: np.ndarray) -> list[float]:
    """The best token's probability at each of TEMPERATURES, from [vocabulary]."""
    below_best = logits - logits.max()
    probs = {0.0: 1.0}
    for temperature in reversed(TEMPERATURES[1:]):
        if temperature < 0.5:  # from here on most tokens add nothing, and their exponentials are slow
            below_best = below_best[below_best > NEGLIGIBLE_EXPONENT * temperature]
        probs[temperature] = 1 / float(np.exp(below_best / temperature).sum())
    return [probs[temperature] for temperature in TEMPERATURES]

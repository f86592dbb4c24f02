"""From the readout's arrays to the decisions of a trace, with their tokens spelled out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from maslov.explanations.details import RIVALS_KEPT
from maslov.explanations.experts import active_experts
from maslov.explanations.trace import Circuit, Contrast, Decision, Rival
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.attribution import lead_parts
from maslov.readout.reader import Anatomy, TopCircuits
from maslov.retrieval.evidence import Evidence, evidence_for, match_evidence
from maslov.retrieval.routes import Proposals, retrieval_columns
from maslov.text.contexts import Contexts


@dataclass(frozen=True)
class ExplainedText:
    ids: list[int]  # by position: the prompt without any BOS, and what was generated
    prompt_length: int
    bos_length: int  # the model saw so many tokens before `ids`


def decisions_of(
    model: Model,
    text: ExplainedText,
    contexts: Contexts,
    recording: Recording,
    anatomy: Anatomy,
    proposals: Proposals | None,
) -> Iterator[Decision]:
    label = model.tokenizer.label
    columns = anatomy.columns | retrieval_columns(contexts, proposals, anatomy.columns["token_id"])
    matches = [None] * len(recording) if proposals is None else match_evidence(proposals, columns)
    values = {name: column.tolist() for name, column in columns.items()}
    rivals = _rivals(model, anatomy, proposals)
    experts = active_experts(recording, anatomy)

    for index in range(len(recording)):
        row = {name: column[index] for name, column in values.items()}
        position = recording.decisions.start + index
        is_last = position + 1 == len(text.ids)
        blocks, bias = _by_block(model, anatomy.blocks.attributions[index])
        block_pivotalities, bias_pivotality = _by_block(model, anatomy.blocks.pivotalities[index])
        yield Decision(
            **row,
            document=0,
            position=position,
            context_length=position + 1,
            next_id=None if is_last else text.ids[position + 1],
            token=label(row["token_id"]),
            read=label(text.ids[position]),
            generated=position >= text.prompt_length,
            store_token=None if proposals is None else label(row["store_token_id"]),
            facet_token=label(row["facet_id"]),
            blocks=blocks,
            bias=bias,
            block_pivotalities=block_pivotalities,
            bias_pivotality=bias_pivotality,
            circuits=_circuits(model, anatomy.top, index),
            rivals=rivals[index],
            evidence=None if proposals is None else _evidence(proposals, index, row["token_id"], text.bos_length),
            experts=experts[index],
            match=matches[index],
        )


def _by_block(model: Model, parts: np.ndarray) -> tuple[dict[str, float], float]:
    """[blocks + 1], with the bias last, as the blocks' parts by name, and the bias's."""
    *blocks, bias = parts.tolist()
    return {block.name: part for block, part in zip(model.sources.blocks, blocks)}, bias


def _circuits(model: Model, top: TopCircuits | None, index: int) -> list[Circuit]:
    if top is None:
        return []
    assert top.own_argmaxes is not None
    circuits = []
    for rank, name in enumerate(model.sources.names(top.numbers[index])):
        own_argmax = int(top.own_argmaxes[index, rank])
        circuit = Circuit(
            name=name,
            attribution=float(top.attributions[index, rank]),
            pivotality=float(top.pivotalities[index, rank]),
            own_argmax=own_argmax,
            own_token=model.tokenizer.label(own_argmax),
        )
        circuits.append(circuit)
    return circuits


def _rivals(model: Model, anatomy: Anatomy, proposals: Proposals | None) -> list[list[Rival]]:
    """For each decision."""
    backend = model.backend
    competition = anatomy.competition
    tokens = competition.rivals[:, :RIVALS_KEPT]  # [decisions, rivals]
    logits = backend.get(backend.take(competition.logits, backend.put(tokens))).astype(np.float64)
    probs = np.exp(model.unembedding.capped(logits) - competition.log_partition[:, None])

    by_decision = []
    for index in range(len(tokens)):
        candidates = None if proposals is None else set(proposals.candidates(index).tolist())
        rivals = []
        for token, logit, prob in zip(tokens[index].tolist(), logits[index].tolist(), probs[index].tolist()):
            is_candidate = None if candidates is None else token in candidates
            rivals.append(Rival(token, model.tokenizer.label(token), logit, prob, is_candidate))
        by_decision.append(rivals)
    return by_decision


def _evidence(proposals: Proposals, index: int, token: int, bos_length: int) -> Evidence | None:
    evidence = evidence_for(proposals, index, token)
    if evidence is None or evidence.passage.document is not None:
        return evidence
    # The passage is in the prompt itself. The store counts places in what the model saw, but a BOS has no position.
    passage = replace(evidence.passage, position=evidence.passage.position - bos_length)
    return replace(evidence, passage=passage)


def contrast_of(model: Model, recording: Recording, anatomy: Anatomy, against_ids: list[int]) -> Contrast:
    """The recording's last decision against the first of `against_ids`."""
    backend = model.backend
    tokenizer = model.tokenizer
    competition = anatomy.competition
    token = int(competition.tokens[-1])
    other = against_ids[0]

    logits = backend.get(competition.logits[-1]).astype(np.float64)  # [vocabulary]
    log_prob = model.unembedding.capped(logits)[other] - competition.log_partition[-1]
    blocks, bias = _by_block(
        model, lead_parts(recording, model.unembedding, backend.put(competition.tokens), other)[-1]
    )
    circuits = {}
    if anatomy.top is not None:
        circuit_parts = backend.get(anatomy.top.writes[-1] @ model.unembedding.differences(token, other)).tolist()
        circuits = dict(zip(model.sources.names(anatomy.top.numbers[-1]), circuit_parts))
    return Contrast(
        text=tokenizer.decode(against_ids),
        ids=against_ids,
        tokens=[tokenizer.label(part) for part in against_ids],
        split=len(against_ids) > 1,
        token_id=other,
        token=tokenizer.label(other),
        logit=float(logits[other]),
        prob=float(np.exp(log_prob)),
        rank=int((logits > logits[other]).sum()) + 1,
        margin=float(logits[token] - logits[other]),
        blocks=blocks,
        bias=bias,
        circuits=circuits,
    )

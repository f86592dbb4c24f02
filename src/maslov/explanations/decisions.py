"""From the readout's arrays to the decisions of a trace, with their tokens spelled out and no routes yet."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.explanations.details import RIVALS_KEPT
from maslov.explanations.experts import active_experts
from maslov.explanations.trace import Circuit, Decision, Rival
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.attribution import tap_parts
from maslov.readout.reader import Anatomy, TopCircuits
from maslov.retrieval.copies import copied_lengths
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
) -> Iterator[Decision]:
    label = model.tokenizer.label
    columns = anatomy.columns | {"copied_length": copied_lengths(contexts, anatomy.columns["token_id"])}
    values = {name: column.tolist() for name, column in columns.items()}
    rivals = _rivals(model, anatomy)
    experts = active_experts(recording, anatomy)
    of_tap = tap_parts(recording, anatomy.towards_token)

    for index in range(len(recording)):
        row = {name: column[index] for name, column in values.items()}
        position = recording.decisions.start + index
        is_last = position + 1 == len(text.ids)
        blocks, bias = by_block_name(model, anatomy.blocks.attributions[index])
        block_pivotalities, bias_pivotality = by_block_name(model, anatomy.blocks.pivotalities[index])
        yield Decision(
            **row,
            document=0,
            position=position,
            context_length=position + 1,
            next_id=None if is_last else text.ids[position + 1],
            token=label(row["token_id"]),
            read=label(text.ids[position]),
            generated=position >= text.prompt_length,
            store_token=None,
            facet_token=label(row["facet_id"]),
            blocks=blocks,
            bias=bias,
            block_pivotalities=block_pivotalities,
            bias_pivotality=bias_pivotality,
            circuits=_circuits(model, anatomy.top, index),
            rivals=rivals[index],
            evidence=None,
            experts=experts[index],
            tap_parts={block.name: float(parts[index]) for block, parts in of_tap.items()},
        )


def by_block_name(model: Model, parts: np.ndarray) -> tuple[dict[str, float], float]:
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


def _rivals(model: Model, anatomy: Anatomy) -> list[list[Rival]]:
    """For each decision."""
    backend = model.backend
    competition = anatomy.competition
    tokens = competition.rivals[:, :RIVALS_KEPT]  # [decisions, rivals]
    logits = backend.get(backend.take(competition.logits, backend.put(tokens))).astype(np.float64)
    probs = np.exp(model.unembedding.capped(logits) - competition.log_partition[:, None])

    by_decision = []
    for index in range(len(tokens)):
        rivals = []
        for token, logit, prob in zip(tokens[index].tolist(), logits[index].tolist(), probs[index].tolist()):
            rivals.append(Rival(token, model.tokenizer.label(token), logit, prob, candidate=None))
        by_decision.append(rivals)
    return by_decision

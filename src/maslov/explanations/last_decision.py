"""The last decision, asked about tokens of the user's choice: what carries one, and what sets it apart from another.

Both questions are a direction in the final residual, along which every source has its part: a token's row of the
unembedding, or the difference of two rows. The readout works on whole recordings, so each answer is its last row.
"""

from dataclasses import asdict

import numpy as np

from maslov.core.backend import Array
from maslov.explanations.decisions import by_block_name
from maslov.explanations.experts import active_expert_names
from maslov.explanations.trace import Contrast, Lead, NamedToken, Part, Target
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.attribution import (
    expert_attributions,
    lead_parts,
    logit_parts,
    tap_parts,
    unscaled_circuit_attributions,
)
from maslov.readout.conventions import score_circuits
from maslov.readout.reader import Anatomy
from maslov.retrieval.copies import copied_lengths
from maslov.text.contexts import Contexts


class LastDecision:
    """The last of a recording's decisions."""

    def __init__(self, model: Model, recording: Recording, anatomy: Anatomy, convention: str) -> None:
        self._model = model
        self._backend = model.backend
        self._unembedding = model.unembedding
        self._recording = recording
        self._anatomy = anatomy
        self._convention = convention
        self._own_token = int(anatomy.competition.tokens[-1])
        self._logits = model.backend.get(anatomy.competition.logits[-1]).astype(np.float64)  # [vocabulary]

    def target(self, ids: list[int], contexts: Contexts) -> Target:
        """Explain the first of `ids`, with no route yet. `contexts` are the recording's."""
        token = ids[0]
        tokens = self._at_every_decision(token)
        centred = self._convention == "centred"
        directions = self._unembedding.directions(tokens, centred)  # [decisions, width]
        blocks, bias = by_block_name(self._model, logit_parts(self._recording, self._unembedding, tokens, centred)[-1])
        raising, lowering = self._circuits_on_each_side(directions, self._convention)

        copied = copied_lengths(contexts, np.full(len(contexts), token))  # [decisions]
        return Target(
            **asdict(self._named(ids)),
            behind=float(self._logits[self._own_token] - self._logits[token]),
            blocks=blocks,
            bias=bias,
            tap_parts=self._tap_parts(directions),
            circuits=raising,
            opposing=lowering,
            experts=self._experts(directions),
            route=None,
            store_token=None,
            candidates=None,
            rule=None,
            rule_rank=None,
            evidence=None,
            match=None,
            copied_length=copied.tolist()[-1],
        )

    def contrast(self, against_ids: list[int], explained: int | None) -> Contrast:
        """The model's token against the first of `against_ids`. Its `lead` is that of `explained`, if there is one."""
        model = self._model
        other = against_ids[0]
        blocks, bias = self._lead_by_block(self._own_token, other)
        circuits = {}
        if top := self._anatomy.top:
            parts = self._backend.get(top.writes[-1] @ self._unembedding.differences(self._own_token, other))
            circuits = dict(zip(model.sources.names(top.numbers[-1]), parts.tolist()))
        return Contrast(
            **asdict(self._named(against_ids)),
            margin=float(self._logits[self._own_token] - self._logits[other]),
            blocks=blocks,
            bias=bias,
            circuits=circuits,
            lead=self._lead(self._own_token if explained is None else explained, other),
        )

    def _named(self, ids: list[int]) -> NamedToken:
        tokenizer = self._model.tokenizer
        token = ids[0]
        logit = self._logits[token]
        log_prob = self._unembedding.capped(self._logits)[token] - self._anatomy.competition.log_partition[-1]
        return NamedToken(
            text=tokenizer.decode(ids),
            ids=ids,
            tokens=[tokenizer.label(part) for part in ids],
            split=len(ids) > 1,
            token_id=token,
            token=tokenizer.label(token),
            logit=float(logit),
            prob=float(np.exp(log_prob)),
            rank=int((self._logits > logit).sum()) + 1,
        )

    def _lead(self, token: int, other: int) -> Lead:
        directions = self._unembedding.differences(self._at_every_decision(token), other)  # [decisions, width]
        blocks, bias = self._lead_by_block(token, other)
        # A lead is the same under both conventions, so it is ranked as `centred` ranks: over every head and neuron.
        for_token, for_other = self._circuits_on_each_side(directions, "centred")
        return Lead(
            token_id=token,
            token=self._model.tokenizer.label(token),
            size=float(self._logits[token] - self._logits[other]),
            blocks=blocks,
            bias=bias,
            tap_parts=self._tap_parts(directions),
            for_token=for_token,
            for_other=for_other,
        )

    def _lead_by_block(self, token: int, other: int) -> tuple[dict[str, float], float]:
        parts = lead_parts(self._recording, self._unembedding, self._at_every_decision(token), other)
        return by_block_name(self._model, parts[-1])

    def _circuits_on_each_side(self, directions: Array, convention: str) -> tuple[list[Part], list[Part]]:
        """The top heads and neurons with a positive part, and those with a negative one, the strongest first."""
        recording = self._recording
        if not recording.sources.has_circuits:
            return [], []
        all_alike = self._at_every_decision(0)  # each decision is read along the same direction, the only one given
        unscaled = unscaled_circuit_attributions(recording, directions[-1:], all_alike)  # [decisions, places]
        attributions = self._backend.get(unscaled[-1] * recording.final_norm.scale[-1])  # [places]

        sides = []
        for sign in (1, -1):
            places = score_circuits(recording, sign * unscaled, convention).top  # [decisions, at most 12]
            names = recording.sources.names(recording.circuits_at(places)[-1])
            parts = map(Part, names, attributions[places[-1]].tolist())
            sides.append([part for part in parts if sign * part.attribution > 0])
        return sides[0], sides[1]

    def _experts(self, directions: Array) -> list[Part]:
        experts: list[Part] = []
        for sublayer in self._recording.mixtures:
            names = active_expert_names(self._recording, sublayer)[-1]
            attributions = expert_attributions(self._recording, sublayer, directions)[-1]
            experts += map(Part, names.tolist(), attributions.tolist())
        return sorted(experts, key=lambda expert: -expert.attribution)

    def _tap_parts(self, directions: Array) -> dict[str, float]:
        return {block.name: float(parts[-1]) for block, parts in tap_parts(self._recording, directions).items()}

    def _at_every_decision(self, number: int) -> Array:
        """[decisions], on the device."""
        return self._backend.put(np.full(len(self._recording), number))

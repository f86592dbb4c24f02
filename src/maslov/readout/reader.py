"""Every measure of a decision that needs no store, from a recording."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import require_choice
from maslov.model.recording import Recording
from maslov.model.source_index import SourceIndex
from maslov.model.unembedding import Unembedding
from maslov.readout.attribution import circuit_writes, lead_parts, logit_parts, unscaled_circuit_attributions
from maslov.readout.columns import Columns, safe_ratio
from maslov.readout.competition import Competition, read_competition
from maslov.readout.conventions import score_circuits
from maslov.readout.multiplicity import OwnArgmaxes
from maslov.readout.next_token import next_token_columns


@dataclass(frozen=True, eq=False)
class BlockParts:
    """Each block's part of each decision. Arrays are [decisions, blocks + 1], with `bias` last."""

    attributions: np.ndarray  # they sum to the convention's logit
    pivotalities: np.ndarray  # they sum to the margin
    columns: Columns


@dataclass(frozen=True, eq=False)
class TopCircuits:
    """Each decision's k top heads and neurons, the largest attribution first."""

    numbers: np.ndarray  # [decisions, k], in the model's `SourceIndex`
    attributions: np.ndarray  # [decisions, k]
    pivotalities: np.ndarray  # [decisions, k]
    writes: Array  # [decisions, k, width], after the final norm
    own_argmaxes: np.ndarray | None  # [decisions, k], where they were asked for
    columns: Columns


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The columns of a recording's decisions, and the parts that they were made from."""

    columns: Columns
    competition: Competition
    blocks: BlockParts
    top: TopCircuits | None  # None for a model that is not split into heads and neurons
    towards_token: Array  # [decisions, width], the direction of attributions
    along_margin: Array  # [decisions, width], that of pivotalities


class Reader:
    """One reader serves a whole survey, from several threads, since it remembers neurons' own argmaxes."""

    def __init__(self, unembedding: Unembedding, sources: SourceIndex, convention: str = "centred") -> None:
        require_choice("convention", convention, CONVENTIONS)
        self._unembedding = unembedding
        self._backend = unembedding.backend
        self._convention = convention
        self._centred = convention == "centred"
        self._own_argmaxes = OwnArgmaxes(unembedding, sources.circuit_count)

    def read(self, recording: Recording, next_ids: np.ndarray | None = None, own_argmaxes: bool = False) -> Anatomy:
        """`next_ids`, [decisions], are the text's own next tokens, if their columns are wanted.

        With `own_argmaxes`, find what each top circuit would pick. That costs far more than asking if it is t.
        """
        competition = read_competition(self._unembedding, recording.final)
        tokens = self._backend.put(competition.tokens)
        runners_up = self._backend.put(competition.runners_up)

        # Directions in the final residual, each [decisions, width].
        towards_token = self._unembedding.directions(tokens, self._centred)
        towards_runner_up = self._unembedding.directions(runners_up, self._centred)
        along_margin = self._unembedding.differences(tokens, runners_up)

        blocks = self._blocks(recording, competition)
        columns = competition.columns | blocks.columns
        if next_ids is not None:
            columns |= next_token_columns(self._unembedding, competition, next_ids)
        top = None
        if recording.sources.has_circuits:
            top = self._top_circuits(recording, competition, along_margin, own_argmaxes)
            columns |= top.columns
        columns["coherence"] = self._cosines(towards_token, towards_runner_up)
        return Anatomy(columns, competition, blocks, top, towards_token, along_margin)

    def _blocks(self, recording: Recording, competition: Competition) -> BlockParts:
        tokens = self._backend.put(competition.tokens)
        runners_up = self._backend.put(competition.runners_up)
        attributions = logit_parts(recording, self._unembedding, tokens, self._centred)
        pivotalities = lead_parts(recording, self._unembedding, tokens, runners_up)

        logit = competition.columns["logit"]
        if self._centred:
            mean_logit = self._backend.get(self._unembedding.mean_logits(recording.final))
            logit = logit - mean_logit
        helping = pivotalities[:, :-1].clip(min=0)
        columns = {
            "reconstruction_error": abs(attributions.sum(1) - logit),
            "block_pr": safe_ratio(helping.sum(1) ** 2, (helping**2).sum(1)),
            "blocks_to_flip": _blocks_to_flip(blocks=pivotalities[:, :-1], bias=pivotalities[:, -1]),
        }
        return BlockParts(attributions, pivotalities, columns)

    def _top_circuits(
        self, recording: Recording, competition: Competition, along_margin: Array, find_own_argmaxes: bool
    ) -> TopCircuits:
        backend = self._backend
        distinct_tokens, which = np.unique(competition.tokens, return_inverse=True)
        directions = self._unembedding.directions(backend.put(distinct_tokens), self._centred)
        unscaled = unscaled_circuit_attributions(recording, directions, backend.put(which))  # [decisions, places]
        scores = score_circuits(recording, unscaled, self._convention)
        scaled = backend.take(unscaled, backend.put(scores.top)) * recording.final_norm.scale
        attributions = backend.get(scaled).astype(np.float64)
        del unscaled  # it is as large as the logits

        top = circuit_writes(recording, scores.top)
        pivotalities = backend.get(backend.dots(top.writes, along_margin[:, None])).astype(np.float64)
        if find_own_argmaxes:
            own_argmaxes = self._own_argmaxes.find(top)
            supports = own_argmaxes == competition.tokens[:, None]
        else:
            own_argmaxes = None
            supports = self._own_argmaxes.supports(top, competition.rivals)

        columns = {
            "pr": scores.pr,
            "pr_signed": scores.pr_signed,
            "mu": supports.sum(1),
            "top_source": np.array(recording.sources.names(top.circuits[:, 0]), object),
            "top_dla": attributions[:, 0],
            "top_pivotality": pivotalities[:, 0],
            "top_supports": supports[:, 0],
        }
        return TopCircuits(
            numbers=top.circuits,
            attributions=attributions,
            pivotalities=pivotalities,
            writes=top.writes,
            own_argmaxes=own_argmaxes,
            columns=columns,
        )

    def _cosines(self, first: Array, second: Array) -> np.ndarray:
        """Of each pair of rows of two [decisions, width]."""
        backend = self._backend
        lengths = (backend.dots(first, first) * backend.dots(second, second)) ** 0.5
        return safe_ratio(backend.get(backend.dots(first, second)), backend.get(lengths))


def _blocks_to_flip(blocks: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The fewest blocks, largest first, without which the margin is negative. Masked where there are none.

    `blocks` is [decisions, blocks] and `bias` [decisions], both pivotalities. This sums what is left, instead of
    comparing what is taken with the margin: where all blocks help, their sum is the margin, and noise would decide.
    """
    helping = np.sort(blocks.clip(min=0), 1)  # smallest first
    sums_of_smallest = helping[:, :-1].cumsum(1)
    # Column i is the help that is left once the i + 1 largest have gone.
    help_left = np.pad(sums_of_smallest, ((0, 0), (1, 0)))[:, ::-1]
    never_removed = blocks.clip(max=0).sum(1) + bias
    flips = help_left + never_removed[:, None] < 0
    return np.ma.masked_array(flips.argmax(1) + 1, mask=~flips.any(1))

"""Every measure of a decision that needs no store, from a recording."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import require_choice
from maslov.model.recording import Recording
from maslov.model.source_index import SourceIndex
from maslov.model.unembedding import Unembedding
from maslov.readout.attribution import block_parts, unscaled_circuit_attributions
from maslov.readout.circuit_writes import circuit_writes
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

    def __init__(
        self, unembedding: Unembedding, sources: SourceIndex, convention: str = "centred", keeps_logits: bool = True
    ) -> None:
        """Without `keeps_logits`, they are let go before the attributions are made, which are as large."""
        require_choice("convention", convention, CONVENTIONS)
        self._unembedding = unembedding
        self._backend = unembedding.backend
        self._convention = convention
        self._centred = convention == "centred"
        self._keeps_logits = keeps_logits
        self._own_argmaxes = OwnArgmaxes(unembedding, sources.circuit_count)

    def read(self, recording: Recording, next_ids: np.ndarray | None = None, own_argmaxes: bool = False) -> Anatomy:
        """`next_ids`, [decisions], are the text's own next tokens, if their columns are wanted.

        With `own_argmaxes`, find what each top circuit would pick. That costs far more than asking if it is t.
        """
        unembedding = self._unembedding
        competition = read_competition(unembedding, recording.final)
        columns = dict(competition.columns)
        if next_ids is not None:
            columns |= next_token_columns(unembedding, competition, next_ids)
        if not self._keeps_logits:
            competition = competition.without_logits()

        # Directions in the final residual, each [decisions, width].
        tokens, runners_up = competition.rivals_on_device[:, :2].T
        towards_token = unembedding.directions(tokens, self._centred)
        along_margin = unembedding.differences(tokens, runners_up)

        measured = self._backend.get_all(
            block_parts(recording, towards_token, unembedding.biases(tokens, self._centred)),
            block_parts(recording, along_margin, unembedding.head_start(tokens, runners_up)),
            unembedding.mean_logits(recording.final),
            self._cosines(towards_token, unembedding.directions(runners_up, self._centred)),
        )
        attributions, pivotalities, mean_logits, cosines = (array.astype(np.float64) for array in measured)
        logit = columns["logit"] - mean_logits if self._centred else columns["logit"]
        blocks = BlockParts(attributions, pivotalities, _block_columns(attributions, pivotalities, logit))
        columns |= blocks.columns
        columns["coherence"] = cosines

        top = None
        if recording.sources.has_circuits:
            top = self._top_circuits(recording, competition, along_margin, own_argmaxes)
            columns |= top.columns
        return Anatomy(columns, competition, blocks, top, towards_token, along_margin)

    def _top_circuits(
        self, recording: Recording, competition: Competition, along_margin: Array, find_own_argmaxes: bool
    ) -> TopCircuits:
        backend = self._backend
        distinct_tokens, which = backend.put_all(*np.unique(competition.tokens, return_inverse=True))
        directions = self._unembedding.directions(distinct_tokens, self._centred)
        unscaled = unscaled_circuit_attributions(recording, directions, which)  # [decisions, places]
        scores = score_circuits(recording, unscaled, self._convention)
        del unscaled  # it is as large as the logits

        top = circuit_writes(recording, scores.top)
        scales, pivotalities, strengths, is_unrefuted = backend.get_all(
            recording.final_norm.scale,
            backend.dots(top.writes, along_margin[:, None]),
            top.strengths,
            self._own_argmaxes.is_unrefuted(top, competition.rivals_on_device),
        )
        attributions = (scores.top_values * scales).astype(np.float64)
        pivotalities = pivotalities.astype(np.float64)
        signs = np.sign(strengths).astype(np.int8)
        if find_own_argmaxes:
            own_argmaxes = self._own_argmaxes.find(top, signs)
            supports = own_argmaxes == competition.tokens[:, None]
        else:
            own_argmaxes = None
            supports = self._own_argmaxes.supports(top, signs, competition.tokens, is_unrefuted)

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

    def _cosines(self, first: Array, second: Array) -> Array:
        """Of each pair of rows of two [decisions, width]. It is 0 where one of them has no length."""
        backend = self._backend
        lengths = (backend.dots(first, first) * backend.dots(second, second)) ** 0.5
        return backend.dots(first, second) / backend.xp.where(lengths > 0, lengths, np.inf)


def _block_columns(attributions: np.ndarray, pivotalities: np.ndarray, logit: np.ndarray) -> Columns:
    """The parts are [decisions, blocks + 1], and `logit` is what the attributions should sum to."""
    helping = pivotalities[:, :-1].clip(min=0)
    return {
        "reconstruction_error": abs(attributions.sum(1) - logit),
        "block_pr": safe_ratio(helping.sum(1) ** 2, (helping**2).sum(1)),
        "blocks_to_flip": _blocks_to_flip(blocks=pivotalities[:, :-1], bias=pivotalities[:, -1]),
    }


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

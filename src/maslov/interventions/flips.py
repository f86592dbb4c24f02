"""The columns that a survey's interventions add: which edits flip a token, and what undoes a rescue."""

from collections.abc import Iterable

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.interventions.ablations import Ablations
from maslov.interventions.rounding import round_write
from maslov.interventions.runners import AnyRunner
from maslov.model.model import Model
from maslov.readout.columns import DEPTHS, Columns


class FlipTests:
    """Interventions on one batch of decisions, each read as whether the greedy token changes."""

    def __init__(self, model: Model, runner: AnyRunner, tokens: np.ndarray, logits_at_once: int) -> None:
        """`tokens`, [decisions], are the unedited model's. `logits_at_once` rows meet the vocabulary together."""
        self._model = model
        self._runner = runner
        self._tokens = tokens
        self._logits_at_once = logits_at_once

    def ablation_columns(self, top: np.ndarray, pivotalities: np.ndarray, margins: np.ndarray) -> Columns:
        """Ablate each decision's first k top circuits together. `top` and `pivotalities` are [decisions, circuits]."""
        count, available = top.shape
        # Row j lists which top circuits go at depth j. It repeats its last, so that all rows are equally long.
        last_ranks = np.minimum(DEPTHS, available) - 1
        ranks = np.minimum(np.arange(max(DEPTHS)), last_ranks[:, None])  # [depths, deepest]
        numbers = top[:, ranks].reshape(count * len(DEPTHS), -1)
        decisions = np.repeat(np.arange(count), len(DEPTHS))
        tokens_after = self._tokens_without(decisions, numbers).reshape(count, len(DEPTHS))

        columns = {"ablated_token_id": tokens_after[:, 0]}
        for k, tokens in zip(DEPTHS, tokens_after.T):
            columns[f"flip_{k}"] = tokens != self._tokens
            columns[f"pivotality_{k}"] = pivotalities[:, :k].sum(1)
        columns["rescued"] = (columns["pivotality_1"] > margins) & ~columns["flip_1"]
        return columns

    def repair_columns(self, top: np.ndarray, rescued: np.ndarray, kinds: Iterable[str]) -> Columns:
        """Which later sources flip a rescued token when each is ablated along with its first top circuit.

        `kinds` holds "block", "head" or both. `rescued` is [decisions].
        """
        sources = self._model.sources
        first_circuits = top[:, 0]
        first_layers = np.array([circuit.layer for circuit in sources.numbered(first_circuits)])
        names = np.fromiter((() if is_rescued else None for is_rescued in rescued), object)
        columns = {"undoing_sources": names}
        for kind in kinds:
            suspects = sources.every(kind)
            suspect_numbers = np.array([sources.number(suspect) for suspect in suspects])
            suspect_layers = np.array([suspect.layer for suspect in suspects])
            is_later = suspect_layers > first_layers[:, None]  # [decisions, suspects]
            decisions, tried = np.nonzero(is_later & rescued[:, None])

            pairs = np.stack([first_circuits[decisions], suspect_numbers[tried]], 1)
            undoes = self._tokens_without(decisions, pairs) != self._tokens[decisions]
            for decision, suspect in zip(decisions[undoes], tried[undoes]):
                names[decision] += (suspects[suspect].name,)
            counts = np.bincount(decisions[undoes], minlength=len(rescued))
            columns[f"undoing_{kind}s"] = np.ma.masked_array(counts, mask=~rescued)
        return columns

    def quant_flip_rate(self, bits: int) -> np.ndarray:
        """The share of blocks that flip each token when that block's write alone is rounded: [decisions].

        The edit is the same for every decision of a text, so one pass for each block serves them all.
        """
        backend = self._model.backend
        edits = [round_write(backend, block, bits) for block in self._model.sources.blocks]
        flips = np.zeros(len(self._tokens))
        waiting: list[Array] = []  # several blocks' residuals share one product with the vocabulary
        for done, (_, finals) in enumerate(self._runner.under_each(edits), start=1):
            waiting.append(finals)
            if len(waiting) * len(finals) >= self._logits_at_once or done == len(edits):
                tokens_after = self._greedy_tokens(backend.xp.concatenate(waiting)).reshape(len(waiting), -1)
                flips += (tokens_after != self._tokens).sum(0)
                waiting.clear()
        return flips / len(edits)

    def _tokens_without(self, decisions: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The greedy token of decisions[i] with the sources numbers[i] zeroed: [experiments]."""
        if not len(decisions):
            return np.zeros(0, np.int64)
        finals = self._runner.run(Ablations.of_numbers(self._model, decisions, numbers))
        return self._greedy_tokens(finals)

    def _greedy_tokens(self, finals: Array) -> np.ndarray:
        """[rows, width] to [rows]."""
        backend = self._model.backend
        parts = row_slices(len(finals), self._logits_at_once)
        tokens = [self._model.unembedding.logits(finals[part]).argmax(1) for part in parts]
        return backend.get(backend.xp.concatenate(tokens))

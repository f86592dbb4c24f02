"""The model rerun with its attention scores multiplied by each of some betas, in all layers or in one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maslov.algebra.dequantization import require_beta
from maslov.core.errors import InputError
from maslov.core.intervals import Bootstrap
from maslov.interventions.edit import Edit
from maslov.interventions.trials import Trials, route_masks
from maslov.model.model import Model
from maslov.retrieval.routes import Caps
from maslov.retrieval.store import Store
from maslov.text.batch import Batch
from maslov.theory.tropical.fidelity import Fidelity, estimate_fidelity
from maslov.theory.tropical.hard_heads import passages_of
from maslov.theory.tropical.sharpened_attention import sharpen

MOST_BETAS = 64
PLAIN_ROW = 0  # of `Trials`


@dataclass(frozen=True)
class Sharpened:
    """The model at one beta, against the real model, whose beta is 1.

    Attributes:
        beta: What the attention scores were multiplied by. Infinity is hard attention.
        layer: The one layer that was sharpened, or None where all were.
        token_ids: Its token at each decision, in reading order. None where only one layer was sharpened.
        agreement: The share of decisions at which it chooses the real model's token.
        kl: The mean of KL(real || sharpened), in nats.
        by_route: The same two with intervals, for each route and for "all".
    """

    beta: float
    layer: int | None
    token_ids: list[int] | None
    agreement: float
    kl: float
    by_route: dict[str, Fidelity]


@dataclass(frozen=True)
class Sharpening:
    """One trial: a beta for every head of one layer, or of all layers."""

    beta: float
    layer: int | None = None

    def edit(self, model: Model) -> Edit:
        heads = model.sources.heads
        if self.layer is not None:
            heads = [head for head in heads if head.layer == self.layer]
        return sharpen(model.backend, self.beta, heads)


class BetaSweep:
    """The outcome of some sharpenings, by which it can be looked up. `trials` ran their edits, in the same order."""

    def __init__(
        self,
        sharpenings: Sequence[Sharpening],
        trials: Trials,
        batches: Sequence[Batch],
        store: Store | None,
        caps: Caps,
    ) -> None:
        passages = passages_of(batches)
        self._trials = trials
        self._rows = {sharpening: row for row, sharpening in enumerate(sharpenings, start=PLAIN_ROW + 1)}
        self._bootstrap = Bootstrap(passages)
        self._reading_order = np.argsort(np.concatenate([batch.decisions for batch in batches]))  # [decisions]
        self._route_masks = route_masks(store, batches, trials.tokens[PLAIN_ROW], caps)
        self._route_masks["all"] = np.ones(len(passages), bool)

    @property
    def plain_token_ids(self) -> list[int]:
        return self._token_ids(PLAIN_ROW)

    def kl(self, sharpenings: Sequence[Sharpening]) -> np.ndarray:
        """[sharpenings, decisions], with the decisions in the order of the batches."""
        return self._trials.kl[[self._row(sharpening) for sharpening in sharpenings]]

    def result(self, sharpening: Sharpening) -> Sharpened:
        row = self._row(sharpening)
        same_token = self._trials.tokens[row] == self._trials.tokens[PLAIN_ROW]  # [decisions]
        kl = self._trials.kl[row]  # [decisions]
        return Sharpened(
            beta=sharpening.beta,
            layer=sharpening.layer,
            token_ids=self._token_ids(row) if sharpening.layer is None else None,
            agreement=float(same_token.mean()),
            kl=float(kl.mean()),
            by_route={route: self._fidelity(same_token, kl, mask) for route, mask in self._route_masks.items()},
        )

    def _row(self, sharpening: Sharpening) -> int:
        return PLAIN_ROW if sharpening.beta == 1 else self._rows[sharpening]

    def _token_ids(self, row: int) -> list[int]:
        return self._trials.tokens[row, self._reading_order].tolist()

    def _fidelity(self, same_token: np.ndarray, kl: np.ndarray, where: np.ndarray) -> Fidelity:
        fidelity = estimate_fidelity(self._bootstrap, same_token, kl, where)
        if self._bootstrap.groups > 1:
            return fidelity
        # A lone passage, such as a prompt, is no sample of anything. So it gets no interval.
        return replace(fidelity, agreement=replace(fidelity.agreement, low=None, high=None))


def checked_betas(betas: Sequence[Any]) -> list[float]:
    """The betas as numbers. They may be given as text, such as "inf"."""
    try:
        numbers = [float(beta) for beta in betas]
    except ValueError as error:
        raise InputError(f"a beta is no number ({error!s:.80}); write them as 1,2,4,inf") from error
    if not 1 <= len(numbers) <= MOST_BETAS:
        raise InputError(f"the number of betas cannot be {len(numbers)}; give 1 to {MOST_BETAS}")
    for beta in numbers:
        require_beta(beta)
    return numbers

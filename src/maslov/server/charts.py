"""A column of rows as a bar chart: each row is put in a bin once, so that a filter only has to count."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maslov.retrieval.routes import ROUTES

NO_BIN = 255  # of a null, and of a rare value in a column of names
MOST_NAMES = 9  # as many as there are rules

# Where each bin after the first begins. They are fixed, so that an address means the same as a survey grows.
EDGES = {
    "margin": (0.25, 0.5, 1, 2, 3, 5),
    "prob": (0.05, 0.1, 0.2, 0.4, 0.6, 0.8),
    "mu": (1, 2, 3, 4, 6),
    "context_length": (2, 4, 8, 16, 32, 64, 128, 256),
    "context_needed": (2, 3, 4, 8, 16, 32),
    "next_logprob": (-8, -4, -2, -1, -0.5, -0.1),
    "copied_length": (1, 2, 4, 8, 16, 32),
    "kl": (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1),
    "loss_change": (-1, -0.3, -0.1, 0.1, 0.3, 1),
}
WHOLE_NUMBERS = ("mu", "context_length", "context_needed", "copied_length")
TITLES = {
    "route": "Route",
    "rule": "The first rule that proposes it",
    "margin": "Margin, in logits",
    "prob": "Probability",
    "mu": "mu: how many would pick it alone",
    "top_source": "The commonest top heads and neurons",
    "context_length": "Tokens of context",
    "context_needed": "Tokens of context needed",
    "flip_1": "Flips without its top head or neuron",
    "recited": "In a recitation",
    "next_logprob": "Log-probability of the text's next token",
    "copied_length": "Length of the repeat that it ends",
    "agrees": "Both models pick the same token",
    "kl": "KL divergence, in nats",
    "loss_change": "Change in loss, in nats",
}


@dataclass(frozen=True, eq=False)
class Chart:
    column: str
    labels: list[str]
    conditions: list[str]  # for each bin, a pandas query that finds its rows
    bins: np.ndarray  # uint8 [rows]

    @classmethod
    def of(cls, column: str, values: Any) -> "Chart":
        """`values` is an Arrow column."""
        return cls._of_numbers(column, values.to_numpy()) if column in EDGES else cls._of_names(column, values)

    @classmethod
    def _of_numbers(cls, column: str, values: np.ndarray) -> "Chart":
        edges = EDGES[column]
        if column in WHOLE_NUMBERS:
            between = [str(low) if high == low + 1 else f"{low} to {high - 1}" for low, high in pairwise(edges)]
            labels = [str(edges[0] - 1), *between]
        else:
            labels = [f"under {edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges))]
        labels.append(f"{edges[-1]} or more")

        conditions = [f"{column} < {edges[0]}"]
        conditions += [f"{low} <= {column} < {high}" for low, high in pairwise(edges)]
        conditions.append(f"{column} >= {edges[-1]}")
        bins = np.where(np.isnan(values), NO_BIN, np.searchsorted(edges, values, side="right"))
        return cls(column, labels, conditions, bins.astype(np.uint8))

    @classmethod
    def _of_names(cls, column: str, values: Any) -> "Chart":
        """The commonest few, or yes and no."""
        counts = pc.value_counts(values.drop_null())
        commonest = counts.field("values").take(np.argsort(-counts.field("counts").to_numpy(), kind="stable"))
        names = pa.array(ROUTES) if column == "route" else commonest[:MOST_NAMES]
        bins = pc.index_in(values, names).fill_null(NO_BIN).to_numpy().astype(np.uint8)
        labels = [{True: "yes", False: "no"}.get(name, name) for name in names.to_pylist()]
        return cls(column, labels, [f"{column} == {name!r}" for name in names.to_pylist()], bins)

    def counts(self, where: np.ndarray) -> list[int]:
        """How many of the rows in a mask are in each bin."""
        return np.bincount(self.bins[where], minlength=NO_BIN)[: len(self.labels)].tolist()

    @cached_property
    def filled(self) -> slice:
        """The bins from the first that holds any row to the last. The others are not drawn."""
        places = np.flatnonzero(self.counts(np.ones(len(self.bins), bool)))
        return slice(places[0], places[-1] + 1) if len(places) else slice(0)

    def rows_in(self, places: list[int]) -> np.ndarray:
        """A mask of the rows that are in any of these bins."""
        is_kept = np.zeros(NO_BIN + 1, bool)
        is_kept[places] = True
        return is_kept[self.bins]

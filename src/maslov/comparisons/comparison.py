"""A comparison, finished or not, as its folder holds it. Opening one needs no model."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from maslov.comparisons.differences import Difference, Differences
from maslov.comparisons.folder import ComparisonFolder
from maslov.comparisons.worst import CONTEXT_TOKENS_KEPT, ChangedDecision, lost_rows, worst_rows
from maslov.core.input_files import PathLike
from maslov.core.intervals import Estimate
from maslov.core.json_files import reading_fields
from maslov.retrieval.routes import ROUTES
from maslov.surveys.finished_rows import FinishedRows

MOST_DOCUMENTS = 100  # that `by_document` has
KL_PERCENTILES = (50, 90, 99, 100)
NUMERIC_COLUMNS = ("document", "passage", "kl", "agrees", "loss_a", "loss_b", "loss_change", "margin")


@dataclass(frozen=True)
class DocumentDifference(Difference):
    """The difference over one document.

    Attributes:
        document: Its number, as in the column `document`.
        name: Its file, and its row if it is one.
    """

    document: int
    name: str


@dataclass(frozen=True)
class BlockChange:
    """How much one block's write differs between the two models.

    Attributes:
        block: Such as "L3.mlp".
        change: The mean distance between the two writes, as a share of the longer one's length.
    """

    block: str
    change: Estimate


class Comparison(FinishedRows):
    """Two models on the same decisions. Get one from `maslov.compare` or `Comparison.load`.

    Attributes:
        path: The folder that holds the rows, or None if they were not kept.
        folder: That folder, opened.
        shards: The numbers of its finished shards.
        model_a: The name of the original model.
        model_b: The name of the changed one.
        store: The store that decided the routes, or None if there was none.
        options: The settings that chose the decisions.
        n: How many decisions are finished.
        planned: How many the finished comparison has.
    """

    folder: ComparisonFolder

    def __init__(self, folder: ComparisonFolder) -> None:
        super().__init__(folder)
        self.path = None if folder.scratch else folder.path
        self.model_a = folder.run_file.model["name"]
        self.model_b = folder.second.model_b["name"]

    @classmethod
    def load(cls, path: PathLike) -> "Comparison":
        """Opens a comparison, finished or not. It needs neither the models nor the store.

        Args:
            path: The folder that `maslov.compare` wrote.

        Returns:
            The comparison, with the shards that are finished at this moment.

        Example:
            result = maslov.Comparison.load("changes")
        """
        return cls(ComparisonFolder(Path(path)))

    def __repr__(self) -> str:
        return f"<Comparison of {self.model_a} and {self.model_b}: {self.n:,} of {self.planned:,} decisions>"

    @cached_property
    def overall(self) -> Difference:
        """The difference over all the decisions."""
        return self._differences.over()

    @property
    def kl(self) -> Estimate:
        """The mean KL divergence from A's probabilities to B's, in nats."""
        return self.overall.kl

    @property
    def agreement(self) -> Estimate:
        """The share of the decisions in which both models pick the same token."""
        return self.overall.agreement

    @property
    def loss_change(self) -> Estimate:
        """The mean of B's loss less A's, on the text's own next tokens, in nats."""
        return self.overall.loss_change

    @cached_property
    def losses(self) -> dict[str, Estimate]:
        """Each model's own mean loss, under the keys "a" and "b". Its exponential is the perplexity."""
        return {side: self._differences.bootstrap.mean(self._columns[f"loss_{side}"], least=0.0) for side in "ab"}

    @cached_property
    def kl_percentiles(self) -> dict[int, float]:
        """The KL that 50, 90, 99 and 100% of the decisions do not exceed."""
        if not self.n:
            return {}
        return dict(zip(KL_PERCENTILES, np.percentile(self._columns["kl"], KL_PERCENTILES).tolist()))

    @cached_property
    def by_route(self) -> dict[str, Difference]:
        """The difference on each route of A's tokens. It is empty without a store."""
        if self.store is None:
            return {}
        routes = self.folder.read(self.shards, ["route"])["route"]
        return {route: self._differences.over(pc.equal(routes, route).to_numpy()) for route in ROUTES}

    @cached_property
    def by_margin(self) -> dict[str, Difference]:
        """The difference in four bands of A's margin, from its closest calls to its surest."""
        return self._differences.by_margin()

    @cached_property
    def by_document(self) -> list[DocumentDifference]:
        """The 100 documents with the highest mean KL, highest first."""
        documents = self._columns["document"]
        present, which = np.unique(documents, return_inverse=True)
        mean_kl = np.bincount(which, self._columns["kl"]) / np.bincount(which)
        differences = []
        for document in present[np.argsort(-mean_kl, kind="stable")[:MOST_DOCUMENTS]].tolist():
            difference = self._differences.over(documents == document)
            name = self.folder.corpus.name(document)
            differences.append(DocumentDifference(**vars(difference), document=document, name=name))
        return differences

    @cached_property
    def blocks(self) -> list[BlockChange]:
        """Every block, the one whose write changed most first. It is empty unless the models have the same shape."""
        names = self.folder.second.blocks
        if not names or not self.n:
            return []
        column = self.folder.read(self.shards, ["block_changes"])["block_changes"]
        with reading_fields(self.folder.path):
            changes = pc.list_flatten(column).to_numpy().reshape(self.n, len(names))
        bootstrap = self._differences.bootstrap
        blocks = [BlockChange(name, bootstrap.mean(own, least=0.0)) for name, own in zip(names, changes.T)]
        return sorted(blocks, key=lambda block: -(block.change.value or 0))

    @cached_property
    def worst(self) -> list[ChangedDecision]:
        """The 50 decisions with the highest KL, highest first, in their contexts."""
        return self._in_context(worst_rows(self._columns["kl"]))

    @cached_property
    def lost(self) -> list[ChangedDecision]:
        """Of the decisions in which B picks another token, the 50 where A's margin is largest, in their contexts."""
        return self._in_context(lost_rows(self._columns["agrees"], self._columns["margin"]))

    def _in_context(self, rows: np.ndarray) -> list[ChangedDecision]:
        sizes = [len(self.folder.plan.decisions_of(shard)) for shard in self.shards]
        starts = np.cumsum([0, *sizes])  # [shards + 1]
        places = np.searchsorted(starts, rows, side="right") - 1  # [rows], among the finished shards

        found: dict[int, dict[str, Any]] = {}
        for place in np.unique(places).tolist():
            own_rows = rows[places == place]
            table = self.folder.read([self.shards[place]]).take(own_rows - starts[place])
            found |= dict(zip(own_rows.tolist(), table.to_pylist()))
        return [self._changed_decision(found[row]) for row in rows.tolist()]

    def _changed_decision(self, row: dict[str, Any]) -> ChangedDecision:
        ids = self.context_ids(row["document"], row["position"])
        changes = row["block_changes"]
        return ChangedDecision(
            document=row["document"],
            name=self.folder.corpus.name(row["document"]),
            position=row["position"],
            context=self.folder.tokenizer.decode(ids[-CONTEXT_TOKENS_KEPT:]),
            next_token=None if row["next_id"] is None else self.folder.tokenizer.label(row["next_id"]),
            token_a=row["token_a"],
            token_b=row["token_b"],
            prob_a=row["prob_a"],
            prob_b=row["prob_b"],
            kl=row["kl"],
            margin=row["margin"],
            route=row["route"],
            block=self.folder.second.blocks[int(np.argmax(changes))] if any(changes or ()) else None,
        )

    def context_ids(self, document: int, position: int) -> np.ndarray:
        """The token ids that both models read for one decision. `explain` takes them, with either model.

        Args:
            document: The row's `document`.
            position: The row's `position`.

        Returns:
            The ids, as an array of shape [tokens]. Any BOS that went before them is among them.

        Example:
            worst = result.worst[0]
            maslov.explain(b, result.context_ids(worst.document, worst.position), token=worst.token_a)
        """
        return self.folder.plan.ids_with_bos(document, position)

    def to_json(self) -> dict[str, Any]:
        """What was compared, and every summary of it, as plain values."""
        return {
            "path": None if self.path is None else str(self.path),
            "model_a": self.model_a,
            "model_b": self.model_b,
            "store": None if self.store is None else self.store.to_json(),
            "options": self.options.to_json(),
            "planned": self.planned,
            "passages": self.passages,
            **asdict(self.overall),
            "losses": {side: asdict(loss) for side, loss in self.losses.items()},
            "kl_percentiles": {str(percent): kl for percent, kl in self.kl_percentiles.items()},
            "by_route": {route: asdict(difference) for route, difference in self.by_route.items()},
            "by_margin": {band: asdict(difference) for band, difference in self.by_margin.items()},
            "by_document": [asdict(document) for document in self.by_document],
            "blocks": [asdict(block) for block in self.blocks],
            "worst": [asdict(decision) for decision in self.worst],
            "lost": [asdict(decision) for decision in self.lost],
        }

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        table = self.folder.read(self.shards, list(NUMERIC_COLUMNS))
        return {name: table[name].to_numpy() for name in NUMERIC_COLUMNS}

    @cached_property
    def _differences(self) -> Differences:
        return Differences(self._columns)

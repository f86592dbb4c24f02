"""A survey's decisions as arrays, routed against its own store or another.

Every array here is [decisions], in reading order. A mask is such an array of booleans, which picks some decisions.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maslov.core.arrow_tables import table_of
from maslov.core.intervals import Bootstrap
from maslov.readout.columns import concatenate_columns
from maslov.retrieval.routes import NUMBERED_RULES, ROUTES, RULES, Proposals, check_rules
from maslov.retrieval.store import Store
from maslov.surveys.result import Survey

TOKENS_ROUTED_AT_ONCE = 1 << 16
TERCILES = ("low", "middle", "high")
QUARTILES = ("lowest", "second", "third", "highest")
MATCHING_BINS = 10  # of margin, where like is compared with like
NO_RULE = -1

Masks = dict[str, np.ndarray]  # by label


class Sample:
    """The decisions that a report's tables are made from. `sample[name]` is a column, with null as NaN."""

    def __init__(self, survey: Survey, store: Store | None = None, rules: str | None = None) -> None:
        """With a `store`, the routes are worked out again against it, in place of the survey's own.

        They then follow `rules`, or else the survey's.
        """
        self.rules = rules or survey.options.rules
        self.survey = survey
        self.store = store.info() if store else survey.store
        self.has_circuits = survey.level == "circuit"  # else `pr`, `mu` and the like are null
        self._table = survey.folder.read(survey.shards)
        self._arrays: dict[str, np.ndarray] = {}
        if store and survey.n:
            store.check_fits(survey.folder.tokenizer, survey.model)
            if self.rules != "paper":
                check_rules(store, self.rules)
            self._reroute(store)
        self.bootstrap = Bootstrap(self["passage"])

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            column = self._table[name]
            if column.null_count:
                column = column.cast(pa.float64())  # only a float can be NaN
            self._arrays[name] = column.to_numpy()
        return self._arrays[name]

    def has_values(self, name: str) -> bool:
        """Whether a column is anywhere not null."""
        return self._table[name].null_count < len(self)

    def values(self, name: str, where: np.ndarray) -> list[Any]:
        """A column of names or lists as Python values, for the decisions in the mask `where`."""
        return self._table[name].filter(where).to_pylist()

    @cached_property
    def routes(self) -> Masks:
        """A mask for each route. Without a store there are none."""
        if not self.store:
            return {}
        codes = _indices_in(self._table["route"], ROUTES)
        return {route: codes == code for code, route in enumerate(ROUTES)}

    @cached_property
    def groups(self) -> Masks:
        """The rows of a table by route: each route, and then all decisions together."""
        return self.routes | {"all": np.ones(len(self), bool)}

    @cached_property
    def rule(self) -> np.ndarray:
        """The first rule that lists the model's token, as an index into RULES, or NO_RULE."""
        return _indices_in(self._table["rule"], RULES)

    @cached_property
    def firing_state(self) -> np.ndarray:
        """The column `rules_fired` as an integer, with one bit for each of NUMBERED_RULES."""
        fired = self._table["rules_fired"].combine_chunks()
        bits = 1 << _indices_in(fired.flatten(), NUMBERED_RULES)  # [firings]
        decisions = pc.list_parent_indices(fired).to_numpy()  # [firings]
        return np.bincount(decisions, weights=bits, minlength=len(self)).astype(np.int64)

    def predicted_to_flip(self, depth: int = 1) -> np.ndarray:
        """Whether the token changes when its `depth` top circuits are taken out of the final sum, with no rerun."""
        return self[f"pivotality_{depth}"] > self["margin"]

    def terciles(self, name: str, among: np.ndarray | None = None) -> Masks:
        """Cut the decisions, or those in the mask `among`, into thirds by the column `name`."""
        return self._bands(name, TERCILES, among)

    def quartiles(self, name: str, among: np.ndarray | None = None) -> Masks:
        """Cut the decisions, or those in the mask `among`, into quarters by the column `name`."""
        return self._bands(name, QUARTILES, among)

    def above_median_margin(self, among: np.ndarray) -> np.ndarray:
        """Whether each decision's margin is above the median of those in the mask `among`."""
        return _quantile_bins(self["margin"], 2, among) == 1

    def margin_strata(self, among: np.ndarray) -> np.ndarray:
        """Each decision's bin of margin, for a matched gap. The bins hold equally many of the mask `among`."""
        return _quantile_bins(self["margin"], MATCHING_BINS, among)

    def _bands(self, name: str, labels: tuple[str, ...], among: np.ndarray | None) -> Masks:
        bins = _quantile_bins(self[name], len(labels), among)
        if among is None:
            among = self.groups["all"]
        return {label: among & (bins == index) for index, label in enumerate(labels)}

    def _reroute(self, store: Store) -> None:
        """Replace the columns that depend on the store."""
        shard_tables = []
        first_row = 0
        for shard in self.survey.shards:
            shard_tables.append(self._route_shard(store, shard, first_row))
            first_row += len(shard_tables[-1])
        routed = pa.concat_tables(shard_tables)
        for name in routed.column_names:
            place = self._table.column_names.index(name)
            self._table = self._table.set_column(place, name, routed[name])

    def _route_shard(self, store: Store, shard: int, first_row: int) -> Any:
        """The store's columns for one shard, as an Arrow table. The shard starts at `first_row` of this sample."""
        plan = self.survey.folder.plan
        first_decision = plan.decisions_of(shard).start
        parts = []
        for batch in plan.batches(shard, TOKENS_ROUTED_AT_ONCE):
            # An unfinished survey lacks some shards, so a decision's number in the plan is not its row here.
            rows = batch.decisions - first_decision + first_row
            proposals = Proposals(store, batch.contexts, plan.options.caps, self.rules)
            parts.append(proposals.route(self["token_id"][rows]) | {"row": rows})
        columns = concatenate_columns(parts)
        schema = pa.schema(field for field in self._table.schema if field.name in columns)
        reading_order = np.argsort(columns["row"])
        return table_of(columns, schema).take(reading_order)


def _quantile_bins(values: np.ndarray, count: int, among: np.ndarray | None) -> np.ndarray:
    """Each value's bin, from 0. The `count` bins share the values in the mask `among` about equally."""
    kept = values if among is None else values[among]
    edges = np.quantile(kept, np.arange(1, count) / count) if len(kept) else []
    return np.searchsorted(edges, values, side="left")


def _indices_in(column: Any, names: tuple[str, ...]) -> np.ndarray:
    """Each string of an Arrow column as its index in `names`, and null as -1."""
    return pc.index_in(column, pa.array(names)).fill_null(-1).to_numpy().astype(np.int64)

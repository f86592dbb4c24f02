"""A survey's decisions as arrays, routed against its own store or another."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maslov.core.arrow_tables import table_of
from maslov.core.intervals import Bootstrap
from maslov.retrieval.routes import NUMBERED_RULES, ROUTES, RULES, Proposals
from maslov.retrieval.store import Store
from maslov.surveys.measurer import joined
from maslov.surveys.result import Survey

ROUTED_AT_ONCE = 1 << 16  # tokens
TERCILES = ("low", "middle", "high")
QUARTILES = ("lowest", "second", "third", "highest")
MATCHING_BINS = 10  # of margin, where like is compared with like


class Sample:
    """`sample[name]` is a column, with null as NaN."""

    def __init__(self, survey: Survey, store: Store | None = None) -> None:
        self.survey = survey
        self.store = store.info() if store else survey.store
        self._table = survey.folder.read(survey.shards)
        self._arrays: dict[str, np.ndarray] = {}
        if store and survey.n:
            store.check_fits(survey.folder.tokenizer)
            self._reroute(store)
        self.bootstrap = Bootstrap(self["passage"])

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            column = self._table[name]
            self._arrays[name] = (column.cast(pa.float64()) if column.null_count else column).to_numpy()
        return self._arrays[name]

    def values(self, name: str, where: np.ndarray) -> list[Any]:
        return self._table[name].filter(where).to_pylist()

    @cached_property
    def routes(self) -> dict[str, np.ndarray]:
        """A mask for each route; none without a store."""
        codes = _codes(self._table["route"], ROUTES)
        return {route: codes == code for code, route in enumerate(ROUTES)} if self.store else {}

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        return self.routes | {"all": np.ones(len(self), bool)}

    @cached_property
    def rule(self) -> np.ndarray:
        """An index into RULES, or -1."""
        return _codes(self._table["rule"], RULES)

    @cached_property
    def firing_state(self) -> np.ndarray:
        """`rules_fired`, one bit a rule."""
        fired = self._table["rules_fired"].combine_chunks()
        bits = 1 << _codes(fired.flatten(), NUMBERED_RULES)
        return np.bincount(pc.list_parent_indices(fired).to_numpy(), bits, len(self)).astype(np.int64)

    def quantiles(self, values: np.ndarray, count: int, where: np.ndarray | None = None) -> np.ndarray:
        """Each decision's bin, from 0, among `count` that share the decisions `where` about equally."""
        kept = values if where is None else values[where]
        edges = np.quantile(kept, np.arange(1, count) / count) if len(kept) else []
        return np.searchsorted(edges, values, "left")

    def terciles(self, name: str, where: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return self._bands(name, TERCILES, where)

    def quartiles(self, name: str, where: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return self._bands(name, QUARTILES, where)

    def _bands(self, name: str, labels: tuple[str, ...], where: np.ndarray | None) -> dict[str, np.ndarray]:
        bins = self.quantiles(self[name], len(labels), where)
        return {label: (bins == i) & (True if where is None else where) for i, label in enumerate(labels)}

    def _reroute(self, store: Store) -> None:
        plan, tokens = self.survey.folder.plan, self["token_id"]
        offset, tables = 0, []
        for shard in self.survey.shards:
            span, parts = plan.decisions_of(shard), []
            for batch in plan.batches(shard, ROUTED_AT_ONCE):
                rows = batch.decisions - span.start + offset
                parts.append(Proposals(store, batch.contexts, plan.options.caps).route(tokens[rows]) | {"row": rows})
            columns = joined(parts)
            schema = pa.schema(field for field in self._table.schema if field.name in columns)
            tables.append(table_of(columns, schema).take(np.argsort(columns["row"])))
            offset += len(span)
        routed = pa.concat_tables(tables)
        for name in routed.column_names:
            self._table = self._table.set_column(self._table.column_names.index(name), name, routed[name])


def _codes(column: Any, names: tuple[str, ...]) -> np.ndarray:
    return pc.index_in(column, pa.array(names)).fill_null(-1).to_numpy().astype(np.int64)

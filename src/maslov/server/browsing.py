"""From a chart to its tokens: the rows of a collection that pass some filters, each in its context."""

from functools import cached_property

import numpy as np

from maslov.comparisons.comparison import Comparison
from maslov.core.errors import InputError, require_choice
from maslov.model.model import Model
from maslov.reports.report import short_name
from maslov.retrieval.store import Store
from maslov.server.charts import TITLES, Chart
from maslov.server.collections import PLACE_COLUMNS, Collection
from maslov.server.python_source import python_for_rows
from maslov.server.requests import ROWS_ON_A_PAGE, RowsRequest
from maslov.server.responses import Document
from maslov.views.pages.spellings import as_shown
from maslov.views.terminal import quoted, visible

TOKENS_BEFORE = 20
TOKENS_AFTER = 5

Masks = dict[str, np.ndarray]  # by the name of a filter, [rows]


class RowFinder:
    """One collection, with every row already in its bins. `model` and `store` are the ones that explain a row."""

    def __init__(self, collection: Collection, model: Model, store: Store | None) -> None:
        self._collection = collection
        self._model = model
        self._store = store
        table = collection.table
        self._charts = {column: Chart.of(column, table[column]) for column in collection.charted}
        kept = [*PLACE_COLUMNS, *collection.tokens, *collection.figures]
        self._columns = {column: table[column].to_numpy() for column in kept}
        self._own_tokens = self._columns[next(iter(collection.tokens))]
        self._can_explain = collection.tokenizer.fingerprint == model.tokenizer.fingerprint

    def describe(self) -> Document:
        collection = self._collection
        return {
            "kind": collection.kind,
            "model": visible(collection.model["name"]),
            "model_b": visible(collection.result.model_b) if isinstance(collection.result, Comparison) else None,
            "n": len(collection.table),
            "figures": collection.figures,
            "tokens": list(collection.tokens.values()),
            "caveat": self._caveat(),
        }

    def _caveat(self) -> str:
        """Why a row's explanation may not be the row."""
        collection = self._collection
        name = visible(collection.model["name"])
        if not self._can_explain:
            return f"These rows have another tokenizer. To explain one, serve {name}."
        if collection.model["fingerprint"] != self._model.fingerprint:
            return f"These rows were measured on {name}, and are explained by the model that is served."
        store = None if self._store is None else self._store.info().fingerprint
        if collection.store is not None and collection.store.fingerprint != store:
            return f"These routes are relative to {visible(collection.store.name)}. Serve that store to see the same."
        return ""

    def rows(self, request: RowsRequest) -> Document:
        """Each chart counts the rows that pass all the other filters, so that its own bars can still be compared."""
        chosen_bins = {column: self._places_of(column, labels) for column, labels in request.bins.items() if labels}
        masks = {column: self._charts[column].rows_in(places) for column, places in chosen_bins.items()}
        if request.token:
            masks["token"] = self._with_token(request.token)
        if request.document:
            is_named = np.array([request.document in name for name in self._document_names], bool)
            masks["document"] = is_named[self._columns["document"]]

        charts = []
        for column, chart in self._charts.items():
            counts = chart.counts(self._passing(masks, but_for=column))[chart.filled]
            labels = chart.labels[chart.filled]
            charts.append({"column": column, "title": TITLES[column], "labels": labels, "counts": counts})
        found = self._sorted(np.flatnonzero(self._passing(masks)), request.sort)
        conditions = [[self._charts[column].conditions[place] for place in own] for column, own in chosen_bins.items()]
        return {
            "n": len(found),
            "charts": charts,
            "rows": [self._row(row) for row in found[request.offset : request.offset + ROWS_ON_A_PAGE].tolist()],
            "python": python_for_rows(self._collection, request, conditions),
        }

    def _places_of(self, column: str, labels: list[str]) -> list[int]:
        require_choice("chart", column, self._charts)
        known = self._charts[column].labels
        for label in labels:
            if label not in known:
                raise InputError(f"the chart {column} has no bin {label!r:.40}; choose from {', '.join(known)}")
        return [place for place, label in enumerate(known) if label in labels]

    def _with_token(self, text: str) -> np.ndarray:
        label = self._collection.tokenizer.label
        wanted = [token for token in self._distinct_tokens if label(token).strip() == text.strip()]
        return np.isin(self._own_tokens, wanted)

    @cached_property
    def _distinct_tokens(self) -> list[int]:
        return np.flatnonzero(np.bincount(self._own_tokens)).tolist()

    @cached_property
    def _document_names(self) -> list[str]:
        corpus = self._collection.corpus
        return [corpus.name(document) for document in range(len(corpus))]

    def _passing(self, masks: Masks, but_for: str | None = None) -> np.ndarray:
        passing = np.ones(len(self._own_tokens), bool)
        for name, mask in masks.items():
            if name != but_for:
                passing &= mask
        return passing

    def _sorted(self, rows: np.ndarray, sort: str) -> np.ndarray:
        """Nulls come last either way."""
        if not sort:
            return rows
        column = sort.removeprefix("-")
        require_choice("column to sort by", column, self._collection.figures)
        values = self._columns[column][rows]
        return rows[np.argsort(-values if sort.startswith("-") else values, kind="stable")]

    def _row(self, row: int) -> Document:
        collection = self._collection
        tokenizer = collection.tokenizer
        document = int(self._columns["document"][row])
        position = int(self._columns["position"][row])
        start = max(0, position + 1 - TOKENS_BEFORE)
        texts = tokenizer.texts(collection.corpus.ids(document)[start : position + 1 + TOKENS_AFTER])
        read = position + 1 - start  # how many of those texts the model had read

        # The next token goes along, so that the explanation can say what the text has there.
        context = collection.context_ids(document, position).tolist()
        following = collection.corpus.ids(document)[position + 1 : position + 2].tolist()
        route = collection.table["route"][row].as_py() if "route" in self._charts else None
        return {
            "document": document,
            "name": visible(short_name(collection.corpus.name(document))),
            "position": position,
            "before": as_shown("".join(texts[:read])),
            "after": as_shown("".join(texts[read:])),
            "tokens": [quoted(tokenizer.label(int(self._columns[column][row]))) for column in collection.tokens],
            "route": route,
            "figures": [self._columns[column][row].item() for column in collection.figures],
            "ids": (context + following)[: max(len(context), self._model.spec.context)] if self._can_explain else None,
            "at": len(context) - 1,
        }

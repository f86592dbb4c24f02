"""A survey, finished or not, as its folder holds it. Opening one needs no model."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.input_files import PathLike
from maslov.core.intervals import Bootstrap, Share
from maslov.retrieval.routes import ROUTES
from maslov.surveys.finished_rows import FinishedRows
from maslov.surveys.folder import SurveyFolder

CONTROLS = ("floor_covered", "frequency_covered")


class Survey(FinishedRows):
    """A model's decisions over a corpus, one row for each. Get one from `maslov.survey` or `Survey.load`.

    It holds the shards that were finished when it was opened, so a survey that is still running gives one answer.

    Attributes:
        path: The survey's folder.
        folder: That folder, opened.
        model: The model's name.
        layers: How many layers the model has.
        heads: How many attention heads each layer has; where layers differ, the most.
        heads_by_layer: The same for each layer.
        engine: What ran the model: "native" or "transformers".
        level: The finest parts that the model was split into: "circuit", "block" or "layer".
        level_reason: Why they were no finer, and so why the columns of heads and neurons are null; or None.
        store: The store that decided the routes, or None if there was none.
        convention: How attributions were reckoned: "centred" or "paper".
        options: The settings that decided the rows.
        text: How many `tokens` and `documents` were read, and how many `empty_documents`, `one_token_documents` and
            `short_documents` there were. A short document is one that is shorter than the window.
        shards: The numbers of the finished shards.
        n: How many decisions those shards hold.
        planned: How many decisions the finished survey has.
    """

    def __init__(self, folder: SurveyFolder) -> None:
        super().__init__(folder)
        run = folder.run_file
        self.path = folder.path
        self.model = run.model["name"]
        self.layers = run.model["layers"]
        self.heads = run.model["heads"]
        self.heads_by_layer = run.model.get("heads_by_layer") or [self.heads] * self.layers
        self.engine = run.model.get("engine", "native")
        self.level = run.model.get("level", "circuit")
        self.level_reason = run.model.get("level_reason")
        self.convention = run.convention
        self.text = {
            "tokens": run.text.tokens,
            "documents": run.text.documents,
            "empty_documents": run.text.empty_documents,
            "one_token_documents": run.text.one_token_documents,
            "short_documents": run.text.short_documents,
        }

    @classmethod
    def load(cls, path: PathLike) -> "Survey":
        """Opens a survey, finished or not. It needs neither the model nor the store.

        Args:
            path: The folder that `maslov.survey` wrote.

        Returns:
            The survey, with the shards that are finished at this moment.

        Example:
            run = maslov.Survey.load("run")
        """
        return cls(SurveyFolder(Path(path)))

    def __repr__(self) -> str:
        return f"<Survey {self.path}: {self.n:,} of {self.planned:,} decisions by {self.model}>"

    @property
    def routes(self) -> dict[str, Share]:
        """The share of the decisions that were retrieved, selected and composed, each with its interval."""
        return {route: self._shares[route] for route in ROUTES}

    @property
    def controls(self) -> dict[str, Share]:
        """The shares of `floor_covered` and `frequency_covered`, which show how much is covered without the rules."""
        return {control: self._shares[control] for control in CONTROLS}

    @cached_property
    def _shares(self) -> dict[str, Share]:
        """The routes and the controls, from one reading of the shards."""
        import pyarrow.compute as pc

        if self.store is None:
            unknown = Share(share=None, low=None, high=None, n=0)
            return dict.fromkeys(ROUTES + CONTROLS, unknown)

        table = self.folder.read(self.shards, ["passage", "route", *CONTROLS])
        bootstrap = Bootstrap(table["passage"].to_numpy())
        shares = {}
        for route in ROUTES:
            took_route = pc.equal(table["route"], route).to_numpy()  # [decisions]
            shares[route] = Share.of(bootstrap.share(took_route))
        for control in CONTROLS:
            is_covered = table[control].to_numpy()  # [decisions]
            shares[control] = Share.of(bootstrap.share(is_covered))
        return shares

    def context_ids(self, document: int, position: int) -> np.ndarray:
        """The token ids that the model read for one decision.

        Args:
            document: The row's `document`.
            position: The row's `position`.

        Returns:
            The ids, as an array of shape [context_length]. A BOS that went before them is left out.

        Example:
            run.context_ids(document=0, position=500)
        """
        return self.folder.plan.context_ids(document, position)

    def context(self, document: int, position: int) -> str:
        """The text that the model read for one decision.

        Args:
            document: The row's `document`.
            position: The row's `position`.

        Returns:
            The text of `context_ids`.

        Example:
            run.context(document=0, position=500)
        """
        return self.folder.tokenizer.decode(self.context_ids(document, position))

    def describe(self) -> dict[str, Any]:
        """What was surveyed and how far it has got, as plain values. This reads no shard."""
        return {
            "path": str(self.path),
            "model": self.model,
            "engine": self.engine,
            "level": self.level,
            "level_reason": self.level_reason,
            "convention": self.convention,
            "store": None if self.store is None else self.store.to_json(),
            "options": self.options.to_json(),
            "text": self.text,
            "n": self.n,
            "planned": self.planned,
        }

    def to_json(self) -> dict[str, Any]:
        """What `describe` gives, with the shares of the routes and the controls."""
        document = self.describe()
        document["routes"] = {route: asdict(share) for route, share in self.routes.items()}
        document["controls"] = {control: asdict(share) for control, share in self.controls.items()}
        return document

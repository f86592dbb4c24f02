"""A survey, finished or not, as its folder holds it. Opening one needs no model."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.intervals import Bootstrap, Share
from maslov.core.json_files import reading_fields, require_types
from maslov.core.result_page import ResultWithPage
from maslov.retrieval.routes import ROUTES
from maslov.retrieval.store import StoreInfo
from maslov.surveys.folder import SurveyFolder

CONTROLS = ("floor_covered", "frequency_covered")


class Survey(ResultWithPage):
    def __init__(self, folder: SurveyFolder) -> None:
        self.folder, self.path, self.options = folder, folder.path, folder.options
        self.shards = folder.done()  # fixed now, so that a survey still running gives one answer
        self.n = sum(len(folder.plan.decisions_of(shard)) for shard in self.shards)
        self.planned = folder.plan.decisions
        with reading_fields(folder.path):
            run = folder.run
            self.model: str = run["model"]["name"]
            self.layers, self.heads = int(run["model"]["layers"]), int(run["model"]["heads"])
            self.convention: str = run["convention"]
            self.store = StoreInfo(**run["store"]) if run["store"] else None
            kinds = ("tokens", "documents", "empty_documents", "one_token_documents", "short_documents")
            self.text: dict[str, int] = {kind: run["text"][kind] for kind in kinds}
            require_types(vars(self), (str, "model convention"))
            require_types(self.text, (int, " ".join(kinds)))

    @classmethod
    def load(cls, path: PathLike) -> "Survey":
        return cls(SurveyFolder(Path(path)))

    def __repr__(self) -> str:
        return f"<Survey {self.path}: {self.n:,} of {self.planned:,} decisions by {self.model}>"

    def __len__(self) -> int:
        return self.n

    @property
    def complete(self) -> bool:
        return self.n == self.planned

    @cached_property
    def passages(self) -> int:
        """What the intervals rest on."""
        return len(self.folder.read(self.shards, ["passage"])["passage"].unique())

    @property
    def routes(self) -> dict[str, Share]:
        return {route: self._shares[route] for route in ROUTES}

    @property
    def controls(self) -> dict[str, Share]:
        return {control: self._shares[control] for control in CONTROLS}

    @cached_property
    def _shares(self) -> dict[str, Share]:
        import pyarrow.compute as pc

        if self.store is None:
            return dict.fromkeys((*ROUTES, *CONTROLS), Share(None, None, None, 0))
        table = self.folder.read(self.shards, ["passage", "route", *CONTROLS])
        flags = {route: pc.equal(table["route"], route) for route in ROUTES} | {name: table[name] for name in CONTROLS}
        bootstrap = Bootstrap(table["passage"].to_numpy())
        return {name: Share.of(bootstrap.share(flag.to_numpy())) for name, flag in flags.items()}

    def to_frame(self, columns: list[str] | None = None) -> Any:
        """The decisions as a pandas frame, in reading order."""
        return self.folder.read(self.shards, columns).to_pandas()

    def documents(self) -> Any:
        """A pandas frame of each document's name and tokens read, indexed as the column `document`."""
        import pandas as pd

        corpus = self.folder.corpus
        names = [corpus.name(document) for document in range(len(corpus))]
        return pd.DataFrame({"name": names, "tokens": corpus.lengths()}).rename_axis("document")

    def context_ids(self, document: int, position: int) -> np.ndarray:
        """The ids that the model saw for that decision, without any BOS."""
        corpus, length = self.folder.corpus, self.options.length
        if document not in range(len(corpus)) or position not in range(len(corpus.ids(document))):
            raise InputError(f"the survey has no position {position} in document {document}; take both from a row")
        start = max(0, position + 1 - length) if self.options.window else position - position % length
        return corpus.ids(document)[start : position + 1].astype(np.int64)

    def context(self, document: int, position: int) -> str:
        return self.folder.tokenizer.decode(self.context_ids(document, position))

    def describe(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "model": self.model,
            "convention": self.convention,
            "store": self.store and self.store.to_json(),
            "options": self.options.to_json(),
            "text": self.text,
            "n": self.n,
            "planned": self.planned,
        }

    def to_json(self) -> dict[str, Any]:
        groups = {"routes": self.routes, "controls": self.controls}
        shares = {group: {name: asdict(share) for name, share in held.items()} for group, held in groups.items()}
        return self.describe() | shares

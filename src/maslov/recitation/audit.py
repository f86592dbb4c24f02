"""What `recite` gives: the runs, the spans, and figures for each document and for all of them."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from maslov.core import defaults
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.intervals import Bootstrap, Estimate, Share, widen_to_wilson
from maslov.core.json_files import plain_number
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.recitation.findings import Findings, Recitation, Thresholds
from maslov.recitation.folder import AuditFolder
from maslov.retrieval.starter import StoreLike
from maslov.retrieval.store import Store
from maslov.text.tokenizer import Tokenizer

log = logging.getLogger("maslov")


class Audit(ResultWithPage):
    """What a model knows of a text by heart. Get one from `maslov.recite` or `Audit.load`.

    Every interval is a 95% one, from a bootstrap over the documents.

    Attributes:
        path: The audit's folder, or None if none was asked for.
        folder: The folder that holds the rows, opened.
        model: The model's name.
        store: The store whose corpus was searched, or None.
        thresholds: The `min_length`, `min_span` and `min_k` with which the rows were read.
        tokens: How many tokens were read.
        recitations: Each `Recitation`, in reading order.
        longest_run: The most tokens in a row that the model writes, even if that is fewer than `min_length`.
        spans: Each `Span` that stands in the store's corpus, in reading order.
        documents: An `AuditedDocument` for each document.
        memorised: The share of all tokens that are in memorised runs.
        copied: The share that are in copied runs.
        sourced: The share that are in spans, or None without a corpus to search.
        documents_memorised: The share of the documents that have a memorised run.
        loss: The mean loss of all tokens, in nats.
        min_k: The mean of the documents' Min-K%.
    """

    def __init__(self, folder: AuditFolder, store: Store | None, thresholds: Thresholds, progress: bool) -> None:
        self.path = None if folder.scratch else folder.path
        self.folder = folder
        self.model = folder.header.model["name"]
        self.store = store
        self.thresholds = thresholds
        self.tokens = len(folder.corpus.tokens)

        findings = Findings(folder, None if store is None else store.index, thresholds)
        with progress_bar("Searching", self.tokens, "tokens", progress) as bar:
            for document, rows in enumerate(folder.rows_by_document()):
                findings.add(document, rows)
                bar.update(findings.documents[-1].tokens)
        self.recitations = findings.recitations
        self.longest_run = findings.longest_run
        self.spans = findings.spans
        self.documents = findings.documents

        bootstrap = Bootstrap(np.arange(len(self.documents)))
        self.memorised = self._share_of_tokens(bootstrap, "memorised", thresholds.min_length)
        self.copied = self._share_of_tokens(bootstrap, "copied", thresholds.min_length)
        self.sourced = None if store is None else self._share_of_tokens(bootstrap, "sourced", thresholds.min_span)
        self.documents_memorised = Share.of(bootstrap.share(self._by_document("memorised") > 0))
        self.loss = self._mean_loss(bootstrap)
        self.min_k = self._mean_min_k(bootstrap)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        store: StoreLike = None,
        min_length: int = defaults.MIN_RECITATION,
        min_span: int = defaults.MIN_SPAN,
        min_k: float = defaults.MIN_K,
        progress: bool = True,
    ) -> "Audit":
        """Opens a finished audit. It needs no model, and the settings need not be those that it was made with.

        Args:
            path: The folder that `maslov.recite` wrote.
            store: A corpus store in which to look for the text, or its path.
            min_length: The fewest tokens that make a recitation.
            min_span: The fewest tokens that make a span.
            min_k: The percentage of a document's tokens that Min-K% takes.
            progress: Whether to show a progress bar.

        Returns:
            The audit.

        Example:
            audit = maslov.Audit.load("audit", min_length=50)
        """
        thresholds = Thresholds(min_length, min_span, min_k)
        folder = AuditFolder(Path(path))
        if folder.shards.missing():
            raise InputError(f"the audit in {path} is unfinished; run the same recite again to finish it")
        opened_store = searchable_store(store, folder.tokenizer, folder.header.model["name"])
        return cls(folder, opened_store, thresholds, progress)

    def __repr__(self) -> str:
        return f"<Audit of {self.model}: {len(self.recitations):,} recitations in {self.tokens:,} tokens>"

    def prompt_ids(self, recitation: Recitation) -> np.ndarray:
        """The prompt after which greedy decoding writes a recitation, or at least its `first_chunk_length` tokens.

        Args:
            recitation: One of `recitations`.

        Returns:
            The ids, with any BOS, as an array of shape [tokens].

        Example:
            run = audit.recitations[0]
            maslov.explain(model, audit.prompt_ids(run), generate=run.length)
        """
        ids = self.folder.corpus.ids(recitation.document)
        bos = self.folder.plan.bos_of(recitation.document)
        return np.concatenate([bos, ids[recitation.context_start : recitation.start]])

    def to_frame(self) -> Any:
        """A pandas frame with a row for each token that was predicted, in reading order.

        Its columns are `document`, `position`, `token_id`, `next_id`, `next_logprob` and `copied_length`.
        """
        tables = [self.folder.read(shard) for shard in range(self.folder.plan.shards)]
        return pa.concat_tables(tables).to_pandas()

    def to_json(self) -> dict[str, Any]:
        """Everything but the rows, as plain values. `share`, `low` and `high` are those of `memorised`."""
        header = self.folder.header
        thresholds = {name: plain_number(value) for name, value in asdict(self.thresholds).items()}
        return {
            "path": None if self.path is None else str(self.path),
            "model": self.model,
            "engine": header.model.get("engine"),
            "store": None if self.store is None else self.store.info().to_json(),
            "options": thresholds | {"chunk": header.chunk, "limit": header.limit},
            "tokens": self.tokens,
            "share": self.memorised.share,
            "low": self.memorised.low,
            "high": self.memorised.high,
            "copied": asdict(self.copied),
            "sourced": None if self.sourced is None else asdict(self.sourced),
            "documents_memorised": asdict(self.documents_memorised),
            "loss": asdict(self.loss),
            "min_k": asdict(self.min_k),
            "documents": [asdict(document) for document in self.documents],
            "recitations": [asdict(recitation) for recitation in self.recitations],
            "longest_run": self.longest_run,
            "spans": [asdict(span) for span in self.spans],
        }

    def _by_document(self, figure: str) -> np.ndarray:
        """One figure of every document, with NaN for None: [documents]."""
        return np.array([getattr(document, figure) for document in self.documents], np.float64)

    def _share_of_tokens(self, bootstrap: Bootstrap, figure: str, shortest: int) -> Share:
        """These tokens come `shortest` at a time or more, so a text gives only so many independent chances of them."""
        share = bootstrap.ratio(self._by_document(figure), self._by_document("tokens"), bounds=(0.0, 1.0))
        share = widen_to_wilson(share, trials=max(1, self.tokens // shortest))
        return Share.of(replace(share, n=self.tokens))

    def _mean_loss(self, bootstrap: Bootstrap) -> Estimate:
        decisions = self._by_document("tokens") - 1
        total_losses = np.nan_to_num(self._by_document("loss")) * decisions
        loss = bootstrap.ratio(total_losses, decisions, bounds=(0.0, np.inf))
        return replace(loss, n=int(decisions.sum()))

    def _mean_min_k(self, bootstrap: Bootstrap) -> Estimate:
        min_k = self._by_document("min_k")
        is_predicted = ~np.isnan(min_k)
        mean = bootstrap.ratio(np.nan_to_num(min_k), is_predicted, bounds=(-np.inf, 0.0))
        return replace(mean, n=int(is_predicted.sum()))


def searchable_store(store: StoreLike, tokenizer: Tokenizer, model_name: str) -> Store | None:
    """The store that a `store` argument names, if it has a corpus to search. There is none by default."""
    if store is None or store == "none":
        return None
    opened = store if isinstance(store, Store) else Store.load(store)
    opened.check_fits(tokenizer, model_name)
    if opened.index is None:
        log.warning("No sources are named, since %s.", opened.why_no_index())
        return None
    return opened

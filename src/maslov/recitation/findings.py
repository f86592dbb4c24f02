"""What an audit finds in one document: its recitations, its source spans and its figures."""

from dataclasses import dataclass

import numpy as np

from maslov.core import defaults
from maslov.core.errors import require_at_least, require_within
from maslov.readout.columns import Columns
from maslov.recitation.folder import AuditFolder
from maslov.recitation.runs import Run, earlier_start, is_copied, longest_copy, longest_run, runs_of
from maslov.retrieval.index.spans import source_spans
from maslov.retrieval.index.suffix_index import Index, Place

MOST_SOURCES = 5  # documents that are named for one span


@dataclass(frozen=True)
class Thresholds:
    """The settings of `recite` that only decide how the rows are read."""

    min_length: int = defaults.MIN_RECITATION
    min_span: int = defaults.MIN_SPAN
    min_k: float = defaults.MIN_K

    def __post_init__(self) -> None:
        require_at_least("min_length", self.min_length, 1)
        require_at_least("min_span", self.min_span, 1)
        require_within("min_k", self.min_k, 1, 100)


@dataclass(frozen=True)
class Span:
    """A stretch of the text that stands verbatim in the store's corpus.

    Attributes:
        document: The number of the document that it is in, from 0.
        name: That document's name.
        start: The index of its first token in the document.
        length: How many tokens it has.
        count: How often it occurs in the corpus.
        sources: The names of up to five corpus documents that hold it.
        places: For each source, its name as `document`, its `number` in the corpus, and the span's `position` in it.
    """

    document: int
    name: str
    start: int
    length: int
    count: int
    sources: list[str]
    places: list[Place]


@dataclass(frozen=True)
class Recitation:
    """A run of the text that the model writes out by itself, once it is given what comes before.

    Attributes:
        document: The number of the document that it is in, from 0.
        name: That document's name.
        start: The index of its first token in the document.
        length: How many tokens it has.
        kind: "copied" if most of it repeats the context, and otherwise "memorised".
        text: Its text.
        context_start: The index of the first token that the model had read when the run began.
        first_chunk_length: How many of its tokens were predicted before the context was cut for a new chunk. For most
            runs that is all of them.
        copied_from: For a copied run, the index at which the words that it repeats stand earlier in the document.
        span: Its longest stretch that stands in the store's corpus, or None.
        sources: That stretch's sources.
    """

    document: int
    name: str
    start: int
    length: int
    kind: str
    text: str
    context_start: int
    first_chunk_length: int
    copied_from: int | None
    span: Span | None
    sources: list[str]


@dataclass(frozen=True)
class AuditedDocument:
    """One document's figures.

    Attributes:
        document: Its number, from 0.
        name: Its file, and for a row its line.
        tokens: How many tokens were read of it.
        memorised: How many of them are in memorised runs.
        copied: How many are in copied runs.
        sourced: How many are in source spans, or None without a corpus to search.
        share: `memorised` over `tokens`.
        loss: The mean of minus the natural log-probability of its tokens. The first token is not predicted, so a
            document of one token has None.
        min_k: Min-K%, which is the mean log-probability of its least likely tokens; or None likewise.
    """

    document: int
    name: str
    tokens: int
    memorised: int
    copied: int
    sourced: int | None
    share: float
    loss: float | None
    min_k: float | None


class Findings:
    """Gathers what is found, one document after another."""

    def __init__(self, folder: AuditFolder, index: Index | None, thresholds: Thresholds) -> None:
        self._folder = folder
        self._index = index
        self._thresholds = thresholds
        self.recitations: list[Recitation] = []
        self.spans: list[Span] = []
        self.documents: list[AuditedDocument] = []
        self.longest_run = 0

    def add(self, document: int, rows: Columns) -> None:
        """Each of `rows` is [decisions], which is one fewer than the document's tokens."""
        tokens = len(self._folder.corpus.ids(document))
        spans = self._spans_in(document, Run(0, tokens), self._thresholds.min_span)
        is_recited = rows["token_id"] == rows["next_id"]
        runs = runs_of(is_recited, self._thresholds.min_length)
        recitations = [self._recitation(document, run, rows["copied_length"]) for run in runs]

        logprobs = rows["next_logprob"]
        memorised = sum(found.length for found in recitations if found.kind == "memorised")
        figures = AuditedDocument(
            document=document,
            name=self._folder.corpus.name(document),
            tokens=tokens,
            memorised=memorised,
            copied=sum(found.length for found in recitations if found.kind == "copied"),
            sourced=None if self._index is None else _tokens_covered(spans),
            share=memorised / tokens,
            loss=float(-logprobs.mean()) if len(logprobs) else None,
            min_k=min_k_percent(logprobs, self._thresholds.min_k) if len(logprobs) else None,
        )
        self.longest_run = max(self.longest_run, longest_run(is_recited))
        self.spans += spans
        self.recitations += recitations
        self.documents.append(figures)

    def _spans_in(self, document: int, within: Run, min_span: int) -> list[Span]:
        if self._index is None:
            return []
        corpus = self._folder.corpus
        ids = corpus.ids(document)[within.start : within.stop]
        return [
            Span(
                document=document,
                name=corpus.name(document),
                start=within.start + found.start,
                length=found.length,
                count=found.count,
                sources=[place.document for place in found.places],
                places=found.places,
            )
            for found in source_spans(self._index, ids, min_span, MOST_SOURCES)
        ]

    def _recitation(self, document: int, run: Run, copied_lengths: np.ndarray) -> Recitation:
        folder = self._folder
        ids = folder.corpus.ids(document)
        copied_from = self._copied_from(ids, run, copied_lengths)
        length = run.stop - run.start
        first_chunk_stop = folder.plan.chunk_stop(run.decisions.start)

        # The run is sought alone, since documents that hold it need not hold the longer span around it.
        spans = self._spans_in(document, run, min(self._thresholds.min_span, length))
        longest_span = max(spans, key=lambda span: span.length, default=None)
        return Recitation(
            document=document,
            name=folder.corpus.name(document),
            start=run.start,
            length=length,
            kind="memorised" if copied_from is None else "copied",
            text=folder.tokenizer.decode(ids[run.start : run.stop]),
            context_start=folder.plan.context_start(run.decisions.start),
            first_chunk_length=min(length, first_chunk_stop - run.decisions.start),
            copied_from=copied_from,
            span=longest_span,
            sources=[] if longest_span is None else longest_span.sources,
        )

    def _copied_from(self, ids: np.ndarray, run: Run, copied_lengths: np.ndarray) -> int | None:
        """Where the words that the run repeats stand earlier in its document. None for a memorised run."""
        if not is_copied(run, copied_lengths):
            return None
        copy = longest_copy(run, copied_lengths)
        last_decision = copy.decisions.stop - 1
        original_start = earlier_start(ids, copy, self._folder.plan.context_start(last_decision))
        tokens_before_run = max(0, run.start - copy.start)
        return original_start + tokens_before_run


def min_k_percent(logprobs: np.ndarray, percent: float) -> float:
    """The mean of the lowest `percent` of `logprobs`, [decisions], and of at least one."""
    count = max(1, int(len(logprobs) * percent / 100))
    return float(np.sort(logprobs)[:count].mean())


def _tokens_covered(spans: list[Span]) -> int:
    """A document's spans may overlap, so each counts only from where the one before it stopped."""
    covered = 0
    previous_stop = 0
    for span in spans:
        stop = span.start + span.length
        covered += stop - max(span.start, previous_stop)
        previous_stop = stop
    return covered

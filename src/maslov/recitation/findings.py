"""What an audit finds in one document: its recitations, its source spans and its figures."""

from dataclasses import dataclass

import numpy as np

from maslov.core import defaults
from maslov.core.errors import require_at_least, require_within
from maslov.readout.columns import Columns
from maslov.recitation.folder import AuditFolder
from maslov.recitation.runs import Run, earlier_start, is_copied, longest_copy, runs_of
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
    """A stretch of the text that stands verbatim in the store's corpus, and would not with one more token.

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
        copied_from: For a copied run, the index at which the words that it repeats stand earlier in the document.
        span: The index in `Audit.spans` of the span that covers most of it, or None.
        sourced: How many of its tokens that span covers.
        sources: That span's sources.
    """

    document: int
    name: str
    start: int
    length: int
    kind: str
    text: str
    context_start: int
    copied_from: int | None
    span: int | None
    sourced: int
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

    def add(self, document: int, rows: Columns) -> None:
        """Each of `rows` is [decisions], which is one fewer than the document's tokens."""
        tokens = len(self._folder.corpus.ids(document))
        spans = self._spans_in(document)
        lookup = _SpanLookup(spans, first_number=len(self.spans))
        runs = runs_of(rows["token_id"] == rows["next_id"], self._thresholds.min_length)
        recitations = [self._recitation(document, run, rows["copied_length"], lookup) for run in runs]

        logprobs = rows["next_logprob"]
        memorised = sum(found.length for found in recitations if found.kind == "memorised")
        figures = AuditedDocument(
            document=document,
            name=self._folder.corpus.name(document),
            tokens=tokens,
            memorised=memorised,
            copied=sum(found.length for found in recitations if found.kind == "copied"),
            sourced=None if self._index is None else lookup.tokens_covered(),
            share=memorised / tokens,
            loss=float(-logprobs.mean()) if len(logprobs) else None,
            min_k=min_k_percent(logprobs, self._thresholds.min_k) if len(logprobs) else None,
        )
        self.spans += spans
        self.recitations += recitations
        self.documents.append(figures)

    def _spans_in(self, document: int) -> list[Span]:
        if self._index is None:
            return []
        corpus = self._folder.corpus
        return [
            Span(
                document=document,
                name=corpus.name(document),
                start=found.start,
                length=found.length,
                count=found.count,
                sources=[place.document for place in found.places],
                places=found.places,
            )
            for found in source_spans(self._index, corpus.ids(document), self._thresholds.min_span, MOST_SOURCES)
        ]

    def _recitation(self, document: int, run: Run, copied_lengths: np.ndarray, lookup: "_SpanLookup") -> Recitation:
        folder = self._folder
        ids = folder.corpus.ids(document)
        copied_from = self._copied_from(ids, run, copied_lengths)
        cover = lookup.best_cover(run)
        return Recitation(
            document=document,
            name=folder.corpus.name(document),
            start=run.start,
            length=run.stop - run.start,
            kind="memorised" if copied_from is None else "copied",
            text=folder.tokenizer.decode(ids[run.start : run.stop]),
            context_start=folder.plan.context_start(run.decisions.start),
            copied_from=copied_from,
            span=cover.number,
            sourced=cover.tokens,
            sources=cover.sources,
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


@dataclass(frozen=True)
class _Cover:
    """The span that covers most of a run, if any covers some."""

    number: int | None  # in `Audit.spans`
    tokens: int  # of the run, that it covers
    sources: list[str]


class _SpanLookup:
    """One document's spans. None lies inside another, so their starts and their stops both rise."""

    def __init__(self, spans: list[Span], first_number: int) -> None:
        self._spans = spans
        self._first_number = first_number
        self._starts = np.array([span.start for span in spans], np.int64)
        self._stops = np.array([span.start + span.length for span in spans], np.int64)

    def tokens_covered(self) -> int:
        """Spans may overlap, so each counts only from where the one before it stopped."""
        previous_stops = np.append(0, self._stops)[:-1]
        return int((self._stops - np.maximum(self._starts, previous_stops)).sum())

    def best_cover(self, run: Run) -> _Cover:
        """The span that shares the most tokens with the run."""
        first = int(np.searchsorted(self._stops, run.start, side="right"))
        stop = int(np.searchsorted(self._starts, run.stop))  # the spans from `first` up to here overlap the run
        if first >= stop:
            return _Cover(number=None, tokens=0, sources=[])
        shared = np.minimum(self._stops[first:stop], run.stop) - np.maximum(self._starts[first:stop], run.start)
        best = first + int(shared.argmax())
        return _Cover(self._first_number + best, int(shared.max()), self._spans[best].sources)

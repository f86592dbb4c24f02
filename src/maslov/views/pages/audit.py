"""An audit's page: its tables, and then the text with runs and spans marked, each linked to its source.

A page stays small enough to open, however long the text. It keeps the stretches around the marks, and the documents
that have the most to show.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from maslov.recitation.audit import Audit
from maslov.recitation.findings import Recitation, Span
from maslov.views.audits import show_audit
from maslov.views.pages.page import Page
from maslov.views.terminal import counted, visible

MOST_DOCUMENTS = 50

# In tokens:
MOST_SHOWN = 200_000  # of the text, on one page
SHOWN_WHOLE = 4000  # a document up to this long is shown without gaps
AROUND_A_MARK = 40
AROUND_A_SOURCE = 24
LONGEST_QUOTE = 200  # of a source

# In place of the number of a token's run or span:
UNMARKED = -1
NOT_SHOWN = -2


@dataclass(frozen=True)
class Segment:
    """A stretch of the text whose tokens all have the same marks."""

    text: str
    classes: str = ""
    anchor: str | None = None  # its own name, if something links to it
    link: str | None = None
    title: str | None = None


@dataclass(frozen=True)
class Quote:
    """A span where it stands in the corpus."""

    source: str
    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Card:
    """What a mark links to."""

    anchor: str
    lines: list[str]
    links: dict[str, str] = field(default_factory=dict)  # anchors by their labels
    quote: Quote | None = None


@dataclass(frozen=True)
class MarkedDocument:
    name: str
    segments: list[Segment]
    cards: list[Card]


def audit_page(audit: Audit) -> str:
    page = Page()
    show_audit(page, audit)

    runs_by_document = defaultdict(list)
    for recitation in audit.recitations:
        runs_by_document[recitation.document].append(recitation)
    spans_by_document: dict[int, dict[int, Span]] = defaultdict(dict)
    for number, span in enumerate(audit.spans):
        spans_by_document[span.document][number] = span

    ranked = sorted(audit.documents, key=lambda figures: (-figures.memorised, -figures.copied, -(figures.sourced or 0)))
    documents = []
    room = MOST_SHOWN
    for figures in ranked[:MOST_DOCUMENTS]:
        document = figures.document
        marks = _Marks(audit, document, runs_by_document[document], spans_by_document[document], room)
        documents.append(MarkedDocument(visible(figures.name), marks.segments(), marks.cards()))
        room -= int(marks.is_shown.sum())
        if room <= 0:
            break

    left_out = len(ranked) - len(documents)
    return page.html("Audit", "audit.html", documents=documents, left_out=left_out, has_spans=audit.store is not None)


class _Marks:
    """One document's marks. `spans` has each span under its number in the audit, and `room` is in tokens."""

    def __init__(self, audit: Audit, document: int, runs: list[Recitation], spans: dict[int, Span], room: int) -> None:
        self._audit = audit
        self._document = document
        self._runs = runs
        self._spans = spans
        self._ids = audit.folder.corpus.ids(document)

        # Each of these is [tokens]. Where spans overlap, a token shows the longest.
        self._run_at = np.full(len(self._ids), UNMARKED)
        for number, run in enumerate(runs):
            self._run_at[run.start : run.start + run.length] = number
        self._span_at = np.full(len(self._ids), UNMARKED)
        for number, span in sorted(spans.items(), key=lambda item: item[1].length):
            self._span_at[span.start : span.start + span.length] = number
        self.is_shown = self._choose_tokens(room)

        self._shown_runs = [run for run in runs if self.is_shown[run.start]]
        originals = {run.copied_from for run in self._shown_runs if run.copied_from is not None}
        self._linked_tokens = {run.start for run in self._shown_runs}
        self._linked_tokens |= {original for original in originals if self.is_shown[original]}

    def _choose_tokens(self, room: int) -> np.ndarray:
        """Which tokens the page shows, [tokens]: memorised runs first, then copied ones, then spans; longest first."""
        if len(self._ids) <= min(SHOWN_WHOLE, room):
            return np.ones(len(self._ids), bool)

        stretches = []  # each a start and a length
        for run in sorted(self._runs, key=lambda run: (run.kind == "copied", -run.length)):
            if run.copied_from is not None:
                stretches.append((run.copied_from, run.length))
            stretches.append((run.start, run.length))
        for span in sorted(self._spans.values(), key=lambda span: -span.length):
            stretches.append((span.start, span.length))
        stretches.append((0, AROUND_A_MARK))  # the opening, so that a document without marks shows something

        is_shown = np.zeros(len(self._ids), bool)
        for start, length in stretches:
            if room <= 0:
                break
            around = slice(max(0, start - AROUND_A_MARK), start + min(length, room) + AROUND_A_MARK)
            room -= int((~is_shown[around]).sum())
            is_shown[around] = True
        return is_shown

    def segments(self) -> list[Segment]:
        """The document, cut wherever a mark begins or ends, and wherever a link leads."""
        marks = np.where(self.is_shown, [self._run_at, self._span_at], NOT_SHOWN)  # [2, tokens]
        changes = np.flatnonzero(np.diff(marks).any(axis=0)) + 1
        bounds = sorted({0, len(self._ids), *changes.tolist(), *self._linked_tokens})

        # Decoded together, so that a character which is split over two segments stays whole.
        texts = np.empty(len(self._ids), object)
        texts[self.is_shown] = self._audit.folder.tokenizer.texts(self._ids[self.is_shown])

        segments = []
        for start, stop in pairwise(bounds):
            if self.is_shown[start]:
                segments.append(self._segment(start, "".join(texts[start:stop])))
            else:
                segments.append(Segment(f"{counted(stop - start, 'token')} not shown", classes="gap"))
        return segments

    def _segment(self, start: int, text: str) -> Segment:
        run = None if self._run_at[start] == UNMARKED else self._runs[self._run_at[start]]
        span_number = int(self._span_at[start])
        classes = []
        titles = []
        link = None
        if span_number != UNMARKED:
            classes.append("sourced")
            titles.append(f"in {visible(self._spans[span_number].sources[0])}")
            link = f"span-{span_number}"
        if run is not None:
            classes.append(run.kind)
            titles.insert(0, f"{run.kind}, {counted(run.length, 'token')}")
            if self.is_shown[run.start]:
                link = self._run_anchor(run)
        anchor = self._token_anchor(start) if start in self._linked_tokens else None
        return Segment(_as_text(text), " ".join(classes), anchor, link, "; ".join(titles) or None)

    def cards(self) -> list[Card]:
        shown_spans = set(np.unique(self._span_at[self.is_shown]).tolist()) - {UNMARKED}
        cards = [self._run_card(run) for run in self._shown_runs]
        return cards + [self._span_card(number) for number in sorted(shown_spans)]

    def _run_card(self, run: Recitation) -> Card:
        lines = [
            f"A {run.kind} run of {counted(run.length, 'token')}, from token {run.start:,}. "
            f"The model writes it after reading the {counted(run.start - run.context_start, 'token')} before it."
        ]
        if run.first_chunk_length < run.length:
            lines.append(
                f"After {counted(run.first_chunk_length, 'token')} of it, the context was cut for a new chunk."
            )
        links = {}
        quote = None
        if run.copied_from is not None:
            repeats = f"It repeats the text at token {run.copied_from:,}"
            if self.is_shown[run.copied_from]:
                links[f"{repeats}."] = self._token_anchor(run.copied_from)
            else:  # the page was full
                lines.append(f"{repeats}, which is not shown.")
        if run.span is not None:
            subject = "It" if run.span.length == run.length else f"A stretch of {run.span.length:,} of its tokens"
            lines.append(f"{subject} {_occurrences(run.span)}")
            quote = self._quote(run.span)
        elif self._audit.store is not None:
            lines.append("It is not in the store's corpus.")
        return Card(self._run_anchor(run), lines, links, quote)

    def _span_card(self, number: int) -> Card:
        span = self._spans[number]
        line = f"A span of {counted(span.length, 'token')}, from token {span.start:,}. It {_occurrences(span)}"
        return Card(f"span-{number}", [line], quote=self._quote(span))

    def _quote(self, span: Span) -> Quote:
        """The span among the words of its first source."""
        store = self._audit.store
        assert store is not None and store.index is not None
        place = span.places[0]
        start = place.position
        before = min(start, AROUND_A_SOURCE)
        quoted = min(span.length, LONGEST_QUOTE)
        after = AROUND_A_SOURCE if quoted == span.length else 0
        ids = store.index.ids(place.number)[start - before : start + quoted + after]
        texts = self._audit.folder.tokenizer.texts(ids)
        return Quote(
            source=f"{visible(place.document)}, from token {start:,}",
            before=_as_text("".join(texts[:before])),
            match=_as_text("".join(texts[before : before + quoted])),
            after=_as_text("".join(texts[before + quoted :])) if after else " …",
        )

    def _run_anchor(self, run: Recitation) -> str:
        return f"run-{self._document}-{run.start}"

    def _token_anchor(self, position: int) -> str:
        return f"token-{self._document}-{position}"


def _occurrences(span: Span) -> str:
    times = "once" if span.count == 1 else f"{span.count:,} times"
    return f"occurs {times} in the corpus, in {visible(', '.join(span.sources))}."


def _as_text(text: str) -> str:
    """Lines stay lines, and other control characters are written as escapes."""
    return "\n".join(visible(line) for line in text.replace("\r\n", "\n").split("\n"))

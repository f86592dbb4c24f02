"""An audit, in the terminal or at the top of its page."""

from dataclasses import replace

from maslov.core.errors import argument
from maslov.core.intervals import Estimate, Share
from maslov.recitation.audit import Audit
from maslov.recitation.findings import Recitation, Span
from maslov.views.estimates import FEW_PASSAGES, as_estimate, estimate_text
from maslov.views.terminal import Screen, counted

MOST_ROWS = 10  # of each table in a terminal
MOST_ROWS_ON_A_PAGE = 100
EXCERPT = 48  # characters
EXCERPT_TOKENS = 64  # enough for that many characters


def show_audit(screen: Screen, audit: Audit) -> None:
    most_rows = MOST_ROWS_ON_A_PAGE if screen.illustrated else MOST_ROWS
    size = f"{counted(audit.tokens, 'token')} in {counted(len(audit.documents), 'document')}"
    stopped = ", as many as the limit allows" if audit.tokens == audit.folder.header.limit else ""
    screen.say(f"Audit: {size}{stopped}", style="bold")
    screen.say(f"Model: {audit.model}, reading up to {counted(audit.folder.header.chunk, 'token')} at once")
    screen.say(f"Store: {'none, so no sources are named' if audit.store is None else audit.store.info()}")

    _show_totals(screen, audit)
    _show_recitations(screen, audit, most_rows)
    if audit.store is not None:
        _show_spans(screen, audit, most_rows)
    if len(audit.documents) > 1:
        _show_documents(screen, audit, most_rows)


def _show_totals(screen: Screen, audit: Audit) -> None:
    thresholds = audit.thresholds
    figures = [
        ("memorised", audit.memorised, f"of tokens, in runs of {thresholds.min_length} or more that the model writes"),
        ("copied", audit.copied, "of tokens, in such runs that only repeat their context"),
    ]
    if audit.sourced is not None:
        figures.append(("in the corpus", audit.sourced, f"of tokens, in spans of {thresholds.min_span} or more"))
    has_intervals = len(audit.documents) > 1
    if has_intervals:
        figures.append(("documents", audit.documents_memorised, "have a memorised run"))

    rows = [[name, _figure_text(share, has_intervals), meaning] for name, share, meaning in figures]
    min_k_meaning = f"mean log-probability of the least likely {thresholds.min_k:g}% of a document's tokens"
    rows.append(["loss", _figure_text(audit.loss, has_intervals), "nats a token"])
    rows.append(["Min-K%", _figure_text(audit.min_k, has_intervals), min_k_meaning])

    screen.heading("In all")
    screen.table(["", ">", ""], rows)
    if has_intervals:
        roughness = f" With fewer than {FEW_PASSAGES} they are rough." if len(audit.documents) < FEW_PASSAGES else ""
        screen.note(f"Brackets hold 95% intervals, from a bootstrap over documents.{roughness}")


def _figure_text(figure: Share | Estimate, with_interval: bool) -> str:
    estimate = as_estimate(figure) if isinstance(figure, Share) else figure
    if not with_interval:
        estimate = replace(estimate, low=None, high=None)
    return estimate_text(estimate, share=isinstance(figure, Share), flag_one_passage=False)


def _show_recitations(screen: Screen, audit: Audit, most_rows: int) -> None:
    screen.heading("Recitations")
    if not audit.recitations:
        wanted = counted(audit.thresholds.min_length, "token")
        screen.say(f"The model writes no run of {wanted} of this text. Its longest has {audit.longest_run:,}.")
        screen.note("  A lower --min shows shorter runs. An unfamiliar line break is enough to end one.")
        return

    has_sources = audit.store is not None or any(found.kind == "copied" for found in audit.recitations)
    ranked = sorted(audit.recitations, key=lambda found: (found.kind == "copied", -found.length))
    rows = []
    for found in ranked[:most_rows]:
        source = [_source_of(found, audit)] if has_sources else []
        rows.append([found.name, f"{found.start:,}", f"{found.length:,}", found.kind, *source, _excerpt(found.text)])
    source_column = ["source"] if has_sources else []
    screen.table(["document", ">start", ">tokens", "kind", *source_column, "text"], rows)
    _note_the_rest(screen, len(ranked), most_rows, "longest, memorised ones first")


def _source_of(found: Recitation, audit: Audit) -> str:
    if found.copied_from is not None:
        return f"its own token {found.copied_from:,}"
    if found.span is None:
        return "" if audit.store is None else "not in the corpus"
    part = "" if found.span.length == found.length else f" ({counted(found.span.length, 'token')})"
    return _sources_text(found.span) + part


def _sources_text(span: Span) -> str:
    return span.sources[0] + (" and others" if len(span.sources) > 1 else "")


def _show_spans(screen: Screen, audit: Audit, most_rows: int) -> None:
    screen.heading("Spans that stand in the corpus")
    if not audit.spans:
        screen.say(f"No {counted(audit.thresholds.min_span, 'token')} in a row of this text do.")
        return

    rows = []
    for span in sorted(audit.spans, key=lambda span: -span.length)[:most_rows]:
        ids = audit.folder.corpus.ids(span.document)[span.start : span.start + min(span.length, EXCERPT_TOKENS)]
        text = _excerpt(audit.folder.tokenizer.decode(ids))
        rows.append([span.name, f"{span.start:,}", f"{span.length:,}", f"{span.count:,}", _sources_text(span), text])
    screen.table(["document", ">start", ">tokens", ">times", "source", "text"], rows)
    _note_the_rest(screen, len(audit.spans), most_rows, "longest")


def _show_documents(screen: Screen, audit: Audit, most_rows: int) -> None:
    predicted = [document for document in audit.documents if document.loss is not None]
    ranked = sorted(predicted, key=lambda document: (-document.share, document.loss))
    rows = [
        [one.name, f"{one.tokens:,}", f"{one.share:.1%}", f"{one.loss:.2f}", f"{one.min_k:.2f}"]
        for one in ranked[:most_rows]
    ]
    screen.heading("Documents")
    screen.table(["document", ">tokens", ">memorised", ">loss", ">Min-K%"], rows)
    _note_the_rest(screen, len(ranked), most_rows, "most memorised, and then those of least loss")


def _note_the_rest(screen: Screen, rows: int, most_rows: int, chosen: str) -> None:
    if rows > most_rows:
        everything = "The JSON" if screen.illustrated else argument("as_json")
        screen.note(f"Of {rows:,}, these are the {chosen}. {everything} has them all.")


def _excerpt(text: str) -> str:
    """The start of the text on one line."""
    line = " ".join(text.split()) or text
    return line if len(line) <= EXCERPT else line[: EXCERPT - 1] + "…"

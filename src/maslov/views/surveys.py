"""Surveys and reports in the terminal."""

from maslov.core.intervals import Estimate, Share
from maslov.reports.report import Report, SurveyReport
from maslov.reports.table import ReportTable
from maslov.retrieval.store import StoreInfo
from maslov.surveys.result import Survey
from maslov.views.plots.reports import report_plots
from maslov.views.terminal import (
    ROUTE_MEANINGS,
    ROUTE_STYLES,
    SCOPE_MEANINGS,
    Cell,
    Screen,
    counted,
    quoted,
    route_text,
)

CONTROL_MEANINGS = {
    "floor_covered": "the recent tokens and the most frequent ones alone",
    "frequency_covered": "as many frequent tokens as the store has candidates",
}
FORMS = {100: ",.0f", 10: ".1f", 0.5: ".2f", 0.05: ".3f", 0.001: ".4f"}  # by the least size that each serves
FEW_PASSAGES = 10
INTERVALS = (
    "Brackets hold 95% intervals, from a bootstrap over passages (chunks, or runs of windows). "
    f"With fewer than {FEW_PASSAGES} they are rough."
)


def figure(estimate: Estimate, share: bool) -> str:
    if estimate.value is None:
        return "no decisions" if estimate.n == 0 else "undefined"
    size = max(abs(number or 0) for number in (estimate.value, estimate.low, estimate.high))
    form = ".1f" if share else next((form for least, form in FORMS.items() if size >= least), ".1e" if size else ".2f")
    value, low, high = (
        None if number is None else format(number * (100 if share else 1), form)
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value}{'%' if share else ''} " + ("[one passage]" if low is None else f"[{low}, {high}]")


def _describe(screen: Screen, survey: Survey, store: StoreInfo | None) -> None:
    options, text = survey.options, survey.text
    cut = (
        f"{options.window}-token windows at stride {options.stride}"
        if options.window
        else f"{options.chunk}-token chunks"
    )
    part = f", sampled with seed {options.seed}" if options.sample else ""
    unfinished = "" if survey.complete else f" (unfinished: {survey.planned:,} are planned)"
    screen.say(f"Survey: {survey.path}, {counted(survey.n, 'decision')}{unfinished} in {cut}{part}", style="bold")
    screen.say(f"Model: {survey.model}, {survey.convention} convention")
    screen.say(f"Store: {store or 'none, so there are no routes'}")
    if options.scope:
        screen.say(f"Ablations: zeroed {SCOPE_MEANINGS[options.scope]} (scope {options.scope})")
    if options.quant:
        screen.say(f"Write quantisation: {options.quant} bits")
    if options.certify:
        screen.say(f"Support numbers: at level {options.certify}, with {options.time_limit:g} s for each decision")
    odd = {
        "empty, and skipped": text["empty_documents"],
        "of one token": text["one_token_documents"],
        "shorter than the window": text["short_documents"],
    }
    remarks = "".join(f"; {count:,} {kind}" for kind, count in odd.items() if count)
    screen.say(f"Text: {counted(text['tokens'], 'token')} read from {counted(text['documents'], 'document')}{remarks}")
    if survey.passages < FEW_PASSAGES:
        screen.say(f"The intervals rest on {counted(survey.passages, 'passage')}; take more, or shorter ones.")


def show_survey(screen: Screen, survey: Survey) -> None:
    def cell(share: Share) -> str:
        return figure(Estimate(share.share, share.low, share.high, share.n), share=True)

    _describe(screen, survey, survey.store)
    if survey.store:
        screen.heading("The split")
        screen.table(
            ["", ">", ""],
            ([route_text(name), cell(share), ROUTE_MEANINGS[name]] for name, share in survey.routes.items()),
        )
        screen.heading("Controls: how much of retrieved plus selected needs no rule at all")
        screen.table(
            ["", ">", ""], ([name, cell(share), CONTROL_MEANINGS[name]] for name, share in survey.controls.items())
        )
        screen.gap()
        screen.note(INTERVALS)
    screen.note(f"The rows are in {survey.path / 'decisions'}, and `maslov report` makes tables of them.")


def show_report(screen: Screen, report: Report) -> None:
    for part in report.surveys:
        _describe(screen, part.survey, part.store)
        screen.gap()
    screen.note(INTERVALS)
    if len({part.survey.convention for part in report.surveys}) > 1:
        screen.say("These surveys use different conventions, so their PR and mu cannot be compared.")
    stores = {part.store and part.store.fingerprint for part in report.surveys}
    if len(stores) > 1 and len({part.survey.path for part in report.surveys}) == len(report.surveys):
        screen.say("These surveys use different stores, so their routes cannot be compared; --store gives them one.")
    for option, what in (("scope", "scopes"), ("quant", "widths")):
        if len({getattr(part.survey.options, option) for part in report.surveys} - {None}) > 1:
            screen.say(f"These surveys use different {what}, so their flips answer different questions.")
    if len({part.survey.options.certify for part in report.surveys} - {None}) > 1:
        screen.say("These surveys certify at different levels, so their support numbers count different things.")
    labels, plots = report.labels, report_plots(report)
    for name in dict.fromkeys(name for part in report.surveys for name in part.tables):
        _table(
            screen, [(label, part.tables[name]) for label, part in zip(labels, report.surveys) if name in part.tables]
        )
        screen.figures(*plots.get(name, ()))
        if name == "split" and screen.illustrated:
            _examples(screen, report)
        if name == "nearest_facet":
            _near_misses(screen, report.surveys, labels)


def _table(screen: Screen, tables: list[tuple[str, ReportTable]]) -> None:
    """With several surveys, each row has a line for each."""
    first, several = tables[0][1], bool(tables[0][0])
    columns = list(dict.fromkeys(column for _, table in tables for cells in table.rows.values() for column in cells))
    lines: list[list[Cell]] = []
    for row in dict.fromkeys(row for _, table in tables for row in table.rows):
        name: Cell = route_text(row) if row in ROUTE_STYLES else row
        for label, table in tables:
            if cells := table.rows.get(row):
                counts = [f"{cell.n:,}" for cell in cells.values()]
                figures = [
                    figure(cells[column], column in table.shares) if column in cells else "" for column in columns
                ]
                lines.append(
                    [
                        name,
                        *([label] if several else []),
                        *figures,
                        counts[0] if len(set(counts)) == 1 else " / ".join(counts),
                    ]
                )
                name = ""
    screen.heading(first.title)
    screen.note(first.note)
    screen.table(["", *([""] if several else []), *(f">{column}" for column in columns), ">n"], lines)


def _examples(screen: Screen, report: Report) -> None:
    for label, part in zip(report.labels, report.surveys):
        if part.examples:
            screen.heading(f"Examples of each route{label and ': '}{label}")
            screen.note("From a small margin to a large one: at the route's quartiles and its 95th percentile.")
            screen.table(
                ["", "after", "the model predicts", "the store predicts", ">margin"],
                (
                    [route_text(e.route), f"...{e.context}", quoted(e.token), quoted(e.store_token), f"{e.margin:.2f}"]
                    for e in part.examples
                ),
            )


def _near_misses(screen: Screen, parts: list[SurveyReport], labels: list[str]) -> None:
    for label, part in zip(labels, parts):
        for route, pairs in part.near_misses.items():
            listed = ", ".join(
                f"{quoted(pair.token)} for {quoted(pair.store_token)} ({pair.count:,})" for pair in pairs
            )
            where = f" in {label}" if label else ""
            screen.say(f"Commonest {route} near misses{where}, the model's token for the store's: {listed or 'none'}")

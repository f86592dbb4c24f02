"""Surveys and reports, in the terminal or on a page."""

from collections.abc import Iterable, Mapping

from maslov.core.errors import argument
from maslov.core.intervals import Share
from maslov.reports.pairs import SurveyPair
from maslov.reports.report import Report
from maslov.reports.table import ReportTable
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.options import SurveyOptions
from maslov.surveys.result import Survey
from maslov.views.estimates import FEW_PASSAGES, INTERVALS_NOTE, as_estimate, estimate_text
from maslov.views.plots.reports import report_plots
from maslov.views.small_samples import show_small_sample
from maslov.views.terminal import (
    ROUTE_MEANINGS,
    SCOPE_MEANINGS,
    Cell,
    Screen,
    counted,
    model_with_engine,
    numeric,
    quoted,
    route_text,
    store_line,
)
from maslov.views.trace.sentences import level_sentence
from maslov.views.watched import show_watched

CIRCUITS_NOTE = "The tables follow Scott's paper in calling one head or one neuron a circuit."
CONTROL_MEANINGS = {
    "floor_covered": "the recent tokens and the most frequent ones alone",
    "frequency_covered": "as many frequent tokens as the store has candidates",
}
ODD_DOCUMENTS = {
    "empty_documents": "empty, and skipped",
    "one_token_documents": "of one token",
    "short_documents": "shorter than the window",
}


def show_survey(screen: Screen, survey: Survey) -> None:
    _describe(screen, survey, survey.store, survey.options.rules)
    if survey.store:
        screen.heading("The split")
        _show_shares(screen, survey.routes, ROUTE_MEANINGS)
        screen.heading("Controls: how much of retrieved plus selected needs no rule at all")
        _show_shares(screen, survey.controls, CONTROL_MEANINGS)
        screen.gap()
        screen.note(INTERVALS_NOTE)
    screen.note(f"The rows are in {survey.path / 'decisions'}, and `maslov report` makes tables of them.")


def show_report(screen: Screen, report: Report) -> None:
    for part in report.surveys:
        _describe(screen, part.survey, part.store, part.rules)
        screen.gap()
    screen.note(INTERVALS_NOTE)
    screen.note(CIRCUITS_NOTE)
    _warn_of_differences(screen, report)
    show_small_sample(screen, report)
    show_watched(screen, report)

    plots = report_plots(report)
    for pair, plot in zip(report.pairs, plots["pairs"]):
        _show_pair(screen, report, pair)
        screen.figures(plot)
    table_names = _in_order_of_appearance(part.tables for part in report.surveys)
    for name in table_names:
        _show_table(screen, report, name)
        screen.figures(*plots.get(name, []))
        if name == "split" and screen.illustrated:
            _show_examples(screen, report)
        if name == "nearest_facet":
            _show_near_misses(screen, report)


def _show_pair(screen: Screen, report: Report, pair: SurveyPair) -> None:
    first = report.labels[pair.first]
    second = report.labels[pair.second]
    screen.heading(f"{second} against {first}, decision by decision")
    agreement = estimate_text(pair.agreement, share=True)
    screen.say(f"They share {counted(pair.n, 'decision')}, and pick the same token in {agreement}.")
    screen.note(
        "Each difference is the second less the first, with a paired interval. Accuracy is how often the token is the "
        "text's own next one. Routes are compared only under the same store and rules."
    )
    lines: list[list[Cell]] = []
    for table in pair.tables.values():
        for row, cells in table.rows.items():
            lines.append([route_text(row), *_figures_of(table, row, list(cells), count_each=False)])
    screen.table(["", *numeric([first, second, "difference", "n"])], lines)


def _show_shares(screen: Screen, shares: Mapping[str, Share], meanings: dict[str, str]) -> None:
    rows: list[list[Cell]] = []
    for name, share in shares.items():
        rows.append([route_text(name), estimate_text(as_estimate(share), share=True), meanings[name]])
    screen.table(["", ">", ""], rows)


def _describe(screen: Screen, survey: Survey, store: StoreInfo | None, rules: str) -> None:
    options = survey.options
    screen.say(_survey_line(survey), style="bold")
    screen.say(f"Model: {model_with_engine(survey.model, survey.engine)}, {survey.convention} convention")
    if survey.level != "circuit":
        screen.say(level_sentence(survey.level, survey.level_reason))
    screen.say(store_line(store, rules))
    if options.tap:
        screen.say(f"The model was edited by a tap {options.tap}.")
    if options.watch:
        screen.say(f"Watched: {', '.join(options.watch)}")
    if options.scope:
        screen.say(f"Ablations: zeroed {SCOPE_MEANINGS[options.scope]} (scope {options.scope})")
    if options.quant:
        screen.say(f"Write quantisation: {options.quant} bits")
    if options.certify:
        screen.say(f"Support numbers: at level {options.certify}, with {options.time_limit:g} s for each decision")
    screen.say(_text_line(survey))
    if survey.passages < FEW_PASSAGES:
        screen.say(f"The intervals rest on {counted(survey.passages, 'passage')}; take more, or shorter ones.")


def _survey_line(survey: Survey) -> str:
    options = survey.options
    line = f"Survey: {survey.path}, {counted(survey.n, 'decision')}"
    if not survey.complete:
        line += f" (unfinished: {survey.planned:,} are planned)"
    return f"{line} {sampling_phrase(options)}"


def sampling_phrase(options: SurveyOptions) -> str:
    """Such as "in 256-token chunks, sampled with seed 0"."""
    if options.window:
        line = f"in {options.window}-token windows at stride {options.stride}"
    else:
        line = f"in {options.chunk}-token chunks"
    if options.replies:
        line += ", from the assistant's replies"
    if options.sample:
        line += f", sampled with seed {options.seed}"
    return line


def _text_line(survey: Survey) -> str:
    counts = survey.text
    line = f"Text: {counted(counts['tokens'], 'token')} read from {counted(counts['documents'], 'document')}"
    for kind, meaning in ODD_DOCUMENTS.items():
        if counts[kind]:
            line += f"; {counts[kind]:,} {meaning}"
    return line


def _warn_of_differences(screen: Screen, report: Report) -> None:
    surveys = [part.survey for part in report.surveys]
    distinct_surveys = len({survey.path for survey in surveys})
    if _differ(survey.convention for survey in surveys):
        screen.say("These surveys use different conventions, so their PR and mu cannot be compared.")

    stores = {part.store.fingerprint if part.store else None for part in report.surveys}
    # A survey that appears twice was put under several stores on purpose.
    each_appears_once = distinct_surveys == len(surveys)
    if len(stores) > 1 and each_appears_once:
        screen.say(
            "These surveys use different stores, so their routes cannot be compared; "
            f"{argument('store')} gives them one."
        )

    if distinct_surveys > 1 and any(survey.options.tap for survey in surveys):
        screen.say("Where one of these surveys ran under a tap, its figures are those of the edited model.")

    if distinct_surveys > 1 and not report.pairs:
        screen.say("These surveys share no decision, so they are not paired. That needs one text and one tokenizer.")

    if _differ(part.rules for part in report.surveys):
        screen.say("These surveys use different rules: not all of them have the rule longest.")

    if _differ(survey.options.scope for survey in surveys):
        screen.say("These surveys use different scopes, so their flips answer different questions.")
    if _differ(survey.options.quant for survey in surveys):
        screen.say("These surveys use different widths, so their flips answer different questions.")
    if _differ(survey.options.certify for survey in surveys):
        screen.say("These surveys certify at different levels, so their support numbers count different things.")


def _differ(settings: Iterable[object]) -> bool:
    """A setting that is None was not used, and differs from nothing."""
    return len(set(settings) - {None}) > 1


def _in_order_of_appearance(groups: Iterable[Iterable[str]]) -> list[str]:
    """Each name that any of the groups has, once."""
    names: list[str] = []
    for group in groups:
        names += [name for name in group if name not in names]
    return names


def _show_table(screen: Screen, report: Report, name: str) -> None:
    """With several surveys, each row has a line for each, and a column says which."""
    labelled_tables = [
        (label, part.tables[name]) for label, part in zip(report.labels, report.surveys) if name in part.tables
    ]
    tables = [table for _, table in labelled_tables]
    has_labels = len(report.surveys) > 1
    row_names = _in_order_of_appearance(table.rows for table in tables)
    columns = _in_order_of_appearance(_columns_of(table) for table in tables)

    count_each = _counts_differ(tables)

    lines = []
    for row in row_names:
        first_cell: Cell = route_text(row)
        for label, table in labelled_tables:
            if not table.rows.get(row):
                continue
            names = [first_cell, label] if has_labels else [first_cell]
            lines.append([*names, *_figures_of(table, row, columns, count_each)])
            first_cell = ""  # only a row's first line names it

    name_columns = ["", ""] if has_labels else [""]
    screen.heading(tables[0].title)
    screen.note(tables[0].note)
    screen.table([*name_columns, *numeric(_figure_headers(columns, count_each))], lines)


def _columns_of(table: ReportTable) -> list[str]:
    return _in_order_of_appearance(table.rows.values())


def _counts_differ(tables: list[ReportTable]) -> bool:
    """Whether any row's estimates rest on different numbers of decisions."""
    rows = [estimates for table in tables for estimates in table.rows.values()]
    return any(_differ(estimate.n for estimate in estimates.values()) for estimates in rows)


def _figures_of(table: ReportTable, row: str, columns: list[str], count_each: bool) -> list[str]:
    """A row's estimates. With `count_each`, each is followed by its n, and otherwise one n ends the row."""
    estimates = table.rows[row]
    figures = []
    for column in columns:
        estimate = estimates.get(column)
        figures.append("" if estimate is None else estimate_text(estimate, share=column in table.shares))
        if count_each:
            figures.append("" if estimate is None else f"{estimate.n:,}")
    if not count_each:
        first, *_ = estimates.values()
        figures.append(f"{first.n:,}")
    return figures


def _figure_headers(columns: list[str], count_each: bool) -> list[str]:
    if not count_each:
        return [*columns, "n"]
    headers = []
    for column in columns:
        headers += [column, "n"]
    return headers


def _show_examples(screen: Screen, report: Report) -> None:
    for label, part in zip(report.labels, report.surveys):
        if not part.examples:
            continue
        rows: list[list[Cell]] = [
            [
                route_text(example.route),
                f"...{example.context}",
                quoted(example.token),
                quoted(example.store_token),
                f"{example.margin:.2f}",
            ]
            for example in part.examples
        ]
        screen.heading(f"Examples of each route: {label}" if label else "Examples of each route")
        screen.note("From a small margin to a large one: at the route's quartiles and its 95th percentile.")
        screen.table(["", "after", "the model predicts", "the store predicts", ">margin"], rows)


def _show_near_misses(screen: Screen, report: Report) -> None:
    for label, part in zip(report.labels, report.surveys):
        where = f" in {label}" if label else ""
        rows: list[list[Cell]] = []
        for route, misses in part.near_misses.items():
            for miss in misses:
                rows.append([route_text(route), quoted(miss.token), quoted(miss.store_token), f"{miss.count:,}"])
        if rows:
            screen.heading(f"The commonest near misses{where}")
            screen.table(["", "the model predicts", "the store predicts", ">n"], rows)

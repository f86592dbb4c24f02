"""A report's figures."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from maslov.core.intervals import Estimate
from maslov.reports.illustrations import Distribution
from maslov.reports.report import Report, SurveyReport
from maslov.reports.table import ReportTable
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import PERCENT, add_legend, line_style, plot_estimates
from maslov.views.plots.split import split_plots


@dataclass(frozen=True)
class Histogram:
    """How one measure's distribution is drawn."""

    title: str
    x_label: str
    follows: str  # the name of a table
    whole_numbers: bool = False


@dataclass(frozen=True)
class LineChart:
    """How one table is drawn. Unless `line_per_row`, each column is a line and the rows run along x."""

    x_label: str
    y_label: str
    line_per_row: bool = False
    long_names: bool = False  # whether the legend has room for only two in a line


HISTOGRAMS = {
    "margin": Histogram(title="margin", x_label="margin, in logits (the last bin is open)", follows="separation"),
    "facet_distance": Histogram(
        title="facet distance", x_label="facet distance (the last bin is open)", follows="separation"
    ),
    "pr": Histogram(title="PR", x_label="PR (the last bin is open)", follows="participation"),
    "mu": Histogram(title="mu", x_label="mu", follows="separation", whole_numbers=True),
}
LINE_CHARTS = {
    "split_by_context": LineChart(x_label="context length", y_label="% of decisions"),
    "coverage_by_rule": LineChart(x_label="rule, by precedence", y_label="% of decisions"),
    "flips_by_route": LineChart(x_label="top heads and neurons ablated", y_label="% flipped", line_per_row=True),
    "flips_by_margin": LineChart(x_label="tercile", y_label="% flipped"),
    "rescue": LineChart(x_label="margin", y_label="%", long_names=True),
}
LINE_SPACING = 0.05  # lines are shifted along x by this, so that their intervals do not overlap
MOST_UPRIGHT_TICKS = 4  # more are slanted
LONGEST_FILE_LABEL = 40  # characters, from its end


def report_plots(report: Report) -> dict[str, list[Plot]]:
    """The plots, by the name of the table that each follows."""
    plots: defaultdict[str, list[Plot]] = defaultdict(list)
    plots["split"] = split_plots(report)

    surveys = _each_survey_once(report)
    for number, (label, part) in enumerate(surveys, start=1):
        for table, plot in _plots_of(part):
            if len(surveys) > 1:
                plots[table].append(_labelled(plot, number, label))
            else:
                plots[table].append(plot)
    return dict(plots)


def _each_survey_once(report: Report) -> list[tuple[str, SurveyReport]]:
    """Labels and parts. A survey that is reported under several stores is drawn under the first."""
    by_path = {}
    for label, part in zip(report.labels, report.surveys):
        if part.survey.path not in by_path:
            by_path[part.survey.path] = (label, part)
    return list(by_path.values())


def _plots_of(part: SurveyReport) -> list[tuple[str, Plot]]:
    """Each plot, after the name of the table that it follows."""
    plots = []
    for measure, distribution in part.distributions.items():
        plots.append((HISTOGRAMS[measure].follows, _histogram(measure, distribution)))
    for name in LINE_CHARTS:
        if name in part.tables and part.survey.n:
            plots.append((name, _line_chart(name, part.tables[name])))
    return plots


def _labelled(plot: Plot, number: int, label: str) -> Plot:
    """The plot, with a file name and a caption that say which of several surveys it shows."""
    file_label = re.sub("[^A-Za-z0-9]+", "-", label)[-LONGEST_FILE_LABEL:].strip("-")
    caption = f"{plot.caption.removesuffix('.')}, {label}."
    return replace(plot, name=f"{plot.name}-{number}-{file_label}", caption=caption)


def _histogram(measure: str, distribution: Distribution) -> Plot:
    histogram = HISTOGRAMS[measure]

    def draw(axes: Axes) -> None:
        for route, shares in distribution.shares.items():
            style = line_style(route)
            del style["marker"]  # stairs have none
            axes.stairs([PERCENT * share for share in shares], distribution.edges, linewidth=1.5, **style)
        axes.set(xlabel=histogram.x_label, ylabel="% of the route")
        axes.locator_params("x", integer=histogram.whole_numbers, nbins=6)
        add_legend(axes)

    return Plot(name=f"{measure}_by_route", caption=f"{histogram.title} by route.", draw=draw, height=2.3)


def _line_chart(name: str, table: ReportTable) -> Plot:
    chart = LINE_CHARTS[name]

    def draw(axes: Axes) -> None:
        lines, ticks = _lines_and_ticks(table, chart.line_per_row)
        for place, (line, estimates) in enumerate(lines.items()):
            shift = LINE_SPACING * (place - len(lines) / 2)
            xs = [x + shift for x in range(len(ticks))]
            style = line_style(line, place) | {"label": line.replace("_", " ")}
            plot_estimates(axes, xs, [estimates.get(tick) for tick in ticks], style, scale=PERCENT)
        _label_ticks(axes, ticks)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label, ylim=(0, None))
        makes_a_square = len(lines) == 4
        add_legend(axes, columns=2 if makes_a_square or chart.long_names else 3)

    return Plot(name=name, caption=f"{table.title}.", draw=draw)


def _lines_and_ticks(table: ReportTable, line_per_row: bool) -> tuple[dict[str, dict[str, Estimate]], list[str]]:
    """The table's shares by line and then by tick, and the ticks in order. A total, "all", is no tick."""
    lines: dict[str, dict[str, Estimate]] = {}
    ticks = []
    for row, estimates in table.rows.items():
        for column, estimate in estimates.items():
            if column not in table.shares:
                continue
            line = row if line_per_row else column
            tick = column if line_per_row else row
            lines.setdefault(line, {})[tick] = estimate
            if tick != "all" and tick not in ticks:
                ticks.append(tick)
    return lines, ticks


def _label_ticks(axes: Axes, ticks: list[str]) -> None:
    labels = [tick.removeprefix("flip_").removesuffix(" margin") for tick in ticks]
    if len(ticks) > MOST_UPRIGHT_TICKS:
        axes.set_xticks(range(len(ticks)), labels, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(ticks)), labels)

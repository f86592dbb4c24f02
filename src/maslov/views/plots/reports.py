"""A report's figures."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from maslov.core.intervals import Estimate
from maslov.reports.illustrations import Distribution
from maslov.reports.pairs import SurveyPair
from maslov.reports.report import Report, SurveyReport
from maslov.reports.table import ReportTable
from maslov.views.palette import MUTED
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
HEADROOM = 1.05  # an axis is this much higher than the highest point on it
MOST_UPRIGHT_TICKS = 4  # more are slanted
LONGEST_FILE_LABEL = 40  # characters, from its end


def report_plots(report: Report) -> dict[str, list[Plot]]:
    """The plots, by the name of the table that each follows."""
    plots: defaultdict[str, list[Plot]] = defaultdict(list)
    plots["split"] = split_plots(report)
    plots["pairs"] = [_pair_plot(pair, report.labels) for pair in report.pairs]

    surveys = each_survey_once(report)
    for number, (label, part) in enumerate(surveys, start=1):
        for table, plot in _plots_of(part, report.surveys):
            if len(surveys) > 1:
                plots[table].append(_labelled(plot, number, label))
            else:
                plots[table].append(plot)
    return dict(plots)


def each_survey_once(report: Report) -> list[tuple[str, SurveyReport]]:
    """Labels and parts. A survey that is reported under several stores is shown under the first."""
    by_path = {}
    for label, part in zip(report.labels, report.surveys):
        if part.survey.path not in by_path:
            by_path[part.survey.path] = (label, part)
    return list(by_path.values())


def _plots_of(part: SurveyReport, all_parts: list[SurveyReport]) -> list[tuple[str, Plot]]:
    """Each plot, after the name of the table that it follows. Every part's plot of one kind has the same axes."""
    plots = []
    for measure, distribution in part.distributions.items():
        alike = [other.distributions[measure] for other in all_parts if measure in other.distributions]
        highest = max(max(shares) for other in alike for shares in other.shares.values())
        plots.append((HISTOGRAMS[measure].follows, _histogram(measure, distribution, highest)))
    for name in LINE_CHARTS:
        if name in part.tables and part.survey.n:
            highest = max(_highest_share(other.tables[name]) for other in all_parts if name in other.tables)
            plots.append((name, _line_chart(name, part.tables[name], highest)))
    return plots


def _highest_share(table: ReportTable) -> float:
    estimates = [cells[column] for cells in table.rows.values() for column in table.shares if column in cells]
    return max((estimate.high or estimate.value or 0 for estimate in estimates), default=0)


def _limits(highest_share: float) -> tuple[float, float]:
    """Of an axis in percent."""
    return 0, HEADROOM * PERCENT * (highest_share or 1)


def _pair_plot(pair: SurveyPair, labels: list[str]) -> Plot:
    """Each difference in shares, with its interval, on one axis."""
    differences = {name: cells["difference"] for name, cells in pair.tables["shares"].rows.items()}

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=MUTED, linewidth=0.8)
        for place, (name, difference) in enumerate(differences.items()):
            plot_estimates(axes, [place], [difference], line_style(name), scale=PERCENT)
        axes.set_xticks(range(len(differences)), list(differences))
        axes.set(ylabel="difference, in points", xlim=(-0.5, len(differences) - 0.5))

    caption = f"{labels[pair.second]} less {labels[pair.first]}."
    return Plot(name=f"paired_difference-{pair.second + 1}", caption=caption, draw=draw, height=2.3)


def _labelled(plot: Plot, number: int, label: str) -> Plot:
    """The plot, with a file name and a caption that say which of several surveys it shows."""
    file_label = re.sub("[^A-Za-z0-9]+", "-", label)[-LONGEST_FILE_LABEL:].strip("-")
    caption = f"{plot.caption.removesuffix('.')}, {label}."
    return replace(plot, name=f"{plot.name}-{number}-{file_label}", caption=caption)


def _histogram(measure: str, distribution: Distribution, highest_share: float) -> Plot:
    histogram = HISTOGRAMS[measure]

    def draw(axes: Axes) -> None:
        for route, shares in distribution.shares.items():
            style = line_style(route)
            del style["marker"]  # stairs have none
            axes.stairs([PERCENT * share for share in shares], distribution.edges, linewidth=1.5, **style)
        axes.set(xlabel=histogram.x_label, ylabel="% of the route", ylim=_limits(highest_share))
        axes.locator_params("x", integer=histogram.whole_numbers, nbins=6)
        add_legend(axes)

    return Plot(name=f"{measure}_by_route", caption=f"{histogram.title} by route.", draw=draw, height=2.3)


def _line_chart(name: str, table: ReportTable, highest_share: float) -> Plot:
    chart = LINE_CHARTS[name]

    def draw(axes: Axes) -> None:
        lines, ticks = _lines_and_ticks(table, chart.line_per_row)
        for place, (line, estimates) in enumerate(lines.items()):
            shift = LINE_SPACING * (place - len(lines) / 2)
            xs = [x + shift for x in range(len(ticks))]
            style = line_style(line, place) | {"label": line.replace("_", " ")}
            plot_estimates(axes, xs, [estimates.get(tick) for tick in ticks], style, scale=PERCENT)
        _label_ticks(axes, ticks)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label, ylim=_limits(highest_share))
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

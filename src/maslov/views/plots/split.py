"""A report's figures of the split between routes: one bar for each survey, and the curve by store size."""

from dataclasses import dataclass

from maslov.core.intervals import Estimate
from maslov.reports.report import Report, SurveyReport, short_name
from maslov.views.palette import INK, PAPER, ROUTE_COLOURS
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import PERCENT, add_legend, label_backing, line_style, logarithmic_x, plot_estimates
from maslov.views.terminal import visible


@dataclass(frozen=True)
class ControlMark:
    row: str  # of the split's table
    label: str
    marker: str
    offset: float  # from the middle of the bar; bars are 1 apart


CONTROL_MARKS = (
    ControlMark(row="floor_covered", label="control: recent or frequent", marker="v", offset=-0.33),
    ControlMark(row="frequency_covered", label="control: frequent alone", marker="^", offset=0.33),
)
BOUNDARY_OFFSETS = {"retrieved": -0.17, "covered": 0.17}  # of the intervals at a bar's two boundaries
HATCHES = {"retrieved": "", "selected": "...", "composed": "///"}
BAR_HEIGHT = 0.5
LEAST_LABELLED_SHARE = 9  # percent; a narrower part has no room for its number
LONGEST_LABEL = 28  # characters, from its end


def split_plots(report: Report) -> list[Plot]:
    labels = []
    parts = []
    for label, part in zip(report.labels, report.surveys):
        if part.store and part.survey.n:
            labels.append(label or short_name(part.survey.model))
            parts.append(part)
    if not parts:
        return []

    plots = [_bars(labels, parts)]
    curves = _curves_by_model(parts)
    if curves:
        plots.append(_store_size_curves(curves))
    return plots


def _share_of(part: SurveyReport, row: str) -> Estimate:
    return part.tables["split"].rows[row]["share"]


def _bars(labels: list[str], parts: list[SurveyReport]) -> Plot:
    def draw(axes: Axes) -> None:
        for y, part in enumerate(parts):
            _draw_bar(axes, part, y)
            _draw_intervals(axes, part, y)
            _draw_controls(axes, part, y)
        ticks = [f"{visible(label)[-LONGEST_LABEL:]}\nn = {part.survey.n:,}" for label, part in zip(labels, parts)]
        axes.set_yticks(range(len(parts)), ticks)
        axes.set(xlim=(0, PERCENT), ylim=(len(parts) - 0.4, -0.6), xlabel="% of decisions")
        _add_two_line_legend(axes)

    caption = "The split, with 95% intervals at its two boundaries. The controls mark what no n-gram is needed for."
    return Plot(name="split", caption=caption, draw=draw, width=5.2, height=1.2 + 0.6 * len(parts))


def _draw_bar(axes: Axes, part: SurveyReport, y: int) -> None:
    left = 0.0
    for route, share in part.routes.items():
        width = PERCENT * (share.share or 0)
        axes.barh(
            y,
            width,
            height=BAR_HEIGHT,
            left=left,
            label=route,
            color=ROUTE_COLOURS[route],
            hatch=HATCHES[route],
            hatchcolor=PAPER,
            linewidth=0,
        )
        if width >= LEAST_LABELLED_SHARE:
            middle = left + width / 2
            axes.text(middle, y, f"{width:.1f}", ha="center", va="center", fontsize=8, bbox=label_backing(pad=1.2))
        left += width


def _draw_intervals(axes: Axes, part: SurveyReport, y: int) -> None:
    offsets = BOUNDARY_OFFSETS | {mark.row: mark.offset for mark in CONTROL_MARKS}
    for row, offset in offsets.items():
        share = _share_of(part, row)
        ends = [PERCENT * (share.low or 0), PERCENT * (share.high or 0)]
        axes.plot(ends, [y + offset, y + offset], "|-", color=INK, linewidth=1)


def _draw_controls(axes: Axes, part: SurveyReport, y: int) -> None:
    for mark in CONTROL_MARKS:
        x = PERCENT * (_share_of(part, mark.row).value or 0)
        axes.plot(x, y + mark.offset, mark.marker, color=INK, label=mark.label)


def _add_two_line_legend(axes: Axes) -> None:
    """Routes go in the first line and controls in the second. A legend fills column by column, so they alternate."""
    handles, labels = axes.get_legend_handles_labels()
    handles_by_label = dict(zip(labels, handles))  # each bar repeats every label
    floor, frequency = CONTROL_MARKS
    order = ["retrieved", floor.label, "selected", frequency.label, "composed"]
    axes.figure.legend([handles_by_label[label] for label in order], order, loc="outside upper center", ncols=3)


def _store_size(part: SurveyReport) -> int:
    """In tokens. It is 0 for a store of fieldrun's, which does not say."""
    return part.store.tokens if part.store else 0


def _curves_by_model(parts: list[SurveyReport]) -> dict[str, list[SurveyReport]]:
    """For each model that was routed under stores of several sizes, its parts from the smallest store up."""
    by_model: dict[str, list[SurveyReport]] = {}
    for part in parts:
        if _store_size(part):
            by_model.setdefault(part.survey.model, []).append(part)

    curves = {}
    for model, own_parts in by_model.items():
        sizes = {_store_size(part) for part in own_parts}
        if len(sizes) > 1:
            curves[model] = sorted(own_parts, key=_store_size)
    return curves


def _store_size_curves(curves: dict[str, list[SurveyReport]]) -> Plot:
    def draw(axes: Axes) -> None:
        for place, (model, parts) in enumerate(curves.items()):
            sizes = [_store_size(part) for part in parts]
            composed = [_share_of(part, "composed") for part in parts]
            style = line_style(visible(short_name(model)), place)
            plot_estimates(axes, sizes, composed, style, scale=PERCENT)
        logarithmic_x(axes)
        axes.set(xlabel="tokens in the store", ylabel="% composed", ylim=(0, None))
        add_legend(axes, columns=2)

    return Plot(name="store_size", caption="The composed share by store size.", draw=draw)

"""What the plots share: styles of lines, intervals, logarithmic axes and the legend."""

from collections.abc import Sequence
from typing import Any

from maslov.core.intervals import Estimate
from maslov.views.palette import HARMS, HELPS, INK, MUTED, PAPER, ROUTE_COLOURS
from maslov.views.plots.canvas import Axes

PERCENT = 100
COLOURS = (INK, HELPS, HARMS, MUTED)  # of lines that are not routes
DASHES = ("-", "--", ":", "-.")
MARKERS = ("o", "s", "^", "D", "v", "x")


def line_style(name: str, place: int = 0) -> dict[str, Any]:
    """Arguments for `axes.plot`. A route always has its own style, and no two lines differ by colour alone.

    `place` is the line's index among those of its plot.
    """
    if name in ROUTE_COLOURS:
        place = list(ROUTE_COLOURS).index(name)
        colour = ROUTE_COLOURS[name]
    elif name == "all":  # it is drawn beside the routes, so its style comes after theirs
        place += len(ROUTE_COLOURS)
        colour = INK
    else:
        colour = COLOURS[place % len(COLOURS)]
    return {
        "color": colour,
        "linestyle": DASHES[place % len(DASHES)],
        "marker": MARKERS[place % len(MARKERS)],
        "label": name,
    }


def plot_estimates(
    axes: Axes, xs: Sequence[float], estimates: Sequence[Estimate | None], style: dict[str, Any], scale: float
) -> None:
    """A line through the estimates that have a value, and an upright stroke for each interval."""
    known_xs = []
    values = []
    for x, estimate in zip(xs, estimates):
        if estimate is not None and estimate.value is not None:
            known_xs.append(x)
            values.append(scale * estimate.value)
    axes.plot(known_xs, values, **style)

    for x, estimate in zip(xs, estimates):
        if estimate is not None and estimate.low is not None and estimate.high is not None:
            axes.plot([x, x], [scale * estimate.low, scale * estimate.high], color=style["color"], linewidth=0.9)


def label_backing(pad: float) -> dict[str, Any]:
    """A `bbox` that keeps a label clear of what lies under it."""
    return {"facecolor": PAPER, "edgecolor": "none", "pad": pad}


def logarithmic_x(axes: Axes, ticks: Sequence[float] | None = None) -> None:
    axes.set_xscale("log")
    _use_plain_numbers(axes.xaxis)
    if ticks:
        axes.set_xticks(ticks)
        axes.set_xticks([], minor=True)


def logarithmic_y(axes: Axes) -> None:
    axes.set_yscale("log")
    _use_plain_numbers(axes.yaxis)


def _use_plain_numbers(axis: Any) -> None:
    """A logarithmic axis would write powers of ten as mathematical text, which is off."""
    axis.set_major_formatter(lambda value, place: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    axis.set_minor_formatter("")


def add_legend(axes: Axes, columns: int = 3) -> None:
    handles, _ = axes.get_legend_handles_labels()
    if handles:
        axes.figure.legend(loc="outside upper center", ncols=columns, columnspacing=1, handletextpad=0.5)

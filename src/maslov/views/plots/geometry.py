"""The figures of `geometry`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maslov.algebra import RankBounds
from maslov.readout.cells import Section
from maslov.theory.tropical.fidelity import Fidelity
from maslov.theory.tropical.geometry import Geometry
from maslov.theory.tropical.token_graphs import Treewidth
from maslov.views.palette import HELPS, INK, MUTED
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.fidelity import FidelityMeasure
from maslov.views.plots.lines import add_legend, line_style, logarithmic_x, logarithmic_y
from maslov.views.terminal import quoted

LEAST_EIGENVALUE_SHARE = 1e-9  # a smaller one is rounding error, and would stretch the axis
LEAST_LABELLED_CELL = 0.25  # across, as a share of the section's reach
LONGEST_TOKEN = 12  # characters


def spectrum_curves(geometry: Geometry) -> Plot:
    def draw(axes: Axes) -> None:
        for place, (name, spectrum) in enumerate(geometry.spectrum.items()):
            shares = np.array(spectrum.eigenvalues) / (sum(spectrum.eigenvalues) or 1)  # [eigenvalues]
            shares = shares[shares > LEAST_EIGENVALUE_SHARE]
            ranks = np.arange(1, len(shares) + 1)
            style = line_style(name, place) | {"marker": ""}
            axes.plot(ranks, shares, **style)
        logarithmic_x(axes)
        logarithmic_y(axes)
        axes.set(xlabel="rank", ylabel="eigenvalue's share of the sum")
        add_legend(axes)

    return Plot(name="spectrum", caption="The Gram's spectrum.", draw=draw)


def plane_section(section: Section) -> Plot:
    def draw(axes: Axes) -> None:
        for place, cell in enumerate(section.cells):
            corners = np.array(cell.corners)  # [corners, 2]
            xs, ys = corners.T
            is_models_token = place == 0
            axes.fill(xs, ys, facecolor=HELPS if is_models_token else "none", alpha=0.25, linewidth=0)
            axes.fill(xs, ys, facecolor="none", edgecolor=MUTED, linewidth=0.8)
            if min(np.ptp(xs), np.ptp(ys)) > LEAST_LABELLED_CELL * section.reach:
                x, y = corners.mean(axis=0)
                axes.text(x, y, quoted(cell.token[:LONGEST_TOKEN]), ha="center", va="center", fontsize=8)
        axes.plot([0, section.facet_distance], [0, 0], "o-", markevery=[0], color=INK)
        extent = (-section.reach, section.reach)
        axes.set(aspect=1, xlim=extent, ylim=extent)

    caption = "A plane through the residual (the dot). The line ends at its nearest facet."
    return Plot(name="section", caption=caption, draw=draw, height=3.3)


def treewidth_bands(geometry: Geometry) -> Plot:
    def draw(axes: Axes) -> None:
        of_top_tokens = {row.tau: row.candidates for row in geometry.treewidth if row.candidates}
        of_random_tokens = {row.tau: row.random for row in geometry.treewidth}
        if of_top_tokens:
            _draw_band(axes, of_top_tokens, line_style("top tokens", 0))
        _draw_band(axes, of_random_tokens, line_style("random tokens", 1))
        axes.set(xlabel="tau", ylabel="treewidth", ylim=(0, None))
        add_legend(axes)

    return Plot(name="treewidth", caption="Each band runs from the lower bound to the upper.", draw=draw)


def rank_curves(geometry: Geometry) -> list[Plot]:
    """One plot for each epsilon."""
    epsilons = dict.fromkeys(rank.epsilon for rank in geometry.ranks)
    return [_rank_curve(geometry, epsilon) for epsilon in epsilons]


def _rank_curve(geometry: Geometry, epsilon: float) -> Plot:
    def draw(axes: Axes) -> None:
        by_decisions: dict[float, RankBounds] = {rank.rows: rank for rank in geometry.ranks if rank.epsilon == epsilon}
        _draw_band(axes, by_decisions, line_style("tropical bounds", 1))
        linear = [rank.linear_upper for rank in by_decisions.values()]
        axes.plot(list(by_decisions), linear, **line_style("linear, at most", 2))
        axes.set(xlabel="decisions", ylabel="terms", ylim=(0, None))
        add_legend(axes)

    caption = f"Every logit to within {epsilon:g}."
    return Plot(name=f"rank_{epsilon:g}", caption=caption, draw=draw, width=3.3, height=2.5)


def _draw_band(axes: Axes, bounds_by_x: Mapping[float, Treewidth | RankBounds], style: dict[str, Any]) -> None:
    xs = list(bounds_by_x)
    lower = [bounds.lower for bounds in bounds_by_x.values()]
    upper = [bounds.upper for bounds in bounds_by_x.values()]
    unlabelled = style | {"label": None}  # the legend names the band once
    axes.fill_between(xs, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
    axes.plot(xs, lower, **unlabelled)
    axes.plot(xs, upper, **style)


def fits_by_method(geometry: Geometry) -> dict[str, list[Fidelity]]:
    """Each low-rank method's name, and its fidelity at every rank."""
    return {
        "data-aware": [fit.data_aware for fit in geometry.low_rank],
        "SVD": [fit.svd for fit in geometry.low_rank],
        "SVD plus mean": [fit.svd_with_mean for fit in geometry.low_rank],
    }


def low_rank_curves(geometry: Geometry, measure: FidelityMeasure) -> Plot:
    def draw(axes: Axes) -> None:
        ranks = [fit.rank for fit in geometry.low_rank]
        for place, (method, fidelities) in enumerate(fits_by_method(geometry).items()):
            measure.plot(axes, ranks, fidelities, line_style(method, place))
        logarithmic_x(axes, ticks=ranks)
        axes.set(xlabel="rank", ylabel=measure.axis_label, ylim=(0, None))
        add_legend(axes)

    return Plot(name=f"low_rank_{measure.name}", caption="On held-out decisions.", draw=draw)

"""The figures of `attention`, `paths` and `geometry`."""

from functools import partial
from typing import Any

import numpy as np

from maslov.readout.cells import Section
from maslov.theory.tropical.attention import AttentionStudy
from maslov.theory.tropical.geometry import Geometry
from maslov.theory.tropical.low_rank import METHODS
from maslov.theory.tropical.paths import Path, Paths
from maslov.views.palette import HARMS, HELPS, INK, LINE, MUTED, PAPER
from maslov.views.plots.canvas import Plot, legend, logarithmic, series, with_intervals
from maslov.views.terminal import quoted

MOST_ROWS, MOST_PATHS = 40, 5


def beta_curve(study: AttentionStudy, measure: str) -> Plot:
    def draw(axes: Any) -> None:
        sweep, share = sorted(study.sweep, key=lambda row: row.beta), measure == "agreement"
        for group in sweep[0].by_route:
            estimates = [getattr(row.by_route[group], measure) for row in sweep]
            with_intervals(axes, range(len(sweep)), estimates, 100 if share else 1, **series(group))
        axes.set_xticks(range(len(sweep)), [f"{row.beta:g}" for row in sweep])
        axes.set(xlabel="beta", ylabel="% of tokens kept" if share else "KL, in nats", ylim=(0, None))
        legend(axes, 2)

    return Plot(f"beta_{measure}", "All layers sharpened together.", draw)


def layer_curve(study: AttentionStudy) -> Plot:
    def draw(axes: Any) -> None:
        for place, beta in enumerate(dict.fromkeys(row.beta for row in study.layers)):
            axes.plot(
                [100 * row.agreement for row in study.layers if row.beta == beta], **series(f"beta {beta:g}", place)
            )
        axes.set(xlabel="the one layer sharpened", ylabel="% of tokens kept")
        axes.locator_params("x", integer=True)
        legend(axes)

    return Plot("beta_by_layer", "One layer at a time.", draw)


def path_grid(found: Paths, paths: list[Path]) -> Plot:
    paths, rows = paths[:MOST_PATHS], list(range(len(found.ids)))
    if len(rows) > MOST_ROWS:
        visited = {position for path in paths for position in path.positions}
        rows = [row for row in rows if visited & {row - 1, row, row + 1} or row == rows[-1]]
    height, largest = {row: y for y, row in enumerate(rows)}, max((abs(p.contribution) for p in paths), default=0) or 1

    def draw(axes: Any) -> None:
        for row in range(len(rows)):
            axes.axhline(row, color=LINE, linewidth=0.6, zorder=0)
        for place, path in enumerate(paths):
            shift, colour = 0.07 * (place - (len(paths) - 1) / 2), HELPS if path.contribution >= 0 else HARMS
            points = [(-0.5, height[path.start] + shift)]
            for link in path.links:
                x, y = link.step / 2 + 0.5, height[link.target] + shift
                points += [(x - 0.5, height[link.source] + shift), (x, y)]
                axes.plot(x - 0.25 * (link.head is None), y, "s" if link.head is None else "o", color=colour, zorder=3)
                if link.source != link.target and (not place or len(paths) == 1):
                    box = {"facecolor": PAPER, "edgecolor": "none", "pad": 1}
                    middle = (height[link.source] + y) / 2
                    axes.text(x - 0.25, middle, link.name, ha="center", va="center", fontsize=7, bbox=box)
            points.append((found.layers + 0.3, len(rows) - 1 + shift))
            width = 0.6 + 1.8 * abs(path.contribution) / largest
            axes.plot(*zip(*points), "-" if path.contribution >= 0 else "--", color=colour, linewidth=width, alpha=0.85)
        axes.set_yticks(range(len(rows)), [f"{quoted(found.tokens[row][:16])} {row}" for row in rows])
        axes.set(xlabel="layer", xlim=(-0.6, found.layers + 0.4), ylim=(len(rows) - 0.4, -0.6))
        axes.locator_params("x", integer=True)

    caption = "Squares are MLPs, and circles heads. Width is the part of the margin; a dashed path works against it."
    return Plot("paths", caption, draw, (max(3.6, min(9, 1.6 + 0.3 * found.layers)), 0.7 + 0.17 * len(rows)))


def spectrum(found: Geometry) -> Plot:
    def draw(axes: Any) -> None:
        for place, (name, one) in enumerate(found.spectrum.items()):
            shares = np.array(one.eigenvalues) / (sum(one.eigenvalues) or 1)
            shares = shares[shares > 1e-9]
            axes.plot(np.arange(len(shares)) + 1, shares, **series(name, place) | {"marker": ""})
        logarithmic(axes.xaxis)
        logarithmic(axes.yaxis)
        axes.set(xlabel="rank", ylabel="eigenvalue's share of the sum")
        legend(axes)

    return Plot("spectrum", "The Gram's spectrum.", draw)


def section(plane: Section) -> Plot:
    def draw(axes: Any) -> None:
        for place, cell in enumerate(plane.cells):
            corners = np.array(cell.corners)
            axes.fill(*corners.T, facecolor="none" if place else HELPS, alpha=0.25, linewidth=0)
            axes.fill(*corners.T, facecolor="none", edgecolor=MUTED, linewidth=0.8)
            if np.ptp(corners, axis=0).min() > 0.25 * plane.reach:
                axes.text(*corners.mean(0), quoted(cell.token[:12]), ha="center", va="center", fontsize=8)
        axes.plot([0, plane.facet_distance], [0, 0], "o-", markevery=[0], color=INK)
        axes.set(aspect=1, xlim=(-plane.reach, plane.reach), ylim=(-plane.reach, plane.reach))

    return Plot(
        "section", "A plane through the residual (the dot). The line ends at its nearest facet.", draw, (3.6, 3.3)
    )


def treewidths(found: Geometry) -> Plot:
    def draw(axes: Any) -> None:
        for place, (name, label) in enumerate({"candidates": "top tokens", "random": "random tokens"}.items()):
            if rows := [(row.tau, one.lower, one.upper) for row in found.treewidth if (one := getattr(row, name))]:
                _band(axes, rows, series(label, place))
        axes.set(xlabel="tau", ylabel="treewidth", ylim=(0, None))
        legend(axes)

    return Plot("treewidth", "Each band runs from the lower bound to the upper.", draw)


def _band(axes: Any, rows: list[tuple[float, float, float]], style: dict[str, Any]) -> None:
    xs, lower, upper = zip(*rows)
    axes.fill_between(xs, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
    axes.plot(xs, lower, **style | {"label": None})
    axes.plot(xs, upper, **style)


def rank_curves(found: Geometry) -> list[Plot]:
    def draw(epsilon: float, axes: Any) -> None:
        rows = [rank for rank in found.ranks if rank.epsilon == epsilon]
        _band(axes, [(rank.rows, rank.lower, rank.upper) for rank in rows], series("tropical bounds", 1))
        axes.plot([rank.rows for rank in rows], [rank.linear_upper for rank in rows], **series("linear, at most", 2))
        axes.set(xlabel="decisions", ylabel="terms", ylim=(0, None))
        legend(axes)

    epsilons = dict.fromkeys(rank.epsilon for rank in found.ranks)
    return [Plot(f"rank_{e:g}", f"Every logit to within {e:g}.", partial(draw, e), (3.3, 2.5)) for e in epsilons]


def low_rank(found: Geometry, measure: str, names: dict[str, str]) -> Plot:
    def draw(axes: Any) -> None:
        ranks, share = [fit.rank for fit in found.low_rank], measure == "agreement"
        for place, method in enumerate(METHODS):
            estimates = [getattr(getattr(fit, method), measure) for fit in found.low_rank]
            with_intervals(axes, ranks, estimates, 100 if share else 1, **series(names[method], place))
        logarithmic(axes.xaxis, ranks)
        axes.set(xlabel="rank", ylabel="% of tokens kept" if share else "KL, in nats", ylim=(0, None))
        legend(axes)

    return Plot(f"low_rank_{measure}", "On held-out decisions.", draw)

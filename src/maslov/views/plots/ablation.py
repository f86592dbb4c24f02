"""The figure of `ablate`."""

from typing import Any

from maslov.interventions.ablate import Ablation
from maslov.views.palette import HARMS, LINE, MUTED
from maslov.views.plots.canvas import Plot, legend

NAMED = 3


def is_contrasted(done: Ablation) -> bool:
    return (done.watched_id, done.against_id) != (done.token_id, done.runner_up_id)


def changes(done: Ablation) -> dict[str, tuple[float, float]]:
    """By source, the static and the real change: in the gap where tokens were named, and else in the lead."""
    if is_contrasted(done):
        return {row.source: ((row.static_gap or 0) - done.gap, row.gap - done.gap) for row in done.results}
    return {row.source: ((row.static_lead or 0) - done.margin, row.margin_change) for row in done.results}


def static_against_real(done: Ablation) -> Plot:
    def draw(axes: Any) -> None:
        points = changes(done)
        axes.axline((0, 0), slope=1, color=LINE, zorder=0)
        for flip, style in ((False, ("o", MUTED, "token holds")), (True, ("x", HARMS, "token flips"))):
            if some := [points[row.source] for row in done.results if row.flip == flip]:
                axes.plot(*zip(*some), style[0], color=style[1], label=style[2], alpha=0.8)
        for place, name in enumerate(sorted(points, key=lambda name: points[name][1])[:NAMED]):
            axes.annotate(name[:20], points[name], (5, 4 * place - 5), textcoords="offset points", fontsize=7.5)
        axes.set(xlabel="change in the static sum", ylabel="change in the model")
        axes.margins(0.12)
        legend(axes)

    return Plot("ablation", "On the line, no later layer reacts.", draw, (3.6, 3))

"""The two figures of Alpay and Senturk's paper, drawn from computed values."""

from itertools import pairwise
from typing import Any

import numpy as np

from maslov import algebra
from maslov.views.palette import HARMS, HELPS, INK, MUTED, PAPER
from maslov.views.plots.canvas import Plot

SCORES = (1.0, 0.7, 0.0)
EDGES = {(0, 1): 4, (0, 2): 6, (0, 3): 5, (1, 3): 4, (2, 3): 1}
PLACES = np.array([(0, 0), (1, 0.7), (1, -0.7), (2, 0)])


def theory_plots() -> list[Plot]:
    return [
        Plot("simplex", f"The softmax of {SCORES} as beta grows. Dashes mark ties.", _simplex),
        Plot("best_path", "The best two-step path, and the edge that hard attention takes.", _best_path),
    ]


def _simplex(axes: Any) -> None:
    corners = np.array([(0.5, 0.75**0.5), (0, 0), (1, 0)])

    def point(beta: float) -> np.ndarray:
        return algebra.soft_attention([SCORES], corners, beta).value[0]

    axes.fill(*corners.T, facecolor="none", edgecolor=INK)
    for key, corner in enumerate(corners):
        axes.plot(*np.array([corners.mean(0), (corners.sum(0) - corner) / 2]).T, "--", color=MUTED, linewidth=0.8)
        axes.annotate(f"key {key}", corner, (0, -11 if key else 5), textcoords="offset points", ha="center")
    axes.plot(*np.array([point(beta) for beta in np.geomspace(1e-3, 100, 200)]).T, color=HARMS)
    for beta in (1, 2, 4, 8):
        axes.plot(*point(beta), "o", color=HARMS)
        axes.annotate(f"β = {beta}", point(beta), (7 if beta < 8 else 16, -2), textcoords="offset points", fontsize=8)
    axes.set(aspect=1, ylim=(-0.1, 0.97))
    axes.axis("off")


def _best_path(axes: Any) -> None:
    scores = np.where(np.eye(4), 0, -np.inf)
    scores[tuple(zip(*EDGES))] = list(EDGES.values())
    walks, read = algebra.tropical_power(scores, 2), int(algebra.hard_attention(scores.T, np.arange(4))[3])
    best = list(pairwise(walks.path(0, 3) or ()))
    for edge, weight in EDGES.items():
        colour, dashes = (HELPS, "-") if edge in best else (HARMS, "--") if edge == (read, 3) else (MUTED, "-")
        arrow = {"arrowstyle": "-|>", "color": colour, "linestyle": dashes, "shrinkA": 12, "shrinkB": 12}
        axes.annotate(
            "", PLACES[edge[1]], PLACES[edge[0]], arrowprops=arrow | {"linewidth": 0.8 + 1.4 * (edge in best)}
        )
        box = {"facecolor": PAPER, "edgecolor": "none"}
        axes.text(*PLACES[list(edge)].mean(0), str(weight), ha="center", va="center", bbox=box)
    for node, place in enumerate(PLACES):
        box = {"boxstyle": "circle,pad=0.5", "facecolor": PAPER, "edgecolor": INK}
        axes.text(*place, str(node), ha="center", va="center", bbox=box)
    axes.plot([], [], color=HELPS, linewidth=2.2, label=f"max-plus: {walks.values[0, 3]:g}")
    axes.plot([], [], "--", color=HARMS, label=f"hard attention: {scores[read, 3]:g}")
    axes.figure.legend(loc="outside lower center", ncols=2)
    axes.set(xlim=(-0.2, 2.2), ylim=(-0.9, 0.9))
    axes.axis("off")

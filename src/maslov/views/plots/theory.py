"""The two figures of Alpay and Senturk's paper, drawn from computed values."""

from itertools import pairwise

import numpy as np

from maslov import algebra
from maslov.views.palette import HARMS, HELPS, INK, MUTED, PAPER
from maslov.views.plots.canvas import Axes, Plot

# The simplex: one query's scores for three keys, and the corner that stands for each key.
SCORES = (1.0, 0.7, 0.0)
CORNERS = np.array([(0.5, 0.75**0.5), (0, 0), (1, 0)])  # [keys, 2]
BETAS_MARKED = (1, 2, 4, 8)

# The graph: each edge's weight by the nodes that it runs from and to, and where each node is drawn.
EDGES = {(0, 1): 4, (0, 2): 6, (0, 3): 5, (1, 3): 4, (2, 3): 1}
NODES = np.array([(0, 0), (1, 0.7), (1, -0.7), (2, 0)])  # [nodes, 2]
FIRST_NODE = 0
LAST_NODE = 3

BEST_PATH_LINE = {"color": HELPS, "linestyle": "-", "linewidth": 2.2}
HARD_EDGE_LINE = {"color": HARMS, "linestyle": "--", "linewidth": 0.8}
OTHER_EDGE_LINE = {"color": MUTED, "linestyle": "-", "linewidth": 0.8}


def theory_plots() -> list[Plot]:
    simplex_caption = f"The softmax of {SCORES} as beta grows. Dashes mark ties."
    path_caption = "The best two-step path, and the edge that hard attention takes."
    return [
        Plot(name="simplex", caption=simplex_caption, draw=_draw_simplex),
        Plot(name="best_path", caption=path_caption, draw=_draw_best_path),
    ]


def _draw_simplex(axes: Axes) -> None:
    axes.fill(CORNERS[:, 0], CORNERS[:, 1], facecolor="none", edgecolor=INK)
    centre = CORNERS.mean(axis=0)
    for key, corner in enumerate(CORNERS):
        # The two other keys tie on the line from the centre to the middle of the side between them.
        middle = (CORNERS.sum(axis=0) - corner) / 2
        axes.plot([centre[0], middle[0]], [centre[1], middle[1]], "--", color=MUTED, linewidth=0.8)
        offset = (0, 5) if key == 0 else (0, -11)  # above the apex, and below the base
        axes.annotate(f"key {key}", corner, offset, textcoords="offset points", ha="center")

    curve = np.array([_softmax_point(beta) for beta in np.geomspace(1e-3, 100, 200)])  # [betas, 2]
    axes.plot(curve[:, 0], curve[:, 1], color=HARMS)
    for beta in BETAS_MARKED:
        x, y = _softmax_point(beta)
        offset = (16, -2) if beta == BETAS_MARKED[-1] else (7, -2)  # the last label must clear the side
        axes.plot(x, y, "o", color=HARMS)
        axes.annotate(f"β = {beta}", (x, y), offset, textcoords="offset points", fontsize=8)
    axes.set(aspect=1, ylim=(-0.1, 0.97))
    axes.axis("off")


def _softmax_point(beta: float) -> np.ndarray:
    """Where the softmax lies in the triangle, [2]: attention's output when the values are the corners."""
    return algebra.soft_attention([SCORES], CORNERS, beta).value[0]


def _draw_best_path(axes: Axes) -> None:
    scores = _edge_scores()
    walks = algebra.tropical_power(scores, 2)
    best_edges = list(pairwise(walks.path(FIRST_NODE, LAST_NODE) or []))
    # With the nodes' own numbers as values, hard attention gives the node that each one reads.
    nodes_read = algebra.hard_attention(scores.T, np.arange(len(NODES)))  # [nodes]
    hard_edge = (int(nodes_read[LAST_NODE]), LAST_NODE)

    for edge in EDGES:
        if edge in best_edges:
            _draw_edge(axes, edge, BEST_PATH_LINE)
        elif edge == hard_edge:
            _draw_edge(axes, edge, HARD_EDGE_LINE)
        else:
            _draw_edge(axes, edge, OTHER_EDGE_LINE)
    circle = {"boxstyle": "circle,pad=0.5", "facecolor": PAPER, "edgecolor": INK}
    for node, (x, y) in enumerate(NODES):
        axes.text(x, y, str(node), ha="center", va="center", bbox=circle)

    # Arrows have no entry in a legend, so two empty lines stand for them.
    axes.plot([], [], label=f"max-plus: {walks.values[FIRST_NODE, LAST_NODE]:g}", **BEST_PATH_LINE)
    axes.plot([], [], "--", color=HARMS, label=f"hard attention: {scores[hard_edge]:g}")
    axes.figure.legend(loc="outside lower center", ncols=2)
    axes.set(xlim=(-0.2, 2.2), ylim=(-0.9, 0.9))
    axes.axis("off")


def _edge_scores() -> np.ndarray:
    """[nodes, nodes], from by to. Staying put is free, and a missing edge is -inf."""
    scores = np.full((len(NODES), len(NODES)), -np.inf)
    np.fill_diagonal(scores, 0)
    for edge, weight in EDGES.items():
        scores[edge] = weight
    return scores


def _draw_edge(axes: Axes, edge: tuple[int, int], line: dict[str, object]) -> None:
    start, end = edge
    arrow = line | {"arrowstyle": "-|>", "shrinkA": 12, "shrinkB": 12}
    axes.annotate("", xy=NODES[end], xytext=NODES[start], arrowprops=arrow)
    x, y = (NODES[start] + NODES[end]) / 2
    backing = {"facecolor": PAPER, "edgecolor": "none"}
    axes.text(x, y, str(EDGES[edge]), ha="center", va="center", bbox=backing)

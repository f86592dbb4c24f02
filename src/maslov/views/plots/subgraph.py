"""A subgraph of edges, drawn with the embedding at the bottom and the logits at the top."""

import math
from collections import defaultdict

from maslov.model.source import Source
from maslov.patching.edges import LOGITS
from maslov.patching.results import EdgeEffect
from maslov.views.palette import HARMS, HELPS, LINE, MUTED, PAPER, ROUTE_COLOURS
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import add_legend

EDGES_DRAWN = 60
WIDEST_LINE = 4.0  # points
INCHES_A_ROW = 0.42
BEND = 0.12  # so that an edge seldom runs behind a third node

# By the input that an edge enters: its name in the legend, its colour, and its dashes.
EDGE_STYLES = {
    "query": ("into a query", ROUTE_COLOURS["retrieved"], "--"),
    "key": ("into a key", HARMS, ":"),
    "value": ("into a value", HELPS, "-"),
    None: ("into an MLP or the logits", MUTED, "-"),
}

Places = dict[str, tuple[float, int]]  # by node: how far across, from 0 to 1, and its row


def graph_of(edges: list[EdgeEffect]) -> Plot:
    """`edges` come with the largest estimates first."""
    drawn = edges[:EDGES_DRAWN]
    places = _places(drawn)
    rows = 1 + max(row for _, row in places.values())

    def draw(axes: Axes) -> None:
        largest = abs(drawn[0].estimate) or 1
        for edge in reversed(drawn):
            _draw_edge(axes, places[edge.source], places[edge.target], edge.input, abs(edge.estimate) / largest)
        box = {"boxstyle": "round,pad=0.25", "facecolor": PAPER, "edgecolor": LINE}
        for node, (across, row) in places.items():
            axes.text(across, row, node, ha="center", va="center", fontsize=7.5, bbox=box, zorder=3)
        for label, colour, dashes in EDGE_STYLES.values():
            axes.plot([], [], color=colour, linestyle=dashes, label=label)
        axes.set(xlim=(0, 1), ylim=(-0.5, rows - 0.5))
        axes.set_axis_off()
        add_legend(axes, columns=4)

    which = f"The {len(drawn)} largest of its edges" if len(drawn) < len(edges) else "Its edges"
    caption = f"{which}. The model runs upwards, and a wider line has a larger estimate."
    return Plot(name="subgraph", caption=caption, draw=draw, width=7, height=0.6 + INCHES_A_ROW * rows)


def _draw_edge(axes: Axes, start: tuple[float, int], end: tuple[float, int], entered: str | None, share: float) -> None:
    _, colour, dashes = EDGE_STYLES[entered]
    bend = BEND * (list(EDGE_STYLES).index(entered) - 1.5)  # edges between the same two nodes stay apart
    line = {
        "arrowstyle": "-",
        "color": colour,
        "linestyle": dashes,
        "linewidth": WIDEST_LINE * math.sqrt(share),
        "alpha": 0.75,
        "connectionstyle": f"arc3,rad={bend}",
    }
    axes.annotate("", end, start, arrowprops=line, zorder=1)


def _places(edges: list[EdgeEffect]) -> Places:
    """Each block that has a node gets a row, across which its nodes are spread."""
    by_step = defaultdict(list)
    for node in dict.fromkeys(name for edge in edges for name in (edge.source, edge.target)):
        by_step[_order_of(node)[0]].append(node)

    places = {}
    for row, step in enumerate(sorted(by_step)):
        nodes = sorted(by_step[step], key=_order_of)
        stagger = 0.3 * math.sin(2.4 * row)  # else all the lone nodes, and their edges, would stand in one line
        for column, node in enumerate(nodes):
            places[node] = ((column + 0.5 + stagger) / len(nodes), row)
    return places


def _order_of(node: str) -> tuple[float, int]:
    """Its step, and its head's number."""
    if node == LOGITS:
        return math.inf, 0
    first = Source.parse(node.partition("-")[0])  # of heads that share a key and a value
    return first.step, first.unit or 0

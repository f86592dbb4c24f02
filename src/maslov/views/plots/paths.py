"""The figure of `paths`: a grid of tokens by layers, and each path as a line across it.

Layer n's attention runs from x = n to n + 0.5, and its MLP from there to n + 1.
"""

from maslov.theory.tropical.link import Link
from maslov.theory.tropical.paths import Path, Paths
from maslov.views.palette import HARMS, HELPS, LINE
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import label_backing
from maslov.views.terminal import quoted

MOST_ROWS = 40  # beyond this, the grid has only the tokens on and beside the paths
MOST_PATHS = 5
LONGEST_TOKEN = 16  # characters
PATH_SPACING = 0.07  # rows between paths that would lie on one another
BLOCK_WIDTH = 0.5  # layers
OVERHANG = 0.3  # layers by which a path runs on past the last one

# The figure's size, in inches.
LABELS_WIDTH = 1.6
LAYER_WIDTH = 0.3
LEAST_WIDTH = 3.6
MOST_WIDTH = 9
AXIS_HEIGHT = 0.7
ROW_HEIGHT = 0.17

CAPTION = "Squares are MLPs, and circles heads. Width is the part of the margin; a dashed path works against it."


def path_grid(result: Paths, paths: list[Path]) -> Plot:
    """The first few of `paths`, which must not be empty. The first has its moves named."""
    paths = paths[:MOST_PATHS]
    positions = _positions_shown(len(result.ids), paths)
    every_path = [*result.max_plus, *result.beam, result.pointer_chain]
    largest = max(abs(result.margin), *(abs(path.contribution) for path in every_path))  # one scale for every figure

    def draw(axes: Axes) -> None:
        for row in range(len(positions)):
            axes.axhline(row, color=LINE, linewidth=0.6, zorder=0)
        _draw_paths(axes, paths, positions, result.layers, largest)
        _label_axes(axes, result, positions)

    width = max(LEAST_WIDTH, min(MOST_WIDTH, LABELS_WIDTH + LAYER_WIDTH * result.layers))
    height = AXIS_HEIGHT + ROW_HEIGHT * len(positions)
    return Plot(name="paths", caption=CAPTION, draw=draw, width=width, height=height)


def _positions_shown(length: int, paths: list[Path]) -> list[int]:
    """The positions that get a row, of a prompt that has `length` tokens."""
    if length <= MOST_ROWS:
        return list(range(length))
    wanted = {length - 1}
    for path in paths:
        for position in path.positions:
            wanted |= {position - 1, position, position + 1}
    return [position for position in range(length) if position in wanted]


def _label_axes(axes: Axes, result: Paths, positions: list[int]) -> None:
    labels = []
    for position in positions:
        token = quoted(result.tokens[position][:LONGEST_TOKEN])
        labels.append(f"{token} {position}")
    axes.set_yticks(range(len(positions)), labels)
    axes.set_ylim(len(positions) - 0.4, -0.6)  # the first token is at the top
    axes.set_xlim(-0.6, result.layers + 0.4)
    axes.set_xlabel("layer")
    axes.locator_params("x", integer=True)


def _draw_paths(axes: Axes, paths: list[Path], positions: list[int], layers: int, largest: float) -> None:
    middle = (len(paths) - 1) / 2
    for place, path in enumerate(paths):
        shift = PATH_SPACING * (place - middle)
        heights = {position: row + shift for row, position in enumerate(positions)}
        strength = abs(path.contribution) / largest if largest > 0 else 0
        _draw_path(axes, path, heights, layers, strength)
        if place == 0:
            _name_moves(axes, path, heights)


def _draw_path(axes: Axes, path: Path, heights: dict[int, float], layers: int, strength: float) -> None:
    """`heights` gives the y of each position. `strength` runs from 0 to 1."""
    helps = path.contribution >= 0
    colour = HELPS if helps else HARMS

    xs = [-BLOCK_WIDTH]
    ys = [heights[path.start]]
    for link in path.links:
        start = _left_edge(link)
        end = start + BLOCK_WIDTH
        xs += [start, end]
        ys += [heights[link.source], heights[link.target]]
        if link.head is None:
            axes.plot((start + end) / 2, heights[link.target], "s", color=colour, zorder=3)
        else:
            axes.plot(end, heights[link.target], "o", color=colour, zorder=3)
    xs.append(layers + OVERHANG)
    ys.append(heights[max(heights)])  # every path ends at the last token

    style = "-" if helps else "--"
    axes.plot(xs, ys, style, color=colour, linewidth=0.4 + 3 * strength, alpha=0.85)


def _name_moves(axes: Axes, path: Path, heights: dict[int, float]) -> None:
    """Write the name of each head that moves the path to another token."""
    for link in path.links:
        if link.source != link.target:
            x = _left_edge(link) + BLOCK_WIDTH / 2
            y = (heights[link.source] + heights[link.target]) / 2
            axes.text(x, y, link.name, ha="center", va="center", fontsize=7, bbox=label_backing(pad=1))


def _left_edge(link: Link) -> float:
    """The x at which a link's block begins."""
    return link.layer if link.block.is_attention else link.layer + BLOCK_WIDTH

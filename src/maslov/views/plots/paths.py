"""The figure of `paths`: a grid of tokens by layers, and each path as a line across it.

Layer n's attention runs from x = n to n + 0.5, and its MLP from there to n + 1.
"""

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
CAPTION = "Squares are MLPs, and circles heads. Width is the part of the margin; a dashed path works against it."


def path_grid(result: Paths, paths: list[Path]) -> Plot:
    paths = paths[:MOST_PATHS]
    positions = _positions_shown(len(result.ids), paths)

    def draw(axes: Axes) -> None:
        rows = range(len(positions))
        for row in rows:
            axes.axhline(row, color=LINE, linewidth=0.6, zorder=0)

        largest = max(abs(path.contribution) for path in paths) or 1
        for place, path in enumerate(paths):
            shift = PATH_SPACING * (place - (len(paths) - 1) / 2)
            heights = {position: row + shift for row, position in enumerate(positions)}
            _draw_path(axes, path, heights, result.layers, strength=abs(path.contribution) / largest)
            if place == 0:
                _name_moves(axes, path, heights)

        labels = [f"{quoted(result.tokens[position][:LONGEST_TOKEN])} {position}" for position in positions]
        axes.set_yticks(rows, labels)
        axes.set(xlabel="layer", xlim=(-0.6, result.layers + 0.4), ylim=(len(rows) - 0.4, -0.6))
        axes.locator_params("x", integer=True)

    width = max(3.6, min(9, 1.6 + 0.3 * result.layers))
    height = 0.7 + 0.17 * len(positions)
    return Plot(name="paths", caption=CAPTION, draw=draw, width=width, height=height)


def _positions_shown(length: int, paths: list[Path]) -> list[int]:
    if length <= MOST_ROWS:
        return list(range(length))
    wanted = {length - 1}
    for path in paths:
        for position in path.positions:
            wanted |= {position - 1, position, position + 1}
    return [position for position in range(length) if position in wanted]


def _draw_path(axes: Axes, path: Path, heights: dict[int, float], layers: int, strength: float) -> None:
    """`heights` gives the y of each position. `strength` runs from 0 to 1."""
    helps = path.contribution >= 0
    colour = HELPS if helps else HARMS

    xs = [-BLOCK_WIDTH]
    ys = [heights[path.start]]
    for link in path.links:
        start = link.step * BLOCK_WIDTH
        end = start + BLOCK_WIDTH
        xs += [start, end]
        ys += [heights[link.source], heights[link.target]]
        if link.head is None:
            axes.plot((start + end) / 2, heights[link.target], "s", color=colour, zorder=3)
        else:
            axes.plot(end, heights[link.target], "o", color=colour, zorder=3)
    xs.append(layers + 0.3)
    ys.append(heights[max(heights)])  # every path ends at the last token

    axes.plot(xs, ys, "-" if helps else "--", color=colour, linewidth=0.6 + 1.8 * strength, alpha=0.85)


def _name_moves(axes: Axes, path: Path, heights: dict[int, float]) -> None:
    """Write the name of each head that moves the path to another token."""
    for link in path.links:
        if link.source != link.target:
            x = (link.step + 0.5) * BLOCK_WIDTH
            y = (heights[link.source] + heights[link.target]) / 2
            axes.text(x, y, link.name, ha="center", va="center", fontsize=7, bbox=label_backing(pad=1))

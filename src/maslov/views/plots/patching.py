"""The figures of `patch`, apart from the drawing of its subgraph."""

from collections.abc import Mapping, Sequence

import numpy as np

from maslov.patching.results import Patching, SourceEffect, Subgraph
from maslov.views.palette import HARMS, HELPS, INK, LINE
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import add_legend, line_style, logarithmic_x
from maslov.views.terminal import visible

SOURCES_MAPPED = 25
POSITIONS_MAPPED = 40  # the last ones
LONGEST_TOKEN = 12  # characters
INCHES_A_CELL = 0.19


def estimates_against_effects(sources: list[SourceEffect]) -> Plot:
    confirmed = [source for source in sources if source.effect is not None]

    def draw(axes: Axes) -> None:
        axes.axline((0, 0), slope=1, color=LINE, zorder=0)
        axes.plot([source.estimate for source in confirmed], [source.effect for source in confirmed], "o", color=INK)
        for source in confirmed:
            if source.low is not None:
                axes.plot([source.estimate] * 2, [source.low, source.high], color=INK, linewidth=0.9)
        by_effect = sorted(confirmed, key=lambda source: source.effect or 0)
        for source in by_effect[:1] + by_effect[1:][-1:]:  # only the two ends, since the rest crowd together
            point = (source.estimate, source.effect)
            axes.annotate(source.source, point, (5, -7), textcoords="offset points", fontsize=7.5)
        axes.set(xlabel="estimate", ylabel="effect, from a real rerun")
        axes.margins(0.15)

    return Plot(name="estimates", caption="On the line, the estimate was right.", draw=draw, height=3)


def position_maps(patching: Patching) -> list[Plot]:
    """Of the estimates, and of any effects, for the sources that matter most anywhere. Each has its own scale."""
    positions = range(len(patching.tokens or []))[-POSITIONS_MAPPED:]
    estimates = {source.source: (source.by_position or [])[positions.start :] for source in patching.sources}
    confirmed = [cell for cell in patching.positions or [] if cell.effect is not None]
    effects = {(cell.source, cell.position): cell.effect for cell in confirmed if cell.position in positions}
    largest = sorted(estimates, key=lambda name: -max(map(abs, estimates[name])))[:SOURCES_MAPPED]
    names = [name for name in estimates if name in largest]  # in the model's order
    labels = [_position_label(patching, position) for position in positions]

    which = f"at the last {POSITIONS_MAPPED} positions" if positions.start else "at each position"
    caption = (
        f"Estimates {which}, for the {len(names)} largest {patching.source_kind}s. Orange lowers the gap. "
        "A token in brackets is only an example."
    )
    maps = [_position_map("estimate", caption, {name: estimates[name] for name in names}, labels)]
    if effects:
        rows = {name: [effects.get((name, position)) for position in positions] for name in names}
        maps.append(_position_map("effect", "Effects from real reruns. A cell with a dot was not rerun.", rows, labels))
    return maps


def _position_map(quantity: str, caption: str, rows: Mapping[str, Sequence[float | None]], labels: list[str]) -> Plot:
    def draw(axes: Axes) -> None:
        from matplotlib.colors import LinearSegmentedColormap, to_rgba

        values = np.array(list(rows.values()), float)  # [sources, positions], NaN where there is none
        shown = np.nan_to_num(values)
        full = np.abs(shown).max() or 1
        # The middle is clear, so that it suits a dark page too.
        stops = [(0, to_rgba(HARMS)), (0.5, to_rgba(HARMS, 0)), (0.5, to_rgba(HELPS, 0)), (1, to_rgba(HELPS))]
        mesh = axes.pcolormesh(shown, cmap=LinearSegmentedColormap.from_list("effects", stops), vmin=-full, vmax=full)
        missing_rows, missing_columns = np.nonzero(np.isnan(values))
        axes.plot(missing_columns + 0.5, missing_rows + 0.5, ".", color=LINE, markersize=2)
        axes.invert_yaxis()
        axes.set_xticks([column + 0.5 for column in range(len(labels))], labels, rotation=90)
        axes.set_yticks([row + 0.5 for row in range(len(rows))], list(rows))
        axes.figure.colorbar(mesh, label=quantity)

    width = 2 + INCHES_A_CELL * len(labels)
    height = 1.3 + INCHES_A_CELL * len(rows)
    return Plot(name=f"{quantity}s_by_position", caption=caption, draw=draw, width=width, height=height)


def _position_label(patching: Patching, position: int) -> str:
    assert patching.tokens is not None
    assert patching.example_tokens is not None
    token = visible(patching.example_tokens[position])[:LONGEST_TOKEN]
    return f"({token}) {position}" if patching.tokens[position] is None else f"{token} {position}"


def faithfulness_curve(subgraph: Subgraph, part: str) -> Plot:
    points = [point for point in subgraph.curve if point.size]  # a logarithmic axis has no 0

    def draw(axes: Axes) -> None:
        sizes = [point.size for point in points]
        axes.axhline(1, color=LINE, zorder=0)
        axes.plot(sizes, [point.faithfulness for point in points], **line_style("all pairs", 0))
        if subgraph.held_out_pairs:
            axes.plot(sizes, [point.held_out for point in points], **line_style("held out", 1))
        if subgraph.size:
            axes.axvline(subgraph.size, color=LINE, zorder=0)
            axes.plot([subgraph.size], [subgraph.control], "x", color=HARMS, label="random")
        logarithmic_x(axes)
        axes.set(xlabel=f"{part}s kept", ylabel="faithfulness")
        add_legend(axes)

    caption = f"The {part}s are kept with the largest first. The upright line is the subgraph."
    return Plot(name="faithfulness", caption=caption, draw=draw)

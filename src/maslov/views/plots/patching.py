"""The figures of `patch`, apart from the drawing of its subgraph."""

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


def effects_by_position(patching: Patching) -> Plot:
    """A map of the sources that matter most anywhere, in the model's order."""
    tokens = patching.tokens or []
    positions = range(len(tokens))[-POSITIONS_MAPPED:]
    by_source = {source.source: (source.by_position or [])[positions.start :] for source in patching.sources}
    largest = sorted(by_source, key=lambda name: -max(map(abs, by_source[name])))[:SOURCES_MAPPED]
    names = [name for name in by_source if name in largest]

    def draw(axes: Axes) -> None:
        from matplotlib.colors import LinearSegmentedColormap, to_rgba

        rows = [by_source[name] for name in names]
        full = max(abs(value) for row in rows for value in row) or 1
        # The middle is clear, so that it suits a dark page too.
        stops = [(0, to_rgba(HARMS)), (0.5, to_rgba(HARMS, 0)), (0.5, to_rgba(HELPS, 0)), (1, to_rgba(HELPS))]
        mesh = axes.pcolormesh(rows, cmap=LinearSegmentedColormap.from_list("effects", stops), vmin=-full, vmax=full)
        axes.invert_yaxis()
        labels = [f"{_token_label(tokens[position])} {position}" for position in positions]
        axes.set_xticks([column + 0.5 for column in range(len(labels))], labels, rotation=90)
        axes.set_yticks([row + 0.5 for row in range(len(names))], names)
        axes.figure.colorbar(mesh, label="estimate")

    which = f" at the last {POSITIONS_MAPPED} positions" if positions.start else " at each position"
    return Plot(
        name="positions",
        caption=f"Estimates{which}, for the {len(names)} largest {patching.source_kind}s. Orange lowers the gap.",
        draw=draw,
        width=2 + INCHES_A_CELL * len(positions),
        height=1.3 + INCHES_A_CELL * len(names),
    )


def _token_label(token: str | None) -> str:
    return "(varies)" if token is None else visible(token)[:LONGEST_TOKEN]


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

"""A plot, and its two destinations: inside a page, and in files fit for a paper."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maslov.core.atomic_files import new_file
from maslov.core.intervals import Estimate
from maslov.views.palette import HARMS, HELPS, INK, LINE, MUTED, PAPER, ROUTE_COLOURS

STYLE = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "text.parse_math": False,  # a token's $ is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "maslov",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor", "hatch.color"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], MUTED),
}
UNDATED = {"svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]), "pdf": {"CreationDate": None}}
DASHES, MARKERS, OTHER_COLOURS = ("-", "--", ":", "-."), "os^Dvx", (INK, HELPS, HARMS, MUTED)


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    draw: Callable[[Any], None]
    size: tuple[float, float] = (3.6, 2.7)  # inches; one column of a paper, or a phone


def series(name: str, place: int = 0) -> dict[str, Any]:
    """How to draw a line: a route always in its own colour, and no two told apart by colour alone."""
    place = list(ROUTE_COLOURS).index(name) if name in ROUTE_COLOURS else place + 3 * (name == "all")
    colour = ROUTE_COLOURS.get(name, INK if name == "all" else OTHER_COLOURS[place % 4])
    return {"color": colour, "linestyle": DASHES[place % 4], "marker": MARKERS[place % 6], "label": name}


def with_intervals(
    axes: Any, xs: Iterable[float], estimates: Sequence[Estimate | None], scale: float, **style: Any
) -> None:
    points = [(x, e.value, e.low, e.high) for x, e in zip(xs, estimates) if e and e.value is not None]
    axes.plot([x for x, *_ in points], [scale * value for _, value, *_ in points], **style)
    for x, _, low, high in points:
        if low is not None and high is not None:
            axes.plot([x, x], [scale * low, scale * high], color=style["color"], linewidth=0.9)


def logarithmic(axis: Any, ticks: Sequence[float] | None = None) -> None:
    """With plain numbers, since mathematical text is off."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    axis.set_major_formatter(lambda value, place: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    axis.set_minor_formatter("")
    if ticks:
        axis.set_ticks(ticks)
        axis.set_ticks([], minor=True)


def legend(axes: Any, columns: int = 3) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="outside upper center", ncols=columns, columnspacing=1, handletextpad=0.5)


def rendered(plot: Plot, kind: str, as_text: bool = False) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE | {"svg.fonttype": "none" if as_text else "path"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # a browser has its own fonts
        figure, stream = Figure(plot.size, layout="constrained"), io.BytesIO()
        plot.draw(figure.subplots())
        figure.savefig(stream, format=kind, transparent=as_text, metadata=UNDATED[kind])
    return stream.getvalue()


def inline_svg(plot: Plot) -> str:
    """With the page's own colours, so that it follows the theme."""
    svg = rendered(plot, "svg", as_text=True).decode()
    for colour, variable in {INK: "ink", MUTED: "muted", LINE: "line", PAPER: "paper"}.items():
        svg = svg.replace(f"fill: {colour}", f"fill: var(--{variable})")
        svg = svg.replace(f"stroke: {colour}", f"stroke: var(--{variable})")
    return svg[svg.index("<svg") :]


def save(plots: Iterable[Plot], folder: Path) -> list[Path]:
    files = {folder / f"{plot.name}.{kind}": rendered(plot, kind) for plot in plots for kind in UNDATED}
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with new_file(path) as stream:
            stream.write(content)
    return list(files)

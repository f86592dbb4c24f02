"""A plot, and its two destinations: inside a page, and in files fit for a paper."""

import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maslov.core.atomic_files import new_file
from maslov.views.palette import INK, LINE, MUTED, PAPER

Axes = Any  # matplotlib's, which is imported only when a plot is drawn

STYLE = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "text.color": INK,
    "text.parse_math": False,  # a token's $ is text
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "xtick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "hatch.color": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "svg.hashsalt": "maslov",  # the same ids in every run
}
# Each kind of file goes without its date, so that the same plot gives the same bytes.
METADATA = {
    "svg": {"Creator": None, "Date": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
THEME_VARIABLES = {INK: "--ink", MUTED: "--muted", LINE: "--line", PAPER: "--paper"}  # see page.css


@dataclass(frozen=True, kw_only=True)
class Plot:
    name: str  # of its files
    caption: str
    draw: Callable[[Axes], None]
    width: float = 3.6  # inches: one column of a paper, or a phone
    height: float = 2.7


def inline_svg(plot: Plot) -> str:
    """The plot as an element of a page, in the page's own colours so that it follows the theme."""
    svg = _render(plot, "svg", for_page=True).decode()
    for colour, variable in THEME_VARIABLES.items():
        svg = svg.replace(f"fill: {colour}", f"fill: var({variable})")
        svg = svg.replace(f"stroke: {colour}", f"stroke: var({variable})")
    return svg[svg.index("<svg") :]


def save(plots: Iterable[Plot], folder: Path) -> list[Path]:
    """Write each plot as SVG and as PDF. All are drawn first, so that a failure leaves no files."""
    contents = {}
    for plot in plots:
        for kind in METADATA:
            contents[folder / f"{plot.name}.{kind}"] = _render(plot, kind, for_page=False)

    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with new_file(path) as stream:
            stream.write(content)
    return list(contents)


def _render(plot: Plot, kind: str, for_page: bool) -> bytes:
    """On a page the text stays text and the background shows through. A file has its letters as outlines."""
    from matplotlib import style
    from matplotlib.figure import Figure

    fonts = {"svg.fonttype": "none" if for_page else "path"}
    stream = io.BytesIO()
    with style.context(["default", STYLE, fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # a browser has its own fonts
        figure = Figure((plot.width, plot.height), layout="constrained")
        plot.draw(figure.subplots())
        figure.savefig(stream, format=kind, transparent=for_page, metadata=METADATA[kind])
    return stream.getvalue()

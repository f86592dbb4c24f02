"""A `Screen` that collects what a view says, and writes it as HTML with its figures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from maslov.views.pages.templates import render
from maslov.views.plots.canvas import Plot, inline_svg
from maslov.views.terminal import ROUTE_STYLES, Cell, Screen, visible

ROUTES_BY_STYLE = {style: route for route, style in ROUTE_STYLES.items()}


def _span(cell: Cell) -> tuple[str, str]:
    """Its text, and its class."""
    if isinstance(cell, str):
        return visible(cell), ""
    return cell.plain, ROUTES_BY_STYLE.get(str(cell.style), str(cell.style))


class Page(Screen):
    illustrated = True

    def __init__(self) -> None:
        self._sections: list[dict[str, Any]] = [{"heading": "", "parts": []}]

    def _add(self, kind: str, **fields: Any) -> None:
        self._sections[-1]["parts"].append({"kind": kind, **fields})

    def say(self, *parts: Cell, style: str = "") -> None:
        self._add("text", spans=list(map(_span, parts)), style=style)

    def gap(self) -> None:
        """Paragraphs have their own margins."""

    def heading(self, text: str) -> None:
        self._sections.append({"heading": visible(text), "parts": []})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        names, numeric = [visible(name.removeprefix(">")) for name in header], [name[:1] == ">" for name in header]
        self._add("table", names=names, numeric=numeric, rows=[list(map(_span, row)) for row in rows])

    def figures(self, *plots: Plot) -> None:
        for plot in plots:
            self._add("plot", caption=visible(plot.caption), svg=inline_svg(plot), wide=plot.size[0] > 5.5)

    def head_map(self, caption: str, values: Mapping[str, float | None], full: float | None = None) -> None:
        layers: dict[str, list[tuple[str, float | None]]] = {}
        for name, value in values.items():
            layers.setdefault(name.partition(".")[0], []).append((name, value))
        full = full or max((abs(value or 0) for value in values.values()), default=0) or 1
        self._add("map", caption=visible(caption), layers=layers, full=full)

    def html(self, title: str) -> str:
        return render("document.html", title=title, sections=self._sections)

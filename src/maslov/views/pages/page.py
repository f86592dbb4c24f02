"""A `Screen` that collects what a view says, and writes it as HTML with its figures.

`assets/document.html` has a macro for each kind of part.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from maslov.model.source import Source
from maslov.views.pages.templates import render
from maslov.views.plots.canvas import Plot, inline_svg
from maslov.views.terminal import ROUTE_STYLES, Cell, Column, Screen, columns_of, visible

ROUTES_BY_STYLE = {style: route for route, style in ROUTE_STYLES.items()}
NON_ASCII_QUOTATION = re.compile(r'("[^"\x80-\U0010ffff]*[^\x00-\x7f][^"]*")')
WIDEST_SHRUNK_PLOT = 5.5  # inches; on a narrow screen a wider plot scrolls, since shrunk it could not be read


@dataclass(frozen=True)
class Span:
    text: str
    css_class: str


@dataclass(frozen=True)
class Paragraph:
    kind = "paragraph"
    spans: list[Span]
    css_class: str


@dataclass(frozen=True)
class Table:
    kind = "table"
    columns: list[Column]
    rows: list[list[Span]]


@dataclass(frozen=True)
class Figure:
    kind = "figure"
    caption: str
    svg: str
    is_wide: bool


@dataclass(frozen=True)
class HeadMap:
    kind = "head_map"
    caption: str
    layers: dict[str, dict[str, float | None]]  # by the layer's name, and then by the head's
    full: float  # the value that has the strongest colour


@dataclass
class Section:
    heading: str
    parts: list[Paragraph | Table | Figure | HeadMap] = field(default_factory=list)


class Page(Screen):
    illustrated = True

    def __init__(self) -> None:
        self._sections = [Section(heading="")]  # the first holds what comes before any heading

    def say(self, *parts: Cell, style: str = "") -> None:
        self._add(Paragraph(spans=_spans_of(_with_quotations_apart(parts)), css_class=style))

    def gap(self) -> None:
        """Paragraphs have their own margins."""

    def heading(self, text: str) -> None:
        self._sections.append(Section(heading=visible(text)))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        self._add(Table(columns=columns_of(header), rows=[_spans_of(row) for row in rows]))

    def figures(self, *plots: Plot) -> None:
        for plot in plots:
            is_wide = plot.width > WIDEST_SHRUNK_PLOT
            self._add(Figure(caption=visible(plot.caption), svg=inline_svg(plot), is_wide=is_wide))

    def head_map(self, caption: str, values: Mapping[str, float | None], full: float) -> None:
        layers: dict[str, dict[str, float | None]] = {}
        for head, value in values.items():
            layer = f"L{Source.parse(head).layer}"
            layers.setdefault(layer, {})[head] = value
        self._add(HeadMap(caption=visible(caption), layers=layers, full=full or 1))

    def html(self, title: str, template: str = "document.html", **values: object) -> str:
        """Another `template` extends that one, and is given the `values` too."""
        return render(template, title=title, sections=self._sections, **values)

    def _add(self, part: Paragraph | Table | Figure | HeadMap) -> None:
        self._sections[-1].parts.append(part)


def _with_quotations_apart(parts: Iterable[Cell]) -> list[Cell]:
    """Each span is laid out by itself, so a quotation from right to left cannot draw the words after it inside."""
    cells: list[Cell] = []
    for part in parts:
        cells += filter(None, NON_ASCII_QUOTATION.split(part)) if isinstance(part, str) else [part]
    return cells


def _spans_of(cells: Iterable[Cell]) -> list[Span]:
    """A route's style becomes the class of that route, and any other style a class of its own name."""
    spans = []
    for cell in cells:
        if isinstance(cell, str):
            spans.append(Span(text=visible(cell), css_class=""))
        else:
            style = str(cell.style)
            spans.append(Span(text=cell.plain, css_class=ROUTES_BY_STYLE.get(style, style)))
    return spans

"""What all terminal views share. Users' text is never read as markup or sent as a control code."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from maslov.views.palette import ROUTE_COLOURS

if TYPE_CHECKING:
    from maslov.retrieval.store_info import StoreInfo
    from maslov.views.plots.canvas import Plot

ROUTE_STYLES = {
    "retrieved": ROUTE_COLOURS["retrieved"],
    "selected": ROUTE_COLOURS["selected"],
    "composed": f"bold {ROUTE_COLOURS['composed']}",
}
ROUTE_MEANINGS = {
    "retrieved": "the store's own prediction",
    "selected": "among the store's candidates, but not its prediction",
    "composed": "proposed by no rule",
}
SCOPE_MEANINGS = {"all": "at every position", "position": "at the deciding position alone"}

PROSE_WIDTH = 100  # columns; a sentence wraps here even in a wider terminal
PIPE_WIDTH = 160  # columns that a table may take where the output is no terminal
COLUMN_GAP = 2
JOINERS = "\u200c\u200d"  # invisible, but part of ordinary spelling in several scripts

Cell = str | Text  # a str is escaped before it is shown; whoever makes a Text escapes it


def visible(text: str) -> str:
    """The text with controls, bidirectional overrides and unusual spaces written as escapes."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(_visible_character(character) for character in text)


def _visible_character(character: str) -> str:
    if character == " " or character in JOINERS:
        return character
    is_control_or_separator = unicodedata.category(character).startswith(("C", "Z"))
    return character.encode("unicode_escape").decode() if is_control_or_separator else character


def quoted(token: str) -> str:
    """The token in quotes, so that a leading space shows."""
    quote = "'" if '"' in token else '"'
    return quote + visible(token) + quote


def route_text(route: str | None) -> Text:
    """A route's name in its colour. Any other label stays plain."""
    if route is None:
        return Text()
    return Text(visible(route), ROUTE_STYLES.get(route, ""))


def counted(count: int, noun: str) -> str:
    """Such as "1 block" and "1,024 blocks"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed_with_counts(counts: Mapping[str, int]) -> str:
    """Such as "retrieved 1,024, selected 96"."""
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def model_with_engine(model: str, engine: str) -> str:
    return model if engine == "native" else f"{model}, run by {engine}"


def store_line(store: "StoreInfo | None", rules: str = "paper") -> str:
    return f"Store: {store_with_rules(store, rules) if store else 'none, so there are no routes'}"


def store_with_rules(store: "StoreInfo", rules: str) -> str:
    return str(store) if rules == "paper" else f"{store}, with the rule {rules}"


def numeric(names: Iterable[object]) -> list[str]:
    """These names, marked for a table's header as columns of numbers."""
    return [f">{name}" for name in names]


@dataclass(frozen=True)
class Column:
    name: str
    is_numeric: bool


def columns_of(header: Sequence[str]) -> list[Column]:
    """In a table's header, a name that starts with > marks a column of numbers, which is aligned to the right."""
    return [Column(visible(name.removeprefix(">")), is_numeric=name.startswith(">")) for name in header]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1


class Screen:
    """Where a view writes. This one is the terminal; a `Page` shows the same and draws the figures too."""

    illustrated = False  # whether it shows figures

    def __init__(self) -> None:
        width_is_known = sys.stdout.isatty() or "COLUMNS" in os.environ
        width = None if width_is_known else PIPE_WIDTH
        self.console = _Console(markup=False, highlight=False, emoji=False, width=width)
        self.width = min(self.console.width, PROSE_WIDTH)

    def say(self, *parts: Cell, style: str = "") -> None:
        """One paragraph, wrapped."""
        escaped = [visible(part) if isinstance(part, str) else part for part in parts]
        paragraph = Text.assemble(*escaped, style=style)
        for line in paragraph.wrap(self.console, self.width):
            self.print_unwrapped(line)

    def print_unwrapped(self, line: Text) -> None:
        """One line as it is, for a view that only a terminal shows."""
        line.rstrip()
        self.console.print(line, soft_wrap=True)

    def gap(self) -> None:
        self.console.print()

    def note(self, text: str) -> None:
        self.say(text, style="dim")

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.gap()
            self.note(text)

    def heading(self, text: str) -> None:
        self.gap()
        self.say(text, style="bold")

    def figures(self, *plots: "Plot") -> None:
        """Draw these on a page. A terminal has the tables alone."""

    def head_map(self, caption: str, values: Mapping[str, float | None], full: float) -> None:
        """On a page, draw a grid of `values` by head, in which `full` has the strongest colour."""

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        """`columns_of` says how to write the header. One whose names are all empty is left out."""
        columns = columns_of(header)
        lines = []
        if any(column.name for column in columns):
            lines.append([Text(column.name, "dim") for column in columns])
        for row in rows:
            lines.append([Text(visible(cell)) if isinstance(cell, str) else cell for cell in row])

        widths = [max(cell_len(cell.plain) for cell in cells) for cells in zip(*lines)]
        if sum(widths) + COLUMN_GAP * len(widths) <= self.console.width:
            self._print_padded(columns, widths, lines)
        else:
            self._print_folded(columns, lines)

    def _print_padded(self, columns: list[Column], widths: list[int], lines: list[list[Text]]) -> None:
        """Padding the cells is far quicker than rich's tables, which matters for a thousand tokens."""
        for line in lines:
            for cell, width, column in zip(line, widths, columns):
                padding = width - cell_len(cell.plain)
                if column.is_numeric:
                    cell.pad_left(padding)
                else:
                    cell.pad_right(padding)
                cell.pad_left(COLUMN_GAP)
            self.print_unwrapped(Text.assemble(*line))

    def _print_folded(self, columns: list[Column], lines: list[list[Text]]) -> None:
        """For a table that is wider than the terminal."""
        table = Table(box=None, show_header=False, padding=(0, 0, 0, COLUMN_GAP))
        for column in columns:
            table.add_column(justify="right" if column.is_numeric else "left", overflow="fold")
        for line in lines:
            table.add_row(*line)
        self.console.print(table)

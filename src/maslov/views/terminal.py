"""What all terminal views share. Users' text is never read as markup or sent as a control code."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from maslov.views.palette import ROUTE_COLOURS

if TYPE_CHECKING:
    from maslov.views.plots.canvas import Plot

ROUTE_STYLES = ROUTE_COLOURS | {"composed": f"bold {ROUTE_COLOURS['composed']}"}
ROUTE_MEANINGS = {
    "retrieved": "the store's own prediction",
    "selected": "among the store's candidates, but not its prediction",
    "composed": "proposed by no rule",
}
SCOPE_MEANINGS = {"all": "at every position", "position": "at the deciding position alone"}
PROSE_WIDTH = 100
PIPE_WIDTH = 160
JOINERS = "\u200c\u200d"  # part of ordinary spelling in several scripts

Cell = str | Text


def visible(text: str) -> str:
    """With controls, bidirectional overrides and unusual spaces written as escapes."""

    def shown(character: str) -> str:
        hidden = unicodedata.category(character)[0] in "CZ" and character != " " and character not in JOINERS
        return character.encode("unicode_escape").decode() if hidden else character

    return text if text.isascii() and text.isprintable() else "".join(map(shown, text))


def quoted(token: str) -> str:
    """In quotes, so that a leading space shows."""
    return f"'{visible(token)}'" if '"' in token else f'"{visible(token)}"'


def route_text(route: str | None) -> Text:
    return Text(route or "", ROUTE_STYLES.get(route or "", ""))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1


class Screen:
    """Where a view writes. This one is the terminal; a `Page` shows the same and draws the figures too."""

    illustrated = False

    def __init__(self) -> None:
        width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else PIPE_WIDTH
        self.console = _Console(markup=False, highlight=False, emoji=False, width=width)
        self.width = min(self.console.width, PROSE_WIDTH)

    def say(self, *parts: Cell, style: str = "") -> None:
        line = Text.assemble(*(visible(part) if isinstance(part, str) else part for part in parts), style=style)
        for wrapped in line.wrap(self.console, self.width):
            wrapped.rstrip()
            self.console.print(wrapped, soft_wrap=True)

    def gap(self) -> None:
        self.console.print()

    def figures(self, *plots: "Plot") -> None:
        """A terminal has the tables alone."""

    def head_map(self, caption: str, values: Mapping[str, float | None], full: float | None = None) -> None:
        """A figure of `values` by head, in which `full` has the strongest colour."""

    def note(self, text: str) -> None:
        self.say(text, style="dim")

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.gap()
            self.note(text)

    def heading(self, text: str) -> None:
        self.gap()
        self.say(text, style="bold")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        """A header that starts with > marks a column of numbers."""
        names = [name.removeprefix(">") for name in header]
        lines = [[Text(visible(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows]
        if any(names):
            lines.insert(0, [Text(visible(name), "dim") for name in names])
        widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*lines)]
        if sum(widths) + 2 * len(widths) > self.console.width:
            self._folded(header, lines)
            return
        for line in lines:  # far quicker than rich's tables, which matters for a thousand tokens
            for cell, width, name in zip(line, widths, header):
                gap = width - cell_len(cell.plain)
                cell.pad_left(2 + gap * name.startswith(">"))
                cell.pad_right(gap * (not name.startswith(">")))
            joined = Text.assemble(*line)
            joined.rstrip()
            self.console.print(joined, soft_wrap=True)

    def _folded(self, header: Sequence[str], lines: list[list[Text]]) -> None:
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        for name in header:
            table.add_column(justify="right" if name.startswith(">") else "left", overflow="fold")
        for line in lines:
            table.add_row(*line)
        self.console.print(table)

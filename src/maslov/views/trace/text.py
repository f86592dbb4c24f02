"""A trace's text, with each token in the colour of its route. A letter under it says the same without colour."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from maslov.explanations.trace import Decision, Trace
from maslov.views.terminal import ROUTE_MEANINGS, ROUTE_STYLES, Cell, Screen, route_text, visible

INDENT = "  "
PROMPT_SHOWN = 70  # columns, from the end of a long prompt


@dataclass(frozen=True)
class Piece:
    """A stretch of the text, as it is shown."""

    text: str
    style: str = ""
    letter: str = " "  # stands under each of its characters
    ends_line: bool = False


def show_ending(screen: Screen, trace: Trace) -> None:
    """The end of the prompt, and what the model adds to it."""
    prompt_length = sum(not decision.generated for decision in trace)
    prompt = _end_of_prompt(trace.texts[:prompt_length])
    if not trace[-1].generated:
        prediction = _predicted_piece(trace[-1])
        _print_pieces(screen, [*prompt, Piece(f"[{prediction.text}]", prediction.style)])
        return

    _print_pieces(screen, prompt + _routed_pieces(trace, start=prompt_length))
    if trace.store:
        screen.say(INDENT, _one_line_legend())


def show_whole_text(screen: Screen, trace: Trace) -> None:
    screen.heading("The text, and the token that the model predicts next")
    first = trace.texts[0]  # nothing predicts it
    pieces = [Piece(visible(first), ends_line=first.endswith("\n")), *_routed_pieces(trace, start=1)]
    _print_pieces(screen, pieces)
    if not trace.store:
        return
    legend: list[list[Cell]] = []
    for route, meaning in ROUTE_MEANINGS.items():
        legend.append([route[0].upper(), route_text(route), meaning])
    screen.gap()
    screen.table(["", "", ""], legend)
    screen.note("  A small letter marks a place where the model predicted another token than the text has.")


def _one_line_legend() -> Text:
    return Text.assemble(
        ("R retrieved", ROUTE_STYLES["retrieved"]),
        (" (simple rules predict it), ", "dim"),
        ("S selected", ROUTE_STYLES["selected"]),
        (" (they list it), ", "dim"),
        ("C composed", ROUTE_STYLES["composed"]),
        (" (they do not)", "dim"),
    )


def _end_of_prompt(texts: list[str]) -> list[Piece]:
    """The last tokens that fit in PROMPT_SHOWN columns, and at least one."""
    pieces: list[Piece] = []
    width = 0
    for text in reversed(texts):
        shown = visible(text)
        width += cell_len(shown)
        if pieces and width > PROMPT_SHOWN:
            pieces.append(Piece("...", "dim"))
            break
        pieces.append(Piece(shown))
    return pieces[::-1]


def _routed_pieces(trace: Trace, start: int) -> list[Piece]:
    """The tokens from position `start`, each with the route of the model's guess for its place; then its prediction."""
    pieces = []
    for position in range(start, len(trace.texts)):
        text = trace.texts[position]
        guess = trace[position - 1]
        pieces.append(Piece(visible(text), _style(guess), _letter(guess), ends_line=text.endswith("\n")))
    pieces.append(_predicted_piece(trace[-1]))
    return pieces


def _predicted_piece(last: Decision) -> Piece:
    return Piece(visible(last.token), f"{_style(last)} underline", _letter(last))


def _style(guess: Decision) -> str:
    return ROUTE_STYLES[guess.route] if guess.route else ""


def _letter(guess: Decision) -> str:
    """The route's initial: a capital, unless the text has another token than the model predicted."""
    if guess.route is None:
        return " "
    if guess.next_id in (None, guess.token_id):
        return guess.route[0].upper()
    return guess.route[0]


def _print_pieces(screen: Screen, pieces: list[Piece]) -> None:
    for line in _lines(pieces, screen.width - len(INDENT)):
        text = Text(INDENT)
        letters = Text(INDENT)
        for piece in line:
            text.append(piece.text, piece.style)
            letters.append(_letters_under(piece), piece.style.removesuffix(" underline"))
        screen.print_unwrapped(text)
        if letters.plain.strip():
            screen.print_unwrapped(letters)


def _letters_under(piece: Piece) -> str:
    """A leading space stays blank, so that words stand apart."""
    width = cell_len(piece.text)
    if piece.text.startswith(" ") and len(piece.text) > 1:
        return " " + piece.letter * (width - 1)
    return piece.letter * width


def _lines(pieces: list[Piece], width: int) -> Iterator[list[Piece]]:
    """Lines break between tokens, never inside one."""
    line: list[Piece] = []
    used = 0
    for piece in pieces:
        needed = cell_len(piece.text)
        if line and (line[-1].ends_line or used + needed > width):
            yield line
            line = []
            used = 0
        line.append(piece)
        used += needed
    yield line

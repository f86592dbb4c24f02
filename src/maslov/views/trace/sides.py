"""Tables of the sources on each side: for and against a token of the user's choice, and between two tokens."""

from itertools import zip_longest

from maslov.explanations.trace import Part, Trace
from maslov.views.terminal import Screen, quoted
from maslov.views.trace.parts import gap_parts, logit_parts
from maslov.views.trace.tables import bars_of_largest


def show_target_tables(screen: Screen, trace: Trace) -> None:
    target = trace.token
    if target is None:
        return
    screen.heading(f"The parts of the logit of {quoted(target.token)}")
    screen.table(["block", ">to logit", ""], _block_rows(logit_parts(target)))
    if trace.convention == "centred":
        screen.note("  The sum is its logit less the mean logit of the vocabulary.")
    _show_sides(screen, ["raises it", ">to logit", "lowers it", ">to logit"], target.circuits, target.opposing)


def show_lead_tables(screen: Screen, trace: Trace) -> None:
    against = trace.against
    if against is None or against.lead is None or against.lead.token_id == against.token_id:
        return
    lead = against.lead
    screen.heading(f"The largest parts of the gap between {quoted(lead.token)} and {quoted(against.token)}")
    screen.table(["block", ">to gap", ""], _block_rows(gap_parts(lead)))
    screen.note(f"  A positive part is on the side of {quoted(lead.token)}.")
    header = [f"for {quoted(lead.token)}", ">to gap", f"for {quoted(against.token)}", ">to gap"]
    _show_sides(screen, header, lead.for_token, lead.for_other)


def _block_rows(parts: dict[str, float]) -> list[list[str]]:
    """The largest parts of either sign, then the rest together, and the sum."""
    bars = bars_of_largest(parts)
    rows = [[name, f"{parts[name]:+.2f}", bar] for name, bar in bars.items()]
    if others := [part for name, part in parts.items() if name not in bars]:
        rows.append([f"{len(others)} others", f"{sum(others):+.2f}", ""])
    rows.append(["sum", f"{sum(parts.values()):+.2f}", ""])
    return rows


def _show_sides(screen: Screen, header: list[str], left: list[Part], right: list[Part]) -> None:
    """Two rankings of heads and neurons, side by side. A model that is not split into them has neither."""
    if left or right:
        screen.gap()
        screen.table(header, [_cells(first) + _cells(second) for first, second in zip_longest(left, right)])


def _cells(part: Part | None) -> list[str]:
    return ["", ""] if part is None else [part.name, f"{part.attribution:+.2f}"]

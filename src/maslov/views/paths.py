"""`paths`, in the terminal or on a page."""

from statistics import median

from maslov.theory.tropical.path_validation import Validation
from maslov.theory.tropical.paths import Path, Paths
from maslov.views.plots.paths import path_grid
from maslov.views.terminal import Screen, quoted

STARTS_SHOWN = 6  # tokens that get a row of their own in the table of where paths start


def show_paths(screen: Screen, result: Paths) -> None:
    screen.say(f"Model: {result.model}")
    screen.say(f"Prompt: {quoted(''.join(result.tokens))}")
    screen.say(f"The margin of {quoted(result.token)} over {quoted(result.against)} is {result.margin:.3f}.")
    screen.note("With patterns, norms and gates frozen it is a sum over paths. Their parts are exact, but static.")

    _show_starts(screen, result)
    screen.heading("Best paths by the max-plus product of the edges' shares")
    _show_list(screen, result, result.max_plus)
    screen.heading("Best paths by beam search on their own parts")
    _show_list(screen, result, result.beam)
    screen.heading("The pointer chain: in each layer, the heaviest weight of any head, sinks apart")
    _show_list(screen, result, [result.pointer_chain])

    _show_cuts(screen, result)
    screen.notes(result.notes)


def _show_list(screen: Screen, result: Paths, paths: list[Path]) -> None:
    if not paths:
        screen.note("None is found.")
        return
    rows = []
    for path in paths:
        share = _share_text(result, path)
        rows.append([f"{path.contribution:+.3g}", share, _path_text(result, path)])
    screen.figures(path_grid(result, paths))
    screen.table([">part", ">of margin", "path"], rows)


def _show_starts(screen: Screen, result: Paths) -> None:
    """The sum of all paths from each of the tokens that matter most, from the other tokens, and from the biases."""
    parts = result.from_tokens
    positions = sorted(range(len(parts)), key=lambda position: -abs(parts[position]))
    shown = positions[:STARTS_SHOWN]
    others = positions[STARTS_SHOWN:]

    rows = [[_place_text(result, position), f"{parts[position]:+.3f}"] for position in shown]
    if others:
        rest = sum(parts[position] for position in others)
        rows.append(["other tokens", f"{rest:+.3f}"])
    rows.append(["biases", f"{result.from_biases:+.3f}"])

    screen.heading("All paths, by where they start")
    screen.table(["position and token", ">part of the margin"], rows)
    if result.explained is not None and result.margin > 0:
        screen.say(f"The paths of the two searches carry {result.explained:.1%} of the margin together.")


def _show_cuts(screen: Screen, result: Paths) -> None:
    verdicts = {}  # by the path's text, since both searches may find the same path
    for path in result.max_plus + result.beam:
        if path.validation is not None:
            verdicts[_path_text(result, path)] = _cut_verdict(path.validation)
    if not verdicts:
        return
    screen.heading("Cut in the live model, beside random paths through the same sublayers")
    screen.note(
        "A cut zeroes each head's weight on that key, and each MLP's whole write at that position. "
        "So it also cuts every other path that shares a link."
    )
    for path_text, verdict in verdicts.items():
        screen.say(path_text)
        screen.say("  ", verdict)


def _cut_verdict(cut: Validation) -> str:
    direction = "lowers" if cut.drop >= 0 else "raises"
    effect = f"Cutting it {direction} the margin by {abs(cut.drop):.3f}"
    if cut.flip:
        effect += ", and the rival leads"
    if cut.distinct == 0:
        return f"{effect}. No other path has its shape, so it has no rank."
    others = cut.random_drops
    return f"{effect}. By harm it ranks {cut.rank} of {len(others) + 1}; the median drop is {median(others):.3f}."


def _share_text(result: Paths, path: Path) -> str:
    """A share of a margin that is not positive would mislead, and is left blank."""
    if path.share is None or result.margin <= 0:
        return ""
    return f"{path.share:.1%}"


def _path_text(result: Paths, path: Path) -> str:
    """Such as: 3 " cat" > L0.mlp > L5.H1 to 9 " the"."""
    start = _place_text(result, path.start)
    if not path.links:
        return f"{start}, by the residual stream alone"
    moves = [start]
    for link in path.links:
        if link.target == link.source:
            moves.append(link.name)
        else:
            moves.append(f"{link.name} to {_place_text(result, link.target)}")
    return " > ".join(moves)


def _place_text(result: Paths, position: int) -> str:
    return f"{position} {quoted(result.tokens[position])}"

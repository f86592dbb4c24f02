"""`paths` in the terminal."""

from statistics import median

from maslov.theory.tropical.paths import Path, Paths
from maslov.views.plots.tropical import path_grid
from maslov.views.terminal import Screen, quoted

STARTS_SHOWN = 6


def spelled(found: Paths, path: Path) -> str:
    """Such as: 3 " cat" > L0.mlp > L5.H1 to 9 " the"."""

    def place(position: int) -> str:
        return f"{position} {quoted(found.tokens[position])}"

    links = (link.name + (f" to {place(link.target)}" if link.target != link.source else "") for link in path.links)
    return " > ".join([place(path.start), *links]) + ("" if path.links else ", by the residual stream alone")


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def show_paths(screen: Screen, found: Paths) -> None:
    screen.say(f"Model: {found.model}")
    screen.say(f"The margin of {quoted(found.token)} over {quoted(found.against)} is {found.margin:.3f}.")
    screen.note("With patterns, norms and gates frozen it is a sum over paths. Their parts are exact, but static.")
    lists = {
        "Best paths by the max-plus product of the edges' shares": found.max_plus,
        "Best paths by beam search on their own parts": found.beam,
        "The pointer chain: in each layer, the heaviest weight of any head, sinks apart": [found.pointer_chain],
    }
    for title, some in lists.items():
        screen.heading(title)
        if not some:
            screen.note("None is found.")
            continue
        screen.figures(path_grid(found, some))
        screen.table(
            [">part", ">of margin", "path"],
            (
                [f"{path.contribution:+.3g}", _share(path.share if found.margin > 0 else None), spelled(found, path)]
                for path in some
            ),
        )
    screen.heading("All paths, by where they start")
    starts = sorted(range(len(found.ids)), key=lambda position: -abs(found.from_tokens[position]))
    rows = [(f"{i} {quoted(found.tokens[i])}", found.from_tokens[i]) for i in starts[:STARTS_SHOWN]]
    if others := starts[STARTS_SHOWN:]:
        rows.append(("other tokens", sum(found.from_tokens[i] for i in others)))
    screen.table(["", ">"], ([name, f"{part:+.3f}"] for name, part in [*rows, ("biases", found.from_biases)]))
    if found.explained is not None and found.margin > 0:
        screen.say(f"The paths of the two searches carry {found.explained:.1%} of the margin together.")
    tested = {path.links: path for path in found.max_plus + found.beam if path.validation}
    if tested:
        screen.heading("Cut in the live model, beside random paths through the same sublayers")
        screen.note(
            "A cut zeroes each head's weight on that key, and each MLP's whole write at that position. "
            "So it also cuts every other path that shares a link."
        )
    for path in tested.values():
        screen.say(spelled(found, path))
        screen.say("  ", verdict(path))
    screen.notes(found.notes)


def verdict(path: Path) -> str:
    if not (cut := path.validation):
        return ""
    effect = f"Cutting it {'lowers' if cut.drop >= 0 else 'raises'} the margin by {abs(cut.drop):.3f}"
    effect += ", and the rival leads." if cut.flip else "."
    if not cut.distinct:
        return f"{effect} No other path has its shape, so it has no rank."
    others = cut.random_drops
    return f"{effect} By harm it ranks {cut.rank} of {len(others) + 1}; the median drop is {median(others):.3f}."

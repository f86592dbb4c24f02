"""`ablate` in the terminal."""

from collections import Counter

from rich.text import Text

from maslov.interventions.ablate import Ablation, Outcome
from maslov.views.plots.ablation import changes, is_contrasted, static_against_real
from maslov.views.terminal import SCOPE_MEANINGS, Cell, Screen, counted, quoted

SHOWN = 20  # of a sweep
PROMPT_SHOWN = 200  # characters
EDITS = {"zero": "zeroed", "mean": "set to its mean", "patch": "patched from the other prompt", "tap": "tapped"}


def show_ablation(screen: Screen, done: Ablation, everything: bool = False) -> None:
    screen.say(f"Model: {done.model}")
    for name, text in (("Prompt", done.prompt), ("Patched from", done.patch)):
        if text is not None:
            screen.say(f"{name}: {'...' * (len(text) > PROMPT_SHOWN)}{quoted(text[-PROMPT_SHOWN:])}")
    screen.say(f"Unedited, it predicts {quoted(done.token)}, {done.margin:.3f} ahead of {quoted(done.runner_up)}.")
    contrasted = is_contrasted(done)
    if contrasted:
        first = ", the first token of the text given" if done.against_split else ""
        screen.say(f"The gap of {quoted(done.watched)} over {quoted(done.against)}{first} is {done.gap:.3f}.")
    results = done.results
    if len(results) > SHOWN and not everything:
        results = sorted(results, key=lambda row: row.gap if contrasted else row.lead)[:SHOWN]

    def cells(row: Outcome, name: str) -> list[Cell]:
        static = row.static_lead is not None
        return [
            name,
            _token(row.token, row.flip),
            f"{row.lead:+.3f}",
            f"{row.margin_change:+.3f}",
            _token(row.static_token or "", bool(row.static_flip)) if static else "",
            f"{row.static_lead:+.3f}" if static else "",
            *([f"{row.gap:+.3f}", f"{row.static_gap:+.3f}" if static else ""] if contrasted else []),
        ]

    if screen.illustrated and len(done.results) > 1:
        _figures(screen, done)
    screen.heading(f"With each source {EDITS[done.mode]} {SCOPE_MEANINGS[done.scope]}")
    gaps = [">gap", ">static gap"] if contrasted else []
    screen.table(
        ["source", "the model predicts", ">lead", ">change", "static prediction", ">static lead", *gaps],
        [*(cells(row, row.source) for row in results), *([cells(done.together, "together")] if done.together else [])],
    )
    screen.note(f"  lead: how far {quoted(done.token)} is ahead of the best other token. Below 0, it has flipped.")
    screen.note("  static: the source is only edited in the final sum, so no later layer reacts.")
    if len(done.results) > 1:
        real, static = (sum(bool(getattr(row, name)) for row in done.results) for name in ("flip", "static_flip"))
        both = sum(bool(row.flip and row.static_flip) for row in done.results)
        screen.gap()
        screen.say(
            f"Of {counted(len(done.results), 'source')}, {real} flipped the token. "
            f"The static sum predicted {counted(static, 'flip')}, {both} of them rightly."
        )
    if len(results) < len(done.results):
        screen.note(
            f"The {SHOWN} of least {'gap' if contrasted else 'lead'} are shown; --all or --json gives every one."
        )


def _figures(screen: Screen, done: Ablation) -> None:
    gap = f"gap of {quoted(done.watched)} over {quoted(done.against)}"
    screen.heading(f"How the {gap if is_contrasted(done) else f'lead of {quoted(done.token)}'} changes")
    layers = Counter(row.source.partition(".")[0] for row in done.results)
    in_order = [f"L{layer}.H{head}" for layer in range(len(layers)) for head in range(layers["L0"])]
    if [row.source for row in done.results] == in_order:
        meaning = "Orange, marked with a minus, lowers it."
        static, real = ({source: pair[side] for source, pair in changes(done).items()} for side in (0, 1))
        full = max(map(abs, [*real.values(), *static.values()]))
        screen.head_map(f"In the model, run again. {meaning}", real, full)
        screen.head_map(f"In the static sum. {meaning}", static, full)
    screen.figures(static_against_real(done))


def _token(token: str, flip: bool) -> Text:
    return Text(f"{quoted(token)} (flip)", "bold") if flip else Text(quoted(token))

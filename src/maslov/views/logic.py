"""Exports and their evaluation in the terminal."""

from typing import TYPE_CHECKING

from maslov.theory.datalog.fact_files import shown
from maslov.theory.programs.evaluate import Evaluation
from maslov.views.terminal import Screen, counted, quoted, route_text

if TYPE_CHECKING:  # `eval` starts sooner without the model's modules
    from maslov.theory.programs.decision_program import Export
    from maslov.theory.programs.store_program import StoreExport

ROWS_SHOWN = 50
SUMS = {
    "max": "the highest logit",
    "min": "the lowest logit",
    "log": "their log-sum-exp",
    "count": "how many they are",
    "boolean": "whether there is one",
    "real": "the sum of their logits",
}


def _written(screen: Screen, done: "Export | StoreExport") -> None:
    place = f", most of them in {done.facts_folder}" if done.facts_folder else ""
    screen.say(f"Wrote {done.path}, with {counted(done.facts, 'fact')}{place}.")


def show_export(screen: Screen, done: "Export") -> None:
    screen.say(f"Model: {done.model}, {done.convention} convention")
    screen.say(f"Store: {done.store or 'none, so there is no route'}")
    _written(screen, done)
    route = (", ", route_text(done.route)) if done.route else ()
    screen.say(
        f"Checked: it derives the model's {quoted(done.token)} (id {done.token_id}), logit {done.logit:.4f}", *route
    )
    screen.say(
        f"Its {counted(len(done.probs), 'token')} hold {1 - done.rest:.1%} of the probability; one fact holds the rest."
    )
    screen.note("`maslov eval` runs it: --semiring max gives the token, and --semiring log the probabilities.")


def show_store_export(screen: Screen, done: "StoreExport") -> None:
    screen.say(f"Store: {done.store}")
    if done.format == "fieldrun":
        screen.say(f"Wrote {done.path}, with {done.facts:,} ranked successors.")
        return
    _written(screen, done)
    screen.note("`maslov eval` runs it, on the context written in or on that of --ids.")


def show_evaluation(screen: Screen, done: Evaluation, everything: bool = False) -> None:
    screen.say(f"Semiring: {done.semiring}" + (f", at temperature {done.temperature:g}" if done.temperature else ""))
    if done.token_id is not None:
        _decision(screen, done)
        if not everything:
            return
    for name, rows in done.relations.items():
        declared = done.program.relations[name]
        screen.heading(f"{name}: {counted(len(rows), 'row')}{', weighted' if name in done.program.weighted else ''}")
        if rows and declared.types:
            header = [">" * (kind != "symbol") + title for title, kind in zip(declared.attributes, declared.types)]
            screen.table(header, (list(map(shown, row)) for row in rows[: None if everything else ROWS_SHOWN]))
        if len(rows) > ROWS_SHOWN and not everything:
            screen.note(f"  The first {ROWS_SHOWN} are shown; --all, --json or --out gives every one.")


def _decision(screen: Screen, done: Evaluation) -> None:
    text = "" if done.token is None else f" {quoted(done.token)}"
    logit = "" if done.logit is None else f", logit {done.logit:.4f}"
    screen.say(
        f"Token: {done.token_id}{text}{logit}", *((", ", route_text(done.route)) if done.route else ()), style="bold"
    )
    value = f"{done.value:.4f}" if isinstance(done.value, float) else str(done.value).lower()
    screen.say(
        f"The semiring's sum over the {counted(len(done.logits), 'listed token')}, {SUMS[done.semiring]}: {value}"
    )
    if done.probs is None:
        return
    bounds = {} if done.exact else done.prob_bounds or {}

    def span(pair: tuple[float, float] | None) -> list[str]:
        return [f"{pair[0]:.4f} to {pair[1]:.4f}"] if pair and bounds else []

    labels = {token: quoted(label) for token, label in done.labels.items()}
    rows = [
        [str(token), labels.get(token, ""), f"{done.logits[token]:.3f}", f"{prob:.4f}", *span(bounds.get(token))]
        for token, prob in done.probs.items()
    ]
    if done.rest is not None:
        rows.append(["", "all others", "", f"{done.rest:.4f}", *span(done.rest_bounds)])
    title = "prob" if done.exact else "estimate" if bounds else "prob among these"
    screen.gap()
    screen.table([">id", "", ">logit", f">{title}", *([">bounds"] if bounds else [])], rows)

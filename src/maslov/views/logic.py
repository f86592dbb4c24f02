"""Exports and their evaluation in the terminal."""

from typing import TYPE_CHECKING

from maslov.theory.datalog.fact_files import shown
from maslov.theory.programs.evaluate import Evaluation
from maslov.views.terminal import Cell, Screen, counted, quoted, route_text

if TYPE_CHECKING:  # `eval` starts sooner without the model's modules
    from maslov.theory.programs.decision_program import Export
    from maslov.theory.programs.store_program import StoreExport

ROWS_SHOWN = 50
SUM_MEANINGS = {
    "max": "the highest logit",
    "min": "the lowest logit",
    "log": "their log-sum-exp",
    "count": "how many they are",
    "boolean": "whether there is one",
    "real": "the sum of their logits",
}


def show_export(screen: Screen, export: "Export") -> None:
    screen.say(f"Model: {export.model}, {export.convention} convention")
    screen.say(f"Store: {export.store or 'none, so there is no route'}")
    _say_written(screen, export)
    derived = f"{quoted(export.token)} (id {export.token_id}), logit {export.logit:.4f}"
    screen.say(f"Checked: it derives the model's {derived}", *_and_route(export.route))
    tokens = counted(len(export.probs), "token")
    screen.say(f"Its {tokens} hold {1 - export.rest:.1%} of the probability; one fact holds the rest.")
    screen.note("`maslov eval` runs it: --semiring max gives the token, and --semiring log the probabilities.")


def show_store_export(screen: Screen, export: "StoreExport") -> None:
    screen.say(f"Store: {export.store}")
    if export.format == "fieldrun":
        screen.say(f"Wrote {export.path}, with {export.facts:,} ranked successors.")
        return
    if export.format == "infini-gram":
        screen.say(f"Wrote {export.path}, an infini-gram index of {export.facts:,} tokens.")
        return
    _say_written(screen, export)
    screen.note("`maslov eval` runs it, on the context written in or on that of --ids.")


def show_evaluation(screen: Screen, evaluation: Evaluation, everything: bool = False) -> None:
    semiring = evaluation.semiring
    if evaluation.temperature:
        semiring += f", at temperature {evaluation.temperature:g}"
    screen.say(f"Semiring: {semiring}")

    decides_a_token = evaluation.token_id is not None
    if decides_a_token:
        _show_decision(screen, evaluation)
        _show_probabilities(screen, evaluation)
    if everything or not decides_a_token:
        _show_relations(screen, evaluation, everything)


def _say_written(screen: Screen, export: "Export | StoreExport") -> None:
    facts = counted(export.facts, "fact")
    if export.facts_folder:
        facts += f", most of them in {export.facts_folder}"
    screen.say(f"Wrote {export.path}, with {facts}.")


def _and_route(route: str | None) -> list[Cell]:
    """The end of a line that names the route, if there is one."""
    return [", ", route_text(route)] if route else []


def _show_relations(screen: Screen, evaluation: Evaluation, everything: bool) -> None:
    program = evaluation.program
    for name, rows in evaluation.relations.items():
        title = f"{name}: {counted(len(rows), 'row')}"
        if name in program.weighted:
            title += ", weighted"
        screen.heading(title)

        declaration = program.relations[name]
        header = [
            attribute if kind == "symbol" else f">{attribute}"
            for attribute, kind in zip(declaration.attributes, declaration.types)
        ]
        listed = rows if everything else rows[:ROWS_SHOWN]
        if listed and header:
            screen.table(header, [[shown(value) for value in row] for row in listed])
        if len(listed) < len(rows):
            screen.note(f"  The first {ROWS_SHOWN} are shown; --all, --json or --out gives every one.")


def _show_decision(screen: Screen, evaluation: Evaluation) -> None:
    line = f"Token: {evaluation.token_id}"
    if evaluation.token is not None:
        line += f" {quoted(evaluation.token)}"
    if evaluation.logit is not None:
        line += f", logit {evaluation.logit:.4f}"
    screen.say(line, *_and_route(evaluation.route), style="bold")

    total = evaluation.value
    total_text = f"{total:.4f}" if isinstance(total, float) else str(total).lower()
    tokens = counted(len(evaluation.logits), "listed token")
    screen.say(f"The semiring's sum over the {tokens}, {SUM_MEANINGS[evaluation.semiring]}: {total_text}")


def _show_probabilities(screen: Screen, evaluation: Evaluation) -> None:
    if evaluation.probs is None:
        return
    bounds = None if evaluation.exact else evaluation.prob_bounds

    header = [">id", "", ">logit"]
    if evaluation.exact:
        header.append(">prob")
    elif bounds:
        header += [">estimate", ">bounds"]
    else:
        header.append(">prob among these")

    rows = []
    for token_id, prob in evaluation.probs.items():
        label = quoted(evaluation.labels[token_id]) if token_id in evaluation.labels else ""
        row = [str(token_id), label, f"{evaluation.logits[token_id]:.3f}", f"{prob:.4f}"]
        if bounds:
            row.append(_range_text(bounds.get(token_id)))
        rows.append(row)
    if evaluation.rest is not None:
        row = ["", "all others", "", f"{evaluation.rest:.4f}"]
        if bounds:
            row.append(_range_text(evaluation.rest_bounds))
        rows.append(row)

    screen.gap()
    screen.table(header, rows)


def _range_text(bounds: tuple[float, float] | None) -> str:
    if bounds is None:
        return ""
    low, high = bounds
    return f"{low:.4f} to {high:.4f}"

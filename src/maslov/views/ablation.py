"""`ablate`, in the terminal or on a page."""

from rich.text import Text

from maslov.core.errors import InputError
from maslov.interventions.outcomes import Ablation, Outcome
from maslov.model.source import Source
from maslov.views.plots.ablation import changes_of, is_contrasted, static_against_real
from maslov.views.terminal import SCOPE_MEANINGS, Cell, Screen, counted, model_with_engine, quoted

SOURCES_SHOWN = 20  # of a sweep
HELPFUL_NAMED = 3
PROMPT_SHOWN = 200  # characters, from its end
MODE_MEANINGS = {"zero": "zeroed", "mean": "set to its mean", "patch": "patched from the other prompt", "tap": "tapped"}


def show_ablation(screen: Screen, ablation: Ablation, everything: bool = False) -> None:
    _describe(screen, ablation)
    is_sweep = len(ablation.results) > 1
    if is_sweep and screen.illustrated:
        _show_figures(screen, ablation)

    is_cut = len(ablation.results) > SOURCES_SHOWN and not everything
    _show_outcomes(screen, ablation, _most_harmful(ablation) if is_cut else ablation.results)
    if is_sweep:
        _count_flips(screen, ablation.results)
    if is_cut:
        measure = "gap" if is_contrasted(ablation) else "lead"
        whole = "the result's JSON" if screen.illustrated else "--all or --json"
        screen.note(f"The {SOURCES_SHOWN} of least {measure} are shown; {whole} gives every one.")
        _name_the_most_helpful(screen, ablation, measure)


def _describe(screen: Screen, ablation: Ablation) -> None:
    screen.say(f"Model: {model_with_engine(ablation.model, ablation.engine)}")
    screen.say(f"Prompt: {prompt_ending(ablation.prompt)}")
    if ablation.patch is not None:
        screen.say(f"Patched from: {prompt_ending(ablation.patch)}")
    screen.say(
        f"Unedited, it predicts {quoted(ablation.token)}, {ablation.margin:.3f} ahead of {quoted(ablation.runner_up)}."
    )
    if is_contrasted(ablation):
        remark = ", the first token of the text given" if ablation.against_split else ""
        screen.say(f"The {_gap_name(ablation)}{remark} is {ablation.gap:.3f}.")


def prompt_ending(prompt: str) -> str:
    if len(prompt) > PROMPT_SHOWN:
        return "..." + quoted(prompt[-PROMPT_SHOWN:])
    return quoted(prompt)


def _gap_name(ablation: Ablation) -> str:
    return f"gap of {quoted(ablation.watched)} over {quoted(ablation.against)}"


def _most_harmful(ablation: Ablation) -> list[Outcome]:
    if is_contrasted(ablation):
        ranked = sorted(ablation.results, key=lambda outcome: outcome.gap)
    else:
        ranked = sorted(ablation.results, key=lambda outcome: outcome.lead)
    return ranked[:SOURCES_SHOWN]


def _name_the_most_helpful(screen: Screen, ablation: Ablation, measure: str) -> None:
    """These sources work against the token. They matter as much, but lie at the far end of the table."""
    changes = {source: change.real for source, change in changes_of(ablation).items()}
    largest = sorted(changes, key=changes.__getitem__, reverse=True)[:HELPFUL_NAMED]
    named = [f"{source} ({changes[source]:+.3f})" for source in largest if changes[source] > 0]
    if named:
        screen.say(f"The edits that raised the {measure} most: {', '.join(named)}.")


def _show_outcomes(screen: Screen, ablation: Ablation, outcomes: list[Outcome]) -> None:
    with_gaps = is_contrasted(ablation)
    header = ["source", "the model predicts", ">lead", ">change", "static prediction", ">static lead"]
    if with_gaps:
        header += [">gap", ">static gap"]
    rows = [_outcome_row(outcome.source, outcome, with_gaps) for outcome in outcomes]
    if ablation.together:
        rows.append(_outcome_row("together", ablation.together, with_gaps))

    screen.heading(f"With each source {MODE_MEANINGS[ablation.mode]} {SCOPE_MEANINGS[ablation.scope]}")
    screen.table(header, rows)
    screen.note(f"  lead: how far {quoted(ablation.token)} is ahead of the best other token. Below 0, it has flipped.")
    screen.note("  change: the lead, less what it was in the unedited model.")
    if with_gaps:
        screen.note(f"  gap: how far {quoted(ablation.watched)} is ahead of {quoted(ablation.against)}.")
    screen.note("  static: the source is only edited in the final sum, so no later layer reacts.")


def _outcome_row(name: str, outcome: Outcome, with_gaps: bool) -> list[Cell]:
    row: list[Cell] = [
        name,
        _prediction(outcome.token, outcome.flip),
        _signed(outcome.lead),
        _signed(outcome.margin_change),
        _prediction(outcome.static_token, outcome.static_flip),
        _signed(outcome.static_lead),
    ]
    if with_gaps:
        row += [_signed(outcome.gap), _signed(outcome.static_gap)]
    return row


def _prediction(token: str | None, flip: bool | None) -> Text:
    """It is blank for a tap, which has no static outcome."""
    if token is None:
        return Text()
    return Text(f"{quoted(token)} (flip)", "bold") if flip else Text(quoted(token))


def _signed(logits: float | None) -> str:
    return "" if logits is None else f"{logits:+.3f}"


def _count_flips(screen: Screen, outcomes: list[Outcome]) -> None:
    real_flips = [outcome for outcome in outcomes if outcome.flip]
    static_flips = [outcome for outcome in outcomes if outcome.static_flip]
    rightly_predicted = [outcome for outcome in static_flips if outcome.flip]
    predicted = "no flip"
    if static_flips:
        predicted = f"{counted(len(static_flips), 'flip')}, {len(rightly_predicted)} of them rightly"
    screen.gap()
    screen.say(
        f"Of {counted(len(outcomes), 'source')}, {len(real_flips)} flipped the token. "
        f"The static sum predicted {predicted}."
    )


def _show_figures(screen: Screen, ablation: Ablation) -> None:
    measure = _gap_name(ablation) if is_contrasted(ablation) else f"lead of {quoted(ablation.token)}"
    screen.heading(f"How the {measure} changes")
    if _is_every_head([outcome.source for outcome in ablation.results]):
        changes = changes_of(ablation)
        real = {head: change.real for head, change in changes.items()}
        static = {head: change.static for head, change in changes.items()}
        largest = max(abs(change) for change in [*real.values(), *static.values()])  # one scale for both maps
        key = "Orange, marked with a minus, lowers it."
        screen.head_map(f"In the model, run again. {key}", real, full=largest)
        screen.head_map(f"In the static sum. {key}", static, full=largest)
    screen.figures(static_against_real(ablation))


def _is_every_head(sources: list[str]) -> bool:
    """Whether these fill a grid of layers by heads, in order."""
    try:
        last = Source.parse(sources[-1])
    except InputError:  # a tap, or several sources joined
        return False
    if last.kind != "head" or last.unit is None:
        return False
    grid = []
    for layer in range(last.layer + 1):
        grid += [Source("head", layer, unit).name for unit in range(last.unit + 1)]
    return sources == grid

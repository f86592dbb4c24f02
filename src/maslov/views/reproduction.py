"""The papers' claims beside what was measured."""

from collections import Counter, defaultdict
from itertools import groupby
from pathlib import PurePath

from rich.text import Text

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import DIFFERS, HOLDS, VERDICTS
from maslov.theory.claims.reproduce import Reproduction
from maslov.theory.claims.verdicts import Judgement, SecondReading
from maslov.views.estimates import estimate_text
from maslov.views.terminal import Cell, Screen, numeric

READING_NAMES = {"chunks": "in chunks", "centred": "in chunks, centred", "paper": "in chunks, paper convention"}
ACROSS_MODELS = "across models"  # stands for the model of a claim about scale
LEGEND = (
    "A claim holds if its 95% interval lies where the rule says, differs if it lies outside, and is inconclusive "
    "otherwise. a / b is the paper's value on Qwen2.5-Coder-0.5B-Instruct / Qwen2.5-0.5B-Instruct. Indented lines are "
    "controls, and readings on many more decisions in chunks."
)


def show_reproduction(screen: Screen, reproduction: Reproduction) -> None:
    _describe(screen, reproduction)
    labels = _model_labels(list(reproduction.stores))
    # A page is read from the top, and a terminal from the bottom.
    if screen.illustrated:
        _show_tally(screen, reproduction, labels)
        _show_sections(screen, reproduction, labels)
    else:
        _show_sections(screen, reproduction, labels)
        _show_tally(screen, reproduction, labels)


def _describe(screen: Screen, reproduction: Reproduction) -> None:
    claims = {judgement.name for judgement in reproduction.claims}
    title = f"{len(claims)} claims, {reproduction.convention} convention"
    if reproduction.quick:
        title += ", quick"
    screen.say(title, style="bold")
    for model, store in reproduction.stores.items():
        screen.say(f"Model: {model}, with the store {store}")
    screen.note(LEGEND)


def _model_labels(models: list[str]) -> dict[str, str]:
    """The last part of each model's name, unless two would be alike."""
    labels = {model: PurePath(model).name for model in models}
    if len(set(labels.values())) < len(labels):
        return {model: model for model in models}
    return labels


def _show_tally(screen: Screen, reproduction: Reproduction, labels: dict[str, str]) -> None:
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for judgement in reproduction.claims:
        label = labels.get(judgement.model, ACROSS_MODELS)
        tallies[label][judgement.verdict] += 1

    rows = []
    for label, tally in tallies.items():
        counts = [str(tally[verdict]) for verdict in VERDICTS]
        rows.append([label, *counts])
    screen.heading("Verdicts")
    screen.table(["", *numeric(VERDICTS)], rows)


def _show_sections(screen: Screen, reproduction: Reproduction, labels: dict[str, str]) -> None:
    for title, in_section in groupby(reproduction.claims, _section_title):
        screen.heading(title)
        claims = groupby(in_section, lambda judgement: judgement.name)
        for place, (_, judgements) in enumerate(claims):
            if place > 0:
                screen.gap()
            _show_claim(screen, list(judgements), labels)


def _section_title(judgement: Judgement) -> str:
    if judgement.section[0].isdigit():
        return f"{judgement.source}, section {judgement.section}"
    return f"{judgement.source}, {judgement.section}"


def _show_claim(screen: Screen, judgements: list[Judgement], labels: dict[str, str]) -> None:
    """One claim, with a judgement for each model."""
    rows = []
    for judgement in judgements:
        label = labels.get(judgement.model, ACROSS_MODELS)
        remark = f"needs {judgement.needs}" if judgement.needs else f"rule: {judgement.rule}"
        rows.append([label, *_measurement_cells(judgement, judgement.share), remark])
        for reading in judgement.beside:
            if screen.illustrated or _tells_another_story(reading, judgement):
                name = READING_NAMES.get(reading.name, reading.name)
                rows.append([f"  {name}", *_measurement_cells(reading, judgement.share), ""])

    first = judgements[0]
    screen.say(Text(f"{first.claim}.", "bold"), f" Paper: {first.paper}.")
    screen.note(f"Measured: {first.quantity}.")
    screen.table(["", ">", ">", "", ""], rows)


def _tells_another_story(reading: SecondReading, judgement: Judgement) -> bool:
    """Whether a second reading earns a line in the terminal, which has less room than a page."""
    if reading.verdict != judgement.verdict:
        return True
    if judgement.low is None or judgement.high is None or reading.low is None or reading.high is None:
        return True
    # Without a rule the verdicts say nothing, so the intervals decide.
    intervals_are_apart = max(judgement.low, reading.low) > min(judgement.high, reading.high)
    return judgement.rule is None and intervals_are_apart


def _measurement_cells(measurement: Judgement | SecondReading, share: bool) -> list[Cell]:
    """Its value, its n and its verdict."""
    is_decided = measurement.verdict in (HOLDS, DIFFERS)
    verdict = Text(measurement.verdict or "", "bold" if is_decided else "dim")
    if measurement.measured is None:
        return ["", "", verdict]
    return [_value_text(measurement, share), f"n={measurement.n:,}", verdict]


def _value_text(measurement: Judgement | SecondReading, share: bool) -> str:
    low = measurement.low
    high = measurement.high
    if high is not None and low != high:
        return estimate_text(Estimate(value=measurement.measured, low=low, high=high, n=measurement.n), share=share)

    bare = Estimate(value=measurement.measured, low=None, high=None, n=measurement.n)
    value = estimate_text(bare, share=share, flag_one_passage=False)
    is_lower_bound = low is not None and high is None
    return f"at least {value}" if is_lower_bound else value

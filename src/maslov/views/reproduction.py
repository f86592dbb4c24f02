"""The papers' claims beside what was measured."""

from collections import Counter
from itertools import groupby
from pathlib import PurePath

from rich.text import Text

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import DIFFERS, HOLDS, VERDICTS
from maslov.theory.claims.reproduce import Reproduction
from maslov.theory.claims.verdicts import Judgement, SecondReading
from maslov.views.surveys import figure
from maslov.views.terminal import Cell, Screen

READINGS = {"chunks": "in chunks", "centred": "in chunks, centred", "paper": "in chunks, paper convention"}
LEGEND = (
    "A claim holds if its 95% interval lies where the rule says, differs if it lies outside, and is inconclusive "
    "otherwise. a / b is the paper's value on Qwen2.5-Coder-0.5B-Instruct / Qwen2.5-0.5B-Instruct. Indented lines are "
    "controls, and readings on many more decisions in chunks."
)


def show_reproduction(screen: Screen, result: Reproduction) -> None:
    short = {name: PurePath(name).name for name in result.stores}
    short = short if len(set(short.values())) == len(short) else {name: name for name in short}
    claims = [list(group) for _, group in groupby(result.claims, lambda found: found.name)]
    screen.say(f"{len(claims)} claims, {result.convention} convention{', quick' * result.quick}", style="bold")
    for name, store in result.stores.items():
        screen.say(f"Model: {name}, with the store {store}")
    screen.note(LEGEND)
    if screen.illustrated:
        _tally(screen, result, short)
    for (source, section), group in groupby(claims, lambda found: (found[0].source, found[0].section)):
        screen.heading(f"{source}, {'section ' * section[0].isdigit()}{section}")
        for place, findings in enumerate(group):
            if place:
                screen.gap()
            _claim(screen, findings, short)
    if not screen.illustrated:  # a terminal is read from the bottom, and a page from the top
        _tally(screen, result, short)


def _tally(screen: Screen, result: Reproduction, short: dict[str, str]) -> None:
    screen.heading("Verdicts")
    tallies: dict[str, Counter[str]] = {}
    for found in result.claims:
        tallies.setdefault(short.get(found.model, "across models"), Counter())[found.verdict] += 1
    screen.table(
        ["", *(f">{verdict}" for verdict in VERDICTS)],
        ([name, *(str(tally[verdict]) for verdict in VERDICTS)] for name, tally in tallies.items()),
    )


def _claim(screen: Screen, findings: list[Judgement], short: dict[str, str]) -> None:
    first, rows = findings[0], []
    screen.say(Text(f"{first.claim}.", "bold"), f" Paper: {first.paper}.")
    screen.note(f"Measured: {first.quantity}.")
    for found in findings:
        remark = f"needs {found.needs}" if found.needs else f"rule: {found.rule}"
        rows.append([short.get(found.model, "across models"), *_cells(found, found.share), remark])
        rows += [
            [f"  {READINGS.get(other.name, other.name)}", *_cells(other, found.share), ""]
            for other in found.beside
            if screen.illustrated or _changes_the_reading(found, other)
        ]
    screen.table(["", ">", ">", "", ""], rows)


def _changes_the_reading(found: Judgement, other: SecondReading) -> bool:
    if other.verdict != found.verdict or None in (found.low, found.high, other.low, other.high):
        return True
    return found.rule is None and max(found.low or 0, other.low or 0) > min(found.high or 0, other.high or 0)


def _cells(found: Judgement | SecondReading, share: bool) -> list[Cell]:
    verdict = Text(found.verdict or "", "bold" if found.verdict in (HOLDS, DIFFERS) else "dim")
    if found.measured is None:
        return ["", "", verdict]
    if found.high is None or found.low == found.high:
        shown = figure(Estimate(found.measured, None, None, found.n), share).partition(" ")[0]
        shown = f"at least {shown}" if found.high is None and found.low is not None else shown
    else:
        shown = figure(Estimate(found.measured, found.low, found.high, found.n), share)
    return [shown, f"n={found.n:,}", verdict]

"""`certify`, in the terminal or on a page."""

from pathlib import Path

from maslov.core.errors import argument
from maslov.theory.certificates.certification import Certification, Coalition, Rule
from maslov.theory.certificates.checker import Check
from maslov.views.terminal import Screen, counted, quoted

SOURCES_SHOWN = 6
REDUCIBILITY_MEANINGS = {
    "reducible": "fewer than all its sources decide it",
    "irreducible": "no proper subset of its sources decides it",
    "undecided": "the time limit came before a smaller deciding set was found or ruled out",
}


def show_certification(screen: Screen, result: Certification, path: Path | None = None) -> None:
    """`path` is where the certificate was written, if it was."""
    screen.say(f"Model: {result.model}, at level {result.level}")
    screen.say(f"It predicts {quoted(result.token)} by {result.margin:.3f}, as a sum of {result.sources:,} sources.")
    screen.say(f"The decision is {result.reducibility}: {REDUCIBILITY_MEANINGS[result.reducibility]}.")
    _show_support_numbers(screen, result)
    _show_controls(screen, result.controls)
    if result.coalition:
        _show_coalition(screen, result.coalition, result.robust_sigma)

    rules = [result.sigma, result.robust_sigma, *result.controls]
    if not all(rule.exact for rule in rules):
        screen.gap()
        screen.note(f"A range gives bounds, which a {argument('time_limit')} above {result.time_limit:g} s may narrow.")
    if path:
        screen.gap()
        screen.say(f"Wrote the certificate {path}; `maslov certify --check` verifies it.")


def show_check(screen: Screen, check: Check) -> None:
    screen.say(f"Model: {check.model}")
    if not check.valid:
        screen.say(f"REJECTED: {check.fault}.", style="bold")
        return

    rows = [["verified", f"its activations are the model's, to within {check.drift:.1g} of their length"]]
    rows += [["verified", claim] for claim in check.verified]
    rows += [["unconfirmed", claim] for claim in check.unconfirmed]
    screen.table(["", ""], rows)

    verdict = "VALID"
    if check.unconfirmed:
        bounds = counted(len(check.unconfirmed), "lower bound")
        verdict += f", but for {bounds} that a higher {argument('time_limit')} may confirm"
    screen.say(verdict, style="bold")


def _show_support_numbers(screen: Screen, result: Certification) -> None:
    rows = [
        ["flip number", str(result.flip_number), _some_sources(result.flip_sources)],
        ["sigma", _size_text(result.sigma), _some_sources(result.sigma.sources)],
        ["robust sigma", _size_text(result.robust_sigma), _some_sources(result.robust_sigma.sources)],
    ]
    screen.heading("How few sources, against the whole vocabulary (static: no later layer reacts)")
    screen.table(["", ">sources", "such as"], rows)
    screen.note(f"  flip number: without these, {quoted(result.flip_rival)} draws level or wins.")
    screen.note("  sigma: the sum of these alone picks the token.")
    screen.note("  robust sigma: these keep the token, whichever others are scaled down or removed.")


def _show_controls(screen: Screen, controls: list[Rule]) -> None:
    rows = []
    for place, rule in enumerate(controls):
        kind = "runner-up" if place == 0 else "random"
        rows.append([kind, quoted(rule.token), _size_text(rule), _some_sources(rule.sources)])
    screen.heading("Controls: sigma for other tokens")
    screen.table(["", "token", ">sources", "such as"], rows)
    screen.note("  Where other tokens are as easily elected, a small sigma is cherry-picking.")


def _show_coalition(screen: Screen, coalition: Coalition, robust_rule: Rule) -> None:
    is_robust_set = set(coalition.sources) == set(robust_rule.sources or [])
    kept = "the robust set" if is_robust_set else _some_sources(coalition.sources)
    fate = "survives" if coalition.survives else "can be lost"
    screen.heading(f"The coalition bound, keeping {kept}")
    screen.say(
        f"Alone, these give the token a lead of {coalition.isolated_lead:.3g}. With the others scaled down at will, "
        f"its least lead is {coalition.bound:.3g}, over {quoted(coalition.rival)}, so it {fate}."
    )
    if coalition.facet_distance > 0:
        screen.say(
            f"It also survives the addition of any vector shorter than {coalition.facet_distance:.3g}; "
            f"the others' sum has length {coalition.rest_norm:.3g}."
        )


def _some_sources(sources: list[str] | None) -> str:
    if sources is None:
        return ""
    text = ", ".join(sources[:SOURCES_SHOWN])
    if len(sources) > SOURCES_SHOWN:
        text += f" and {len(sources) - SOURCES_SHOWN:,} more"
    return text


def _size_text(rule: Rule) -> str:
    """How many sources the rule needs, or the bounds on that."""
    if rule.upper is None:
        return "no set does" if rule.exact else f"{rule.lower:,} or more"
    return f"{rule.upper:,}" if rule.exact else f"{rule.lower:,} to {rule.upper:,}"

"""`certify` in the terminal."""

from pathlib import Path

from maslov.theory.certificates.certify import Certification, Coalition, Rule
from maslov.theory.certificates.checker import Check
from maslov.views.terminal import Screen, counted, quoted

NAMES_SHOWN = 6
VERDICTS = {
    "reducible": "reducible: fewer than all its sources decide it.",
    "irreducible": "irreducible: no proper subset of its sources decides it.",
    "undecided": "undecided: the time limit came before a smaller deciding set was found or ruled out.",
}


def _names(sources: list[str] | None) -> str:
    more = len(sources or ()) - NAMES_SHOWN
    return ", ".join((sources or [])[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _size(rule: Rule) -> str:
    if rule.upper is None:
        return "no set does" if rule.exact else f"{rule.lower:,} or more"
    return f"{rule.upper:,}" if rule.exact else f"{rule.lower:,} to {rule.upper:,}"


def show_certification(screen: Screen, done: Certification, path: Path | None = None) -> None:
    screen.say(f"Model: {done.model}, at level {done.level}")
    screen.say(f"It predicts {quoted(done.token)} by {done.margin:.3f}, as a sum of {done.sources:,} sources.")
    screen.say(f"The decision is {VERDICTS[done.reducibility]}")
    screen.heading("How few sources, against the whole vocabulary (static: no later layer reacts)")
    screen.table(
        ["", ">sources", "such as"],
        [
            ["flip number", str(done.flip_number), _names(done.flip_sources)],
            ["sigma", _size(done.sigma), _names(done.sigma.sources)],
            ["robust sigma", _size(done.robust_sigma), _names(done.robust_sigma.sources)],
        ],
    )
    screen.note(f"  flip number: without these, {quoted(done.flip_rival)} draws level or wins.")
    screen.note("  sigma: the sum of these alone picks the token.")
    screen.note("  robust sigma: these keep the token, whichever others are scaled down or removed.")
    screen.heading("Controls: sigma for other tokens")
    screen.table(
        ["", "token", ">sources", "such as"],
        (
            ["random" if place else "runner-up", quoted(rule.token), _size(rule), _names(rule.sources)]
            for place, rule in enumerate(done.controls)
        ),
    )
    screen.note("  Where other tokens are as easily elected, a small sigma is cherry-picking.")
    if done.coalition:
        own = set(done.coalition.sources) != set(done.robust_sigma.sources or ())
        _coalition(screen, done.coalition, _names(done.coalition.sources) if own else "the robust set")
    if not all(rule.exact for rule in (done.sigma, done.robust_sigma, *done.controls)):
        screen.gap()
        screen.note(f"A range gives bounds, which a --time-limit above {done.time_limit:g} s may narrow.")
    if path:
        screen.gap()
        screen.say(f"Wrote the certificate {path}; `maslov certify --check` verifies it.")


def _coalition(screen: Screen, coalition: Coalition, name: str) -> None:
    screen.heading(f"The coalition bound, keeping {name}")
    fate = "survives" if coalition.survives else "can be lost"
    screen.say(
        f"Alone, these give the token a lead of {coalition.isolated_lead:.3g}. With the others scaled down at will, "
        f"its least lead is {coalition.bound:.3g}, over {quoted(coalition.rival)}, so it {fate}."
    )
    if coalition.facet_distance > 0:
        screen.say(
            f"It also survives the addition of any vector shorter than {coalition.facet_distance:.3g}; "
            f"the others' sum has length {coalition.rest_norm:.3g}."
        )


def show_check(screen: Screen, check: Check) -> None:
    screen.say(f"Model: {check.model}")
    if not check.valid:
        screen.say(f"REJECTED: {check.fault}.", style="bold")
        return
    rows = [["verified", f"its activations are the model's, to within {check.drift:.1g} of their length"]]
    rows += [["verified", claim] for claim in check.verified] + [["unconfirmed", claim] for claim in check.unconfirmed]
    screen.table(["", ""], rows)
    open_bounds = f", but for {counted(len(check.unconfirmed), 'lower bound')} that a higher --time-limit may confirm"
    screen.say(f"VALID{open_bounds if check.unconfirmed else ''}", style="bold")

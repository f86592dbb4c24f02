"""`convert` and `verify` in the terminal."""

from maslov.checkpoints.load import Conversion
from maslov.checkpoints.verify import NOISE_FACTOR, Verification
from maslov.views.terminal import Screen


def show_conversion(screen: Screen, done: Conversion) -> None:
    screen.say(f"Wrote {done.model} to {done.path}: {done.parameters:,} parameters, {done.bytes / 1e6:,.0f} MB.")
    screen.note("Give that folder as --model; it needs no network.")


def show_verification(screen: Screen, result: Verification) -> None:
    screen.say(f"{result.model} on {result.device}, against transformers in float32 ({result.reference})")
    ids = {True: "the same", False: "DIFFERENT", None: "not compared"}
    rows = [
        ["positions", f"{result.positions:,}"],
        ["largest logit difference", f"{result.max_error:.2g}"],
        [
            "tolerance",
            f"{result.tolerance:.2g} (at least {NOISE_FACTOR} times the reference's own noise, {result.noise:.2g})",
        ],
        ["top-1 agreement", f"{result.top1_agreement:.1%}"],
        ["token ids", ids[result.same_ids]],
    ]
    screen.table(["", ""], rows)
    screen.say("PASS" if result.passed else "FAIL: do not trust maslov's results for this model", style="bold")

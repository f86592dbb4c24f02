"""`convert` and `verify` in the terminal."""

from maslov.checkpoints.convert import Conversion
from maslov.checkpoints.verify import NOISE_FACTOR, Verification
from maslov.views.terminal import Screen


def show_conversion(screen: Screen, conversion: Conversion) -> None:
    size = f"{conversion.parameters:,} parameters, {conversion.bytes / 1e6:,.0f} MB"
    screen.say(f"Wrote {conversion.model} to {conversion.path}: {size}.")
    if conversion.format == "gguf":
        screen.note("Give that file to llama.cpp, or to maslov as --model.")
    else:
        screen.note("Give that folder as --model; it needs no network.")


def show_verification(screen: Screen, result: Verification) -> None:
    least_tolerance = f"at least {NOISE_FACTOR} times the reference's own noise, {result.noise:.2g}"
    rows = [
        ["positions", f"{result.positions:,}"],
        ["largest logit difference", f"{result.max_error:.2g}"],
        ["tolerance", f"{result.tolerance:.2g} ({least_tolerance})"],
        ["top-1 agreement", f"{result.top1_agreement:.1%}"],
        ["token ids", _ids_verdict(result.same_ids)],
        ["chat template", _ids_verdict(result.same_chat_ids)],
    ]
    verdict = "PASS" if result.passed else "FAIL: do not trust maslov's results for this model"
    screen.say(f"{result.model} on {result.device}, against transformers in float32 ({result.reference})")
    screen.table(["", ""], rows)
    screen.say(verdict, style="bold")


def _ids_verdict(same_ids: bool | None) -> str:
    if same_ids is None:
        return "not compared"
    return "the same" if same_ids else "DIFFERENT"

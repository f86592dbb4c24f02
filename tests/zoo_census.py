"""Explain a prompt with a saved model of every architecture in the zoo, and judge it against transformers.

    python tests/zoo_census.py

That writes the manual's table, docs/supported-models.md, and takes about two minutes.
"""

import tempfile
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import transformers
from scipy.special import softmax

import maslov
import tiny
import zoo
from maslov.readout.decomposition import last_decision, source_vectors

PAGE = Path(__file__).parents[1] / "docs/supported-models.md"
PROMPT = 20 + tiny.random_ids(14, below=300)  # longer than the windows and the chunks, with no special token
GENERATED = 3
PAGE_WIDTH = 120


@dataclass(frozen=True)
class Outcome:
    architecture: str
    level: str  # or "refused", or "unbuilt" where transformers cannot make and run a tiny one
    engine: str | None = None
    reason: str | None = None


def outcome_of(architecture, folder):
    """Raises where maslov is wrong, or crashes."""
    try:
        live = zoo.live(architecture)
        tiny.logits(live, PROMPT)
        tiny.save(live, folder)
    except Exception:  # maslov has no part in this
        return Outcome(architecture, "unbuilt")

    try:
        model = maslov.load(folder)
    except maslov.InputError as refusal:
        assert "\n" not in str(refusal)
        cause = str(refusal).rpartition(";")[0]
        return Outcome(architecture, "refused", reason=cause.partition(", since ")[2] or cause)

    check_against_transformers(model, live)
    return Outcome(architecture, model.level, model.engine, model.level_reason)


def check_against_transformers(model, live):
    trace = maslov.explain(model, PROMPT, store="none", generate=GENERATED, progress=False)
    logits = tiny.logits(live, trace.ids).astype(float)  # [positions, vocabulary], after any soft-cap
    assert [decision.token_id for decision in trace] == logits.argmax(1).tolist()
    assert trace.ids[-GENERATED:] == logits[-GENERATED - 1 : -1].argmax(1).tolist()
    assert [decision.prob for decision in trace] == pytest.approx(softmax(logits, 1).max(1), rel=1e-3)

    cap = model.spec.logit_cap
    uncapped = logits if cap is None else cap * np.arctanh(logits / cap)
    sums = [sum(decision.blocks.values()) + decision.bias for decision in trace]
    assert sums == pytest.approx(uncapped.max(1) - uncapped.mean(1), abs=1e-3)

    assert all((decision.pr is None) == (model.level != "circuit") for decision in trace)
    if model.level == "circuit":  # the single heads and neurons make every token's logit
        recording, _ = last_decision(model, np.array(trace.ids))
        (vectors,) = source_vectors(model, recording, "neuron")  # [sources, width]
        rebuilt = model.unembedding.logits(vectors.sum(0, keepdims=True).astype(np.float32))[0]
        assert rebuilt == pytest.approx(uncapped[-1], abs=1e-3)


def census(folder):
    return [outcome_of(architecture, folder / architecture) for architecture in zoo.architectures()]


def paragraph(text):
    return textwrap.fill(text, PAGE_WIDTH, break_on_hyphens=False, break_long_words=False)


def listed(outcomes):
    return ", ".join(f"`{outcome.architecture}`" for outcome in outcomes)


def table_by_reason(heading, outcomes):
    by_reason = defaultdict(list)
    for outcome in outcomes:
        by_reason[outcome.reason].append(outcome)
    rows = [f"| {listed(group)} | {reason} |" for reason, group in by_reason.items()]
    return "\n".join([f"| `model_type` | {heading} |", "|---|---|", *rows])


def page(outcomes):
    at = defaultdict(list)
    for outcome in outcomes:
        at[outcome.level].append(outcome)
    built = len(outcomes) - len(at["unbuilt"])
    results = {
        "circuit": "Splits into heads and neurons",
        "block": "Splits into blocks",
        "layer": "Splits into layers",
        "refused": "Is refused",
    }
    counts = [f"| {words} | {len(at[level])} | {len(at[level]) / built:.0%} |" for level, words in results.items()]
    native = [outcome for outcome in at["circuit"] if outcome.engine == "native"]
    hooked = [outcome for outcome in at["circuit"] if outcome.engine != "native"]
    sections = [
        "# Supported models",
        paragraph(
            "Look for the `model_type` in your model's `config.json`. [Engines](engines.md#levels) explains the levels."
        ),
        paragraph(
            f"`python tests/zoo_census.py` made this page with `transformers` {transformers.__version__}. It saved "
            f"a tiny random model of each of {built} decoder architectures, and ran `explain` on it. Every model that "
            "ran gave the tokens and probabilities of `transformers`, with parts that sum to the logit."
        ),
        "\n".join(["| Result | Architectures | Share |", "|---|---|---|", *counts]),
        paragraph(
            "A real checkpoint may have other settings than the tiny one, and so another level, or be refused, as "
            "one of OPT-350M's shape is. maslov finds and proves the level each time that it loads a model."
        ),
        "## Level `circuit`",
        paragraph(f"The native engine runs {listed(native)}."),
        paragraph(f"The transformers engine runs {listed(hooked)}."),
        "## Level `block`",
        table_by_reason("Why it is no finer", at["block"]),
        "## Level `layer`",
        table_by_reason("Why it is no finer", at["layer"]),
        "## Refused",
        table_by_reason("Why", at["refused"]),
        "## Not tried",
        paragraph(f"The script could not make and run a tiny model of {listed(at['unbuilt'])}."),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        PAGE.write_text(page(census(Path(scratch))), encoding="utf-8")

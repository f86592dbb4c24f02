"""`export`, `eval` and `certify`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults
from maslov.core.errors import InputError


def export(
    out: Annotated[Path, Option(metavar="FILE", help="The program's file. An older export there is replaced.")],
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    candidates: Annotated[
        int, Option(metavar="N", help="How many of the highest logits get their own facts.")
    ] = defaults.EXPORTED_TOKENS,
    level: Annotated[str, Option(metavar="LEVEL", help="A fact for each block, or for each head too.")] = "block",
    gram: Annotated[bool, Option("--gram", help="Add the inner products of those tokens' rows.")] = False,
    temperature: Annotated[float, Option(metavar="T", help="At which the probabilities are exact.")] = 1.0,
    facts: o.FactFiles = None,
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    as_json: o.AsJson = False,
) -> None:
    """Write the last decision as a Datalog program, for `maslov eval` or Soufflé.

    Example: maslov export "The capital of France is" --out decision.dl
    """
    from maslov.views.logic import show_export

    given, limits = o.prompt_from(prompt, file, ids), o.caps_from(caps)
    result = maslov.export(
        maslov.load(model, revision=revision, device=device),
        given,
        out,
        store=store,
        convention=convention,
        candidates=candidates,
        level=level,
        gram=gram,
        temperature=temperature,
        facts=facts,
        chat=chat,
        caps=limits,
    )
    o.present(result, as_json, show_export)


def evaluate(
    program: Annotated[Path, Argument(metavar="PROGRAM", help="A Datalog file.", show_default=False)],
    semiring: Annotated[str, Option(metavar="NAME", help="max, log, min, boolean, count or real.")] = "max",
    temperature: Annotated[
        float | None, Option(metavar="T", help="Of the log semiring. By default the exported one, or 1.")
    ] = None,
    ids: Annotated[str | None, Option(metavar="IDS", help="Run on this context: it replaces the ctx facts.")] = None,
    facts: Annotated[
        Path | None, Option(metavar="DIR", help="Where .input files are. By default beside the program.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write each .output there, as a .csv file.")] = None,
    everything: Annotated[bool, Option("--all", help="List every row of every output.")] = False,
    max_facts: Annotated[int, Option(metavar="N", help="Stop past so many derived facts.")] = defaults.MOST_FACTS,
    max_rounds: Annotated[int, Option(metavar="N", help="Stop a recursion this deep.")] = defaults.MOST_ROUNDS,
    as_json: o.AsJson = False,
) -> None:
    """Run a Datalog program under a semiring. For a decision, max gives the token and log the probabilities.

    Example: maslov eval decision.dl --semiring log
    """
    from maslov.views.logic import show_evaluation

    result = maslov.evaluate(
        program,
        semiring,
        temperature=temperature,
        facts=None if ids is None else {"ctx": list(enumerate(o.ids_from(ids)))},
        facts_folder=facts,
        max_facts=max_facts,
        max_rounds=max_rounds,
    )
    if out is not None:
        result.write(out)
    o.present(result, as_json, partial(show_evaluation, everything=everything))


def certify(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    level: Annotated[str, Option(metavar="LEVEL", help="The sources: block, head or neuron.")] = "block",
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a certificate. An older one is replaced.")] = None,
    check: Annotated[
        Path | None, Option(metavar="FILE", help="Verify a certificate instead. Exits with 1 if it is false.")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="NAME...", help="Bound this coalition of sources.")] = None,
    controls: Annotated[int, Option(metavar="N", help="Random tokens to find a support for, as controls.")] = 3,
    time_limit: Annotated[
        float, Option(metavar="SECONDS", help="After this, support numbers are given as bounds.")
    ] = defaults.CERTIFY_SECONDS,
    seed: o.Seed = 0,
    model: Annotated[
        str | None,
        Option(metavar="MODEL", help=f"By default {defaults.MODEL}, or with --check the certificate's own."),
    ] = None,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.UnusedStore = None,
    as_json: o.AsJson = False,
) -> None:
    """Find how few sources decide the last token and how few flip it, against the whole vocabulary.

    Example: maslov certify "The capital of France is" --level head --out c.json; maslov certify --check c.json
    """
    from maslov.views.certificates import show_certification, show_check

    load = partial(maslov.load, defaults.MODEL if model is None else model, revision=revision, device=device)
    if check is not None:
        if (prompt, file, ids, out) != (None,) * 4 or keep or (revision and not model):
            raise InputError("a certificate names its own prompt and model; give --check alone, or with --model")
        verdict = maslov.check_certificate(check, load() if model else None, time_limit=time_limit, device=device)
        o.present(verdict, as_json, show_check, convention=convention)
        raise Exit(0 if verdict.valid else 1)
    given, kept = o.prompt_from(prompt, file, ids), [name for names in keep or () for name in names.split(",")]
    result = maslov.certify(
        load(),
        given,
        level=level,
        out=out,
        keep=kept or None,
        controls=controls,
        time_limit=time_limit,
        seed=seed,
        chat=chat,
    )
    o.present(result, as_json, partial(show_certification, path=out), convention=convention)

"""`convert` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults


def convert(
    model: Annotated[str, Argument(metavar="MODEL", help="A hub id or a checkpoint folder.", show_default=False)],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle's folder. An older bundle there is replaced.")],
    revision: o.Revision = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a model as a flat, memory-mapped bundle that opens at once and runs offline.

    Example: maslov convert EleutherAI/pythia-70m --out pythia-70m.bundle
    """
    from maslov.views.models import show_conversion

    o.present(maslov.convert(model, out, revision=revision), as_json, show_conversion)


def verify(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    reference: Annotated[
        str | None,
        Option(metavar="MODEL", help="The checkpoint for transformers. By default the one that --model came from."),
    ] = None,
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.UnusedStore = None,
    as_json: o.AsJson = False,
) -> None:
    """Compare every logit with transformers in float32, on a built-in text or yours. Exits with 1 if they differ.

    Example: maslov verify --model EleutherAI/pythia-70m
    """
    from maslov.views.models import show_verification

    given = None if (prompt, file, ids) == (None, None, None) else o.prompt_from(prompt, file, ids)
    result = maslov.verify(maslov.load(model, revision=revision, device=device), given, reference=reference)
    o.present(result, as_json, show_verification, convention=convention)
    if not result.passed:
        raise Exit(1)

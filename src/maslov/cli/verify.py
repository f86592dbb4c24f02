"""`maslov verify`, a shell around `maslov.verify`."""

from typing import Annotated

from typer import Exit, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import CHECK_FAILED, present
from maslov.cli.prompt import PromptOptions
from maslov.core import defaults


@with_loading_options()
def verify(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    encoding: options.Encoding = None,
    reference: Annotated[
        str | None,
        Option(metavar="MODEL", help="The checkpoint that transformers loads. By default the one --model came from."),
    ] = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.UnusedStore = None,
    as_json: options.AsJson = False,
) -> None:
    """Check that maslov runs a model just as transformers does.

    It compares every logit in float32, on your prompt or a built-in text, and also the token ids and the chat
    template. It exits with 1 if any of them differ.

    Example: maslov verify --model EleutherAI/pythia-70m
    """
    from maslov.views.models import show_verification

    given_prompt = PromptOptions(prompt, file, ids, messages, encoding).read_if_given()
    loaded = loading.load(model)
    verification = maslov.verify(loaded, given_prompt, reference=reference)
    present(verification, show_verification, as_json=as_json, convention=convention)
    if not verification.passed:
        raise Exit(CHECK_FAILED)

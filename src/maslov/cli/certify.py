"""`maslov certify`, a shell around `maslov.certify` and `maslov.check_certificate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import CHECK_FAILED, present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import source_names_from
from maslov.core import defaults
from maslov.core.errors import InputError


@with_loading_options()
def certify(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    encoding: options.Encoding = None,
    chat: options.Chat = False,
    level: Annotated[
        str, options.choice("level", options.LEVELS, "What counts as one source: block, head or neuron.")
    ] = "block",
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a certificate. An older one is replaced.")] = None,
    check: Annotated[
        Path | None,
        Option(metavar="FILE", help="Verify this certificate instead. Exits with 1 if it is false."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Also test whether these sources decide the token without the others."),
    ] = None,
    controls: Annotated[int, Option(metavar="N", help="As controls, find a support for N random tokens too.")] = 3,
    time_limit: Annotated[
        float,
        Option(metavar="SECONDS", help="After this time, give the support numbers as bounds."),
    ] = defaults.CERTIFY_SECONDS,
    seed: options.Seed = 0,
    model: Annotated[
        str | None,
        options.model_option(f"By default {defaults.MODEL}, or with --check the certificate's own."),
    ] = None,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.UnusedStore = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Find how few sources decide a token, and how few flip it.

    A source is a block, a head or a neuron. The token is the one after the prompt, and it is tested against the whole
    vocabulary. A support is a set of sources that decides it without the others.

    Example: maslov certify "The capital of France is" --level head --out c.json; maslov certify --check c.json
    """
    from maslov.views.certificates import show_certification, show_check

    prompt_options = PromptOptions(prompt, file, ids, messages, encoding, chat)
    if check is not None:
        asks_for_new_certificate = prompt_options.is_given or out is not None or keep
        if asks_for_new_certificate or ((loading.revision or loading.adapter) and not model):
            raise InputError("a certificate names its own prompt and model; give --check alone, or with --model")
        other_model = loading.load_native(model, "checking a certificate") if model else None
        verdict = maslov.check_certificate(
            check, other_model, time_limit=time_limit, device=loading.device, weights=loading.weights
        )
        present(verdict, show_check, as_json=as_json, convention=convention)
        if not verdict.valid:
            raise Exit(CHECK_FAILED)
        return

    given_prompt = prompt_options.read()
    loaded = loading.load_native(defaults.MODEL if model is None else model, "certify")
    certification = maslov.certify(
        loaded,
        given_prompt,
        level=level,
        out=out,
        keep=source_names_from(keep) or None,
        controls=controls,
        time_limit=time_limit,
        seed=seed,
        chat=chat,
    )
    present(certification, partial(show_certification, path=out), as_json=as_json, html=html, convention=convention)

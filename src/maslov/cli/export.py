"""`maslov export`, a shell around `maslov.export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import caps_from
from maslov.core import defaults


@with_loading_options()
def export(
    out: Annotated[Path, Option(metavar="FILE", help="The program's file. An older export there is replaced.")],
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    candidates: Annotated[
        int,
        Option(metavar="N", help="How many of the likeliest tokens get facts of their own."),
    ] = defaults.EXPORTED_TOKENS,
    level: Annotated[
        str,
        options.choice("level", ("block", "head"), "What gets a fact of its own: each block, or each head too."),
    ] = "block",
    gram: Annotated[bool, Option("--gram", help="Add the inner products of those tokens' unembedding rows.")] = False,
    temperature: Annotated[
        float,
        Option(metavar="T", help="The temperature at which the program's probabilities are exact."),
    ] = 1.0,
    facts: options.FactFiles = None,
    encoding: options.Encoding = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.Convention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the choice of one token as a Datalog program.

    The token is the one after the prompt. Soufflé or maslov eval runs the program.

    Example: maslov export "The capital of France is" --out decision.dl
    """
    from maslov.views.logic import show_export

    given_prompt = PromptOptions(prompt, file, ids, messages, encoding, chat).read()
    given_caps = caps_from(caps)
    loaded = loading.load(model)
    exported = maslov.export(
        loaded,
        given_prompt,
        out,
        store=store,
        convention=convention,
        candidates=candidates,
        level=level,
        gram=gram,
        temperature=temperature,
        facts=facts,
        chat=chat,
        caps=given_caps,
    )
    present(exported, show_export, as_json=as_json)

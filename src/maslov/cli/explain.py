"""`maslov explain`, a shell around `maslov.explain`."""

from functools import partial
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, printing, tell
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import caps_from, store_from
from maslov.core import defaults


@with_loading_options()
def explain(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    generate: Annotated[int, Option(metavar="N", help="Continue the prompt greedily by N tokens.")] = 0,
    token: Annotated[
        str | None,
        Option(
            "--token",
            metavar="TOKEN",
            help="Explain this token, even if the model picks another. A leading space counts.",
        ),
    ] = None,
    against: options.Against = None,
    lens: Annotated[bool, Option("--lens", help="Also show the prediction after each layer (the logit lens).")] = False,
    need: options.Need = False,
    everything: Annotated[
        bool,
        Option("--all", help="Also show every decision, the rivals, the blocks and the top heads and neurons."),
    ] = False,
    encoding: options.Encoding = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    plan: options.Plan = None,
    convention: options.Convention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    rules: options.Rules = "paper",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Say where a token came from, and what carried it.

    It gives the route of the token that the model predicts, the heads and neurons that carried it, and how near it was
    to flipping.

    Example: maslov explain "The capital of France is" --generate 8
    """
    from maslov.explanations.explain import with_details
    from maslov.explanations.routing import with_routes
    from maslov.retrieval.starter import needs_capture
    from maslov.views.terminal import Screen
    from maslov.views.trace import show_after_capture, show_before_capture, show_trace

    typed = PromptOptions(prompt, file, ids, messages, encoding, chat)
    given_prompt = typed.read()
    given_caps = caps_from(caps)
    given_store = store_from(store)
    loaded = loading.load(model, plan)
    explain_prompt = partial(
        maslov.explain,
        loaded,
        given_prompt,
        convention=convention,
        generate=generate,
        token=token,
        against=against,
        lens=lens,
        need=need,
        chat=chat,
        caps=given_caps,
        rules=rules,
    )

    if store is not None or as_json or not needs_capture(loaded):
        trace = explain_prompt(store=given_store, detail=html is not None)  # only the page shows the details
        typed.remark_on_last_space()
        present(trace, partial(show_trace, everything=everything), as_json=as_json, html=html)
        return

    # A capture is slow, so the user first gets all that needs no store.
    trace = explain_prompt(store="none", detail=False)
    typed.remark_on_last_space()
    with printing():
        show_before_capture(Screen(), trace, everything)
    tell("")  # sets the capture's remarks apart
    starter = maslov.starter_store(loaded)
    trace = with_routes(trace, loaded.tokenizer, starter)
    if html is not None:
        trace = with_details(trace, loaded, starter)
    present(trace, partial(show_after_capture, everything=everything), as_json=False, html=html)

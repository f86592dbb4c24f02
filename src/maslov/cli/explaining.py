"""`explain`."""

from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults


def explain(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    generate: Annotated[int, Option(metavar="N", help="Continue the prompt greedily by N tokens.")] = 0,
    against: o.Against = None,
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """Show, for each token of a prompt, its route, what carried it and how near it was to flipping.

    Example: maslov explain "The capital of France is" --generate 8
    """
    from maslov.views.trace import show_trace

    given, limits = o.prompt_from(prompt, file, ids), o.caps_from(caps)
    trace = maslov.explain(
        maslov.load(model, revision=revision, device=device),
        given,
        store=store,
        convention=convention,
        generate=generate,
        against=against,
        chat=chat,
        caps=limits,
        detail=html is not None,
    )
    o.present(trace, as_json, show_trace, html)

"""`maslov patch`, a shell around `maslov.patch`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import corpus_from
from maslov.core import defaults
from maslov.core.errors import InputError

log = logging.getLogger("maslov")


@with_loading_options()
def patch(
    pairs: Annotated[
        str | None,
        Argument(
            metavar="PAIRS|PROMPT",
            help="A JSON Lines or CSV file with clean, corrupt, answer and wrong; - is stdin. Or one prompt, as text.",
        ),
    ] = None,
    level: Annotated[
        str,
        options.choice("--level", options.LEVELS, "What counts as one source: block, head or neuron."),
    ] = "head",
    by_position: Annotated[bool, Option("--by-position", help="Also give the effects at each position.")] = False,
    confirm: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"Rerun the N largest estimates. By default {defaults.CONFIRMED} and every head of the subgraph, "
            "or every block, or for one prompt every head. With 0 nothing is rerun, and no subgraph is sought.",
        ),
    ] = None,
    edges: Annotated[bool, Option("--edges", help="Also patch the edges, and make the subgraph of those.")] = False,
    faithfulness: Annotated[
        float, Option(metavar="SHARE", help="How much of the behaviour the subgraph must keep.")
    ] = defaults.FAITHFULNESS,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    corrupt: Annotated[
        str | None, Option(metavar="PROMPT", help="For one prompt, the corrupt one. Without it, means stand in.")
    ] = None,
    token: Annotated[
        str | None, Option("--token", metavar="TOKEN", help="For one prompt, the answer. By default the model's own.")
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="TOKEN",
            help="For one prompt, the wrong token. By default the answer's best rival.",
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--files", "--reference", metavar="FILES...", help="Take the means over these, not over the prompts."),
    ] = None,
    chat: options.Chat = False,
    seed: options.Seed = 0,
    everything: Annotated[bool, Option("--all", help="List every row, and not only the largest.")] = False,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.UnusedStore = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the heads, neurons and edges that compute a behaviour.

    A pair has a clean prompt that shows the behaviour, and a corrupt one that does not. For every source, the command
    estimates what taking its activations from the corrupt prompt would do to the answer. It confirms the largest by
    real reruns, and finds the subgraph: a small set of heads, or of the edges between them, that keeps the behaviour.

    Example: maslov patch pairs.jsonl --model gpt2 --html circuit.html
    """
    from maslov.patching.given import OnePrompt, names_a_file
    from maslov.text.files.streams import input_file
    from maslov.views.patching import show_patching

    prompt = PromptOptions(pairs, file, ids, messages, encoding, chat)
    if not prompt.is_given:
        raise InputError("give a file of pairs, or one prompt: as text, with --file, with --messages, or with --ids")
    given: str | OnePrompt
    if pairs is not None and names_a_file(pairs) and (file, ids, messages) == (None, None, None):
        input_file(pairs)  # so that a wrong path is refused before the model is loaded
        given = pairs
    else:
        given = OnePrompt(prompt.read())
        if pairs is not None and len(pairs.split()) == 1:
            log.warning("No file is named %.80r, so that is taken as the prompt.", pairs)
    corpus = corpus_from(files, field, encoding, read_as)

    loaded = loading.load_native(model, "--edges") if edges else loading.load(model)
    patching = maslov.patch(
        loaded,
        given,
        level=level,
        by_position=by_position,
        confirm=confirm,
        edges=edges,
        faithfulness=faithfulness,
        corrupt=corrupt,
        token=token,
        against=against,
        files=corpus,
        chat=chat,
        encoding=encoding,
        seed=seed,
    )
    present(patching, partial(show_patching, everything=everything), as_json=as_json, html=html, convention=convention)

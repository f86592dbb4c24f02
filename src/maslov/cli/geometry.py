"""`maslov geometry`, a shell around `maslov.geometry`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import caps_from, corpus_from
from maslov.core import defaults
from maslov.core.errors import InputError


@with_loading_options()
def geometry(
    files: options.OptionalFiles = None,
    prompt: Annotated[
        str | None,
        Option("--prompt", metavar="PROMPT", help="Show the cells around this prompt's last decision."),
    ] = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    sample: options.Sample = defaults.GEOMETRY_SAMPLE,
    per_route: Annotated[
        int,
        Option(metavar="N", help="How many decisions of each route to compare."),
    ] = defaults.PER_ROUTE,
    top: Annotated[int, Option(metavar="N", help="How many tokens a decision's graph has.")] = defaults.GRAPH_TOKENS,
    tau: Annotated[
        float,
        Option(metavar="COSINE", help="Join two tokens in that graph if their cosine is past this."),
    ] = defaults.TAU,
    polytope: Annotated[bool, Option(help="Find the tokens that can never win.")] = True,
    time_limit: Annotated[
        float,
        Option(metavar="SECONDS", help="After this time, tokens with no easy witness are left undecided."),
    ] = defaults.POLYTOPE_SECONDS,
    chunk: options.SampledChunk = None,
    seed: options.SampleSeed = 0,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.Convention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure the geometry of the model's decision surface.

    That surface divides the model's final vectors by the token that each would choose. The command gives its spectrum,
    cells, treewidth and ranks, and low-rank fits of the unembedding.

    Example: maslov geometry book.txt --prompt "The capital of France is"
    """
    from maslov.views.geometry import show_geometry

    if files and _looks_like_a_prompt(files[0]):
        raise InputError(f"{files[0]} does not exist; check the path, or give a prompt with --prompt")
    given_prompt = PromptOptions(prompt, file, ids, messages, encoding, chat).read_if_given()
    corpus = corpus_from(files, field, encoding, read_as)
    given_caps = caps_from(caps)
    loaded = loading.load_native(model, "geometry")
    result = maslov.geometry(
        loaded,
        corpus,
        prompt=given_prompt,
        store=store,
        convention=convention,
        caps=given_caps,
        sample=sample,
        per_route=per_route,
        top=top,
        tau=tau,
        polytope=polytope,
        time_limit=time_limit,
        chunk=chunk,
        seed=seed,
        chat=chat,
    )
    present(result, show_geometry, as_json=as_json, html=html)


def _looks_like_a_prompt(path: Path) -> bool:
    """Most commands take a prompt where this one takes files, so it is an easy slip."""
    return " " in str(path) and not path.exists()

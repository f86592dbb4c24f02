"""`attention`, `paths` and `geometry`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults
from maslov.core.errors import InputError

Sample = Annotated[int, Option(metavar="N", help="Spread about N decisions over the files.")]


def attention(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    corpus: Annotated[list[Path] | None, Option(metavar="FILES...", help="Measure on these, not on a prompt.")] = None,
    beta: Annotated[str, Option(metavar="BETAS", help="What multiplies the scores; inf is hard.")] = "1,2,4,8,inf",
    layers: Annotated[bool, Option(help="Also sharpen one layer at a time.")] = True,
    hard_set: Annotated[bool, Option(help="With --corpus, find heads that can go hard together.")] = True,
    agreement: Annotated[
        float, Option(metavar="SHARE", help="Of its tokens, what the model must keep with that set.")
    ] = defaults.KEPT_AGREEMENT,
    random_sets: Annotated[int, Option(metavar="N", help="Random sets to compare it with.")] = defaults.RANDOM_SETS,
    everything: Annotated[bool, Option("--all", help="List every head, in order.")] = False,
    sample: Sample = defaults.ATTENTION_SAMPLE,
    chunk: o.SampledChunk = None,
    seed: o.Seed = 0,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """How far each head is from hard attention, and what the model does as attention is sharpened.

    Example: maslov attention --corpus book.txt --beta 1,2,4,inf
    """
    from maslov.theory.tropical.attention import checked_betas
    from maslov.views.attention import show_attention

    betas = checked_betas(beta.replace(",", " ").split())
    if bool(corpus) == ((prompt, file, ids) != (None, None, None)):
        raise InputError("give either a prompt or --corpus")
    given = None if corpus else o.prompt_from(prompt, file, ids)
    result = maslov.attention(
        maslov.load(model, revision=revision, device=device),
        given,
        corpus=corpus or None,
        betas=betas,
        layers=layers,
        hard_set=hard_set,
        agreement=agreement,
        random_sets=random_sets,
        store=store,
        caps=o.caps_from(caps),
        sample=sample,
        chunk=chunk,
        seed=seed,
        field=field,
        chat=chat,
    )
    o.present(result, as_json, partial(show_attention, everything=everything), html, convention=convention)


def paths(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    top: Annotated[int, Option(metavar="N", help="Paths from each search.")] = defaults.PATHS,
    beam: Annotated[int, Option(metavar="N", help="The beam's width.")] = defaults.BEAM,
    token: o.Token = None,
    against: o.Against = None,
    validate: Annotated[bool, Option("--validate", help="Cut the best paths' links in the live model.")] = False,
    random_paths: Annotated[int, Option(metavar="N", help="Random paths to rank them among.")] = defaults.RANDOM_PATHS,
    seed: o.Seed = 0,
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.UnusedStore = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """The best paths from the input tokens to the last decision, each with its exact part of the margin.

    Example: maslov paths "When Mary and John went to the shop, John gave a drink to" --model gpt2 --against " John"
    """
    from maslov.views.paths import show_paths

    given = o.prompt_from(prompt, file, ids)
    result = maslov.paths(
        maslov.load(model, revision=revision, device=device),
        given,
        top=top,
        beam=beam,
        token=token,
        against=against,
        validate=validate,
        random_paths=random_paths,
        seed=seed,
        chat=chat,
    )
    o.present(result, as_json, show_paths, html, convention=convention)


def geometry(
    files: Annotated[list[Path] | None, Argument(metavar="[FILES...]", help=o.FILES_HELP, show_default=False)] = None,
    prompt: Annotated[str | None, Option(metavar="TEXT", help="Show the cells around its last decision.")] = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    sample: Sample = defaults.GEOMETRY_SAMPLE,
    per_route: Annotated[int, Option(metavar="N", help="Decisions of each route to compare.")] = defaults.PER_ROUTE,
    top: Annotated[int, Option(metavar="N", help="Tokens in a decision's graph.")] = defaults.GRAPH_TOKENS,
    tau: Annotated[float, Option(metavar="COSINE", help="Past this, two tokens are joined.")] = defaults.TAU,
    polytope: Annotated[bool, Option(help="Find the tokens that can never win.")] = True,
    time_limit: Annotated[
        float, Option(metavar="SECONDS", help="After this, tokens with no easy witness are left undecided.")
    ] = defaults.POLYTOPE_SECONDS,
    chunk: o.SampledChunk = None,
    seed: o.Seed = 0,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """The decision surface: its spectrum, cells, treewidth and ranks, and low-rank fits of the unembedding.

    Example: maslov geometry book.txt --prompt "The capital of France is"
    """
    from maslov.views.geometry import show_geometry

    if files and " " in str(files[0]) and not files[0].exists():
        raise InputError(f"{files[0]} does not exist; check the path, or give a prompt with --prompt")
    given = None if (prompt, file, ids) == (None, None, None) else o.prompt_from(prompt, file, ids)
    result = maslov.geometry(
        maslov.load(model, revision=revision, device=device),
        files or None,
        prompt=given,
        store=store,
        convention=convention,
        caps=o.caps_from(caps),
        sample=sample,
        per_route=per_route,
        top=top,
        tau=tau,
        polytope=polytope,
        time_limit=time_limit,
        chunk=chunk,
        seed=seed,
        field=field,
        chat=chat,
    )
    o.present(result, as_json, show_geometry, html)

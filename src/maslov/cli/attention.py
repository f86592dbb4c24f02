"""`maslov attention`, a shell around `maslov.attention`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import caps_from, corpus_from, items_from
from maslov.core import defaults
from maslov.core.errors import InputError

BETAS = ",".join(f"{beta:g}" for beta in defaults.BETAS)


@with_loading_options()
def attention(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    files: Annotated[
        list[Path] | None,
        Option("--files", "--corpus", metavar="FILES...", help="Measure on these files, not on a prompt."),
    ] = None,
    betas: Annotated[
        str,
        Option("--beta", metavar="BETAS", help="Multiply the scores by each of these in turn; inf is hard attention."),
    ] = BETAS,
    layers: Annotated[bool, Option(help="Also sharpen one layer at a time.")] = True,
    hard_set: Annotated[bool, Option(help="With --files, find a set of heads that can go hard together.")] = True,
    agreement: Annotated[
        float,
        Option(metavar="SHARE", help="The share of its tokens that the model must keep when that set is hard."),
    ] = defaults.KEPT_AGREEMENT,
    random_sets: Annotated[
        int,
        Option(metavar="N", help="How many random sets to compare that set with."),
    ] = defaults.RANDOM_SETS,
    everything: Annotated[bool, Option("--all", help="List every head, in order.")] = False,
    sample: options.Sample = defaults.ATTENTION_SAMPLE,
    chunk: options.SampledChunk = None,
    seed: options.SampleSeed = 0,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how far each head is from hard attention.

    Hard attention reads only the position with the best score. The command also shows what the model predicts as its
    attention is sharpened towards that.

    Example: maslov attention --files book.txt --beta 1,2,4,inf
    """
    from maslov.theory.tropical.beta_sweep import checked_betas
    from maslov.views.attention import show_attention

    prompt_options = PromptOptions(prompt, file, ids, messages, encoding, chat)
    given_betas = checked_betas(items_from(betas))
    if bool(files) == prompt_options.is_given:
        raise InputError("give either a prompt or --files")
    given_prompt = prompt_options.read_if_given()
    corpus = corpus_from(files, field, encoding, read_as)
    given_caps = caps_from(caps)
    loaded = loading.load_native(model, "attention")
    study = maslov.attention(
        loaded,
        given_prompt,
        files=corpus,
        betas=given_betas,
        layers=layers,
        hard_set=hard_set,
        agreement=agreement,
        random_sets=random_sets,
        store=store,
        caps=given_caps,
        sample=sample,
        chunk=chunk,
        seed=seed,
        chat=chat,
    )
    view = partial(show_attention, everything=everything)
    present(study, view, as_json=as_json, html=html, convention=convention)

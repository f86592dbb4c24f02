"""`maslov ablate`, a shell around `maslov.ablate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.cli.values import corpus_from, source_names_from
from maslov.core import defaults


@with_loading_options()
def ablate(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    sources: Annotated[
        list[str] | None,
        Option(
            "--source",
            metavar="NAME...",
            help="What to ablate (take out), in turn: a head such as L9.H9, a neuron such as L3.N117, an expert such "
            "as L3.E5, or a block such as L3.mlp or embed. A+B is both at once.",
        ),
    ] = None,
    each: Annotated[
        str | None,
        options.choice("--each", ("head", "block", "expert"), "Ablate every one in turn: head, block or expert."),
    ] = None,
    scope: Annotated[
        str,
        options.choice("scope", options.SCOPES, "Ablate at every position (all), or at the deciding one (position)."),
    ] = "all",
    mode: Annotated[
        str,
        options.choice("mode", ("zero", "mean"), "What takes the source's place: zero, or its mean."),
    ] = "zero",
    files: Annotated[
        list[Path] | None,
        Option(
            "--files",
            "--reference",
            metavar="FILES...",
            help="With --mode mean, take the mean over these files, not over the prompt.",
        ),
    ] = None,
    patch: Annotated[
        str | None,
        Option(metavar="PROMPT", help="Put in the activations that the source has on this other prompt."),
    ] = None,
    token: options.Token = None,
    against: options.Against = None,
    everything: Annotated[bool, Option("--all", help="With --each, list every source, in order.")] = False,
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
    """Run the model again without some heads, neurons or blocks.

    It follows the model's choice of the token after the prompt. Beside each rerun stands the static prediction:
    what would happen if that part's output were subtracted and nothing else changed.

    Example: maslov ablate "The capital of France is" --each head
    """
    from maslov.views.ablation import show_ablation

    given_prompt = PromptOptions(prompt, file, ids, messages, encoding, chat).read()
    corpus = corpus_from(files, field, encoding, read_as)
    loaded = loading.load(model)
    ablation = maslov.ablate(
        loaded,
        given_prompt,
        source_names_from(sources),
        each=each,
        scope=scope,
        mode=mode,
        files=corpus,
        patch=patch,
        token=token,
        against=against,
        chat=chat,
    )
    # Only a sweep is long enough to be cut short. Sources that the user named are all shown.
    view = partial(show_ablation, everything=everything or not each)
    present(ablation, view, as_json=as_json, html=html, convention=convention)

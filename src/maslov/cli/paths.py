"""`maslov paths`, a shell around `maslov.paths`."""

from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.prompt import PromptOptions
from maslov.core import defaults


@with_loading_options()
def paths(
    prompt: options.Prompt = None,
    file: options.PromptFile = None,
    messages: options.Messages = None,
    ids: options.PromptIds = None,
    chat: options.Chat = False,
    top: Annotated[int, Option(metavar="N", help="How many paths each search gives.")] = defaults.PATHS,
    beam: Annotated[int, Option(metavar="N", help="The width of the beam search.")] = defaults.BEAM,
    token: options.Token = None,
    against: options.Against = None,
    validate: Annotated[bool, Option("--validate", help="Rerun the model with each best path's links cut.")] = False,
    random_paths: Annotated[
        int,
        Option(metavar="N", help="With --validate, how many random paths to rank each among."),
    ] = defaults.RANDOM_PATHS,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.UnusedStore = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the best paths from the input tokens to a prediction.

    The prediction is the token after the prompt. Each path comes with its exact part of the
    margin, which is that token's lead over the runner-up.

    Example: maslov paths "When Mary and John went to the shop, John gave a drink to" --model gpt2 --against " John"
    """
    from maslov.views.paths import show_paths

    given_prompt = PromptOptions(prompt, file, ids, messages, encoding, chat).read()
    loaded = loading.load_native(model, "paths")
    found = maslov.paths(
        loaded,
        given_prompt,
        top=top,
        beam=beam,
        token=token,
        against=against,
        validate=validate,
        random_paths=random_paths,
        seed=seed,
        chat=chat,
    )
    present(found, show_paths, as_json=as_json, html=html, convention=convention)

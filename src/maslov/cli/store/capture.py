"""`maslov store capture`, a shell around `maslov.Store.capture`."""

from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.store.options import Closed, NewStore, NoGrammar
from maslov.cli.values import corpus_from
from maslov.core import defaults


@with_loading_options()
def capture(
    out: NewStore,
    files: options.OptionalFiles = None,
    tokens: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"How many tokens to count. By default all of FILES, or {defaults.STARTER_TOKENS} sampled.",
        ),
    ] = None,
    seed: options.Seed = 0,
    no_grammar: NoGrammar = False,
    closed: Closed = None,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.UnusedStore = None,
    as_json: options.AsJson = False,
) -> None:
    """Count the model's own greedy choices after each context.

    The contexts come from FILES, or from text that the model samples itself.

    Example: maslov store capture --model openai-community/gpt2 --tokens 50000 --out gpt2-store
    """
    from maslov.views.stores import show_info

    corpus = corpus_from(files, field, encoding, read_as)
    loaded = loading.load(model)
    captured = maslov.Store.capture(
        loaded,
        corpus,
        out=out,
        tokens=tokens,
        seed=seed,
        grammar=not no_grammar,
        closed=closed,
    )
    present(captured.info(), show_info, as_json=as_json, convention=convention)

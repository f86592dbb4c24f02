"""`maslov store build`, a shell around `maslov.Store.build`."""

from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present
from maslov.cli.store.options import Closed, NewStore, NoGrammar
from maslov.core import defaults


@with_loading_options("device", "engine", "weights")
def build(
    files: options.Files,
    out: NewStore,
    no_grammar: NoGrammar = False,
    closed: Closed = None,
    tokens: Annotated[int | None, Option(metavar="N", help="Use only the first N tokens.")] = None,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    as_json: options.AsJson = False,
) -> None:
    """Count what follows each context in a corpus.

    Only the model's tokenizer is needed.

    Example: maslov store build novels/ --model EleutherAI/pythia-160m --out novels-store
    """
    from maslov.views.stores import show_info

    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    tokenizer = maslov.load_tokenizer(model, revision=loading.revision, adapter=loading.adapter)
    store = maslov.Store.build(
        tokenizer,
        corpus,
        out=out,
        grammar=not no_grammar,
        closed=closed,
        tokens=tokens,
    )
    present(store.info(), show_info, as_json=as_json)

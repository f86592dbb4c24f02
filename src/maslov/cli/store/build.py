"""`maslov store build`, a shell around `maslov.Store.build`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable
from maslov.cli.store.options import Closed, NewStore, NoGrammar
from maslov.cli.values import corpus_from
from maslov.core import defaults


@with_loading_options("device", "engine", "weights")
def build(
    out: NewStore,
    files: options.OptionalFiles = None,
    index: Annotated[
        Path | None,
        Option(metavar="DIR", help="In place of FILES, an infini-gram index. The store borrows it, and makes no copy."),
    ] = None,
    trust_index: Annotated[
        bool,
        Option("--trust-index", help="Take that index even if it seems to be made with another tokenizer."),
    ] = False,
    no_grammar: NoGrammar = False,
    closed: Closed = None,
    tokens: Annotated[
        int | None, Option("--tokens", "--limit", metavar="N", help="Read only the first N tokens.")
    ] = None,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    as_json: options.AsJson = False,
) -> None:
    """Count what follows each context in a corpus, and index it.

    Only the model's tokenizer is needed. If a build is killed, the same command goes on with it.

    Example: maslov store build novels/ --model EleutherAI/pythia-160m --out novels-store
    """
    from maslov.views.stores import show_info

    corpus = corpus_from(files, field, encoding, read_as)
    tokenizer = maslov.load_tokenizer(model, revision=loading.revision, adapter=loading.adapter)
    with resumable():
        store = maslov.Store.build(
            tokenizer,
            corpus,
            out=out,
            grammar=not no_grammar,
            closed=closed,
            tokens=tokens,
            index=index,
            trust_index=trust_index,
            workers=workers,
            scheduler=scheduler,
        )
    present(store.info(), show_info, as_json=as_json)

"""`maslov recite`, a shell around `maslov.recite`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import headings, options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable
from maslov.cli.values import store_from
from maslov.core import defaults


@with_loading_options()
def recite(
    files: options.Files,
    store: Annotated[
        str | None,
        Option("--store", metavar="STORE", help="A corpus store in which to look for the text, to name its sources."),
    ] = None,
    min_length: Annotated[
        int,
        Option("--min", "--min-length", metavar="N", help="The fewest tokens that make a recitation."),
    ] = defaults.MIN_RECITATION,
    min_span: Annotated[
        int,
        Option(metavar="N", help="The fewest tokens that make a span of the store's corpus."),
    ] = defaults.MIN_SPAN,
    min_k: Annotated[
        float,
        Option(metavar="PERCENT", help="The share of a document's tokens that Min-K% takes, the least likely first."),
    ] = defaults.MIN_K,
    chunk: Annotated[
        int | None,
        options.count_option(f"{options.CHUNK_HELP} By default the model's context, up to {defaults.RECITE_CHUNK}."),
    ] = None,
    limit: Annotated[int | None, options.count_option("Read only the first N tokens.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the rows in this folder. If it holds part of this audit, go on from there."),
    ] = None,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    shard_size: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"About how many tokens go in each file. By default {defaults.RECITE_SHARD}.",
            rich_help_panel=headings.OUTPUT,
        ),
    ] = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the passages that a model knows by heart, and their sources.

    It lists each run of the text that the model would write out by itself, and gives each document's share memorised,
    its loss, and its Min-K%, which is a score from its least likely tokens.

    Example: maslov recite LICENSE --model EleutherAI/pythia-160m --store licences --html audit.html
    """
    from maslov.views.audits import show_audit

    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    given_store = store_from(store)
    cluster = maslov.Cluster(workers=workers, scheduler=scheduler, worker_device=loading.device, shard_size=shard_size)

    with resumable(is_kept=out is not None):
        audit = maslov.recite(
            loading.beside(cluster).load(model),
            corpus,
            store=given_store,
            min_length=min_length,
            min_span=min_span,
            min_k=min_k,
            chunk=chunk,
            limit=limit,
            out=out,
            cluster=cluster,
        )
    present(audit, show_audit, as_json=as_json, html=html)

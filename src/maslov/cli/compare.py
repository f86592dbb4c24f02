"""`maslov compare`, a shell around `maslov.compare`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable
from maslov.cli.values import caps_from


@with_loading_options()
def compare(
    a: Annotated[
        str, Argument(metavar="A", help="The original model, named as --model names one.", show_default=False)
    ],
    b: Annotated[str, Argument(metavar="B", help="The changed model, with the same tokenizer.", show_default=False)],
    files: options.Files,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the rows in this folder. If it holds part of them, go on from there."),
    ] = None,
    # Which decisions to take
    chunk: options.Chunk = None,
    window: options.Window = None,
    stride: options.Stride = 1,
    limit: options.Limit = None,
    sample: options.OptionalSample = None,
    passages: options.Passages = None,
    seed: options.Seed = 0,
    replies: options.Replies = False,
    # How to read the files
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    # How to run
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    shard_size: options.ShardSize = None,
    revision_a: Annotated[str | None, Option(metavar="REV", help="A's branch, tag or commit on the hub.")] = None,
    loading: Loading = DEFAULT_LOADING,
    plan: options.Plan = None,
    convention: Annotated[str | None, Option(hidden=True)] = None,  # taken only to warn that it has no effect
    store: options.Store = None,
    caps: options.Caps = None,
    rules: options.Rules = "paper",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what a change to a model broke, token by token.

    It runs A and B on the same decisions, and gives their KL divergence, their agreement and the change in loss.
    --revision, --adapter and --plan apply to B alone. Routes and margins are A's.

    Example: maslov compare gpt2 gpt2.gguf book.txt --sample 8192
    """
    from maslov.views.comparisons import show_comparison

    sampling = maslov.Sampling(
        chunk=chunk,
        window=window,
        stride=stride,
        limit=limit,
        sample=sample,
        seed=seed,
        replies=replies,
        passages=passages,
    )
    cluster = maslov.Cluster(workers=workers, scheduler=scheduler, worker_device=loading.device, shard_size=shard_size)
    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    given_caps = caps_from(caps)
    if cluster.is_distributed:  # only the workers need the device
        loading = loading.on("cpu")

    with nullcontext() if out is None else resumable():
        result = maslov.compare(
            replace(loading, revision=revision_a, adapter=None).load(a),
            loading.load(b, plan),
            corpus,
            out=out,
            store=store,
            caps=given_caps,
            rules=rules,
            sampling=sampling,
            cluster=cluster,
        )
    present(result, show_comparison, as_json=as_json, html=html)

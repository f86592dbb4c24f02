"""`maslov compare`, a shell around `maslov.compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import maslov
from maslov.cli import headings, options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.option_groups import with_sampling_options
from maslov.cli.output import present, resumable
from maslov.cli.values import caps_from, store_from

if TYPE_CHECKING:
    from maslov.surveys.arguments import Sampling


@with_loading_options()
@with_sampling_options
def compare(
    a: Annotated[str, Argument(metavar="A", help=f"The original model. {options.MODEL_HELP}")],
    b: Annotated[str, Argument(metavar="B", help="The changed model, with the same tokenizer.")],
    files: options.Files,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the rows in this folder. If it holds part of them, go on from there."),
    ] = None,
    *,
    sampling: "Sampling",
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    shard_size: options.ShardSize = None,
    revision_a: Annotated[
        str | None, Option(metavar="REV", help="A's branch, tag or commit on the hub.", rich_help_panel=headings.MODEL)
    ] = None,
    loading: Loading = DEFAULT_LOADING,
    plan: options.Plan = None,
    convention: options.UnusedConvention = "centred",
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

    cluster = maslov.Cluster(workers=workers, scheduler=scheduler, worker_device=loading.device, shard_size=shard_size)
    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    given_caps = caps_from(caps)
    given_store = store_from(store)
    loading = loading.beside(cluster)

    with resumable(is_kept=out is not None):
        changed = loading.load(b, plan)  # first, since its plan or its format may rule out the engine
        original = replace(loading, revision=revision_a, adapter=None).load(a)
        result = maslov.compare(
            original,
            changed,
            corpus,
            out=out,
            store=given_store,
            caps=given_caps,
            rules=rules,
            sampling=sampling,
            cluster=cluster,
        )
    present(result, show_comparison, as_json=as_json, html=html)

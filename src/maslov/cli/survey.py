"""`maslov survey`, a shell around `maslov.survey`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable
from maslov.cli.values import caps_from
from maslov.core import defaults


@with_loading_options()
def survey(
    files: options.Files,
    out: Annotated[
        Path,
        Option(metavar="DIR", help="The survey's folder. If it holds part of this survey, go on from there."),
    ],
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
    # What else to measure
    need: options.Need = False,
    watch: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Record the activation and attribution of these heads and neurons, as L3.H2."),
    ] = None,
    ablate: Annotated[
        bool,
        Option("--ablate", help="Rerun each decision without its top 1, 2, 3 and 5 heads and neurons."),
    ] = False,
    repair: Annotated[bool, Option("--repair", help="Also find the later blocks that undo a rescue.")] = False,
    head_sweep: Annotated[bool, Option("--head-sweep", help="Also find the later heads that undo a rescue.")] = False,
    quant: Annotated[
        int | None,
        Option(metavar="BITS", help="Round each block's write in turn to this many bits, 2 to 8."),
    ] = None,
    scope: Annotated[
        str | None,
        Option(
            metavar="SCOPE",
            help="Ablate at every position (all, the default with --window), or at the deciding one (position).",
        ),
    ] = None,
    certify: Annotated[
        str | None,
        Option(metavar="LEVEL", help="Find support and flip numbers at this level: block, head or neuron."),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help=f"How long --certify may take on each decision. By default {defaults.SURVEY_CERTIFY_SECONDS:g}.",
        ),
    ] = None,
    # How to run
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    shard_size: options.ShardSize = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    plan: options.Plan = None,
    convention: options.Convention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    rules: options.Rules = "paper",
    as_json: options.AsJson = False,
) -> None:
    """Measure every decision over a corpus.

    It writes a row for each decision, and prints the shares that were retrieved, selected and composed.

    Example: maslov survey book.txt --model EleutherAI/pythia-160m --store novels --out run
    """
    from maslov.views.surveys import show_survey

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
    probes = maslov.Probes(
        ablate=ablate,
        repair=repair,
        head_sweep=head_sweep,
        quant=quant,
        scope=scope,
        certify=certify,
        time_limit=time_limit,
        need=need,
        watch=watch or (),
    )
    cluster = maslov.Cluster(workers=workers, scheduler=scheduler, worker_device=loading.device, shard_size=shard_size)

    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    if cluster.is_distributed:  # only the workers need the device
        loading = loading.on("cpu")
    with resumable():
        loaded = loading.load(model, plan)
        result = maslov.survey(
            loaded,
            corpus,
            out=out,
            store=store,
            convention=convention,
            caps=caps_from(caps),
            rules=rules,
            sampling=sampling,
            probes=probes,
            cluster=cluster,
        )
    present(result, show_survey, as_json=as_json)

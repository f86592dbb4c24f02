"""`maslov survey`, a shell around `maslov.survey`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.option_groups import with_sampling_options
from maslov.cli.output import present, resumable
from maslov.cli.values import caps_from, source_names_from, store_from
from maslov.core import defaults

if TYPE_CHECKING:
    from maslov.surveys.arguments import Sampling


@with_loading_options()
@with_sampling_options
def survey(
    files: options.Files,
    out: Annotated[
        Path,
        Option(metavar="DIR", help="The survey's folder. If it holds part of this survey, go on from there."),
    ],
    *,
    sampling: "Sampling",
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    need: options.Need = False,
    watch: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...", help="Record the activation and attribution of these heads and neurons, such as L3.H2."
        ),
    ] = None,
    ablate: Annotated[
        bool,
        Option("--ablate", help="Rerun each decision without its top 1, 2, 3 and 5 heads and neurons."),
    ] = False,
    repair: Annotated[
        bool, Option("--repair", help="Do --ablate, and find the later blocks that made up for the loss.")
    ] = False,
    head_sweep: Annotated[
        bool, Option("--head-sweep", help="Do --ablate, and find the later heads that made up for the loss.")
    ] = False,
    quant: Annotated[
        int | None,
        Option(metavar="BITS", help="Round each block's write in turn to this many bits, 2 to 8."),
    ] = None,
    scope: Annotated[
        str | None,
        options.choice(
            "scope",
            options.SCOPES,
            "Ablate at every position (all), or at the deciding one (position). By default all with --window, and "
            "otherwise position.",
        ),
    ] = None,
    certify: Annotated[
        str | None,
        options.choice(
            "level",
            options.LEVELS,
            "Find how few sources decide each token, and how few flip it. A source is a block, head or neuron.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help=f"How long --certify may take on each decision. By default {defaults.SURVEY_CERTIFY_SECONDS:g}.",
        ),
    ] = None,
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
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure every token that a model predicts over a corpus.

    It writes a row for each decision, which is the prediction of one token. It prints the shares that were retrieved,
    selected and composed, and maslov report makes more tables from the rows.

    Example: maslov survey book.txt --model EleutherAI/pythia-160m --store novels --out run
    """
    from maslov.views.surveys import show_survey

    probes = maslov.Probes(
        ablate=ablate,
        repair=repair,
        head_sweep=head_sweep,
        quant=quant,
        scope=scope,
        certify=certify,
        time_limit=time_limit,
        need=need,
        watch=source_names_from(watch),
    )
    cluster = maslov.Cluster(workers=workers, scheduler=scheduler, worker_device=loading.device, shard_size=shard_size)

    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    given_caps = caps_from(caps)
    given_store = store_from(store)
    with resumable():
        loaded = loading.beside(cluster).load(model, plan)
        result = maslov.survey(
            loaded,
            corpus,
            out=out,
            store=given_store,
            convention=convention,
            caps=given_caps,
            rules=rules,
            sampling=sampling,
            probes=probes,
            cluster=cluster,
        )
    present(result, show_survey, as_json=as_json, html=html)

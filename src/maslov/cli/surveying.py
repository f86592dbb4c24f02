"""`survey` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults


def survey(
    files: o.InputFiles,
    out: Annotated[
        Path, Option(metavar="DIR", help="The survey's folder. If it holds part of this survey, go on from there.")
    ],
    chunk: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"Cut documents into chunks of N tokens, and take every position. By default {defaults.CHUNK}.",
        ),
    ] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="Give each decision its own window of N tokens, as the paper does.")
    ] = None,
    stride: Annotated[int, Option(metavar="N", help="Tokens between windows.")] = 1,
    limit: Annotated[int | None, Option(metavar="N", help="Take exactly the first N decisions.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Spread about N decisions over the corpus.")] = None,
    seed: o.Seed = 0,
    field: o.Field = "text",
    ablate: Annotated[bool, Option("--ablate", help="Ablate each decision's top 1, 2, 3 and 5 circuits.")] = False,
    repair: Annotated[bool, Option("--repair", help="Also find the later blocks that undo a rescue.")] = False,
    head_sweep: Annotated[bool, Option("--head-sweep", help="Also find the later heads that undo a rescue.")] = False,
    quant: Annotated[
        int | None, Option(metavar="BITS", help="Round each block's write in turn to this width, 2 to 8.")
    ] = None,
    scope: Annotated[
        str | None,
        Option(metavar="SCOPE", help="Ablate at all positions (with --window, the default), or at the one position."),
    ] = None,
    certify: Annotated[
        str | None, Option(metavar="LEVEL", help="Find support and flip numbers, among each block, head or neuron.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help=f"Of --certify, for each decision. By default {defaults.SURVEY_CERTIFY_SECONDS:g}."
        ),
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    shard_size: Annotated[
        int | None, Option(metavar="N", help="Decisions in each file. By default a few seconds' worth.")
    ] = None,
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure every decision over a corpus, and print the split into routes.

    Example: maslov survey book.txt --model EleutherAI/pythia-160m --store novels --out run
    """
    from maslov.views.surveys import show_survey

    distributed = workers is not None or scheduler is not None  # then only the workers need the device
    with o.resumable():
        result = maslov.survey(
            maslov.load(model, revision=revision, device="cpu" if distributed else device),
            files,
            out=out,
            store=store,
            convention=convention,
            chunk=chunk,
            window=window,
            stride=stride,
            limit=limit,
            sample=sample,
            seed=seed,
            field=field,
            caps=o.caps_from(caps),
            ablate=ablate,
            repair=repair,
            head_sweep=head_sweep,
            quant=quant,
            scope=scope,
            certify=certify,
            time_limit=time_limit,
            workers=workers,
            scheduler=scheduler,
            worker_device=device,
            shard_size=shard_size,
        )
    o.present(result, as_json, show_survey)


def report(
    surveys: Annotated[list[Path], Argument(metavar="DIR...", help="Survey folders.", show_default=False)],
    store: Annotated[
        list[str] | None,
        Option(metavar="STORE", help="Route the same decisions against this store. Repeat it for a curve by size."),
    ] = None,
    figures: Annotated[Path | None, Option(metavar="DIR", help="Write each figure there, as SVG and PDF.")] = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """Make the paper's tables from one survey, or several side by side. It needs no model.

    Example: maslov report run-70m run-160m
    """
    from maslov.views.surveys import show_report

    result = maslov.report(surveys, store=store)
    if figures is not None:
        o.tell(f"Wrote {len(result.save_figures(figures))} files in {figures}")
    o.present(result, as_json, show_report, html)

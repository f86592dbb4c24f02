"""`maslov reproduce`, a shell around `maslov.reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable
from maslov.cli.values import corpus_from
from maslov.core import defaults
from maslov.core.errors import InputError


@with_loading_options()
def reproduce(
    train: Annotated[
        list[Path] | None,
        Option(metavar="FILES...", help="The text that the store is counted from."),
    ] = None,
    holdout: Annotated[
        list[Path] | None,
        Option(metavar="FILES...", help="Other text, on which the claims are measured."),
    ] = None,
    code: Annotated[
        list[Path] | None,
        Option(metavar="FILES...", help="Source code, for the claim that compares it with prose."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run's folder. If it holds part of this run, go on from there."),
    ] = None,
    models: Annotated[
        list[str] | None,
        options.model_option(f"Repeat it for the claims about scale. By default {defaults.MODEL}."),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Measure everything on fewer decisions.")] = False,
    store: Annotated[str | None, Option("--store", metavar="STORE", help="A store, in place of --train.")] = None,
    seed: options.Seed = 0,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    loading: Loading = DEFAULT_LOADING,
    convention: options.Convention = "paper",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Test every claim of the two papers, and give a verdict.

    Example: maslov reproduce --train novels/ --holdout book.txt --out claims --model EleutherAI/pythia-70m --quick
    """
    from maslov.theory.claims.reproduce import what_to_bring
    from maslov.views.reproduction import show_reproduction

    # Typer is not told that --out is required, so that a bare `maslov reproduce` can say which texts to bring.
    if out is None:
        if holdout and (train or store):
            raise InputError("the run needs a folder; give --out DIR")
        raise InputError(what_to_bring())
    with loading.native_for("reproduce") as native, resumable():
        reproduction = maslov.reproduce(
            models or defaults.MODEL,
            train=corpus_from(train, field, encoding, read_as),
            holdout=corpus_from(holdout, field, encoding, read_as),
            out=out,
            code=corpus_from(code, field, encoding, read_as),
            store=store,
            quick=quick,
            convention=convention,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            **native.keywords(),
        )
    present(reproduction, show_reproduction, as_json=as_json, html=html)

"""`reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults
from maslov.core.errors import InputError


def reproduce(
    train: Annotated[
        list[Path] | None, Option(metavar="FILES...", help="The text that the store is counted from.")
    ] = None,
    holdout: Annotated[
        list[Path] | None, Option(metavar="FILES...", help="Other text, on which the claims are measured.")
    ] = None,
    code: Annotated[
        list[Path] | None, Option(metavar="FILES...", help="Source code, for the claim that compares it with prose.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run's folder. If it holds part of this run, go on from there.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help=f"Repeat it for the claims about scale. By default {defaults.MODEL}."),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Run every probe on fewer decisions.")] = False,
    store: Annotated[str | None, Option("--store", metavar="STORE", help="A store, in place of --train.")] = None,
    seed: o.Seed = 0,
    field: o.Field = "text",
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "paper",
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """Put every claim of the two papers to the test, and give each a verdict.

    Example: maslov reproduce --train novels/ --holdout book.txt --out claims --model EleutherAI/pythia-70m --quick
    """
    from maslov.theory.claims.reproduce import WHAT_TO_BRING
    from maslov.views.reproduction import show_reproduction

    if out is None:
        raise InputError("the run needs a folder; give --out DIR" if holdout and (train or store) else WHAT_TO_BRING)
    with o.resumable():
        result = maslov.reproduce(
            model or defaults.MODEL,
            train=train,
            holdout=holdout,
            out=out,
            code=code,
            store=store,
            quick=quick,
            convention=convention,
            seed=seed,
            field=field,
            revision=revision,
            device=device,
            workers=workers,
            scheduler=scheduler,
        )
    o.present(result, as_json, show_reproduction, html)

"""`maslov store export`, a shell around `maslov.export_store`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.output import present
from maslov.cli.store.options import StoreFolder
from maslov.cli.values import caps_from


def export(
    store: StoreFolder,
    out: Annotated[Path, Option(metavar="PATH", help="Where to write it. An older export there is replaced.")],
    format: Annotated[
        str,
        options.choice(
            "--format",
            ("datalog", "fieldrun", "infini-gram"),
            "datalog for a program, fieldrun for its store.json, or infini-gram for its index.",
        ),
    ] = "datalog",
    context: Annotated[
        str | None,
        Option(metavar="TEXT", help="Put this text in the program, as the context that the rules run on."),
    ] = None,
    facts: options.FactFiles = None,
    caps: options.Caps = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a store as a Datalog program, or for another tool.

    The program derives the store's prediction and candidates for any context, under the paper's rules.

    Example: maslov store export novels-store --format datalog --context "It was a" --out rules.dl
    """
    from maslov.views.logic import show_store_export

    exported = maslov.export_store(store, out, format=format, context=context, caps=caps_from(caps), facts=facts)
    present(exported, show_store_export, as_json=as_json)

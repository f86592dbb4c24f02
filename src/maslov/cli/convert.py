"""`maslov convert`, a shell around `maslov.convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.output import present


def convert(
    model: Annotated[str, Argument(metavar="MODEL", help="A hub id or a checkpoint folder.", show_default=False)],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle's folder. An older bundle there is replaced.")],
    revision: options.Revision = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as a bundle that opens at once, offline.

    A bundle is a flat folder whose weights are memory-mapped. Any command takes it as --model.

    Example: maslov convert EleutherAI/pythia-70m --out pythia-70m.bundle
    """
    from maslov.views.models import show_conversion

    conversion = maslov.convert(model, out, revision=revision)
    present(conversion, show_conversion, as_json=as_json)

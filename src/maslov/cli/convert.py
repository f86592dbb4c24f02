"""`maslov convert`, a shell around `maslov.convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present


@with_loading_options("device")
def convert(
    model: Annotated[str, Argument(metavar="MODEL", help=options.MODEL_HELP)],
    out: Annotated[Path, Option(metavar="PATH", help="Where to write it. An older one of its format is replaced.")],
    format: Annotated[
        str | None,
        options.choice(
            "format",
            ("bundle", "gguf"),
            "bundle or gguf. By default gguf if --out ends in .gguf, and otherwise bundle.",
        ),
    ] = None,
    loading: Loading = DEFAULT_LOADING,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as a bundle that opens at once, or as a GGUF file.

    A bundle is a flat folder whose weights are memory-mapped. A GGUF file is float16, and llama.cpp runs it.
    Any command takes either as --model.

    Example: maslov convert EleutherAI/pythia-70m --out pythia-70m.bundle
    """
    from maslov.views.models import show_conversion

    with loading.native_for("convert") as native:
        conversion = maslov.convert(model, out, format=format, **native.keywords("device"))
    present(conversion, show_conversion, as_json=as_json)

"""`maslov store find`, a shell around `maslov.find`."""

from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.output import present
from maslov.cli.store.options import StoreFolder


def find(
    store: StoreFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="What to find. A leading space counts.")],
    top: Annotated[int, Option(metavar="N", help="How many passages to show, and successors of each rule.")] = 3,
    as_json: options.AsJson = False,
) -> None:
    """Show where a text occurs in a store's corpus.

    It also shows what each rule proposes after that text.

    Example: maslov store find novels-store " a great deal"
    """
    from maslov.views.stores import show_finding

    opened = maslov.Store.load(store)
    finding = maslov.find(opened, text, top)
    present(finding, show_finding, as_json=as_json)

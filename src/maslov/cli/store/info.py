"""`maslov store info`, a shell around `maslov.Store.info`."""

import maslov
from maslov.cli import options
from maslov.cli.output import present
from maslov.cli.store.options import StoreFolder


def info(store: StoreFolder, as_json: options.AsJson = False) -> None:
    """Describe a store.

    Example: maslov store info novels-store
    """
    from maslov.views.stores import show_info

    opened = maslov.Store.load(store)
    present(opened.info(), show_info, as_json=as_json)

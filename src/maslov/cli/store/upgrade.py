"""`maslov store upgrade`, a shell around `maslov.Store.upgrade`."""

import maslov
from maslov.cli import options
from maslov.cli.output import present, resumable
from maslov.cli.store.options import StoreFolder


def upgrade(store: StoreFolder, as_json: options.AsJson = False) -> None:
    """Add an index to a store of an earlier release.

    The match columns need it. The store's routes stay the same, and its files are not read again.

    Example: maslov store upgrade novels-store
    """
    from maslov.views.stores import show_info

    with resumable():
        upgraded = maslov.Store.upgrade(store)
    present(upgraded.info(), show_info, as_json=as_json)

"""`maslov serve`, a shell around `maslov.serve`."""

import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, tell
from maslov.cli.values import caps_from, store_from
from maslov.core import defaults
from maslov.core.errors import arguments_as_flags


@with_loading_options()
def serve(
    results: Annotated[
        list[Path] | None,
        Argument(metavar="DIR", help="The folders of surveys, audits and comparisons to browse."),
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="N", help=f"The port. By default {defaults.PORT}, or any free one if that is taken."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    model: Annotated[
        str | None,
        options.model_option(f"By default that of the first DIR, or {defaults.MODEL}."),
    ] = None,
    loading: Loading = DEFAULT_LOADING,
    convention: options.Convention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    rules: options.Rules = "paper",
    as_json: options.AsJson = False,
) -> None:
    """Explore a model in the browser: ask, click and intervene.

    It prints an address that only this machine can reach, and runs until Ctrl-C.

    Example: maslov serve run --store store
    """
    from maslov.server.collections import model_of, open_result
    from maslov.server.serve import listening_socket

    # These are refused before the slow loading of the model.
    given_caps = caps_from(caps)
    store_from(store)  # the server is given its path, which the Python that it shows needs
    listening_socket(port).close()
    opened = [open_result(path) for path in results or []]
    if model is None and opened:
        surveyed = model_of(opened[0])
        model = surveyed["name"]
        if not Path(model).exists():
            loading = replace(loading, revision=loading.revision or surveyed["commit"])

    loaded = loading.load(model or defaults.MODEL)
    server = maslov.serve(loaded, opened, store=store, convention=convention, caps=given_caps, rules=rules, port=port)
    # The API names its own keys in a message, and no flags.
    with server, arguments_as_flags(None):
        present(server, lambda screen, _: print(server.address), as_json=as_json)
        tell(f"Serving {loaded.name}. Press Ctrl-C to stop.")
        if not no_browser:
            webbrowser.open(server.address)
        server.wait()

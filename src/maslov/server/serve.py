"""`serve`: open what was named, take a port on the loopback address, and answer from a thread."""

import os
import secrets
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import uvicorn

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_choice, require_within
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_loaded
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, check_rules
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.server.answers import Answers
from maslov.server.app import make_app
from maslov.server.browsing import RowFinder
from maslov.server.collections import Result, collection_of, open_result
from maslov.server.guards import Guards
from maslov.server.python_source import store_in_python
from maslov.server.work_queue import WorkQueue

LOOPBACK = "127.0.0.1"
LARGEST_PORT = 65535
TOKEN_BYTES = 24
MOST_ADDRESS_BYTES = 1 << 16  # of a request's first line and headers
WAKING_SECONDS = 0.2  # on Windows, Ctrl-C does not break into a wait


class Server:
    """A live explorer that is running. Get one from `maslov.serve`. It stops at the end of a `with` block.

    Attributes:
        address: What to open in a browser. It holds the token, so whoever has it can use the model.
        port: The port that it listens on, at 127.0.0.1.
        token: The secret that every request must have. It is new each time.
    """

    def __init__(self, answers: Answers, store_code: str | None, finders: dict[str, RowFinder], port: int | None):
        listener = listening_socket(port)
        self.port: int = listener.getsockname()[1]
        self.token = secrets.token_urlsafe(TOKEN_BYTES)
        self.address = f"http://{LOOPBACK}:{self.port}/?token={self.token}"

        self._queue = WorkQueue()
        config = uvicorn.Config(
            Guards(make_app(answers, store_code, finders, self._queue), self.token),
            http="h11",
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=1,
            proxy_headers=False,
            log_config=None,
            access_log=False,  # it would print the token, and what users typed
            h11_max_incomplete_event_size=MOST_ADDRESS_BYTES,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="maslov-server", daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<Server at {self.address}>"

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def wait(self) -> None:
        """Block until the server is stopped, or until Ctrl-C."""
        while self._thread.is_alive():
            self._thread.join(WAKING_SECONDS)

    def stop(self) -> None:
        """Cancel the work, drop every connection, and free the port."""
        self._queue.close()
        self._server.should_exit = True
        self._thread.join()

    def to_json(self) -> dict[str, Any]:
        """The attributes, as plain values."""
        return {"address": self.address, "port": self.port, "token": self.token}


@warns_of_idle("serve")
def serve(
    model: Model,
    results: Result | PathLike | Iterable[Result | PathLike] = (),
    *,
    store: StoreLike = None,
    convention: str = "centred",
    caps: Caps = DEFAULT_CAPS,
    rules: str = "paper",
    port: int | None = None,
) -> Server:
    """Start the live explorer for a model. It runs in the background, and only this machine can reach it.

    Args:
        model: From `maslov.load`.
        results: Surveys, audits and comparisons to browse, or their folders.
        store: The rules that routes are relative to: a `Store`, its path, or "none". By default, the starter store.
        convention: "centred", or "paper" for the one behind the published numbers.
        caps: How many candidates each of the store's rules gives.
        rules: "paper", or "longest" to put a rule for matches of any length before the paper's.
        port: The port to listen on. By default 8735 or, if that is taken, any free one. With 0, any free one.

    Returns:
        The running server. Open its `address` in a browser.

    Example:
        with maslov.serve(model, ["run"], store="store") as server:
            print(server.address)
            server.wait()
    """
    require_loaded(model)
    require_choice("convention", convention, defaults.CONVENTIONS)
    require_choice("set of rules", rules, defaults.RULE_SETS)
    opened = [open_result(one) for one in ([results] if isinstance(results, Result | str | os.PathLike) else results)]
    opened_store = resolve_store(model, store)
    check_rules(opened_store, rules)

    finders = {}
    for name, result in zip(_names_of(opened), opened):
        finders[name] = RowFinder(collection_of(result), model, opened_store)
    return Server(Answers(model, opened_store, convention, caps, rules), store_in_python(store), finders, port)


def listening_socket(port: int | None) -> socket.socket:
    if port is None:
        try:
            return socket.create_server((LOOPBACK, defaults.PORT))
        except OSError:
            return socket.create_server((LOOPBACK, 0))
    require_within("port", port, 0, LARGEST_PORT)
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on port {port}: {cause}; give another {argument('port')}") from error


def _names_of(results: list[Result]) -> list[str]:
    """Those of their folders, numbered where they repeat. An address holds them, so they outlast a restart."""
    names: list[str] = []
    for result in results:
        own = type(result).__name__.lower() if result.path is None else Path(result.path).resolve().name
        numbered = (own if number == 1 else f"{own} ({number})" for number in range(1, len(results) + 1))
        names.append(next(name for name in numbered if name not in names))
    return names

"""The server's addresses. None of them takes a path, so only what was named at the start can ever be read."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from maslov.core.errors import require_choice
from maslov.server import requests
from maslov.server.answers import Answers
from maslov.server.browsing import RowFinder
from maslov.server.python_source import python_for_text
from maslov.server.responses import HEADERS, Document, Emit, Line, answer, refusal
from maslov.server.work_queue import WorkQueue
from maslov.views.pages.live import live_page


def make_app(answers: Answers, store_code: str | None, finders: dict[str, RowFinder], queue: WorkQueue) -> Starlette:
    """`finders` are by the names of their collections. `store_code` is as for `python_for_text`."""
    model = answers.model
    store = None if answers.store is None else answers.store.info()
    about = {
        "model": model.name,
        "level": model.level,
        "context": model.spec.context,
        "has_chat": bool(model.tokenizer.settings.get("chat_template")),
        "store": None if store is None else store.to_json(),
        "collections": [{"name": name} | finder.describe() for name, finder in finders.items()],
    }
    # It tells an open page whether a server that has been started again is still the same.
    settings = (about, model.fingerprint, answers.convention, answers.caps, answers.rules)
    about["setup"] = hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
    page = live_page(model, answers.convention, store, answers.rules, about)

    async def get_page(request: Request) -> Response:
        return HTMLResponse(page, headers=HEADERS)

    async def get_status(request: Request) -> Response:
        return Line.of(about | queue.status()).as_response()

    def rows(request: requests.RowsRequest, emit: Emit) -> Document:
        require_choice("collection", request.collection, finders)
        return finders[request.collection].rows(request)

    def python(request: requests.PythonRequest, emit: Emit) -> Document:
        return {"python": python_for_text(answers, store_code, request)}

    def computed(path: str, kind: type[requests.Request], compute: Callable[[Any, Emit], Document]) -> Route:
        return Route(path, partial(answer, kind=kind, compute=compute, queue=queue), methods=["POST"], name=path)

    routes = [
        Route("/", get_page),
        Route("/api/status", get_status),
        computed("/api/explain", requests.TextRequest, answers.explain),
        computed("/api/inspect", requests.DecisionRequest, answers.inspect),
        computed("/api/ablate", requests.DecisionRequest, answers.ablate),
        computed("/api/effects", requests.DecisionRequest, answers.effects),
        computed("/api/rows", requests.RowsRequest, rows),
        computed("/api/python", requests.PythonRequest, python),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_address})


async def _no_such_address(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return refusal(error.status_code, f"{error.detail.lower()}; the manual lists the API's addresses and methods")

"""Who is let in. Listening on the loopback address keeps other machines out, and these checks keep out the rest.

| Check     | Stops                                                                 |
|-----------|-----------------------------------------------------------------------|
| `Host`    | a web site that has pointed its own name at 127.0.0.1                 |
| `Origin`  | a script on any other site, or on another port of this machine        |
| the token | other users and programs on this machine                              |
"""

import re
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from maslov.server.responses import HEADERS, refusal
from maslov.views.pages.live import locked_page

LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")  # with any port, since a tunnel has its own
FORBIDDEN = 403


class Guards:
    """Middleware, through which every request goes before anything else reads it."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._refusal_of(HTTPConnection(scope)) or self._app
        await respond(scope, receive, send)

    def _refusal_of(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not LOOPBACK_HOST.fullmatch(host):
            return refusal(FORBIDDEN, "the Host header is not this machine; use the address that maslov serve printed")
        if request.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return refusal(FORBIDDEN, "the request comes from another site's page; use maslov's own")
        if self._has_token(request):
            return None
        if request.scope["path"] == "/":
            return HTMLResponse(locked_page(), FORBIDDEN, HEADERS)
        return refusal(FORBIDDEN, "the token is missing or out of date; use the address that maslov serve printed")

    def _has_token(self, request: HTTPConnection) -> bool:
        in_header = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = in_header or request.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token)

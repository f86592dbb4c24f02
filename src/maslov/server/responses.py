"""From a request to its response, by way of the thread that computes.

A response is one line of JSON, or for a stream several. Its status waits for the first line, so a fault in the input
gets a status of its own. A fault that comes later is the stream's last line.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from maslov.core import defaults
from maslov.core.errors import InputError, first_line
from maslov.server.work_queue import MOST_WAITING, QueueFullError, Work, WorkQueue

MOST_BYTES = 1 << 20  # in a request's body

BAD_REQUEST = 400
TOO_LARGE = 413
GONE_AWAY = 499  # nobody reads it
SERVER_FAULT = 500
BUSY = 503

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # the page's address holds the token
    "X-Content-Type-Options": "nosniff",
}

Document = dict[str, Any]
Emit = Callable[[Document], None]  # sends one line of a stream, ahead of the result
Body = TypeVar("Body")

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Line:
    text: bytes
    is_last: bool
    status: int = 200

    @classmethod
    def of(cls, document: Document, is_last: bool = True, status: int = 200) -> "Line":
        return cls(msgspec.json.encode({"schema": defaults.SCHEMA} | document) + b"\n", is_last, status)

    def as_response(self) -> Response:
        return Response(self.text, self.status, HEADERS, "application/json")


def refusal(status: int, message: str) -> Response:
    return Line.of({"error": message}, status=status).as_response()


async def answer(
    request: Request, kind: type[Body], compute: Callable[[Body, Emit], Document], queue: WorkQueue
) -> Response:
    """Read a body of this `kind`, and wait for `compute` for as long as the client does."""
    try:
        text = await _body_of(request)
        if text is None:
            return refusal(TOO_LARGE, f"the request has more than {MOST_BYTES:,} bytes; send a shorter text")
        body = msgspec.json.decode(text, type=kind)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        cause = f"the request is not as this address takes it ({first_line(error)})"
        return refusal(BAD_REQUEST, f"{cause}; docs/api.md lists its fields")
    except ClientDisconnect:
        return Response(status_code=GONE_AWAY)

    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[Line] = asyncio.Queue()

    def send(line: Line) -> None:
        with suppress(RuntimeError):  # the server has stopped meanwhile
            loop.call_soon_threadsafe(lines.put_nowait, line)

    stopped = Line.of({"error": "the server is stopping; start it again"}, status=BUSY)
    work = Work(run=lambda: send(_last_line(compute, body, send)), give_up=lambda: send(stopped))
    try:
        queue.submit(work)
    except QueueFullError:
        return refusal(BUSY, f"the server is busy, and {MOST_WAITING} requests are waiting; try again in a moment")

    async def cancel_on_leaving() -> None:
        """This also comes once the whole response has been sent, when there is nothing left to cancel."""
        try:
            await request.receive()
        finally:
            queue.cancel(work)
            lines.put_nowait(Line(b"", is_last=True, status=GONE_AWAY))

    watcher = asyncio.create_task(cancel_on_leaving())
    first = await lines.get()
    if first.is_last:
        watcher.cancel()
        return first.as_response()
    return StreamingResponse(_stream(first, lines, watcher), headers=HEADERS, media_type="application/x-ndjson")


async def _body_of(request: Request) -> bytes | None:
    """None if it is too large. No more of it than the limit is ever held."""
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        return None
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MOST_BYTES:
            return None
    return bytes(body)


def _last_line(compute: Callable[[Body, Emit], Document], body: Body, send: Callable[[Line], None]) -> Line:
    """It runs on the thread that computes, which must outlive any fault."""
    try:
        return Line.of(compute(body, lambda document: send(Line.of(document, is_last=False))))
    except InputError as error:
        return Line.of({"error": str(error)}, status=BAD_REQUEST)
    except MemoryError:
        return Line.of({"error": "this machine ran out of memory; use a shorter text"}, status=TOO_LARGE)
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        log.exception("A request failed: %s", cause)
        return Line.of({"error": f"maslov failed on this request ({cause})"}, status=SERVER_FAULT)


async def _stream(line: Line, lines: "asyncio.Queue[Line]", watcher: "asyncio.Task[None]") -> AsyncIterator[bytes]:
    try:
        yield line.text
        while not line.is_last:
            line = await lines.get()
            yield line.text
    finally:
        watcher.cancel()  # which cancels the work, if the stream was cut short

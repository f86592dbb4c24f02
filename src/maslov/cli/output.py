"""What a command gives back: its result on stdout, remarks on stderr, and an exit status."""

import errno
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from typer import Exit

from maslov.core import defaults
from maslov.core.errors import InputError
from maslov.core.result_page import ResultWithPage

if TYPE_CHECKING:
    from maslov.views.terminal import Screen

IS_WINDOWS = os.name == "nt"

# Exit statuses. The last two are what a shell reports after SIGINT and SIGPIPE.
CHECK_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


class JsonResult(Protocol):
    def to_json(self) -> dict[str, Any]: ...


Result = TypeVar("Result", bound=JsonResult)


def present(
    result: Result,
    view: Callable[["Screen", Result], None],
    *,
    as_json: bool,
    html: Path | None = None,
    convention: str | None = None,
) -> None:
    """Prints the result, through `view` or as JSON, and writes its page if `html` is given.

    `convention` goes into the JSON of a result that does not record one itself.
    """
    from maslov.views.terminal import Screen

    if html is not None:
        assert isinstance(result, ResultWithPage)
        result.save_html(html)
    with printing():
        if as_json:
            print(_json_text(result, convention))
        else:
            view(Screen(), result)
    if html is not None:
        tell(f"Wrote {html}")


@contextmanager
def printing() -> Iterator[None]:
    """Within this, the command ends quietly if the reader of stdout has gone, as `head` does."""
    try:
        yield
        print(end="", flush=True)
    except OSError as error:
        is_windows_wording = IS_WINDOWS and error.errno == errno.EINVAL and error.filename is None
        if not isinstance(error, BrokenPipeError) and not is_windows_wording:
            raise
        # Python flushes stdout as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Exit(PIPE_CLOSED) from None


def _json_text(result: JsonResult, convention: str | None) -> str:
    document: dict[str, Any] = {"schema": defaults.SCHEMA}
    if convention is not None:
        document["convention"] = convention
    document.update(result.to_json())
    try:
        return json.dumps(document, allow_nan=False)  # strict JSON has no NaN or Infinity
    except ValueError as error:
        raise InputError("the result overflows float32; check the model's weights with maslov verify") from error


def tell(message: str) -> None:
    """Prints a remark on stderr, where it does not mix with the result."""
    from maslov.views.terminal import visible

    print(visible(message), file=sys.stderr)


class _RemarkHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def log_as_remarks() -> Iterator[None]:
    """Within this, the library's notes and warnings are printed as remarks, so users' text in them stays text."""
    log = logging.getLogger("maslov")
    handler = _RemarkHandler()
    outer_level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(outer_level)


@contextmanager
def resumable(is_kept: bool = True) -> Iterator[None]:
    """After Ctrl-C, tells the user that the work so far is kept, if it is."""
    try:
        yield
    except KeyboardInterrupt:
        if is_kept:
            tell("Stopped. What is finished is kept; run the same command to go on.")
        raise

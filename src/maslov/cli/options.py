"""The options that commands share, so that each is spelled and explained once."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeVar

from typer import Argument, Exit, Option

from maslov.core import defaults
from maslov.core.errors import InputError, require_choice
from maslov.core.input_files import decoding, read_text, within_limit
from maslov.core.result_page import ResultWithPage, check_page_destination

if TYPE_CHECKING:
    from maslov.retrieval.routes import Caps
    from maslov.views.terminal import Screen

LONGEST_PROMPT = 1 << 25  # characters


def choices(*words: str) -> Callable[[str], list[str]]:
    """For the shell's completion."""
    return lambda incomplete: [word for word in words if word.startswith(incomplete)]


def _convention(name: str) -> str:
    name = "centred" if name == "centered" else name
    require_choice("convention", name, defaults.CONVENTIONS)
    return name


def _page(path: Path | None) -> Path | None:
    if path is not None:
        check_page_destination(path)
    return path


ModelName = Annotated[
    str, Option("--model", metavar="MODEL", help="A hub id, a checkpoint folder, a bundle, or the stem of fieldrun's.")
]
Revision = Annotated[str | None, Option(metavar="REV", help="A branch, tag or commit on the hub.")]
Device = Annotated[
    str,
    Option(
        metavar="DEVICE",
        autocompletion=choices("cpu", "cuda", "mps", "torch-cpu"),
        help="cpu (NumPy), or on PyTorch cuda, cuda:N, mps or torch-cpu.",
    ),
]
Convention = Annotated[
    str,
    Option(
        metavar="NAME",
        callback=_convention,
        autocompletion=choices(*defaults.CONVENTIONS),
        help="centred, or paper for the one behind the published numbers.",
    ),
]
StoreName = Annotated[
    str | None,
    Option(
        "--store",
        metavar="STORE",
        help="A store, fieldrun's store.json, or none. By default the model's starter store, captured on first use.",
    ),
]
UnusedStore = Annotated[str | None, Option("--store", hidden=True)]  # so that scripts can pass the same options to all
UnusedDevice = Annotated[str | None, Option("--device", hidden=True)]
CapsText = Annotated[
    str | None,
    Option(
        "--caps",
        metavar="CAPS",
        help="Candidates from each rule. The defaults are recent=64,induction=4,ngram=8,uni=128.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[
    Path | None, Option("--html", metavar="FILE", callback=_page, help="Also write a page that works offline.")
]
Seed = Annotated[int, Option(metavar="N", help="The seed of any random choice.")]
Workers = Annotated[int | None, Option(metavar="N", help="Run on a local Dask cluster of N one-thread workers.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]

PromptText = Annotated[str | None, Argument(metavar="PROMPT", help="The text.", show_default=False)]
PromptFile = Annotated[str | None, Option("--file", metavar="FILE", help="Read the prompt from a file; - is stdin.")]
PromptIds = Annotated[str | None, Option("--ids", metavar="IDS", help="The prompt as token ids, such as 464,3139,286.")]
Chat = Annotated[bool, Option("--chat", help="Wrap the prompt in the model's chat template.")]
Token = Annotated[str | None, Option("--token", metavar="TOKEN", help="Follow this token, not the model's own.")]
Against = Annotated[
    str | None, Option(metavar="TOKEN", help="Compare the last decision with this token. A leading space counts.")
]

FILES_HELP = "Text, JSON Lines or Parquet files, gzipped text, folders of those, or JSON token ids."
InputFiles = Annotated[list[Path], Argument(metavar="FILES...", help=FILES_HELP, show_default=False)]
Field = Annotated[str, Option(metavar="NAME", help="Which field of a JSON Lines or Parquet row holds the text.")]
SampledChunk = Annotated[
    int | None, Option("--chunk", metavar="N", help=f"Tokens in each chunk. By default {defaults.SAMPLED_CHUNK}.")
]


FactFiles = Annotated[
    bool | None,
    Option("--facts/--inline", help="Facts in files beside the program, or in it. By default, files past 3,000."),
]


def prompt_from(text: str | None, file: str | None, ids: str | None) -> str | list[int]:
    if [text, file, ids].count(None) != 2:
        raise InputError("give one prompt: as text, with --file, or with --ids")
    if ids is not None:
        return ids_from(ids)
    if file is None:
        if os.path.isfile(text or ""):  # noqa: PTH113, since Path raises on a long prompt
            tell("The prompt is the name of a file, and is read as text. To read the file, give --file.")
        return text or ""
    if file == "-":
        with decoding(sys.stdin.buffer, "stdin") as stream:
            text = within_limit(stream.read(LONGEST_PROMPT + 1), "stdin", LONGEST_PROMPT)
    else:
        text = read_text(Path(file), LONGEST_PROMPT)
    if text.endswith("\n") and text.count("\n") == 1 and text.strip():
        tell("The prompt ends with a line break, so the last decision is the one after it.")
    return text


def tell(message: str) -> None:
    from maslov.views.terminal import visible

    print(visible(message), file=sys.stderr)


def ids_from(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("[] ").replace(",", " ").split()]
    except ValueError as error:
        raise InputError(f"--ids {text!r:.60} is not a list of ids; write it as 464,3139,286") from error


def caps_from(text: str | None) -> "Caps":
    from maslov.retrieval.routes import Caps

    return Caps(**pairs_from(text, int, "--caps", "recent=64,induction=4,ngram=8,uni=128"))


def pairs_from(text: str | None, number: Callable[[str], Any], flag: str, example: str) -> dict[str, Any]:
    """name=value,name=value, with some of the names that `example` has."""

    def read(pairs: str) -> dict[str, Any]:
        return {name: number(value) for name, value in (part.split("=") for part in pairs.replace(",", " ").split())}

    with suppress(ValueError):
        if (found := read(text or "")).keys() <= read(example).keys():
            return found
    raise InputError(f"cannot read {flag} {text!r:.60}; write it as {example}")


class _Result(Protocol):
    def to_json(self) -> dict[str, Any]: ...


Result = TypeVar("Result", bound=_Result)


def present(
    result: Result, as_json: bool, view: Callable[["Screen", Result], None], html: Path | None = None, **further: Any
) -> None:
    from maslov.views.terminal import Screen

    if html is not None and isinstance(result, ResultWithPage):
        result.save_html(html)
    try:
        if as_json:
            print(_strict({"schema": defaults.SCHEMA, **further, **result.to_json()}), flush=True)
        else:
            view(Screen(), result)
    except BrokenPipeError:  # end as SIGPIPE would, since 1 means that a check failed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Exit(141) from None
    if html is not None:
        tell(f"Wrote {html}")


def _strict(document: dict[str, Any]) -> str:
    try:
        return json.dumps(document, allow_nan=False)
    except ValueError as error:
        raise InputError("the result overflows float32; check the model's weights with maslov verify") from error


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tell("Stopped. What is finished is kept; run the same command to go on.")
        raise

"""The arguments and options that commands share, so that each is spelled and explained once."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, CallbackParam, Context, Option

from maslov.core import defaults
from maslov.core.errors import require_choice
from maslov.core.result_page import check_page_destination


def completion_from(*words: str) -> Callable[[str], list[str]]:
    """Lets the shell complete an option's value to one of these words."""

    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    return complete


def _checked_convention(name: str) -> str:
    if name == "centered":
        return "centred"
    require_choice("convention", name, defaults.CONVENTIONS)
    return name


def _only_if_typed(context: Context, parameter: CallbackParam, value: str) -> str | None:
    source = context.get_parameter_source(parameter.name)
    return None if source is None or source.name == "DEFAULT" else value


def _checked_page(path: Path | None) -> Path | None:
    """Refuses a place where the page cannot go before the work is done, not after it."""
    if path is not None:
        check_page_destination(path)
    return path


# The model

Model = Annotated[
    str,
    Option("--model", metavar="MODEL", help="A hub id, a checkpoint folder, a GGUF file, a LoRA adapter or a bundle."),
]
Revision = Annotated[str | None, Option(metavar="REV", help="The model's branch, tag or commit on the hub.")]
Adapter = Annotated[
    str | None,
    Option("--adapter", metavar="ADAPTER", help="A LoRA adapter to put on the model: a folder or a hub id."),
]
Plan = Annotated[
    Path | None,
    Option("--plan", metavar="PLAN", help="Round the model's weights as this precision plan says."),
]
Device = Annotated[
    str,
    Option(
        metavar="DEVICE",
        autocompletion=completion_from("cpu", "cuda", "mps", "torch-cpu"),
        help="Where the model runs: cpu uses NumPy; cuda, cuda:N, mps and torch-cpu use PyTorch.",
    ),
]
Engine = Annotated[
    str,
    Option(
        metavar="NAME",
        autocompletion=completion_from(*defaults.ENGINES),
        help="What runs the model: native, transformers, or auto for native where it has the model's family.",
    ),
]
Weights = Annotated[
    str,
    Option(
        metavar="FORM",
        autocompletion=completion_from(*defaults.WEIGHTS),
        help="How weights are held: float32, stored as the file has them, or auto for float32 if it fits.",
    ),
]
Convention = Annotated[
    str,
    Option(
        metavar="NAME",
        callback=_checked_convention,
        autocompletion=completion_from(*defaults.CONVENTIONS),
        help="How a logit is split among its sources: centred, or paper to match the published numbers.",
    ),
]

# The store

Store = Annotated[
    str | None,
    Option(
        "--store",
        metavar="STORE",
        help="The rules that routes are relative to: a store, fieldrun's store.json, or none. "
        "By default the model's starter store, which is captured on first use.",
    ),
]
CAPS_EXAMPLE = "recent=64,induction=4,ngram=8,uni=128"
Caps = Annotated[
    str | None,
    Option("--caps", metavar="CAPS", help=f"How many candidates each rule may propose. By default {CAPS_EXAMPLE}."),
]
Rules = Annotated[
    str,
    Option("--rules", metavar="RULES", help="paper, or longest to put a rule for matches of any length first."),
]

# Accepted and ignored, so that a script can pass the same options to every command

UnusedStore = Annotated[str | None, Option("--store", hidden=True)]

# The prompt

Prompt = Annotated[str | None, Argument(metavar="PROMPT", help="The prompt, as text.", show_default=False)]
PromptFile = Annotated[str | None, Option("--file", metavar="FILE", help="Read the prompt from a file; - is stdin.")]
PromptIds = Annotated[str | None, Option("--ids", metavar="IDS", help="The prompt as token ids, such as 464,3139,286.")]
Messages = Annotated[
    str | None,
    Option("--messages", metavar="FILE", help="The prompt as a conversation: a JSON list of role and content."),
]
Chat = Annotated[bool, Option("--chat", help="Wrap the prompt in the model's chat template.")]
Token = Annotated[str | None, Option("--token", metavar="TOKEN", help="Follow this token. A leading space counts.")]
Against = Annotated[
    str | None,
    Option(metavar="TOKEN", help="Compare the last decision with this token. A leading space counts."),
]

# Text files

FILES_HELP = (
    "Text, CSV, TSV, JSON, JSON Lines, Parquet, Arrow or .npy files, compressed or not, or folders of those; "
    "- is stdin."
)
Files = Annotated[list[Path], Argument(metavar="FILES", help=FILES_HELP, show_default=False)]
OptionalFiles = Annotated[list[Path] | None, Argument(metavar="FILES", help=FILES_HELP, show_default=False)]
Field = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=_only_if_typed,
        show_default=False,
        help="Where a row has its text, such as body or meta.text. By default text, messages or input_ids.",
    ),
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The files' encoding, if not UTF-8, such as cp1252.")]
ReadAs = Annotated[
    str | None,
    Option(
        metavar="FORM",
        autocompletion=completion_from(*defaults.TEXT_FORMS),
        help=f"The files' form, whatever their names: {', '.join(defaults.TEXT_FORMS)}.",
    ),
]
Sample = Annotated[int, Option(metavar="N", help="Spread about N decisions over the files.")]
SampledChunk = Annotated[
    int | None,
    Option("--chunk", metavar="N", help=f"Cut the text into chunks of N tokens. By default {defaults.SAMPLED_CHUNK}."),
]
Need = Annotated[bool, Option("--need", help="Find how many tokens of context each decision needs.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of any random choice.")]

# Which decisions a survey or a comparison takes

Chunk = Annotated[
    int | None,
    Option(
        metavar="N",
        help=f"Cut documents into chunks of N tokens, and take every position. By default {defaults.CHUNK}.",
    ),
]
Window = Annotated[
    int | None,
    Option(metavar="N", help="Give each decision its own window of N tokens, as the paper does."),
]
Stride = Annotated[int, Option(metavar="N", help="Start each window N tokens after the last.")]
Limit = Annotated[int | None, Option(metavar="N", help="Take exactly the first N decisions.")]
OptionalSample = Annotated[int | None, Option(metavar="N", help="Spread about N decisions over the files.")]
Passages = Annotated[
    int | None,
    Option(
        metavar="N", help=f"Spread the sample over about N passages or more. By default {defaults.SURVEY_PASSAGES}."
    ),
]
Replies = Annotated[bool, Option("--replies", help="In conversations, keep to the assistant's replies.")]

# A cluster

Workers = Annotated[int | None, Option(metavar="N", help="Run on a local Dask cluster of N one-thread workers.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
ShardSize = Annotated[
    int | None,
    Option(metavar="N", help="How many decisions go in each file. By default a few seconds' worth."),
]

# The output

AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[
    Path | None,
    Option("--html", metavar="FILE", callback=_checked_page, help="Also write a web page that works offline."),
]
FactFiles = Annotated[
    bool | None,
    Option(
        "--facts/--inline",
        help="Put the facts in files beside the program, or inside it. By default in files if there are over 3,000.",
    ),
]

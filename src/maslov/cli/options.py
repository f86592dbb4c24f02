"""The arguments and options that commands share, so that each is spelled and explained once."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, CallbackParam, Context, Option

from maslov.cli import headings
from maslov.core import defaults
from maslov.core.errors import require_choice
from maslov.core.result_page import check_page_destination

LEVELS = ("block", "head", "neuron")  # how finely a model is split into sources
SCOPES = ("all", "position")  # where a source is ablated
OTHER_SPELLINGS = {"centered": "centred"}


def choice(kind: str, words: Sequence[str], help: str | None, heading: str | None = None) -> Any:
    """An option that takes one of `words`. The shell completes them, and any other is refused before work begins.

    `kind` is a plain noun for what is chosen, as the refusal says it. Without `help`, the option is hidden.
    """

    def checked(typed: str | None) -> str | None:
        if typed is None:
            return None
        word = OTHER_SPELLINGS.get(typed, typed)
        require_choice(kind, word, words)
        return word

    return Option(
        metavar="NAME",
        callback=checked,
        autocompletion=_completion_from(words),
        help=help,
        hidden=help is None,
        rich_help_panel=heading,
    )


def _completion_from(words: Sequence[str]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    return complete


def _only_if_typed(context: Context, parameter: CallbackParam, value: str) -> str | None:
    source = context.get_parameter_source(parameter.name)
    return None if source is None or source.name == "DEFAULT" else value


def _checked_page(path: Path | None) -> Path | None:
    """Refuses a place where the page cannot go before the work is done, not after it."""
    if path is not None:
        check_page_destination(path)
    return path


# The model

MODEL_HELP = "A hub id, a checkpoint folder, a GGUF file, a LoRA adapter or a bundle."


def model_option(remark: str = "") -> Any:
    """--model, for a command that has more to say of it."""
    return Option("--model", metavar="MODEL", help=f"{MODEL_HELP} {remark}".strip(), rich_help_panel=headings.MODEL)


Model = Annotated[str, model_option()]
Revision = Annotated[
    str | None,
    Option(metavar="REV", help="The model's branch, tag or commit on the hub.", rich_help_panel=headings.MODEL),
]
Adapter = Annotated[
    str | None,
    Option(
        "--adapter",
        metavar="ADAPTER",
        help="A LoRA adapter to put on the model: a folder or a hub id.",
        rich_help_panel=headings.MODEL,
    ),
]
Plan = Annotated[
    Path | None,
    Option(
        "--plan",
        metavar="PLAN",
        help="Round the model's weights as this precision plan says. maslov quantize --bits makes one.",
        rich_help_panel=headings.MODEL,
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="DEVICE",
        autocompletion=_completion_from(("cpu", "cuda", "mps", "torch-cpu")),
        help="Where the model runs: cpu uses NumPy; cuda, cuda:N, mps and torch-cpu use PyTorch.",
        rich_help_panel=headings.MODEL,
    ),
]
Engine = Annotated[
    str,
    choice(
        "engine",
        defaults.ENGINES,
        "What runs the model: native (maslov's own code), transformers, or auto for native where it can.",
        headings.MODEL,
    ),
]
Weights = Annotated[
    str,
    choice(
        "weights",
        defaults.WEIGHTS,
        "How weights are held: float32, stored as the file has them, or auto for float32 if it fits.",
        headings.MODEL,
    ),
]

# The store


def store_option(help: str) -> Any:
    return Option("--store", metavar="STORE", help=help, rich_help_panel=headings.ROUTES)


def rules_option(remark: str = "") -> Any:
    help = f"Which rules apply: paper, or longest to put a rule for matches of any length before those. {remark}"
    return choice("set of rules", defaults.RULE_SETS, help.strip(), headings.ROUTES)


Store = Annotated[
    str | None,
    store_option(
        "The store that routes are relative to: a folder that maslov store made, fieldrun's store.json, or none for no "
        "routes. By default the model's starter store, which is made from its own samples."
    ),
]
CAPS_EXAMPLE = "recent=64,induction=4,ngram=8,uni=128"
Caps = Annotated[
    str | None,
    Option(
        "--caps",
        metavar="CAPS",
        help=f"How many candidates each rule may propose. By default {CAPS_EXAMPLE}.",
        rich_help_panel=headings.ROUTES,
    ),
]
Rules = Annotated[str, rules_option()]

# Accepted, so that a script can pass the same options to every command. They get a warning that they have no effect.

UnusedStore = Annotated[str | None, Option("--store", hidden=True)]
UnusedConvention = Annotated[str, choice("convention", defaults.CONVENTIONS, help=None)]

# The prompt

Prompt = Annotated[str | None, Argument(metavar="PROMPT", help="The text that the model reads, in quotes.")]
PromptFile = Annotated[
    str | None,
    Option("--file", metavar="FILE", help="Read the prompt from a file; - is stdin.", rich_help_panel=headings.PROMPT),
]
PromptIds = Annotated[
    str | None,
    Option(
        "--ids", metavar="IDS", help="The prompt as token ids, such as 464,3139,286.", rich_help_panel=headings.PROMPT
    ),
]
Messages = Annotated[
    str | None,
    Option(
        "--messages",
        metavar="FILE",
        help="The prompt as a conversation: a JSON list of role and content.",
        rich_help_panel=headings.PROMPT,
    ),
]
Chat = Annotated[
    bool, Option("--chat", help="Wrap the prompt in the model's chat template.", rich_help_panel=headings.PROMPT)
]
Token = Annotated[
    str | None,
    Option(
        "--token",
        metavar="TOKEN",
        help="Follow this token, and not the one that the model picks. A leading space counts.",
    ),
]
Against = Annotated[
    str | None,
    Option(metavar="TOKEN", help="Measure the lead over this other token. A leading space counts."),
]

# Text files

FILES_HELP = (
    "Text, CSV, TSV, JSON, JSON Lines, Parquet, Arrow or .npy files, compressed or not, or folders of those; "
    "- is stdin."
)
Files = Annotated[list[Path], Argument(metavar="FILES", help=FILES_HELP)]
OptionalFiles = Annotated[list[Path] | None, Argument(metavar="FILES", help=FILES_HELP)]
Field = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=_only_if_typed,
        show_default=False,
        help="Where a row has its text, such as body or meta.text. By default text, messages or input_ids.",
        rich_help_panel=headings.READING,
    ),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The files' encoding, if not UTF-8, such as cp1252.", rich_help_panel=headings.READING),
]
ReadAs = Annotated[
    str | None,
    choice(
        "form",
        defaults.TEXT_FORMS,
        f"The files' form, whatever their names: {', '.join(defaults.TEXT_FORMS)}.",
        headings.READING,
    ),
]

# What is measured

Need = Annotated[bool, Option("--need", help="Find how many tokens of context each decision needs.")]
SEED_HELP = "The seed of any random choice."
Seed = Annotated[int, Option(metavar="N", help=SEED_HELP)]

# Which decisions are taken from the files


def count_option(help: str) -> Any:
    """A number that says which decisions are taken."""
    return Option(metavar="N", help=help, rich_help_panel=headings.SAMPLING)


CHUNK_HELP = "Cut documents into chunks of N tokens, each of which the model reads at once."
SAMPLE_HELP = "Spread about N decisions over the files. A decision is the prediction of one token."
Chunk = Annotated[int | None, count_option(f"{CHUNK_HELP} By default {defaults.CHUNK}.")]
SampledChunk = Annotated[int | None, count_option(f"{CHUNK_HELP} By default {defaults.SAMPLED_CHUNK}.")]
Window = Annotated[
    int | None, count_option("In place of chunks, give each decision its own window of N tokens, as the paper does.")
]
Stride = Annotated[int, count_option("Start each window N tokens after the last.")]
Limit = Annotated[int | None, count_option("Take exactly the first N decisions.")]
Sample = Annotated[int, count_option(SAMPLE_HELP)]
OptionalSample = Annotated[int | None, count_option(SAMPLE_HELP)]
SampleSeed = Annotated[int, count_option(SEED_HELP)]
Passages = Annotated[
    int | None,
    count_option(f"Spread the sample over about N passages or more. By default {defaults.SURVEY_PASSAGES}."),
]
Replies = Annotated[
    bool,
    Option("--replies", help="In conversations, keep to the assistant's replies.", rich_help_panel=headings.SAMPLING),
]

# A cluster

Workers = Annotated[
    int | None,
    Option(metavar="N", help="Run on a local Dask cluster of N one-thread workers.", rich_help_panel=headings.CLUSTER),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.", rich_help_panel=headings.CLUSTER),
]

# The output

Convention = Annotated[
    str,
    choice(
        "convention",
        defaults.CONVENTIONS,
        "How a logit is split among its sources: centred, or paper to match the published numbers.",
        headings.OUTPUT,
    ),
]
ShardSize = Annotated[
    int | None,
    Option(
        metavar="N",
        help="How many decisions go in each file. By default a few seconds' worth.",
        rich_help_panel=headings.OUTPUT,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.", rich_help_panel=headings.OUTPUT)]
Html = Annotated[
    Path | None,
    Option(
        "--html",
        metavar="FILE",
        callback=_checked_page,
        help="Also write a web page that works offline.",
        rich_help_panel=headings.OUTPUT,
    ),
]
FactFiles = Annotated[
    bool | None,
    Option(
        "--facts/--inline",
        help="Put the facts in files beside the program, or inside it. By default in files if there are over 3,000.",
    ),
]

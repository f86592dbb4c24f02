"""`store build`, `capture`, `info` and `find`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults

Out = Annotated[Path, Option(metavar="STORE", help="The store's folder. An older store there is replaced.")]
NoGrammar = Annotated[bool, Option("--no-grammar", help="Drop the grammar rule and the closed class.")]
Closed = Annotated[Path | None, Option(metavar="FILE", help="Your own closed class, one word a line.")]
StorePath = Annotated[Path, Argument(metavar="STORE", help="The store's folder.", show_default=False)]


def build(
    files: o.InputFiles,
    out: Out,
    no_grammar: NoGrammar = False,
    closed: Closed = None,
    tokens: Annotated[int | None, Option(metavar="N", help="Use only the first N tokens.")] = None,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.UnusedDevice = None,
    as_json: o.AsJson = False,
) -> None:
    """Count what follows each context in a corpus. Only the model's tokenizer is needed.

    Example: maslov store build novels/ --model EleutherAI/pythia-160m --out novels-store
    """
    from maslov.views.stores import show_info

    tokenizer = maslov.load_tokenizer(model, revision=revision)
    store = maslov.Store.build(
        tokenizer, files, out=out, grammar=not no_grammar, closed=closed, tokens=tokens, field=field
    )
    o.present(store.info(), as_json, show_info)


def capture(
    out: Out,
    files: Annotated[list[Path] | None, Argument(metavar="[FILES]...", help=o.FILES_HELP, show_default=False)] = None,
    tokens: Annotated[
        int | None,
        Option(metavar="N", help=f"How many tokens: by default all of FILES, or {defaults.STARTER_TOKENS} sampled."),
    ] = None,
    seed: o.Seed = 0,
    no_grammar: NoGrammar = False,
    closed: Closed = None,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.UnusedStore = None,
    as_json: o.AsJson = False,
) -> None:
    """Count the model's own greedy choices, over FILES or over text that it samples itself.

    Example: maslov store capture --model openai-community/gpt2 --tokens 50000 --out gpt2-store
    """
    from maslov.views.stores import show_info

    captured = maslov.Store.capture(
        maslov.load(model, revision=revision, device=device),
        files or None,
        out=out,
        tokens=tokens,
        seed=seed,
        grammar=not no_grammar,
        closed=closed,
        field=field,
    )
    o.present(captured.info(), as_json, show_info, convention=convention)


def info(store: StorePath, as_json: o.AsJson = False) -> None:
    """Describe a store.

    Example: maslov store info novels-store
    """
    from maslov.views.stores import show_info

    o.present(maslov.Store.load(store).info(), as_json, show_info)


def find(
    store: StorePath,
    text: Annotated[str, Argument(metavar="TEXT", help="As typed: a leading space counts.", show_default=False)],
    top: Annotated[int, Option(metavar="N", help="Passages, and successors of each rule, to show.")] = 3,
    as_json: o.AsJson = False,
) -> None:
    """Show where a text occurs in a store's corpus, and what each rule proposes after it.

    Example: maslov store find novels-store " a great deal"
    """
    from maslov.views.stores import show_finding

    o.present(maslov.find(maslov.Store.load(store), text, top), as_json, show_finding)


def export(
    store: StorePath,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write it. An older export there is replaced.")],
    format: Annotated[str, Option(metavar="FORMAT", help="datalog, or fieldrun for its store.json.")] = "datalog",
    context: Annotated[str | None, Option(metavar="TEXT", help="Write in this context, to run the rules on.")] = None,
    facts: o.FactFiles = None,
    caps: o.CapsText = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a store's rules as a program that derives its prediction and candidates for any context.

    Example: maslov store export novels-store --format datalog --context "It was a" --out rules.dl
    """
    from maslov.views.logic import show_store_export

    done = maslov.export_store(store, out, format=format, context=context, caps=o.caps_from(caps), facts=facts)
    o.present(done, as_json, show_store_export)

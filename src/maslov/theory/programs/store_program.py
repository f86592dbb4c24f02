"""The retrieval tier as facts and rules: whole, or the part that fires on one context."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError, require_choice
from maslov.core.input_files import PathLike
from maslov.core.version import __version__
from maslov.fieldrun.store import export_tables
from maslov.retrieval.keys import ABSENT, BITS, OPEN, TABLES, histories, keys_of
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.store import Store, StoreInfo
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.programs.program_file import SIGNATURE, Draft, Facts, check_destination, remark, rules

LONGEST_CONTEXT = 1 << 16
COMMENTS = {
    "quad": "What followed these tokens in the store's corpus, by rank.",
    "grammar3": "The same for skeletons.",
    "uni": "The most frequent tokens.",
}


def context_facts(ids: np.ndarray) -> Facts:
    comment = "The context: every token that was read, from position 0."
    return Facts("ctx", "pos:number, tok:number", comment, [np.arange(len(ids)), ids], inline=not len(ids))


def store_facts(store: Store, caps: Caps, ids: np.ndarray | None) -> list[Facts]:
    """With `ids`, only the entries whose keys end that context."""
    limits = [["recent", "induction"], [caps.recent, caps.induction]]
    tables = [
        Facts("cap", "rule:symbol, n:number", "How many candidates the context itself gives.", limits, inline=True),
        Facts("closed", "tok:number", "The closed class: function words and punctuation.", [store.closed]),
    ]
    for name, kind in TABLES.items():
        attributes = [f"{letter}:number" for letter in "abc"[: kind.span]] + ["tok:number", "rank:number"]
        columns: list[Any] = [[]] * len(attributes)
        if table := store.tables.get(name):
            keys = table.keys if ids is None else keys_of(histories(ids[-3:])[-1:], kind, store.is_closed)
            starts, ends = table.entries(keys)
            counts = np.minimum(ends - starts, caps.uni if name == "uni" else caps.ngram)
            ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            tokens = [np.repeat(keys, counts) >> BITS * back & ABSENT for back in reversed(range(kind.span))]
            successors = table.successors[np.repeat(starts, counts) + ranks]
            columns = [
                *(np.where(token == OPEN, -1, token).astype(np.int32) for token in tokens),
                successors,
                ranks + 1,
            ]
        tables.append(Facts(name, ", ".join(attributes), COMMENTS.get(name, ""), columns))
    return tables


@dataclass(frozen=True)
class StoreExport:
    store: StoreInfo
    format: str
    path: str
    facts_folder: str | None
    facts: int

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "store": self.store.to_json()}


def export_store(
    store: Store | PathLike,
    out: PathLike,
    *,
    format: str = "datalog",
    context: PromptLike | None = None,
    caps: Caps = DEFAULT_CAPS,
    facts: bool | None = None,
) -> StoreExport:
    """Write every rule of `store`. Given `ctx` facts, such as those of `context`, the program derives the store's
    prediction and candidates. `facts` forces .facts files on or off. The `format` "fieldrun" is its store.json."""
    require_choice("--format", format, ["datalog", "fieldrun"])
    path, opened = Path(out), store if isinstance(store, Store) else Store.load(store)
    if format == "fieldrun":
        if context is not None or facts is not None or caps != DEFAULT_CAPS:
            raise InputError("--context, --facts and --caps are for --format datalog; leave them out")
        export_tables(opened.tables, opened.closed, path)
        return StoreExport(
            opened.info(), format, str(path), None, sum(len(t.successors) for t in opened.tables.values())
        )
    check_destination(path)
    ids = np.zeros(0, np.int64) if context is None else read_prompt(opened.tokenizer, context, LONGEST_CONTEXT).ids
    heading = (
        f"{SIGNATURE} {__version__}: the rules of the store {remark(str(opened.info()))}\n"
        "// Give it a context, as ctx facts or with `maslov eval --ids`, and it derives a prediction and candidates."
    )
    draft = Draft([heading, context_facts(ids), *store_facts(opened, caps, None), rules("store")])
    folder = draft.facts_folder(path, facts)
    draft.write(path, folder)
    return StoreExport(opened.info(), format, str(path), str(folder) if folder else None, draft.fact_count)

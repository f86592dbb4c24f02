"""A store as Datalog facts and rules: the whole of it, or the part that fires on one context."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError, argument, require_choice
from maslov.core.input_files import PathLike
from maslov.core.version import __version__
from maslov.retrieval.fieldrun_tables import export_tables
from maslov.retrieval.index.foreign import export_index
from maslov.retrieval.keys import LONGEST_SPAN, OPEN, TABLES, histories, keys_of, unpack
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.store import Store
from maslov.retrieval.store_info import StoreInfo
from maslov.retrieval.table import Table
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.programs.program_file import SIGNATURE, Draft, Facts, check_destination, remark, rules

FORMATS = ("datalog", "fieldrun", "infini-gram")
LONGEST_CONTEXT = 1 << 16  # tokens
OPEN_IN_PROGRAM = -1  # how store_rules.dl spells an open-class token in a skeleton
KEY_ATTRIBUTES = ("a:number", "b:number", "c:number")
TABLE_COMMENTS = {
    "quad": "What followed these tokens in the store's corpus, by rank.",
    "grammar3": "The same for skeletons.",
    "uni": "The most frequent tokens.",
}


@dataclass(frozen=True)
class StoreExport:
    """What `export_store` wrote.

    Attributes:
        store: The store that was exported.
        format: "datalog", "fieldrun" or "infini-gram".
        path: The file that was written, or for infini-gram the folder.
        facts_folder: The folder of .facts files beside it, or None if the file holds everything.
        facts: How many facts were written. For fieldrun's format, how many successors, and for infini-gram's, tokens.
    """

    store: StoreInfo
    format: str
    path: str
    facts_folder: str | None
    facts: int

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self)


def export_store(
    store: Store | PathLike,
    out: PathLike,
    *,
    format: str = "datalog",
    context: PromptLike | None = None,
    caps: Caps = DEFAULT_CAPS,
    facts: bool | None = None,
) -> StoreExport:
    """Write a store's rules as a Datalog program, or as fieldrun's store.json, or its index for infini-gram.

    Given any context as `ctx` facts, the program derives the store's prediction and candidates.

    Args:
        store: A store, or the path of one.
        out: The file to write, or for infini-gram the folder. An earlier export there is replaced.
        format: "datalog", "fieldrun" or "infini-gram". The remaining arguments are for "datalog" alone.
        context: Text or token ids to write in as the `ctx` facts. By default there are none.
        caps: How many candidates each rule may propose.
        facts: Whether the facts go to .facts files in a folder beside `out`. By default they do if they are many.

    Returns:
        What was written, and where.

    Example:
        maslov.export_store("novels-store", "rules.dl", context="It was a")
    """
    require_choice(argument("format"), format, FORMATS)
    path = Path(out)
    opened = store if isinstance(store, Store) else Store.load(store)
    if format == "datalog":
        return _export_datalog(opened, path, context, caps, separate_facts=facts)

    if context is not None or facts is not None or caps != DEFAULT_CAPS:
        unused = f"{argument('context')}, {argument('facts')} and {argument('caps')}"
        raise InputError(f"{unused} are for {argument('format', 'datalog')}; leave them out")
    if format == "infini-gram":
        index = opened.require_index(argument("format", format))
        export_index(index, opened.tokenizer, path)
        return StoreExport(store=opened.info(), format=format, path=str(path), facts_folder=None, facts=index.tokens)
    export_tables(opened.tables, opened.closed, path)
    successor_count = sum(len(table.successors) for table in opened.tables.values())
    return StoreExport(store=opened.info(), format=format, path=str(path), facts_folder=None, facts=successor_count)


def _export_datalog(
    store: Store, path: Path, context: PromptLike | None, caps: Caps, separate_facts: bool | None
) -> StoreExport:
    check_destination(path)
    ids = np.zeros(0, np.int64)
    if context is not None:
        ids = read_prompt(store.tokenizer, context, LONGEST_CONTEXT).ids
    heading = (
        f"{SIGNATURE} {__version__}: the rules of the store {remark(str(store.info()))}\n"
        "// Give it a context, as ctx facts or with `maslov eval --ids`, and it derives a prediction and candidates."
    )
    draft = Draft([heading, context_facts(ids), *store_facts(store, caps), rules("store")])
    folder = draft.facts_folder(path, separate_facts)
    draft.write(path, folder)
    return StoreExport(
        store=store.info(),
        format="datalog",
        path=str(path),
        facts_folder=str(folder) if folder else None,
        facts=draft.fact_count,
    )


def context_facts(ids: np.ndarray) -> Facts:
    """The `ctx` relation for a context of [tokens]."""
    return Facts(
        name="ctx",
        attributes="pos:number, tok:number",
        columns=[np.arange(len(ids)), ids],
        comment="The context: every token that was read, from position 0.",
        inline=len(ids) == 0,
    )


def store_facts(store: Store, caps: Caps, ids: np.ndarray | None = None) -> list[Facts]:
    """The relations that store_rules.dl reads. Given a context's `ids`, the tables keep only what it looks up."""
    cap_facts = Facts(
        name="cap",
        attributes="rule:symbol, n:number",
        columns=[["recent", "induction"], [caps.recent, caps.induction]],
        comment="How many candidates the context itself gives.",
        inline=True,
    )
    closed_facts = Facts(
        name="closed",
        attributes="tok:number",
        columns=[store.closed],
        comment="The closed class: function words and punctuation.",
    )
    table_facts = [_table_facts(store, name, caps, ids) for name in TABLES]
    return [cap_facts, closed_facts, *table_facts]


def _table_facts(store: Store, name: str, caps: Caps, ids: np.ndarray | None) -> Facts:
    kind = TABLES[name]
    attributes = [*KEY_ATTRIBUTES[: kind.span], "tok:number", "rank:number"]
    table = store.tables.get(name)
    if table is None:  # a store without the grammar rule: the program's rules still need the relation declared
        columns = [np.zeros(0, np.int64) for _ in attributes]
    else:
        keys = table.keys
        if ids is not None:
            last_history = histories(ids[-LONGEST_SPAN:])[-1:]  # [1]
            keys = keys_of(last_history, kind, store.is_closed)
        cap = caps.uni if name == "uni" else caps.ngram
        columns = _entry_columns(table, keys, kind.span, cap)
    return Facts(name=name, attributes=", ".join(attributes), columns=columns, comment=TABLE_COMMENTS.get(name, ""))


def _entry_columns(table: Table, keys: np.ndarray, span: int, cap: int) -> list[np.ndarray]:
    """The top `cap` entries of each of [keys], as [facts] columns: the key's tokens, the successor and its rank."""
    starts, ends = table.entries(keys)
    kept = np.minimum(ends - starts, cap)  # [keys]
    first_fact = np.cumsum(kept) - kept  # [keys]
    places = np.arange(kept.sum()) - np.repeat(first_fact, kept)  # [facts], each one's place in its key's list
    successors = table.successors[np.repeat(starts, kept) + places]

    key_tokens = unpack(keys, span).astype(np.int32)  # [keys, span]
    key_tokens[key_tokens == OPEN] = OPEN_IN_PROGRAM
    key_columns = [np.repeat(tokens, kept) for tokens in key_tokens.T]
    return [*key_columns, successors, places + 1]

"""Stores and their evidence in the terminal."""

from itertools import groupby
from pathlib import PurePath

from rich.text import Text

from maslov.retrieval.evidence import Evidence, Finding, Passage
from maslov.retrieval.store_info import StoreInfo
from maslov.views.terminal import Screen, counted, listed_with_counts, quoted, visible


def show_info(screen: Screen, info: StoreInfo) -> None:
    documents = f"{info.documents:,}"
    if info.empty_documents or info.one_token_documents:
        documents += f" ({info.one_token_documents:,} of one token), and {info.empty_documents:,} empty"
    rows = [["documents", documents]]

    if info.model:
        origin = info.model
        if info.seed is not None:
            origin += f", on its own samples (seed {info.seed})"
        rows.append(["captured from", origin])

    keys = {table: count for table, count in info.keys.items() if table != "uni"}
    closed_class = counted(info.closed_tokens, "token") if info.closed_tokens else "none, so no grammar rule"
    rows += [
        ["keys", listed_with_counts(keys)],
        ["closed class", closed_class],
        ["size", f"{info.bytes / 1e6:,.1f} MB"],
        *_index_rows(info),
        ["fingerprint", f"{info.fingerprint}, tokenizer {info.tokenizer_fingerprint}"],
    ]
    screen.say(f"Store: {info}")
    screen.table(["", ""], rows)


def _index_rows(info: StoreInfo) -> list[list[str]]:
    index = info.index
    if index is None:
        return [["index", "none; maslov store upgrade adds one"]] if info.kind == "corpus" else []
    size = f"{index.bytes / 1e6:,.1f} MB in {counted(index.shards, 'shard')}"
    if index.borrowed_from is None:
        return [["index", size]]
    return [["index", f"{size}, with {index.tokens:,} tokens, borrowed from {index.borrowed_from}"]]


def show_finding(screen: Screen, finding: Finding) -> None:
    tokens = " ".join(quoted(token) for token in finding.tokens)
    screen.say(f"Store: {finding.store}")
    screen.heading(f"{tokens} occurs {counted(finding.occurrences, 'time')}")
    for passage in finding.passages:
        screen.say("  ", passage_text(passage))
    if finding.occurrences_after_space:
        times = counted(finding.occurrences_after_space, "time")
        screen.note(f"  With a space before it, which makes other tokens, {times}.")

    for (rule, span), proposals in groupby(finding.rules, lambda evidence: (evidence.rule, evidence.span)):
        matched = f"the last {counted(span, 'token')}" if span else "any text"
        screen.heading(f"The {rule} rule, on {matched}")
        for evidence in proposals:
            screen.say(f"  {quoted(evidence.token)}: {_how_often(evidence)}")
            screen.say("    ", passage_text(evidence.passage))


def passage_text(passage: Passage, folders: bool = True) -> Text:
    """The match is underlined, and its successor stands in brackets."""
    text = Text("..." + visible(passage.before))
    text.append(visible(passage.match), "underline")
    if passage.successor:
        text.append(f"[{visible(passage.successor)}]", "bold")
    text.append(visible(passage.after) + "...")
    text.append(f"  ({passage_place(passage, folders)})", "dim")
    return text


def passage_place(passage: Passage, folders: bool) -> str:
    """The passage's document, with or without the folders that lead to it, and its place there."""
    document = "this text"
    if passage.document:
        document = visible(passage.document if folders else PurePath(passage.document).name)
    return f"{document}, token {passage.position:,}"


def evidence_sentence(evidence: Evidence, store: StoreInfo | None) -> str:
    """What a rule has seen of the token. This completes "The rule lists it: "."""
    times = _how_often(evidence)
    match = quoted(evidence.passage.match)
    if evidence.rule == "recent":
        return f"it occurs {counted(evidence.count, 'time')} in this text."
    if evidence.rule == "longest":
        where = "earlier in this text" if evidence.passage.document is None else "in the store's corpus"
        return f"{where} it followed the last {evidence.span:,} tokens {times}."
    if evidence.rule == "induction":
        return f"earlier in this text it followed {match} {times}."

    verb = "the model chose it" if store and store.kind == "captured" else "it came"
    if evidence.rule == "uni":
        return f"in the store's corpus {verb} {times}."
    if evidence.rule == "grammar":
        return f"in the store's corpus {verb} after the same pattern of function words, as in {match}, {times}."
    return f"in the store's corpus {verb} after {match} {times}."


def _how_often(evidence: Evidence) -> str:
    return f"{evidence.count:,} of {counted(evidence.total, 'time')}"

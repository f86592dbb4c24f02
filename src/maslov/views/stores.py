"""Stores and their evidence in the terminal."""

from itertools import groupby

from rich.text import Text

from maslov.retrieval.evidence import Evidence, Finding, Passage
from maslov.retrieval.store import StoreInfo
from maslov.views.terminal import Screen, counted, quoted, visible


def show_info(screen: Screen, info: StoreInfo) -> None:
    screen.say(f"Store: {info}")
    documents = f"{info.documents:,}"
    if info.empty_documents or info.one_token_documents:
        documents += f" ({info.one_token_documents:,} of one token), and {info.empty_documents:,} empty"
    rows = [["documents", documents]]
    if info.model:
        rows.append(
            ["captured from", info.model + ("" if info.seed is None else f", on its own samples (seed {info.seed})")]
        )
    rows += [
        ["keys", ", ".join(f"{name} {count:,}" for name, count in info.keys.items() if name != "uni")],
        ["closed class", counted(info.closed_tokens, "token") if info.closed_tokens else "none, so no grammar rule"],
        ["size", f"{info.bytes / 1e6:,.1f} MB"],
        ["fingerprint", f"{info.fingerprint}, tokenizer {info.tokenizer_fingerprint}"],
    ]
    screen.table(["", ""], rows)


def passage_text(passage: Passage) -> Text:
    """The match is underlined, and its successor stands in brackets."""
    return Text.assemble(
        "..." + visible(passage.before),
        (visible(passage.match), "underline"),
        (f"[{visible(passage.successor)}]" if passage.successor else "", "bold"),
        visible(passage.after) + "...",
        (f"  ({visible(passage.document or 'this text')}, token {passage.position:,})", "dim"),
    )


def evidence_sentence(evidence: Evidence, store: StoreInfo | None) -> str:
    times, match = f"{evidence.count:,} of {counted(evidence.total, 'time')}", quoted(evidence.passage.match)
    if evidence.rule == "recent":
        return f"it occurs {counted(evidence.count, 'time')} in this text."
    if evidence.rule == "induction":
        return f"earlier in this text it followed {match} {times}."
    verb = "the model chose it" if store and store.kind == "captured" else "it came"
    if evidence.rule == "uni":
        return f"in the store's corpus {verb} {times}."
    like = "the same pattern of function words, as in " if evidence.rule == "grammar" else ""
    return f"in the store's corpus {verb} after {like}{match}{',' if like else ''} {times}."


def show_finding(screen: Screen, finding: Finding) -> None:
    screen.say(f"Store: {finding.store}")
    screen.heading(f"{' '.join(map(quoted, finding.tokens))} occurs {counted(finding.occurrences, 'time')}")
    for passage in finding.passages:
        screen.say("  ", passage_text(passage))
    if finding.occurrences_after_space:
        screen.note(
            f"  With a space before it, which makes other tokens, {counted(finding.occurrences_after_space, 'time')}."
        )
    for (rule, span), listed in groupby(finding.rules, lambda evidence: (evidence.rule, evidence.span)):
        screen.heading(f"The {rule} rule, " + (f"on the last {counted(span, 'token')}" if span else "on any text"))
        for evidence in listed:
            screen.say(f"  {quoted(evidence.token)}: {evidence.count:,} of {counted(evidence.total, 'time')}")
            screen.say("    ", passage_text(evidence.passage))

"""Why a rule lists a token: its count, and a passage where it occurred."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError, require_at_least
from maslov.retrieval.induction import SPANS
from maslov.retrieval.keys import TABLES
from maslov.retrieval.routes import LARGEST_CAP, Caps, Proposals, rule_of
from maslov.retrieval.store import Store, StoreInfo
from maslov.text.contexts import Contexts
from maslov.text.tokenizer import Tokenizer

SURROUNDINGS = 10  # tokens shown on either side
MOST_SOUGHT = 1 << 16  # characters


@dataclass(frozen=True)
class Passage:
    document: str | None  # None for the context itself
    position: int  # of the last token that the rule matched
    before: str
    match: str  # the tokens that the rule matched
    successor: str  # in a captured store, the model's choice there, which the text need not follow
    after: str


@dataclass(frozen=True)
class Evidence:
    rule: str
    span: int  # how many tokens the rule matched
    token_id: int
    token: str
    count: int  # how often the token followed the match
    total: int  # how often anything did
    passage: Passage  # the first such place in the corpus, or the latest in the context


def evidence_for(proposals: Proposals, decision: int, token: int) -> Evidence | None:
    """From the first rule that lists `token`. The closed class lists without evidence, as fieldrun's stores do."""
    if not proposals.store.has_corpus:
        return None
    for name, listed in proposals.lists.items():
        if (places := np.flatnonzero(listed[decision] == token)).size:
            return _listed(proposals, decision, name, int(places[0]))
    if token in proposals.recent[decision]:
        return _in_context(proposals, decision, "recent", 0, token)
    if not proposals.store.is_closed[token] and token in proposals.frequent:
        return _listed(proposals, decision, "uni", int(proposals.store.frequency_rank[token]))
    return None


def _listed(proposals: Proposals, decision: int, name: str, place: int) -> Evidence:
    if name == "induction":
        span = np.repeat(SPANS, (proposals.matches[decision] >= 0).sum(1))[place]
        return _in_context(proposals, decision, name, int(span), int(proposals.lists[name][decision, place]))
    store, span = proposals.store, TABLES[name].span
    table = store.tables[name]
    (start,), (end,) = table.entries(proposals.keys[name][decision : decision + 1])
    token = int(table.successors[start + place])
    document, position = store.corpus.locate(int(table.firsts[start + place]))
    passage = _passage(store.tokenizer, store.corpus.name(document), store.corpus.ids(document), position, span, token)
    count, total = int(table.counts[start + place]), int(table.counts[start:end].sum())
    return Evidence(rule_of(name), span, token, store.tokenizer.label(token), count, total, passage)


def _in_context(proposals: Proposals, decision: int, rule: str, span: int, token: int) -> Evidence:
    contexts, tokenizer = proposals.contexts, proposals.store.tokenizer
    ids = contexts.tokens[contexts.rows[decision], : contexts.columns[decision] + 1]
    followers = _occurrences(ids[:-1], ids[-span:]) + span if span else np.arange(len(ids))
    places = followers[ids[followers] == token]
    passage = _passage(tokenizer, None, ids, int(places[-1]) - 1, span, token)
    return Evidence(rule, span, token, tokenizer.label(token), len(places), len(followers), passage)


def _passage(
    tokenizer: Tokenizer, name: str | None, ids: np.ndarray, end: int, span: int, token: int | None
) -> Passage:
    start = max(0, end + 1 - span - SURROUNDINGS)
    following = ids[end + 1 : end + 2 + SURROUNDINGS].tolist()
    if token is not None and following[:1] != [token]:
        following = [token]
    texts = tokenizer.texts([*ids[start : end + 1], *following])
    cut = end + 1 - start
    before, match, successor = texts[: cut - span], texts[cut - span : cut], texts[cut : cut + 1]
    return Passage(name, end, "".join(before), "".join(match), "".join(successor), "".join(texts[cut + 1 :]))


def _occurrences(ids: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """Where `sought` starts in `ids`."""
    starts = np.flatnonzero(ids[: max(0, len(ids) - len(sought) + 1)] == sought[0])
    for offset, token in enumerate(sought[1:], 1):
        starts = starts[ids[starts + offset] == token]
    return starts


@dataclass(frozen=True)
class Finding:
    store: StoreInfo
    ids: list[int]
    tokens: list[str]
    occurrences: int  # of exactly these tokens, in the corpus
    occurrences_after_space: int | None  # of the text with a space before it, as it is inside a sentence
    passages: list[Passage]
    rules: list[Evidence]  # what each rule proposes next, by precedence and then rank

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def find(store: Store, text: str, top: int = 3) -> Finding:
    """Where `text` occurs in the store's corpus, and each rule's `top` successors after it."""
    require_at_least("top", top, 1)
    if not store.has_corpus:
        raise InputError(f"{store.name} is fieldrun's, and has no text to search; make a store with store build")
    if len(text) > MOST_SOUGHT:
        raise InputError(f"the text has over {MOST_SOUGHT:,} characters; shorten it")
    tokenizer = store.tokenizer
    ids = np.array(tokenizer.encode_as_typed(text), np.int64)
    if not len(ids):
        raise InputError("the text is empty; give some text to find")
    count, ends = _search(store, ids, top)
    spaced = None if text[0].isspace() else _search(store, np.array(tokenizer.encode_as_typed(" " + text)), 0)[0]
    passages = [
        _passage(tokenizer, store.corpus.name(document), store.corpus.ids(document), position, len(ids), None)
        for document, position in map(store.corpus.locate, ends)
    ]
    cap = min(top, LARGEST_CAP)
    proposals = Proposals(store, Contexts.of([ids], [len(ids) - 1]), Caps(0, cap, cap, cap))
    sizes = {name: int((listed >= 0).sum()) for name, listed in proposals.lists.items()}
    sizes["uni"] = len(proposals.frequent)
    rules = [_listed(proposals, 0, name, place) for name, size in sizes.items() for place in range(size)]
    labels = [tokenizer.label(token) for token in ids.tolist()]
    return Finding(store.info(), ids.tolist(), labels, count, spaced, passages, list(dict.fromkeys(rules)))


def _search(store: Store, sought: np.ndarray, keep: int) -> tuple[int, list[int]]:
    """How often `sought` occurs inside a document, and where the first few end."""
    corpus, count = store.corpus, 0
    ends: list[int] = []
    for part in row_slices(len(corpus.tokens), 1 << 22):
        starts = part.start + _occurrences(corpus.tokens[part.start : part.stop + len(sought) - 1], sought)
        document_ends = corpus.document_ends[np.searchsorted(corpus.document_ends, starts, "right")]
        starts = starts[starts + len(sought) <= document_ends]
        count += len(starts)
        ends += (starts[: keep - len(ends)] + len(sought) - 1).tolist()
    return count, ends

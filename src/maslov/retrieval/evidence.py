"""The evidence behind a rule: how often a token followed a match, and a passage where it did.

`evidence_for` gives it for the model's token at one decision. `find` gives it for all that follows some text.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError, require_at_least
from maslov.retrieval.index.suffix_index import DAMAGED, Occurrences
from maslov.retrieval.induction import NO_MATCH, SPANS
from maslov.retrieval.keys import TABLES
from maslov.retrieval.routes import LARGEST_CAP, Caps, Proposals, rule_of
from maslov.retrieval.store import Store
from maslov.retrieval.store_info import StoreInfo
from maslov.retrieval.table import NO_TOKEN
from maslov.text.contexts import Contexts
from maslov.text.corpus import Corpus
from maslov.text.tokenizer import Tokenizer

SURROUNDINGS = 10  # tokens that a passage shows on either side
LONGEST_SHOWN = 32  # tokens of a match that a passage shows
ROWS_READ = 1 << 16  # of each shard, to find a match's first place
MOST_SOUGHT = 1 << 16  # characters
TOKENS_SEARCHED_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Passage:
    """A stretch of text around a match. It reads as `before + match + successor + after`.

    Attributes:
        document: The name of the corpus document that it is from, or None if it is from the context itself.
        position: The position there of the last token that the rule matched.
        before: The text before the match.
        match: The text that the rule matched. Of a long match it is the last 32 tokens, and `before` is empty.
        successor: The token after the match. In a captured store it is the model's choice at that place.
        after: The text after the successor. It is empty if the document went on with another token.
    """

    document: str | None
    position: int
    before: str
    match: str
    successor: str
    after: str


@dataclass(frozen=True)
class Evidence:
    """Why a rule lists a token.

    Attributes:
        rule: The rule's name.
        span: How many of the context's last tokens the rule matched.
        token_id: The token that the rule lists.
        token: That token's text.
        count: How often the token followed the match.
        total: How often any token did.
        passage: The first place in the corpus where the token followed the match, or the latest in the context.
    """

    rule: str
    span: int
    token_id: int
    token: str
    count: int
    total: int
    passage: Passage


@dataclass(frozen=True)
class Finding:
    """Where a text occurs in a store's corpus, and what the rules propose after it.

    Attributes:
        store: The store that was searched.
        ids: The text's token ids.
        tokens: The text of each of those tokens.
        occurrences: How often exactly these tokens occur in the corpus.
        occurrences_after_space: How often the text occurs with a space before it, as it would inside a sentence.
            It is None if the text already starts with white space.
        passages: The first few occurrences.
        rules: What each rule proposes next, by precedence and then by rank.
    """

    store: StoreInfo
    ids: list[int]
    tokens: list[str]
    occurrences: int
    occurrences_after_space: int | None
    passages: list[Passage]
    rules: list[Evidence]

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self)


def find(store: Store, text: str, top: int = 3) -> Finding:
    """Search a store's corpus for a text, and list what each rule proposes after it.

    Args:
        store: The store to search. It must have a corpus, which a store from fieldrun lacks.
        text: The text, exactly as it should occur. A leading space counts.
        top: How many passages to give, and how many successors for each rule.

    Returns:
        The text's count, its first passages, and the evidence for each successor.

    Example:
        finding = maslov.find(store, " a great deal", top=5)
    """
    require_at_least("top", top, 1)
    if not store.has_corpus:
        raise InputError(f"{store.name} is fieldrun's, and has no text to search; make a store with store build")
    if len(text) > MOST_SOUGHT:
        raise InputError(f"the text has over {MOST_SOUGHT:,} characters; shorten it")
    tokenizer = store.tokenizer
    ids = np.array(tokenizer.encode_as_typed(text), np.int64)
    if not len(ids):
        raise InputError("the text is empty; give some text to find")

    occurrences, passages = _search(store, ids, keep=top)
    occurrences_after_space = None
    if not text[0].isspace():
        spaced_ids = np.array(tokenizer.encode_as_typed(" " + text))
        occurrences_after_space, _ = _search(store, spaced_ids, keep=0)

    return Finding(
        store=store.info(),
        ids=ids.tolist(),
        tokens=[tokenizer.label(token) for token in ids.tolist()],
        occurrences=occurrences,
        occurrences_after_space=occurrences_after_space,
        passages=passages,
        rules=_all_evidence(store, ids, cap=min(top, LARGEST_CAP)),
    )


def _search(store: Store, sought: np.ndarray, keep: int) -> tuple[int, list[Passage]]:
    """How often [tokens] `sought` occurs inside a document, and the first `keep` of those places."""
    span = len(sought)
    index = store.index
    if index is None:
        assert isinstance(store.corpus, Corpus)
        count, first_ends = _scan(store.corpus, sought, keep)
        return count, [_corpus_passage(store, end, span) for end in first_ends]
    found = index.find_text(sought)
    passages = [
        _passage(store.tokenizer, place.document, index.ids(place.number), place.position + span - 1, span, None)
        for place in index.first_places(found, 0, most=keep)
    ]
    return int(found.counts[0]), passages


def _scan(corpus: Corpus, sought: np.ndarray, keep: int) -> tuple[int, list[int]]:
    """The same count without an index, and where in the corpus the first `keep` occurrences end."""
    count = 0
    first_ends: list[int] = []
    for part in row_slices(len(corpus.tokens), TOKENS_SEARCHED_AT_ONCE):
        tokens = corpus.tokens[part.start : part.stop + len(sought) - 1]  # an occurrence may end beyond the part
        starts = part.start + _occurrences(tokens, sought)
        documents = np.searchsorted(corpus.document_ends, starts, side="right")
        ends = starts + len(sought) - 1
        ends = ends[ends < corpus.document_ends[documents]]
        count += len(ends)
        first_ends += ends[: keep - len(first_ends)].tolist()
    return count, first_ends


def _occurrences(ids: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """Every position in `ids` at which `sought` starts: [occurrences]."""
    possible_starts = max(0, len(ids) - len(sought) + 1)
    starts = np.flatnonzero(ids[:possible_starts] == sought[0])
    for offset in range(1, len(sought)):
        starts = starts[ids[starts + offset] == sought[offset]]
    return starts


def _all_evidence(store: Store, ids: np.ndarray, cap: int) -> list[Evidence]:
    """The evidence for each numbered rule's top `cap` tokens after the context `ids`."""
    contexts = Contexts.of([ids], [len(ids) - 1])
    proposals = Proposals(store, contexts, Caps(recent=0, induction=cap, ngram=cap, uni=cap))
    list_lengths = {name: int((listed != NO_TOKEN).sum()) for name, listed in proposals.lists.items()}
    list_lengths["uni"] = len(proposals.frequent)

    evidence = []
    for name, length in list_lengths.items():
        for place in range(length):
            evidence.append(_list_evidence(proposals, decision=0, name=name, place=place))
    return list(dict.fromkeys(evidence))  # induction lists a token once for each match, with the same evidence


def evidence_for(proposals: Proposals, decision: int, token: int) -> Evidence | None:
    """The evidence of the first rule that lists `token` at this decision.

    There is none if no rule lists it, if the closed class is the first to, or if the store came from fieldrun.
    """
    store = proposals.store
    if not store.has_corpus:
        return None
    for name, listed in proposals.lists.items():
        places = np.flatnonzero(listed[decision] == token)
        if len(places):
            return _list_evidence(proposals, decision, name, place=int(places[0]))
    if token in proposals.recent[decision]:
        return _context_evidence(proposals, decision, rule="recent", span=0, token=token)
    if not store.is_closed[token] and token in proposals.frequent:
        return _list_evidence(proposals, decision, "uni", place=int(store.frequency_rank[token]))
    return None


def _list_evidence(proposals: Proposals, decision: int, name: str, place: int) -> Evidence:
    """The evidence for the token at `place`, from 0, in one of a decision's ranked lists."""
    if name == "longest":
        return _longest_evidence(proposals, decision, place)
    if name != "induction":
        return _table_evidence(proposals, decision, name, place)
    matches_per_span = (proposals.matches[decision] != NO_MATCH).sum(axis=1)  # [spans]
    span_at_place = np.repeat(SPANS, matches_per_span)
    token = int(proposals.lists[name][decision, place])
    return _context_evidence(proposals, decision, rule=name, span=int(span_at_place[place]), token=token)


def _longest_evidence(proposals: Proposals, decision: int, place: int) -> Evidence:
    rule = proposals.longest
    assert rule is not None
    token = int(rule.listed[decision, place])
    if not rule.in_corpus[decision]:
        return _context_evidence(proposals, decision, rule="longest", span=int(rule.spans[decision]), token=token)
    assert proposals.in_corpus is not None
    (evidence,) = _corpus_evidence(proposals.store, proposals.in_corpus.found[np.array([decision])], np.array([token]))
    return evidence


def match_evidence(proposals: Proposals, columns: dict[str, np.ndarray]) -> list[Evidence | None]:
    """Each decision's longest match in the corpus, if it has one. `columns` has its token and its match columns.

    The evidence is for the model's token if that ever follows the match, and else for the commonest that does.
    """
    evidence: list[Evidence | None] = [None] * len(proposals.contexts)
    if proposals.in_corpus is None:
        return evidence
    matched = np.flatnonzero(columns["match_count"] > 0)
    follows = np.ma.getdata(columns["match_prob"]) > 0
    tokens = np.where(follows, columns["token_id"], np.ma.getdata(columns["match_token_id"]))
    found = _corpus_evidence(proposals.store, proposals.in_corpus.found[matched], tokens[matched])
    for decision, of_decision in zip(matched.tolist(), found):
        evidence[decision] = of_decision
    return evidence


def _corpus_evidence(store: Store, found: Occurrences, tokens: np.ndarray) -> Iterator[Evidence]:
    """The evidence that each match is followed by its one of [matches] `tokens`."""
    index = store.require_index("a match's evidence")
    followed = index.followed_by(found, tokens)
    rows = zip(tokens.tolist(), found.lengths.tolist(), followed.counts.tolist(), found.counts.tolist())
    for match, (token, span, count, total) in enumerate(rows):
        if not count:
            raise InputError(DAMAGED)
        (place,) = index.first_places(followed, match, most=1, read=ROWS_READ)
        ids = index.ids(place.number)
        passage = _passage(store.tokenizer, place.document, ids, place.position + span - 1, span, token)
        yield Evidence("longest", span, token, store.tokenizer.label(token), count, total, passage)


def _table_evidence(proposals: Proposals, decision: int, name: str, place: int) -> Evidence:
    store = proposals.store
    table = store.tables[name]
    span = TABLES[name].span
    starts, ends = table.entries(proposals.keys[name][decision : decision + 1])
    entry = starts[0] + place
    token = int(table.successors[entry])
    return Evidence(
        rule=rule_of(name),
        span=span,
        token_id=token,
        token=store.tokenizer.label(token),
        count=int(table.counts[entry]),
        total=int(table.counts[starts[0] : ends[0]].sum()),
        passage=_corpus_passage(store, end=int(table.firsts[entry]), span=span, successor=token),
    )


def _context_evidence(proposals: Proposals, decision: int, rule: str, span: int, token: int) -> Evidence:
    """The evidence in the context itself that `token` follows its last `span` tokens."""
    contexts = proposals.contexts
    tokenizer = proposals.store.tokenizer
    ids = contexts.tokens[contexts.rows[decision], : contexts.columns[decision] + 1]

    # The positions that come right after a match. A match of no tokens comes before every position.
    followers = _occurrences(ids[:-1], ids[-span:]) + span if span else np.arange(len(ids))
    token_positions = followers[ids[followers] == token]
    latest_end = int(token_positions[-1]) - 1
    return Evidence(
        rule=rule,
        span=span,
        token_id=token,
        token=tokenizer.label(token),
        count=len(token_positions),
        total=len(followers),
        passage=_passage(tokenizer, document=None, ids=ids, end=latest_end, span=span, successor=token),
    )


def _corpus_passage(store: Store, end: int, span: int, successor: int | None = None) -> Passage:
    """The passage around a match that ends at index `end` of the whole corpus."""
    corpus = store.corpus
    document, position = corpus.locate(end)
    ids = corpus.ids(document)
    return _passage(store.tokenizer, corpus.name(document), ids=ids, end=position, span=span, successor=successor)


def _passage(
    tokenizer: Tokenizer, document: str | None, ids: np.ndarray, end: int, span: int, successor: int | None
) -> Passage:
    """The passage around the `span` tokens that end at ids[end]. Without `successor`, the text's own is shown."""
    match_stop = end + 1
    shown = span if successor is None else min(span, LONGEST_SHOWN)  # a text that was sought is shown whole
    before = SURROUNDINGS if shown == span else 0
    leading = ids[max(0, match_stop - shown - before) : match_stop]  # what comes before, and the match
    following = ids[match_stop : match_stop + 1 + SURROUNDINGS].tolist()  # the successor, and what comes after
    if successor is not None and following[:1] != [successor]:
        following = [successor]  # the model chose a token that the text does not go on with

    texts = tokenizer.texts([*leading, *following])  # decoded together, since a character can span tokens
    match_index = len(leading) - shown
    successor_index = len(leading)
    return Passage(
        document=document,
        position=end,
        before="".join(texts[:match_index]),
        match="".join(texts[match_index:successor_index]),
        successor="".join(texts[successor_index : successor_index + 1]),
        after="".join(texts[successor_index + 1 :]),
    )

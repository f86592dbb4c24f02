"""Matches of any length, in a store's index and in the context, against brute force."""

import numpy as np
import pytest

import brute_matches as brute
import maslov
from brute import Rules
from maslov.retrieval.copies import copied_lengths
from maslov.retrieval.evidence import evidence_for, match_evidence
from maslov.retrieval.index import comparison, search, shard, successors, suffix_index, writer
from maslov.retrieval.index.spans import source_spans
from maslov.retrieval.matches import Matches
from maslov.retrieval.routes import Proposals
from maslov.text.contexts import Contexts

# Each has its vocabulary's size. Ids that share bytes with each other and with the separator test the byte order.
ALPHABETS = {
    "two": (300, [0, 1]),
    "narrow": (65_535, [0, 1, 255, 256, 511, 65_280, 65_534]),
    "wide": (200_000, [0, 255, 65_535, 65_536, 65_537, 131_071, 199_999]),
}


@pytest.fixture(params=["as shipped", "every short cut"])
def limits(request, monkeypatch):
    """Small limits make a small corpus take the paths of a large one."""
    if request.param == "every short cut":
        monkeypatch.setattr(writer, "SHARD_BYTES", 300)
        monkeypatch.setattr(writer, "ENTRIES_AT_ONCE", 50)
        monkeypatch.setattr(suffix_index, "FEWEST_SEARCHES", 1)
        monkeypatch.setattr(suffix_index, "FINER", 4)
        monkeypatch.setattr(search, "FEWEST_FOR_SIGNPOSTS", 0)
        monkeypatch.setattr(shard, "MOST_SIGNPOSTS", 9)
        monkeypatch.setattr(successors, "FIRST_LOOK", 3)
        monkeypatch.setattr(successors, "MATCHES_AT_ONCE", 16)
        monkeypatch.setattr(comparison, "TOKENS_AT_ONCE", 64)
        monkeypatch.setattr(comparison, "SORTING_COST", 4)


@pytest.fixture(params=[*ALPHABETS, "one token"])
def case(request, limits, tmp_path):
    """A store, its documents and a text."""
    if request.param == "one token":
        documents = [[7] * 40, [7], [7] * 25, [7] * 40, [7] * 70, [7] * 3]
        return brute.store_of(documents, tmp_path), documents, [7] * 80 + [8] + [7] * 10
    rows, alphabet = ALPHABETS[request.param]
    documents, text = brute.random_case(rows, alphabet)
    return brute.store_of(documents, tmp_path, rows), documents, text


def decisions_in(text):
    """Two texts in one batch, with each decision's context, and a token that is the text's own two times in three."""
    texts = [text, text[50:75]]
    contexts = Contexts.of([np.array(ids) for ids in texts], [0, 5])
    seen = [texts[row][: column + 1] for row, column in zip(contexts.rows, contexts.columns)]
    own = np.array([[*texts[row], 5][column + 1] for row, column in zip(contexts.rows, contexts.columns)])
    rng = np.random.default_rng(0)
    return contexts, seen, np.where(rng.random(len(own)) < 2 / 3, own, rng.choice(text, len(own)))


def test_the_match_columns(case):
    store, documents, text = case
    contexts, seen, tokens = decisions_in(text)
    columns = {name: column.tolist() for name, column in Matches(store.index, contexts).columns(tokens).items()}
    for decision, (context, token) in enumerate(zip(seen, tokens.tolist())):
        row = {name: column[decision] for name, column in columns.items()}
        assert row == brute.match_columns(documents, context, token), decision


@pytest.mark.parametrize("cap", [1, 3])
def test_the_rule_longest(case, cap):
    store, documents, text = case
    contexts, seen, tokens = decisions_in(text)
    proposals = Proposals(store, contexts, maslov.Caps(ngram=cap), "longest")
    columns = {name: column.tolist() for name, column in proposals.route(tokens).items()}
    rules = Rules.of_corpus(documents, [])
    sides = set()
    for decision, (context, token) in enumerate(zip(seen, tokens.tolist())):
        span, in_corpus, listed = brute.longest_rule(documents, context, cap)
        assert [proposed for proposed in proposals.lists["longest"][decision] if proposed >= 0] == listed
        row = {name: column[decision] for name, column in columns.items()}
        assert row == rules.route(context, token, ngram=cap, longest=listed)
        if token in listed:
            evidence = evidence_for(proposals, decision, token)
            _, counts = brute.longest_match(documents if in_corpus else [context], context)
            assert (evidence.span, evidence.count, evidence.total) == (span, counts[token], counts.total())
            assert (evidence.passage.document is not None) == in_corpus
            sides.add(in_corpus)
    assert sides == {True, False}


def test_a_matchs_evidence_is_its_first_place(case):
    store, documents, text = case
    contexts, seen, tokens = decisions_in(text)
    proposals = Proposals(store, contexts)
    columns = proposals.in_corpus.columns(tokens) | {"token_id": tokens}
    for context, token, evidence in zip(seen, tokens.tolist(), match_evidence(proposals, columns)):
        length, counts = brute.longest_match(documents, context)
        if not length:
            assert evidence is None
            continue
        assert evidence.token_id == (token if token in counts else brute.ranked(counts)[0])
        number, start = brute.places(documents, [*context[-length:], evidence.token_id])[0]
        assert (evidence.passage.document, evidence.passage.position) == (store.corpus.name(number), start + length - 1)


@pytest.mark.parametrize("alphabet", [[7], *(ids for _, ids in ALPHABETS.values())])
def test_copied_lengths(alphabet):
    contexts, seen, tokens = decisions_in(brute.random_case(1, alphabet)[1])
    expected = [brute.copied_length(context, token) for context, token in zip(seen, tokens.tolist())]
    assert copied_lengths(contexts, tokens).tolist() == expected
    assert copied_lengths(contexts.only(slice(30, None, 7)), tokens[30::7]).tolist() == expected[30::7]


@pytest.mark.parametrize("shortest", [1, 8])
def test_source_spans(case, shortest):
    store, documents, text = case
    spans = source_spans(store.index, np.array(text), shortest, most_sources=2)
    expected = brute.source_spans(documents, text, shortest)
    assert [(span.start, span.length, span.count) for span in spans] == [(s, n, len(at)) for s, n, at in expected]
    assert spans

    for span, (_, _, places) in zip(spans, expected):
        first_in_each = sorted(dict(reversed(places)).items())
        assert [(place.number, place.position) for place in span.places] == first_in_each[:2]
        for place in span.places:
            assert place.document == store.corpus.name(place.number)
            assert store.index.ids(place.number).tolist() == documents[place.number]


def test_a_text_without_tokens_has_no_spans(tmp_path):
    assert source_spans(brute.store_of([[1, 2]], tmp_path).index, np.zeros(0, np.int64)) == []


@pytest.mark.parametrize("alphabet", [1, 50_000])
def test_a_long_copy_is_not_compared_again_from_each_token(alphabet, tmp_path, monkeypatch):
    ids = np.random.default_rng(0).integers(alphabet, size=20_000)
    store = brute.store_of([[1, 2, 3], ids.tolist()], tmp_path)
    pairs = []
    compare = comparison.common_lengths
    monkeypatch.setattr(
        "maslov.retrieval.index.search.common_lengths", lambda *a: pairs.append(len(a[1])) or compare(*a)
    )
    (span,) = source_spans(store.index, ids)
    assert (span.start, span.length, span.count) == (0, len(ids), 1)
    assert sum(pairs) < len(ids)

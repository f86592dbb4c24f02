"""Matches of any length, by looking at every place."""

import json
from collections import Counter

import numpy as np

import maslov


def id_files(documents, folder):
    (folder / "texts").mkdir()
    for number, ids in enumerate(documents):
        (folder / "texts" / f"{number:03}.json").write_text(json.dumps(ids))
    return folder / "texts"


def store_of(documents, folder, rows=70_000, **options):
    """A store of these lists of ids, which needs no model."""
    return maslov.Store.build(maslov.Tokenizer(None, rows), id_files(documents, folder), grammar=False, **options)


def random_case(seed, alphabet):
    """Documents that share passages, and a text that is stitched from them, across their ends too."""
    rng = np.random.default_rng(seed)
    documents = [rng.choice(alphabet, size).tolist() for size in (150, 1, 2, 60, 9, 200, 1, 40)]
    documents += [documents[0][20:90], documents[3], documents[5][100:] + documents[3][:30]]
    joined = [token for ids in documents for token in ids]
    text = [*joined[130:170], *rng.choice(alphabet, 25).tolist(), *joined[-45:], 77, *joined[30:60], *joined[140:160]]
    return documents, text


def places(documents, sought):
    """The document's number and the position of each occurrence."""
    return [
        (number, start)
        for number, ids in enumerate(documents)
        for start in range(len(ids) - len(sought) + 1)
        if ids[start] == sought[0] and ids[start : start + len(sought)] == sought
    ]


def longest_end(documents, text):
    """The length of the longest end of the text that occurs in a document."""
    length = 0
    while length < len(text) and places(documents, text[-length - 1 :]):
        length += 1
    return length


def longest_match(documents, context):
    """The length of the context's longest end that occurs with a token after it, and the counts of those tokens."""
    heads = [ids[:-1] for ids in documents]
    length = longest_end(heads, context)
    found = places(heads, context[-length:]) if length else []
    return length, Counter(documents[number][start + length] for number, start in found)


def ranked(successors):
    return sorted(successors, key=lambda token: (-successors[token], token))


def match_columns(documents, context, token):
    length, successors = longest_match(documents, context)
    return {
        "match_length": length,
        "match_count": successors.total(),
        "match_token_id": ranked(successors)[0] if length else None,
        "match_prob": successors[token] / successors.total() if length else None,
        "recited_length": longest_end(documents, [*context, token]),
    }


def copied_length(context, token):
    return longest_end([context], [*context, token])


def source_spans(documents, text, shortest):
    """The start, length and places of each stretch that occurs, and would not if it were longer on either side."""
    lengths = [longest_end(documents, text[:stop]) for stop in range(1, len(text) + 1)]
    spans = []
    for stop, (length, next_length) in enumerate(zip(lengths, [*lengths[1:], 0]), start=1):
        if length >= shortest and next_length <= length:
            spans.append((stop - length, length, places(documents, text[stop - length : stop])))
    return spans


def longest_rule(documents, context, cap):
    """The rule's match length, whether that is the corpus's, and its list."""
    own_length, own = longest_match([context], context)
    length, successors = longest_match(documents, context)
    in_corpus = length > own_length
    span = max(length, own_length)
    return span, in_corpus, ranked(successors if in_corpus else own)[:cap] if span >= 4 else []

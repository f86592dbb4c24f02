"""Searching a store: its rules, and its index for matches of any length."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import maslov
from jobs import surveys
from jobs.timing import Answer, timed
from maslov.retrieval.matches import Matches
from maslov.retrieval.routes import Proposals
from maslov.surveys import shards
from maslov.text.contexts import Contexts

CHUNK = 256  # tokens
ROUTED_CHUNKS = 1000


def routes(store: str) -> Answer:
    """Open a store, and route chunks spread over its own corpus, so that the keys are there to be found."""
    rules, opening = timed(maslov.Store.load, store)
    tokens = rules.corpus.tokens
    starts = np.random.default_rng(0).integers(len(tokens) - CHUNK - 1, size=ROUTED_CHUNKS)
    chunks = [tokens[start : start + CHUNK + 1].astype(np.int64) for start in starts]

    def route() -> None:
        for ids in chunks:
            Proposals(rules, Contexts.of([ids[:-1]], [0])).route(ids[1:])

    _, seconds = timed(route)
    return {"n": CHUNK * len(chunks), "seconds": seconds, "opening": opening}


def matches(store: str, ids: list[int]) -> Answer:
    """Every match column of a running text."""
    index = maslov.Store.load(store).index
    text = np.array(ids)

    def match() -> None:
        Matches(index, Contexts.of([text[:-1]], [0])).columns(text[1:])

    match()  # so that the pages that it reads are in memory
    _, seconds = timed(match)
    return {"n": len(ids) - 1, "seconds": seconds}


def infini_gram(store: str, ids: list[int]) -> Answer:
    """infini-gram's own engine on the same index, asked once at each token."""
    from infini_gram.engine import InfiniGramEngine  # it exists only for Linux on x86-64

    engine = InfiniGramEngine(str(Path(store) / "index"), eos_token_id=0)

    def match() -> None:
        for stop in range(1, len(ids)):
            engine.infgram_prob(ids[max(0, stop - CHUNK) : stop], ids[stop])

    match()
    _, seconds = timed(match)
    return {"n": len(ids) - 1, "seconds": seconds}


def survey_without_matches(**arguments: Any) -> Answer:
    """No option leaves the match columns out, so the function that adds them is replaced."""

    def only_routes(contexts: Contexts, proposals: Proposals, tokens: np.ndarray) -> dict[str, np.ndarray]:
        return proposals.route(tokens)

    with patch.object(shards, "retrieval_columns", only_routes):
        return surveys.survey(**arguments)

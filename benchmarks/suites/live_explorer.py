"""`maslov serve` on Pythia-70M. A request is timed from the client's side, and the server is idle between requests."""

import json
import random
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import ROOT, SETTLING, Measured, Side, background, job
from suites.shared import CHUNK, PYTHIA_70M, chunked_survey, ids_of, store_for

MODEL = PYTHIA_70M
PROMPT = "Long John Silver had a parrot. Everyone on the ship was afraid of Long John"
GENERATED = 16
EDITS = [{"source": "L0.H1"}, {"source": "L2.mlp", "factor": 0.5}]
PICKED_TOKENS = 256
REQUESTS = 1000
RANDOM_IDS = range(50_000)

ROWS = 1_000_000
REPEATED_ROWS = 1024
TEXTS = [ROOT / "examples/texts/train.txt"] * 36  # which have over a million tokens
COLLECTION = "served"
FILTER = {
    "collection": COLLECTION,
    "document": "train",
    "bins": {"route": ["composed", "selected"], "margin": ["under 0.25", "1 to 2"]},
    "sort": "-prob",
}


class Client:
    def __init__(self, address: str, process_id: int) -> None:
        self.address = address
        self.server = psutil.Process(process_id)
        self._home, _, self._token = address.partition("?token=")
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, name: str, **body: Any) -> None:
        headers = {"Authorization": f"Bearer {self._token}"}
        request = urllib.request.Request(f"{self._home}api/{name}", json.dumps(body).encode(), headers)
        with self._opener.open(request) as response:
            response.read()

    def request(self, name: str, **body: Any) -> Side:
        def run() -> Measured:
            start = time.perf_counter()
            self.call(name, **body)
            seconds = time.perf_counter() - start
            time.sleep(SETTLING)
            return Measured({"seconds": seconds})

        return run


def serve(bench: Bench) -> Iterator[Figure]:
    """The live explorer's answers and clicks."""
    client = bench.keep("server", lambda: _warm_server(bench))
    yield from _answers(bench, client)
    ids = ids_of(bench.holdout, MODEL)[:PICKED_TOKENS]
    clicks = job("clicks.live_page", address=client.address, ids=ids)()
    what = f"The slowest of 20 picks in a text of {PICKED_TOKENS} tokens, in milliseconds"
    yield Figure(what, clicks.result["milliseconds"], at_most=100)


def _answers(bench: Bench, client: Client) -> Iterator[Figure]:
    store = store_for(bench, MODEL)
    for generate, what in (
        (0, "Explaining a prompt, as a multiple of a warm `explain` in Python"),
        (GENERATED, f"The same with {GENERATED} generated tokens"),
    ):
        in_python, served = bench.alternate(
            bench.resident("prompts.explain", model=MODEL, prompt=PROMPT, store=store, generate=generate),
            client.request("explain", prompt=PROMPT, generate=generate),
        )
        yield Figure(what, served.seconds / in_python.seconds, at_most=1.3)

    ids = _prompt_ids(bench)
    one_pass, edited = bench.alternate(
        bench.resident("prompts.logits", model=MODEL, ids=ids),
        client.request("ablate", ids=ids, edits=EDITS),
    )
    yield Figure("An edit's numbers, in passes of the model", edited.seconds / one_pass.seconds, at_most=2)

    filtered = client.request("rows", **FILTER)()
    yield Figure(f"A filter over {ROWS:,} rows, in seconds", filtered.seconds, at_most=1)


def serve_memory(bench: Bench) -> Iterator[Figure]:
    """The live explorer's memory over many requests."""
    rng = random.Random(0)
    held = []  # bytes, after each request
    with _server(bench) as client:
        for number in range(REQUESTS):
            ids = rng.choices(RANDOM_IDS, k=4)  # others each time, so that no cache can hide a leak
            requests = [
                ("explain", {"prompt": ids, "generate": 1}),
                ("ablate", {"ids": ids, "edits": EDITS}),
                ("inspect", {"ids": ids[:2]}),
                ("rows", {"collection": COLLECTION, "bins": {"margin": ["3 to 5"]}, "offset": number}),
            ]
            name, body = requests[number % len(requests)]
            client.call(name, **body)
            held.append(client.server.memory_info().rss)

    tenth = REQUESTS // 10
    early = max(held[tenth : 2 * tenth])
    late = max(held[-tenth:])
    what = f"Memory after {REQUESTS:,} requests, as a multiple of that after {2 * tenth:,}"
    yield Figure(what, late / early, at_most=1.02)


@contextmanager
def _server(bench: Bench) -> Iterator[Client]:
    options = ["--model", MODEL, "--store", store_for(bench, MODEL), "--no-browser", "--port", 0]
    with background([sys.executable, "-m", "maslov", "serve", _long_survey(bench), *options]) as process:
        address = process.stdout.readline().strip()
        yield Client(address, process.pid)


@contextmanager
def _warm_server(bench: Bench) -> Iterator[Client]:
    """It has answered each request once, and so has the Python that it is compared with."""
    with _server(bench) as client:
        list(_answers(bench, client))
        yield client


def _prompt_ids(bench: Bench) -> list[int]:
    file = bench.scratch / "prompt.txt"
    file.write_text(PROMPT, encoding="utf-8")
    return ids_of(file, MODEL)


@cache
def _long_survey(bench: Bench) -> Path:
    source = bench.scratch / "survey-to-serve"
    chunked_survey(bench, MODEL, REPEATED_ROWS, out=source)()
    out = bench.scratch / COLLECTION
    store = store_for(bench, MODEL)
    job("long_survey.write", model=MODEL, store=store, source=source, files=TEXTS, rows=ROWS, chunk=CHUNK, out=out)()
    return out

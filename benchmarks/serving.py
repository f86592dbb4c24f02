"""The live explorer's speed and memory: the table in docs/performance.md.

    python benchmarks/serving.py [--model MODEL] [--rounds N]

The server runs in a process of its own, and is idle while Python is timed. It needs the test extra and Chromium.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from playwright.sync_api import sync_playwright

import maslov
from harness import HERE, Ratios
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.new_folder import create_folder
from maslov.text.files import TextFiles

TEXTS = HERE.parent / "examples/texts"
PROMPT = "Long John Silver had a parrot. Everyone on the ship was afraid of Long John"
GENERATED = 16
EDITS = [{"source": "L0.H1"}, {"source": "L2.mlp", "factor": 0.5}]
ROWS = 1_000_000
PICKED_TOKENS = 256
REQUESTS = 1000
FILTER = {"bins": {"route": ["composed", "selected"], "margin": ["under 0.25", "1 to 2"]}, "sort": "-prob"}

# The time from a click to the next frame that is drawn, for each of twenty tokens.
CLICKS = """async () => {
  const times = [];
  for (const span of [...document.querySelectorAll("#text [data-at]")].filter((_, place) => place % 13 === 0)) {
    const start = performance.now();
    span.click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


class Client:
    def __init__(self, process):
        self.process = psutil.Process(process.pid)
        self.address = process.stdout.readline().strip()
        self.home, _, self.token = self.address.partition("?token=")

    def call(self, name, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.home}api/{name}", json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read()


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "maslov", "serve", "--no-browser", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(process)
        finally:
            process.kill()


def seconds(job):
    time.sleep(0.2)  # the other process's BLAS threads spin for a while
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def large_survey(model, store, folder):
    """A real survey's rows, repeated over a long text. Only their number matters here."""
    small = maslov.survey(model, TEXTS / "holdout.txt", store=store, limit=1024, out=folder / "small", progress=False)
    rows = small.folder.read(small.shards)
    text = TextFiles([TEXTS / "train.txt"] * 36)
    options = small.options.from_json(small.options.to_json() | {"limit": ROWS})
    large = create_folder(folder / "large", SurveyInputs(model, store, text, options), 4096, progress=False)
    for shard in large.missing():
        batches = list(large.plan.batches(shard, positions=1 << 20))
        order = np.argsort(np.concatenate([batch.decisions for batch in batches]))
        table = rows.take(np.arange(len(order)) % len(rows))
        for name in ("document", "position"):
            places = np.concatenate([batch.columns[name] for batch in batches])[order]
            table = table.set_column(table.column_names.index(name), name, pa.array(places))
        large.write(shard, table)
    return large.path


def time_answers(ratios, client, model, store):
    ids = model.tokenizer.encode(PROMPT, special_tokens=True)
    for generate in (0, GENERATED):
        here = seconds(lambda count=generate: maslov.explain(model, PROMPT, store=store, generate=count))
        there = seconds(lambda count=generate: client.call("explain", prompt=PROMPT, generate=count))
        what = f"A prompt and {generate} more tokens, over a warm explain"
        ratios.add(what, there / here, "at most 1.3", f"{there:.3f} s")

    forward = seconds(lambda: model.logits(ids))
    edit = seconds(lambda: client.call("ablate", ids=ids, edits=EDITS))
    ratios.add("An edit's numbers, in forward passes", edit / forward, "at most 2", f"{edit:.3f} s")

    filtering = seconds(lambda: client.call("rows", collection="large", document="train", **FILTER))
    ratios.add("A filter over a million rows, in seconds", filtering, "at most 1")


def time_clicks(ratios, client, model, rounds):
    ids = model.tokenizer.encode((TEXTS / "holdout.txt").read_text(encoding="utf-8"))[:PICKED_TOKENS]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{client.address}#ids={','.join(map(str, ids))}&at=0")
        for _ in range(rounds):
            page.wait_for_selector("#lens:not(.stale) td", timeout=120_000)
            page.wait_for_timeout(1000)
            ratios.add("The slowest pick of a token, in ms", max(page.evaluate(CLICKS)), "at most 100")


def measure_memory(ratios, client, model):
    """Each request has other tokens, so that no cache can hide a leak."""
    rng = np.random.default_rng(0)
    held = []
    for number in range(REQUESTS):
        ids = rng.integers(model.spec.vocabulary, size=4).tolist()
        requests = [
            ("explain", {"prompt": ids, "generate": 1}),
            ("ablate", {"ids": ids, "edits": EDITS}),
            ("inspect", {"ids": ids[:2]}),
            ("rows", {"collection": "large", "bins": {"margin": ["3 to 5"]}, "offset": number}),
        ]
        name, body = requests[number % len(requests)]
        client.call(name, **body)
        held.append(client.process.memory_info().rss)
    early = max(held[100:200])
    late = max(held[-100:])
    basis = f"{early / 1e6:,.0f} and {late / 1e6:,.0f} MB"
    ratios.add("Memory after 1,000 requests, over that after 200", late / early, "at most 1.02", basis)


def main(name, rounds):
    model = maslov.load(name)
    ratios = Ratios()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = maslov.Store.build(model, TEXTS / "train.txt", out=folder / "store")
        with served(large_survey(model, store, folder), "--model", name, "--store", folder / "store") as client:
            time_answers(Ratios(), client, model, store)  # to warm both sides
            for _ in range(rounds):
                time_answers(ratios, client, model, store)
            time_clicks(ratios, client, model, rounds)
            measure_memory(ratios, client, model)
    ratios.show()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    main(arguments.model, arguments.rounds)

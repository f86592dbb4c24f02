"""maslov's side of each benchmark. One job a process, so that its peak memory is its own."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import maslov


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def survey(model, files, store, out=None, **options):
    """Reading the text, routing and writing the rows are all inside the time."""
    loaded, run, rules = maslov.load(model), maslov.survey, maslov.Store.load(store)
    with tempfile.TemporaryDirectory() as scratch:
        done, seconds = timed(lambda: run(loaded, files, store=rules, out=out or scratch, progress=False, **options))
    return {"n": done.n, "seconds": seconds, "weights": sum(array.nbytes for array in loaded.arrays.values())}


def sweep(model, file, windows, scope):
    """Every head in turn on each of the first 64-token windows, with the static prediction beside it."""
    loaded, ablate = maslov.load(model), maslov.ablate
    ids = loaded.tokenizer.encode(Path(file).read_text(encoding="utf-8"))
    prompts = [ids[start : start + 64] for start in range(windows)]
    _, seconds = timed(lambda: [ablate(loaded, ids, each="head", scope=scope, progress=False) for ids in prompts])
    return {"n": windows, "seconds": seconds}


def tokenise(model, files):
    """The library's fastest way: whole files, side by side, without offsets."""
    engine = maslov.load_tokenizer(model).engine
    texts = [path.read_text(encoding="utf-8") for path in sorted(Path(files).iterdir())]
    ids, seconds = timed(lambda: [done.ids for done in engine.encode_batch_fast(texts, add_special_tokens=False)])
    return {"n": sum(map(len, ids)), "seconds": seconds}


def build(model, files, out, tokens=None):
    tokenizer, make = maslov.load_tokenizer(model), maslov.Store.build
    tokenizer.encode("loaded")
    store, seconds = timed(lambda: make(tokenizer, files, out=out, tokens=tokens, progress=False))
    return {"n": store.info().tokens, "seconds": seconds, "quads": store.info().keys["quad"]}


def look_up(store):
    """Open a store, and route chunks spread over its own corpus, so that the keys are there to be found."""
    from maslov.store.routing import Proposals
    from maslov.text.contexts import Contexts

    load = maslov.Store.load
    rules, opening = timed(lambda: load(store))
    starts = np.random.default_rng(0).integers(len(rules.corpus.tokens) - 257, size=1000)
    chunks = [rules.corpus.tokens[start : start + 257].astype(np.int64) for start in starts]
    _, seconds = timed(lambda: [Proposals(rules, Contexts.of([ids[:-1]], [0])).route(ids[1:]) for ids in chunks])
    return {"n": 256 * len(chunks), "seconds": seconds, "opening": opening}


def report(folder):
    done, seconds = timed(lambda: maslov.report(folder))
    return {"n": done.surveys[0].survey.n, "seconds": seconds}


def enlarge(folder, files, out, model, store, rows):
    """A survey folder of `rows` rows for timing `report`: real places in `files`, with `folder`'s measures repeated."""
    import pyarrow as pa

    from maslov.surveys import setup
    from maslov.surveys.options import SurveyOptions
    from maslov.text.sources import list_files

    small = maslov.Survey.load(folder)
    measures = small.folder.read(small.shards)
    options = SurveyOptions(chunk=256, limit=rows)
    arguments = (maslov.load(model), maslov.Store.load(store), list_files(files), "text", options, 4096, False)
    large = setup.create(Path(out), *arguments)
    for shard in range(large.plan.shards):
        for batch in large.plan.batches(shard, sys.maxsize):
            table = measures.take(np.array(large.plan.decisions_of(shard)) % len(measures))
            passages = pa.array(np.resize(batch.columns["passage"], len(table)))
            large.write(shard, table.set_column(table.column_names.index("passage"), "passage", passages))
    return {}


def closure(facts, engine="maslov"):
    """Reachability along a chain just long enough to derive so many facts. Parsing is inside the time."""
    import clingo

    edges = " ".join(f"edge({node}, {node + 1})." for node in range(int((2 * facts) ** 0.5)))
    rules = f"{edges} path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
    declared, evaluate = ".decl edge(a:number, b:number) .decl path(a:number, b:number) .output path", maslov.evaluate
    evaluate(text=declared)

    def by_clingo():
        control = clingo.Control()
        control.add(rules)
        control.ground()
        return control

    _, seconds = timed(by_clingo if engine == "clingo" else lambda: evaluate(text=f"{declared} {rules}"))
    return {"n": facts, "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))

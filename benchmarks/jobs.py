"""maslov's side of each benchmark. One job a process, so that its peak memory is its own."""

import json
import shutil
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import maslov


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def _weights(model):
    return 4 * model.parameters  # bytes, as float32


def survey(model, files, store, out=None, weights="auto", **options):
    """Reading the text, routing and writing the rows are all inside the time."""
    loaded = maslov.load(model, weights=weights)
    run, rules = maslov.survey, store if store == "none" else maslov.Store.load(store)
    with tempfile.TemporaryDirectory() as scratch:
        done, seconds = timed(lambda: run(loaded, files, store=rules, out=out or scratch, progress=False, **options))
    return {"n": done.n, "seconds": seconds, "weights": _weights(loaded)}


def hooked_survey(model, files, **options):
    """A survey that transformers runs, with no store."""
    loaded, run = maslov.load(model, engine="transformers"), maslov.survey
    with tempfile.TemporaryDirectory() as scratch:
        done, seconds = timed(lambda: run(loaded, files, store="none", out=scratch, progress=False, **options))
    return {"n": done.n, "seconds": seconds}


def recite(model, files, **options):
    loaded, run = maslov.load(model), maslov.recite
    audit, seconds = timed(lambda: run(loaded, files, progress=False, **options))
    return {"n": audit.tokens, "seconds": seconds}


def sweep(model, file, windows, scope):
    """Every head in turn on each of the first 64-token windows, with the static prediction beside it."""
    loaded, ablate = maslov.load(model), maslov.ablate
    ids = loaded.tokenizer.encode(Path(file).read_text(encoding="utf-8"))
    prompts = [ids[start : start + 64] for start in range(windows)]
    _, seconds = timed(lambda: [ablate(loaded, ids, each="head", scope=scope, progress=False) for ids in prompts])
    return {"n": windows, "seconds": seconds}


def patch(model, pairs, **options):
    loaded, run = maslov.load(model), maslov.patch
    patching, seconds = timed(lambda: run(loaded, pairs, progress=False, **options))
    return {"n": patching.n, "seconds": seconds}


def forward_on_pairs(model, pairs):
    """`transformers` alone, on one batch of the clean prompts, with logits only at their ends."""
    import torch
    import transformers

    peer = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
    tokenizer = maslov.load_tokenizer(model)
    lines = Path(pairs).read_text(encoding="utf-8").splitlines()
    batch = torch.tensor([tokenizer.encode(json.loads(line)["clean"]) for line in lines])
    with torch.no_grad():
        passes = [timed(lambda: peer(batch, use_cache=False, logits_to_keep=1))[1] for _ in range(3)]
    return {"n": len(batch), "seconds": min(passes)}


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


def read(file):
    """Every document out of its file, without tokenising it."""
    from maslov.text.files.reader import FileReader

    def count_blocks():
        documents = FileReader(maslov.TextFiles(file)).documents()
        return sum(1 for document in documents for _ in getattr(document.content, "blocks", [None]))

    blocks, seconds = timed(count_blocks)
    return {"n": blocks, "seconds": seconds}


def read_as_ids(model, file):
    """Every document out of its file and through the tokenizer, keeping none."""
    from maslov.text.corpus_reader import CorpusReader

    reader = CorpusReader(maslov.load_tokenizer(model), maslov.TextFiles(file))
    return {"n": sum(len(part.ids) for part in reader.parts())}


def save_forms(model, files, out, copies):
    """The paragraphs of some text files, so many times over, in each form that maslov reads."""
    import pandas as pd
    import pyarrow as pa

    text = "\n\n".join(path.read_text(encoding="utf-8") for path in sorted(Path(files).iterdir()))
    paragraphs = text.split("\n\n")
    ids = [encoding.ids for encoding in maslov.load_tokenizer(model).engine.encode_batch_fast(paragraphs)]
    rows = pd.DataFrame({"id": range(len(paragraphs) * copies), "text": paragraphs * copies})
    id_rows = pd.DataFrame({"input_ids": ids * copies})
    chats = pd.DataFrame({"messages": [[{"role": "user", "content": paragraph}] for paragraph in rows["text"]]})

    out = Path(out)
    out.mkdir()
    (out / "text.txt").write_text(text * copies, encoding="utf-8")
    rows.to_csv(out / "rows.csv", index=False)
    rows.to_json(out / "rows.json", orient="records")
    for suffix in ("", ".gz", ".bz2"):
        rows.to_json(out / f"rows.jsonl{suffix}", orient="records", lines=True)
    rows.to_json(out / "rows.jsonl.xz", orient="records", lines=True, compression={"method": "xz", "preset": 1})
    with pa.output_stream(out / "rows.jsonl.zst") as stream:
        stream.write((out / "rows.jsonl").read_bytes())
    rows.to_parquet(out / "rows.parquet", row_group_size=10_000)
    rows.to_feather(out / "rows.arrow", chunksize=1000)
    chats.to_json(out / "messages.jsonl", orient="records", lines=True)
    id_rows.to_json(out / "ids.jsonl", orient="records", lines=True)
    id_rows.to_parquet(out / "ids.parquet", row_group_size=10_000)
    np.save(out / "ids.npy", np.concatenate(ids * copies).astype(np.uint16))
    return {}


def look_up(store):
    """Open a store, and route chunks spread over its own corpus, so that the keys are there to be found."""
    from maslov.retrieval.routes import Proposals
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

    from maslov.surveys.inputs import SurveyInputs
    from maslov.surveys.new_folder import create_folder
    from maslov.surveys.options import SurveyOptions
    from maslov.text.files import TextFiles

    small = maslov.Survey.load(folder)
    measures = small.folder.read(small.shards)
    passage_column = measures.column_names.index("passage")

    inputs = SurveyInputs(
        model=maslov.load(model),
        store=maslov.Store.load(store),
        files=TextFiles(files),
        options=SurveyOptions(chunk=256, limit=rows),
    )
    large = create_folder(Path(out), inputs, shard_size=4096, progress=False)
    for shard in range(large.plan.shards):
        repeated_rows = np.array(large.plan.decisions_of(shard)) % len(measures)
        table = measures.take(repeated_rows)
        for batch in large.plan.batches(shard, sys.maxsize):
            passages = pa.array(np.resize(batch.columns["passage"], len(table)))
            large.write(shard, table.set_column(passage_column, "passage", passages))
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


def tropical(model, file):
    """Seconds for each job, and for the plain passes that it is counted in."""
    loaded, attention, paths = maslov.load(model), maslov.attention, maslov.paths
    ids = loaded.tokenizer.encode(Path(file).read_text(encoding="utf-8")[:20_000])[1000:]
    sweep = {"betas": [2, 4, 8, float("inf")], "store": "none", "progress": False}
    jobs = {
        "pass": lambda: loaded.logits(ids[:256]),
        "all_layers": lambda: attention(loaded, ids[:256], layers=False, **sweep),
        "each_layer": lambda: attention(loaded, ids[:256], **sweep),
        "short_pass": lambda: loaded.logits(ids[:64]),
        "paths": lambda: paths(loaded, ids[:64], progress=False),
    }
    seconds = {
        name: min(timed(work)[1] for _ in range(1 if name == "each_layer" else 3)) for name, work in jobs.items()
    }
    return seconds | {"betas": len(sweep["betas"]), "layers": loaded.spec.layers}


def paths(model, tokens):
    """The most that NumPy and Python hold at once, apart from the weights."""
    loaded, search = maslov.load(model), maslov.paths
    tracemalloc.start()
    search(loaded, list(range(100, 100 + tokens)), progress=False)
    return {"held": tracemalloc.get_traced_memory()[1]}


def geometry(model, file, store):
    loaded, study = maslov.load(model), maslov.geometry
    _, seconds = timed(lambda: study(loaded, file, store=store, progress=False))
    return {"seconds": seconds, "weights": _weights(loaded)}


def product(size):
    from maslov.algebra import tropical_product

    tropical_product(*np.random.default_rng(0).standard_normal((2, size, size)))
    return {}


def click(page):
    """The slowest of 20 clicks on tokens, each until the page is laid out again."""
    from playwright.sync_api import sync_playwright

    clicking = """() => Math.max(...[...document.querySelectorAll("[data-at]")]
    .filter((_, i) => i % 50 == 7).map(token => {
        const start = performance.now();
        token.click();
        document.body.getBoundingClientRect();
        return performance.now() - start;
    }))"""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(Path(page).as_uri())
        return {"seconds": tab.evaluate(clicking) / 1000}


def qwen(out):
    """A random checkpoint of Qwen2.5-0.5B's shape, with Pythia's tokenizer so that it can read text."""
    import torch
    import transformers

    sizes = {"hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24, "vocab_size": 151936}
    heads = {"num_attention_heads": 14, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(**sizes, **heads, rope_theta=1e6, tie_word_embeddings=True)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(out)
    transformers.AutoTokenizer.from_pretrained("EleutherAI/pythia-70m").save_pretrained(out)
    return {}


def load(model):
    return {"weights": _weights(maslov.load(model))}


def forward(model, file, decisions):
    """`transformers` alone, on chunks of 256 tokens."""
    import torch
    import transformers

    peer = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
    ids = maslov.load_tokenizer(model).encode(Path(file).read_text(encoding="utf-8"))[:decisions]
    chunks = torch.tensor(ids).reshape(-1, 1, 256)
    with torch.no_grad():
        peer(chunks[0], use_cache=False)
        _, seconds = timed(lambda: [peer(chunk, use_cache=False).logits.shape for chunk in chunks])
    return {"n": decisions, "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))

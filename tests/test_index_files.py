"""Building an index, killed or on a cluster, and exchanging it with infini-gram."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import brute_matches as brute
import maslov
import tiny
from maslov.core import steps
from maslov.retrieval import counts
from maslov.retrieval.index import foreign, writer
from maslov.retrieval.matches import Matches
from maslov.text.contexts import Contexts

TEXTS = Path(__file__).parents[1] / "examples/texts"
WIDTHS = {"u16": (300, [0, 1, 255, 256, 299]), "u32": (200_000, [0, 255, 65_535, 65_536, 199_999])}

KILLED_BUILD = """
import os, signal, sys
import maslov
from maslov.retrieval import counts
from maslov.retrieval.index import writer

counts.RUN = writer.SHARD_BYTES = 256
counts.merge = lambda runs: os.kill(os.getpid(), signal.SIGTERM)
maslov.Store.build(maslov.Tokenizer(None, 300), sys.argv[1], out=sys.argv[2], grammar=False)
"""


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 256)
    monkeypatch.setattr(counts, "RUN", 256)
    monkeypatch.setattr(foreign, "PART", 64)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def their_engine(folder, **options):
    engine = pytest.importorskip("infini_gram.engine")
    return engine.InfiniGramEngine(str(folder), eos_token_id=2, **options)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_infini_gram_reads_an_export(cli, dtype, small_pieces, tmp_path):
    rows, alphabet = WIDTHS[dtype]
    documents, text = brute.random_case(3, alphabet)
    store = brute.store_of(documents, tmp_path, rows, out=tmp_path / "store")
    assert store.info().index.shards > 2
    for _ in range(2):  # the second replaces the first
        cli("store", "export", tmp_path / "store", "--format", "infini-gram", "--out", tmp_path / "export")
    engine = their_engine(tmp_path / "export", token_dtype=dtype, vocab_size=rows)

    for start in range(0, len(text), 5):
        for sought in (text[start : start + length] for length in (1, 2, 3, 6, 20)):
            expected = len(brute.places(documents, sought))
            assert engine.count(sought)["count"] == store.index.find_text(np.array(sought)).counts[0] == expected
    theirs = [engine.get_doc_by_ix(number, max_disp_len=1000) for number in range(len(documents))]
    assert [document["token_ids"] for document in theirs] == documents
    assert json.loads(theirs[4]["metadata"])["path"].endswith("004.json")


@pytest.fixture(scope="module")
def their_index(tmp_path_factory):
    """Two shards of a novel's paragraphs, by infini-gram's own indexer, and the paragraphs."""
    pytest.importorskip("infini_gram.engine")
    folder = tmp_path_factory.mktemp("theirs")
    paragraphs = ["", *(TEXTS / "train.txt").read_text(encoding="utf-8").split("\n\n")]
    (folder / "data").mkdir()
    (folder / "data/rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in paragraphs))
    options = [
        "--tokenizer",
        "gpt2",
        "--shards",
        "2",
        "--cpus",
        "1",
        "--mem",
        "1",
        "--ulimit",
        "1024",
        "--add_metadata",
    ]
    places = ["--data_dir", folder / "data", "--save_dir", folder / "index"]
    subprocess.run([sys.executable, "-m", "infini_gram.indexing", *options, *places], check=True, capture_output=True)
    return folder


@pytest.mark.download
def test_a_store_borrows_what_infini_grams_indexer_built(cli, their_index, tmp_path):
    cli("store", "build", "--index", their_index / "index", "--model", "gpt2", "--out", tmp_path / "store")
    store = maslov.Store.load(tmp_path / "store")
    own = maslov.Store.build(store.tokenizer, their_index / "data")
    assert (store.info().tokens, store.info().keys) == (own.info().tokens, own.info().keys)

    texts = [(TEXTS / name).read_text(encoding="utf-8")[3000:3400] for name in ("holdout.txt", "train.txt")]
    ids = store.tokenizer.encode("".join(texts))
    contexts = Contexts.of([np.array(ids[:-1])], [0])
    columns, own_columns = (Matches(one.index, contexts).columns(np.array(ids[1:])) for one in (store, own))
    assert all(columns[name].tolist() == own_columns[name].tolist() for name in columns)
    assert columns["match_length"].max() > 20

    # infini-gram also counts a match at a document's end, so it is asked for the match with a token after it.
    engine = their_engine(their_index / "index")
    for stop in range(1, len(ids)):
        length = columns["recited_length"][stop - 1]
        assert engine.count(ids[stop + 1 - length : stop + 1])["count"] > 0
        assert length > stop or engine.count(ids[stop - length : stop + 1])["count"] == 0

    (passage,) = maslov.find(store, " Long John", top=1).passages
    line = int(passage.document.removeprefix("rows.jsonl:"))
    assert " Long John" in (their_index / "data/rows.jsonl").read_text().splitlines()[line - 1]


@pytest.mark.download
@pytest.mark.parametrize("other", ["EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_an_index_of_another_tokenizer_is_refused(cli, their_index, other, tmp_path):
    build = ("store", "build", "--index", their_index / "index", "--model", other, "--out", tmp_path / "store")
    assert "another tokenizer" in cli.refusal(*build)
    assert not list(tmp_path.iterdir())


@pytest.mark.download
def test_a_reversed_index_is_refused(tmp_path):
    tokenizer = maslov.load_tokenizer("gpt2")
    ids = tokenizer.encode((TEXTS / "train.txt").read_text(encoding="utf-8"))
    brute.store_of([ids[::-1]], tmp_path, tokenizer.rows, out=tmp_path / "store")
    with pytest.raises(maslov.InputError, match="reversed"):
        maslov.Store.build(tokenizer, index=tmp_path / "store/index")


@pytest.fixture
def exported(model, small_pieces, tmp_path):
    """A store, whose index is exported to `export`."""
    rows = [tiny.prose(30, seed) for seed in range(6)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in rows))
    store = maslov.Store.build(model, tmp_path / "rows.jsonl", out=tmp_path / "own")
    maslov.export_store(store, tmp_path / "export", format="infini-gram")
    return store


def test_a_borrowed_index_gives_the_same_answers_and_is_not_copied(model, exported, tmp_path):
    maslov.Store.build(model, index=tmp_path / "export").save(tmp_path / "borrower")
    borrower = maslov.Store.load(tmp_path / "borrower")
    assert {path.name for path in (tmp_path / "borrower").iterdir()} == {
        "arrays.bin",
        "manifest.json",
        "tokenizer.json",
    }
    assert "tokens" not in json.loads((tmp_path / "borrower/manifest.json").read_text())["arrays"]

    prompt = tiny.prose(30, seed=4)[:150]
    for rules in ("paper", "longest"):
        traces = [maslov.explain(model, prompt, store=store, rules=rules) for store in (exported, borrower)]
        assert traces[0].decisions == traces[1].decisions
    assert maslov.find(borrower, " the", top=40).rules == maslov.find(exported, " the", top=40).rules

    partly = maslov.Store.build(model, index=tmp_path / "export", tokens=50)
    assert (partly.info().tokens, partly.info().index.tokens) == (50, exported.info().tokens)
    assert maslov.find(partly, " the").occurrences == maslov.find(exported, " the").occurrences


def test_refusals(cli, checkpoint, model, store, exported, tmp_path):
    export = tmp_path / "export"
    build = ("store", "build", "--model", checkpoint, "--out", tmp_path / "new")
    assert "give one or the other" in cli.refusal(*build)
    assert "give one or the other" in cli.refusal(*build, tmp_path / "rows.jsonl", "--index", export)
    assert "is not an index" in cli.refusal(*build, "--index", tmp_path)
    assert "would replace the index" in cli.refusal(*build[:-1], tmp_path / "own", "--index", tmp_path / "own/index")
    to_theirs = ("--format", "infini-gram", "--out")
    assert "something other than" in cli.refusal(
        "store", "export", tmp_path / "own", *to_theirs, tmp_path / "own/index"
    )
    assert "has no index" in cli.refusal("store", "export", store.name, *to_theirs, tmp_path / "new")
    assert "has no index" in cli.refusal("store", "upgrade", store.name)

    other = maslov.load(tiny.live("llama"), tiny.tokenizer(seed=1))
    with pytest.raises(maslov.InputError, match="another tokenizer"):
        maslov.Store.build(other, index=export)
    assert maslov.Store.build(other, index=export, trust_index=True).info().tokens == exported.info().tokens
    with pytest.raises(maslov.InputError, match="ids that this tokenizer lacks"):
        maslov.Store.build(maslov.Tokenizer(None, 20), index=export, grammar=False, trust_index=True)

    (tmp_path / "own/index/notes.txt").touch()
    assert "something other than a store" in cli.refusal(*build[:-1], tmp_path / "own", tmp_path / "rows.jsonl")

    cli(*build, "--index", export)
    table = (export / "table.0").read_bytes()
    (export / "table.0").write_bytes(bytes(len(table)))
    assert "is not the index that the store" in cli.refusal("store", "info", tmp_path / "new")
    assert "does not sort" in cli.refusal(*build, "--index", export)
    (export / "table.0").write_bytes(table[:-1])
    assert "cut off or damaged" in cli.refusal(*build, "--index", export)
    shutil.rmtree(export)
    assert "which is gone" in cli.refusal("store", "info", tmp_path / "new")


def test_a_damaged_index_gives_an_answer_or_one_line(model, exported, tmp_path, monkeypatch):
    monkeypatch.setattr("maslov.retrieval.index.suffix_index.Index.fingerprint", exported.index.fingerprint)
    rng = np.random.default_rng(0)
    outcomes = set()
    for number, file in enumerate(sorted((tmp_path / "own/index").glob("*.0")) * 6):
        damaged = shutil.copytree(tmp_path / "own", tmp_path / f"damaged{number}")
        data = np.fromfile(file, np.uint8)
        data[rng.integers(len(data), size=8)] = rng.integers(256, size=8)
        data.tofile(damaged / "index" / file.name)
        try:
            maslov.explain(model, tiny.prose(30, seed=0)[:80], store=damaged, rules="longest", detail=False)
            outcomes.add("answer")
        except maslov.InputError:
            outcomes.add("refusal")
    assert outcomes == {"answer", "refusal"}


def test_a_killed_build_leaves_the_old_store_and_goes_on(small_pieces, tmp_path, monkeypatch):
    documents, _ = brute.random_case(3, WIDTHS["u16"][1])
    out = tmp_path / "work/store"
    brute.store_of(documents, tmp_path, 300, out=tmp_path / "whole")

    def build(**options):
        return maslov.Store.build(maslov.Tokenizer(None, 300), tmp_path / "texts", out=out, grammar=False, **options)

    def kill_a_build():
        killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, tmp_path / "texts", out])
        assert abs(killed.returncode) == signal.SIGTERM

    build(tokens=300)
    old = files_in(out)
    kill_a_build()
    assert files_in(out) == old

    build(tokens=300)  # the steps of other text must not be taken for these
    assert files_in(out) == old

    kill_a_build()
    monkeypatch.setattr(steps.Steps, "_run", lambda *_: pytest.fail("a finished step was run again"))
    build()
    assert files_in(out) == files_in(tmp_path / "whole")
    assert [path.name for path in out.parent.iterdir()] == ["store"]


@pytest.mark.slow
def test_workers_build_the_same_store(cli, checkpoint, exported, tmp_path, monkeypatch):
    tasks = []
    pending = steps.PendingTask
    monkeypatch.setattr(steps, "PendingTask", lambda *task: tasks.append(task[1].__name__) or pending(*task))
    cli("store", "build", tmp_path / "rows.jsonl", "--model", checkpoint, "--workers", 2, "--out", tmp_path / "spread")
    assert files_in(tmp_path / "spread") == files_in(tmp_path / "own")
    assert tasks.count("suffix_table") == exported.info().index.shards > 1 and "count_run" in tasks

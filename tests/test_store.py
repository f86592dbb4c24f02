"""Counting, routing and evidence against dictionaries."""

import json
import shutil

import numpy as np
import pytest

import brute
import maslov
import tiny
from maslov.core.json_files import typed
from maslov.retrieval import counts
from maslov.retrieval.routes import Proposals
from maslov.text.contexts import Contexts

ALPHABET = 24  # few ids, so that every rule fires and counts tie


def id_files(folder, documents):
    for number, ids in enumerate(documents):
        (folder / f"{number:03}.json").write_text(json.dumps(ids))
    return folder


def assert_routes(store, rules, ids, tokens, **caps):
    columns = Proposals(store, Contexts.of([np.array(ids)], [0]), maslov.Caps(**caps)).route(np.array(tokens))
    for i, token in enumerate(tokens):
        row = {name: column.tolist()[i] for name, column in columns.items()}
        assert row == rules.route(ids[: i + 1], token, **caps)
    return columns


def assert_counts_greedy_tokens(store, texts):
    """Give the model's choices in the first text, once the store is seen to have counted those in every text."""
    live = tiny.live("llama")
    choices = [tiny.logits(live, ids).argmax(1).tolist() for ids in texts]
    observed = []
    for ids, chosen in zip(texts, choices):
        observed += [(ids[: i + 1], token) for i, token in enumerate(chosen)]
    assert_routes(store, brute.Rules(observed, []), texts[0], choices[0])
    return choices[0]


@pytest.mark.parametrize("closed", [None, ["!", "#", "&", "+"]])
@pytest.mark.parametrize("caps", [{}, {"recent": 3, "induction": 2, "ngram": 2, "uni": 4}, {"recent": 0, "uni": 1}])
@pytest.mark.parametrize("run", [1 << 20, 64])
def test_routes(model, tmp_path, monkeypatch, closed, caps, run):
    monkeypatch.setattr(counts, "RUN", run)
    monkeypatch.setattr(counts, "SAMPLES_A_RUN", 4)
    documents = [tiny.random_ids(size, size, ALPHABET).tolist() for size in (700, 1, 2, 3, 900)]
    store = maslov.Store.build(model, id_files(tmp_path, documents), grammar=bool(closed), closed=closed)
    rules = brute.Rules.of_corpus(documents, [model.tokenizer.encode(word)[0] for word in closed or []])
    ids = [*documents[0][:40], *tiny.random_ids(60, 5, 5).tolist(), *tiny.random_ids(60, 6, ALPHABET + 4).tolist()]
    columns = assert_routes(store, rules, ids, [*ids[1:], ALPHABET + 9], **caps)
    assert set(columns["route"]) == {"retrieved", "selected", "composed"}


def test_the_sorting_order_is_lexsorts():
    rng = np.random.default_rng(0)
    columns = [rng.choice(rng.integers(1 << bits, size=9), 5000) for bits in (32, 1, 63, 20)]
    np.testing.assert_array_equal(counts._sorting_order(*columns), np.lexsort(columns))


def test_capture_over_a_corpus_counts_the_models_choices(model, tmp_path):
    documents = [tiny.random_ids(size, size, 6).tolist() for size in (150, 1, 30)]
    store = maslov.Store.capture(model, id_files(tmp_path, documents), grammar=False)
    chunks = [ids[start : start + tiny.CONTEXT] for ids in documents for start in range(0, len(ids), tiny.CONTEXT)]
    assert_counts_greedy_tokens(store, chunks)


def test_capture_from_samples_is_seeded_and_counts_greedy_tokens(model):
    first = maslov.Store.capture(model, tokens=300, seed=1, grammar=False)
    again = maslov.Store.capture(model, tokens=300, seed=1, grammar=False)
    other = maslov.Store.capture(model, tokens=300, seed=2, grammar=False)
    assert first.info().fingerprint == again.info().fingerprint != other.info().fingerprint
    assert first.info().tokens == 300
    texts = [first.corpus.ids(i).tolist() for i in range(len(first.corpus))]
    choices = assert_counts_greedy_tokens(first, texts)
    assert texts[0][1:] != choices[:-1]


def test_the_starter_store_is_captured_once_and_again_if_damaged(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MASLOV_CACHE", str(tmp_path))
    monkeypatch.setattr(maslov.core.defaults, "STARTER_TOKENS", 200)
    first = maslov.explain(model, "the cat").store
    (blob,) = tmp_path.rglob("arrays.bin")
    written = blob.stat().st_mtime_ns
    assert maslov.starter_store(model).info() == first and blob.stat().st_mtime_ns == written
    blob.write_bytes(b"")
    assert maslov.starter_store(model).info() == first


def test_tokens_takes_the_start_of_the_corpus(model, tmp_path):
    documents = [tiny.random_ids(50, seed).tolist() for seed in range(3)]
    store = maslov.Store.build(model, id_files(tmp_path, documents), tokens=70)
    assert store.corpus.tokens.tolist() == documents[0] + documents[1][:20]


def test_the_closed_class_ignores_case_one_space_and_how_its_file_was_saved(model, book, tmp_path):
    (tmp_path / "closed.txt").write_bytes(b"\xef\xbb\xbfTHE\r\n\r\na\r\n")
    store = maslov.Store.build(model, book, closed=tmp_path / "closed.txt")
    labels = {model.tokenizer.label(token) for token in store.closed.tolist()}
    assert {" the", "a", "A", " a"} <= labels <= {" the", "the", "a", "A", " a"}


def test_save_and_load(model, book, tmp_path):
    store = maslov.Store.build(model, [book])
    store.save(tmp_path / "saved")
    loaded = maslov.Store.load(tmp_path / "saved")
    assert loaded.info().fingerprint == store.info().fingerprint
    assert maslov.find(loaded, " the cat").rules == maslov.find(store, " the cat").rules


@pytest.mark.parametrize("damage", [{"kind": "other"}, {"seed": -1}, {"model": 3}, {"fingerprint": None}])
def test_a_description_and_a_manifest_are_checked(store, damage, tmp_path):
    described = store.info().to_json()
    assert typed(described, maslov.StoreInfo, "run.json") == store.info()
    with pytest.raises(maslov.InputError, match="damaged"):
        typed(described | damage, maslov.StoreInfo, "run.json")

    manifest = shutil.copytree(store.name, tmp_path / "copy") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | damage))
    with pytest.raises(maslov.InputError, match="damaged"):
        maslov.Store.load(manifest.parent)


def test_find_counts_what_the_text_holds(model, book):
    text = book.read_text(encoding="utf-8")
    finding = maslov.find(maslov.Store.build(model, book), " the cat")
    assert finding.occurrences == text.count(" the cat") > 1
    trigrams = [rule for rule in finding.rules if rule.rule == "tri"]
    for rule in trigrams:
        passage = rule.passage
        assert passage.document == str(book) and passage.match == " the cat"
        assert passage.before + passage.match + passage.successor + passage.after in text
    best = trigrams[0]
    ids = model.tokenizer.encode(text)
    assert best.count == sum(ids[i : i + 3] == [*finding.ids, best.token_id] for i in range(len(ids)))


def test_explain_has_evidence_for_every_listed_token(model, store):
    trace = maslov.explain(model, tiny.prose(30), store=store, generate=20)
    assert len({decision.rule for decision in trace}) > 3
    for decision in trace:
        if decision.rule in (None, "closed"):
            assert decision.evidence is None
        else:
            assert (decision.evidence.rule, decision.evidence.token_id) == (decision.rule, decision.token_id)
            assert 1 <= decision.evidence.count <= decision.evidence.total


def test_the_commands(cli, checkpoint, book, tmp_path):
    out = tmp_path / "store"
    assert "of a corpus" in cli("store", "build", book, "--model", checkpoint, "--no-grammar", "--out", out)
    assert cli.json("store", "info", out)["closed_tokens"] == 0
    assert "The tri rule" in cli("store", "find", out, " the cat")
    captured = cli.json("store", "capture", book, "--tokens", 100, "--model", checkpoint, "--out", out)
    assert (captured["kind"], captured["tokens"]) == ("captured", 100)


def test_refusals(cli, checkpoint, store, book, tmp_path):
    other = maslov.load(tiny.live("llama"), tiny.tokenizer(seed=1))
    maslov.Store.build(other, book, out=tmp_path / "other")
    assert "another tokenizer" in cli.refusal("explain", "a", "--model", checkpoint, "--store", tmp_path / "other")
    blob = shutil.copytree(store.name, tmp_path / "cut") / "arrays.bin"
    blob.write_bytes(blob.read_bytes()[:-8])
    assert "cut off" in cli.refusal("store", "info", tmp_path / "cut")
    build = ("store", "build", "--model", checkpoint, "--out")
    assert "something other than a store" in cli.refusal(*build, tmp_path, book)
    both = ("--closed", book, "--no-grammar")
    assert "--closed defines the grammar that --no-grammar drops" in cli.refusal(*build, tmp_path / "new", book, *both)
    (tmp_path / "ids.json").write_text(f"[1, {tiny.ROWS}]")
    assert "out of range" in cli.refusal(*build, tmp_path / "new", book, tmp_path / "ids.json")
    assert {path.name for path in tmp_path.iterdir()} == {"other", "cut", "ids.json"}

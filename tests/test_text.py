"""Files as people save them, and tokenising in pieces."""

import gzip
import json

import pandas as pd
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import maslov
import tiny
from maslov.core import input_files
from maslov.text import documents
from maslov.text.prompts import read_target
from maslov.text.tokenizer import Tokenizer

TEXTS = ["the cat sat.\nthe dog ran", "café, it was"]
LINES = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
BOM = b"\xef\xbb\xbf"


def read(model, files, field="text"):
    found = documents.read_documents(model.tokenizer, files, field)
    return [model.tokenizer.decode(document.ids) for document in found if len(document.ids)]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", BOM + TEXTS[0].replace("\n", "\r\n").encode(), TEXTS[:1]),
        ("A.TXT.GZ", gzip.compress(TEXTS[1].encode()), TEXTS[1:]),
        ("a.jsonl", LINES.encode(), TEXTS),
        ("A.JSONL", BOM + ("\n" + LINES).replace("\n", "\r\n \r\n").encode(), TEXTS),
        ("a.jsonl.gz", gzip.compress(LINES.replace('"text"', '"Text"').encode()), TEXTS),
        ("a.jsonl", (LINES + '{"text": null}\n{"text": ""}').encode(), TEXTS),
    ],
)
def test_files_as_people_save_them(model, tmp_path, name, content, texts):
    (tmp_path / name).write_bytes(content)
    assert read(model, tmp_path / name) == texts


def test_parquet_with_a_field(model, tmp_path):
    pd.DataFrame({"id": [1, 2, 3], "body": [TEXTS[0], None, TEXTS[1]]}).to_parquet(tmp_path / "A.PARQUET")
    assert read(model, tmp_path, "body") == TEXTS
    with pytest.raises(maslov.InputError, match=r"no field 'text'.*body"):
        read(model, tmp_path)


def test_id_files(model, tmp_path):
    ids = model.tokenizer.encode(TEXTS[0])
    (tmp_path / "a.json").write_text(json.dumps(ids))
    (tmp_path / "b.JSON").write_bytes(BOM + json.dumps({"holdout_ids": ids}).encode())
    assert read(model, tmp_path) == [TEXTS[0]] * 2


def test_files_in_the_order_given_and_folders_sorted(model, tmp_path):
    (tmp_path / "in" / "b").mkdir(parents=True)
    for name in ("z", "in/c", "in/b/x", "in/a", "in/.hidden"):
        (tmp_path / name).write_text(name)
    assert read(model, [tmp_path / "z", tmp_path / "in"]) == ["z", "in/a", "in/b/x", "in/c"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", "café".encode("latin-1"), "a.txt is not UTF-8"),
        ("a.txt", "café".encode("utf-16"), "a.txt is not UTF-8"),
        ("a.txt.gz", gzip.compress(b"the cat")[:-5], "cannot read .*a.txt.gz"),
        ("a.jsonl", LINES.encode() + b"\n{oops", "a.jsonl line 4 is not valid JSON"),
        ("a.jsonl", LINES.encode() + b'{"body": "x"}', "a.jsonl line 3 has no field"),
        ("a.jsonl", b'{"text": 3}', "a.jsonl line 1: 'text' holds int"),
        ("a.jsonl", b'{"text": "\\ud800"}', "a.jsonl line 1 holds half"),
        ("a.jsonl", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[1, 2.5]", "whole numbers"),
        ("a.json", b"[1, -1]", "out of range"),
        ("a.json", b"[1, 1000000000000000000000000]", "out of range"),
        ("a.json", LINES.encode(), "name JSON Lines .jsonl"),
        ("a.parquet", b"not parquet", "as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(model, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(maslov.InputError, match=said):
        read(model, tmp_path)


def test_a_document_past_the_limit(model, tmp_path):
    with (tmp_path / "huge.txt").open("wb") as stream:
        stream.truncate(input_files.MOST_CHARACTERS + 1)
    with pytest.raises(maslov.InputError, match="over the limit"):
        read(model, tmp_path / "huge.txt")


def sentencepiece_like():
    """With no pre-tokenizer to stop merges at spaces, and a space put before the whole text."""
    engine = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [tokenizers.normalizers.Prepend("\u2581"), tokenizers.normalizers.Replace(" ", "\u2581")]
    engine.normalizer = tokenizers.normalizers.Sequence(steps)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=200, show_progress=False)
    engine.train_from_iterator([tiny.prose(30, seed) for seed in range(100)], trainer)
    return Tokenizer(engine.to_str(), 200)


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_tokenising_in_pieces_equals_tokenising_whole(model, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(documents, "PIECE", 300)
    monkeypatch.setattr(documents, "BATCH", 2000)
    tokenizer = model.tokenizer if kind == "byte-level" else sentencepiece_like()

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.sampled_from([" " * 90, "\n\n", "<s>", "\u6771\u4eac\u3002", "x" * 400, tiny.prose(90)])))
    def check(parts):
        text = tiny.prose(300) + "".join(parts)
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        (document,) = documents.read_documents(tokenizer, tmp_path)
        assert document.ids.tolist() == tokenizer.encode(text)

    check()


@pytest.mark.parametrize("target", ["", -1])
def test_a_bad_target_names_its_argument(model, target):
    with pytest.raises(maslov.InputError, match="`token`"):
        read_target(model.tokenizer, target, "token")


def test_a_target_is_taken_as_typed():
    tokenizer = sentencepiece_like()
    assert [tokenizer.decode(tokenizer.encode_as_typed(text)) for text in ("cat", " cat")] == ["cat", " cat"]

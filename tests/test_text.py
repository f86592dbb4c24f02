"""Tokenising in pieces, and tokens that are named by their text."""

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import maslov
import tiny
from maslov.text import documents, pieces
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files import streams
from maslov.text.prompts import read_target
from maslov.text.tokenizer import Tokenizer


def sentencepiece_like():
    """With no pre-tokenizer to stop merges at spaces, and a space put before the whole text."""
    engine = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="?"))
    steps = [tokenizers.normalizers.Prepend("\u2581"), tokenizers.normalizers.Replace(" ", "\u2581")]
    engine.normalizer = tokenizers.normalizers.Sequence(steps)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=200, special_tokens=["?"], show_progress=False)
    engine.train_from_iterator([tiny.prose(30, seed) for seed in range(100)], trainer)
    return Tokenizer(engine.to_str(), 200)


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_tokenising_in_pieces_equals_tokenising_whole(model, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(streams, "HEAD", 500)
    monkeypatch.setattr(streams, "BLOCK", 700)
    monkeypatch.setattr(documents, "PART", 200)
    monkeypatch.setattr(pieces, "PIECE", 300)
    monkeypatch.setattr(pieces, "BATCH", 2000)
    tokenizer = model.tokenizer if kind == "byte-level" else sentencepiece_like()

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.sampled_from([" " * 90, "\n\n", "<s>", "\u6771\u4eac\u3002", "x" * 400, tiny.prose(90)])))
    def check(parts):
        text = tiny.prose(300) + "".join(parts)
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        (document,) = documents.whole_documents(CorpusReader(tokenizer, maslov.TextFiles(tmp_path)).parts())
        assert document.ids.tolist() == tokenizer.encode(text)

    check()


@pytest.mark.parametrize("target", ["", -1])
def test_a_bad_target_names_its_argument(model, target):
    with pytest.raises(maslov.InputError, match="`token`"):
        read_target(model.tokenizer, target, "token")


def test_a_target_is_taken_as_typed():
    tokenizer = sentencepiece_like()
    assert [tokenizer.decode(tokenizer.encode_as_typed(text)) for text in ("cat", " cat")] == ["cat", " cat"]

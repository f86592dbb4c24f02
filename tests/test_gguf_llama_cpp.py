"""maslov and llama.cpp, on the same GGUF files."""

import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers

import llama_cpp
import maslov
import tiny
import tiny_gguf
from maslov.checkpoints.gguf.header import read_file
from maslov.checkpoints.gguf.pre_tokenizers import PRE_TOKENIZERS
from maslov.checkpoints.gguf.vocabulary_writing import PROBE
from tiny_gguf import TEXT, rewrite

pytestmark = llama_cpp.needed

NOVEL = (Path(__file__).parent.parent / "examples/texts/holdout.txt").read_text(encoding="utf-8")[:4000].strip()
AWKWARD = f"  {PROBE}<s> the  cat</s>sat<|endoftext|>\n\n\n    def f(x):\n\t\treturn x**2  # 1000000"
FLOAT16_NOISE = 0.03  # llama.cpp rounds what a float16 matrix reads; these models' logits have a spread of 1.2


def assert_same_logits(path):
    model = maslov.load(path)
    ids, logits = llama_cpp.ids_and_logits(path, TEXT)
    assert ids == model.tokenizer.encode(TEXT, special_tokens=True)
    np.testing.assert_allclose(model.logits(ids), logits, atol=FLOAT16_NOISE)


@pytest.mark.parametrize("case", tiny_gguf.CASES)
def test_llama_cpp_runs_each_written_family(case, tmp_path):
    assert_same_logits(tiny_gguf.write(case, tmp_path / "model.gguf"))


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("llama", {"llama.rope.freq_base": None, "llama.rope.scale_linear": 4.0}),
        ("llama", {"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0}),
        ("llama-3", {"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 4.0}),
        ("gemma2", {"gemma2.attention.sliding_window_pattern": None, "gemma2.attn_logit_softcapping": None}),
        ("gemma3", {"gemma3.attention.sliding_window_pattern": None, "gemma3.rope.freq_base_swa": None}),
        ("gemma3", {"gemma3.attention.sliding_window": None, "gemma3.final_logit_softcapping": 2.0}),
        ("gemma3", {"gemma3.rope.scaling.type": "yarn", "gemma3.rope.scaling.attn_factor": 1.5}),
    ],
)
def test_settings_that_other_converters_write_mean_the_same(case, settings, tmp_path):
    written = tiny_gguf.write(case, tmp_path / "written.gguf")
    assert_same_logits(rewrite(written, tmp_path / "changed.gguf", settings))


def test_a_granite_without_experts(tmp_path):
    llama = tiny_gguf.write("llama", tmp_path / "llama.gguf")
    settings = {"general.architecture": "granite"}
    for key, value in read_file(llama).settings.items():
        if key.startswith("llama."):
            settings |= {key: None, key.replace("llama", "granite"): value}
    constants = {"embedding_scale": 3.0, "attention.scale": 0.2, "residual_scale": 0.5, "logit_scale": 1.5}
    settings |= {f"granite.{key}": value for key, value in constants.items()}
    assert_same_logits(rewrite(llama, tmp_path / "granite.gguf", settings))


@pytest.fixture(scope="module")
def greedy_vocabulary(tmp_path_factory):
    """A file whose merges cross every boundary in the awkward text, so that each wrong split shows in the ids."""
    engine = tokenizers.Tokenizer(tokenizers.models.BPE())
    engine.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False)
    pairs = [AWKWARD[start : start + 2] for start in range(len(AWKWARD))]
    engine.train_from_iterator(pairs, trainer)
    model = json.loads(engine.to_str())["model"]
    settings = {
        "tokenizer.ggml.tokens": sorted(model["vocab"], key=model["vocab"].get),
        "tokenizer.ggml.merges": [" ".join(merge) for merge in model["merges"]],
        "tokenizer.ggml.token_type": [3] + [1] * (len(model["vocab"]) - 1),
        "tokenizer.ggml.add_bos_token": None,
    }
    folder = tmp_path_factory.mktemp("vocabulary")
    return rewrite(tiny_gguf.write("llama", folder / "model.gguf"), folder / "greedy.gguf", settings)


@pytest.mark.parametrize("name", [name for pre_tokenizer in PRE_TOKENIZERS for name in pre_tokenizer.names])
def test_each_pre_tokenizer_splits_as_llama_cpp_does(name, greedy_vocabulary, tmp_path):
    path = rewrite(greedy_vocabulary, tmp_path / "named.gguf", {"tokenizer.ggml.pre": name})
    assert maslov.load_tokenizer(path).encode(AWKWARD, special_tokens=True) == llama_cpp.ids(path, AWKWARD)


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece_gives_llama_cpps_ids(prefix, tmp_path):
    reference = tiny_gguf.sentencepiece(prefix)
    path = tiny_gguf.write("llama", tmp_path / "model.gguf", reference)
    text = tiny.prose(300) + AWKWARD
    assert llama_cpp.ids(path, text) == reference(text).input_ids == maslov.load_tokenizer(path).encode(text, True)

    # Scores that follow no list of merges.
    scores = np.random.default_rng(0).permutation(tiny.ROWS).astype(float).tolist()
    shuffled = rewrite(path, tmp_path / "shuffled.gguf", {"tokenizer.ggml.scores": scores})
    assert maslov.load_tokenizer(shuffled).encode(text, special_tokens=True) == llama_cpp.ids(shuffled, text)


def test_the_parts_that_llama_cpp_splits_a_file_into(tmp_path):
    whole = tiny_gguf.write("llama-3", tmp_path / "whole.gguf")
    llama_cpp.run("llama-gguf-split", "--split-max-tensors", 30, whole, tmp_path / "part")
    assert maslov.load(tmp_path / "part-00001-of-00002.gguf").fingerprint == maslov.load(whole).fingerprint


@pytest.mark.slow
def test_a_real_model_and_its_quantised_file_have_llama_cpps_perplexity(real, tmp_path):
    model = real("HuggingFaceTB/SmolLM2-135M-Instruct")
    path = maslov.convert(model, tmp_path / "smol.gguf").path
    assert llama_cpp.ids(path, NOVEL + AWKWARD) == model.tokenizer.encode(NOVEL + AWKWARD, special_tokens=True)
    sizes = {"chunk": 128, "chunks": 2}
    theirs = llama_cpp.perplexity(path, NOVEL, **sizes)
    assert llama_cpp.perplexity_by_maslov(model, NOVEL, **sizes) == pytest.approx(theirs, rel=0.01)

    quantised = llama_cpp.quantize(path, "Q4_K_M")
    theirs = llama_cpp.perplexity(quantised, NOVEL, **sizes)
    assert llama_cpp.perplexity_by_maslov(maslov.load(quantised), NOVEL, **sizes) == pytest.approx(theirs, rel=0.02)

"""GGUF files that are damaged or ask for what maslov lacks, and models that llama.cpp cannot run."""

import os
import struct

import gguf
import numpy as np
import pytest
import tokenizers
import transformers

import maslov
import tiny
import tiny_gguf
from tiny_gguf import rewrite

ROUNDS = int(os.environ.get("MASLOV_FUZZ_ROUNDS", 10))
HUGE = 2**63 + 5
ONES = np.ones(4, np.float32)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny_gguf.write("llama", tmp_path_factory.mktemp("gguf") / "tiny.gguf")


def refusal(path):
    with pytest.raises(maslov.InputError) as caught:
        maslov.load(path)
    message = str(caught.value)
    assert "\n" not in message
    assert len(message) < 400
    return message


def test_a_file_that_is_cut_off_anywhere_is_refused(file, tmp_path, cli):
    content = file.read_bytes()
    path = tmp_path / "cut.gguf"
    header_size = gguf.GGUFReader(file).data_offset
    for size in [*range(4, 70), *range(70, header_size, 97), header_size, len(content) // 2, len(content) - 40]:
        path.write_bytes(content[:size])
        assert "cut off" in refusal(path)
    assert f"of its {len(content):,} bytes" in cli.refusal("explain", "the cat", "--model", path)


def text(string):
    return struct.pack("<Q", len(string)) + string


def header(tensors=0, settings=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, settings)


def array_of(item_type, count):
    return header(settings=1) + text(b"a") + struct.pack("<IIQ", gguf.GGUFValueType.ARRAY, item_type, count)


def tensor_of(*sizes, tensor_type=0, offset=0):
    return header(tensors=1) + text(b"t") + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, tensor_type, offset)


HEADERS = {
    "not a GGUF file": b"<html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "version 1": header(version=1),
    "big-endian": header(version=3 << 24),
    f"claims {HUGE:,} tensors": header(tensors=HUGE),
    f"claims {HUGE:,} settings": header(settings=HUGE),
    "within its header": header(settings=1) + struct.pack("<Q", HUGE),
    f"claims {HUGE:,} items": array_of(gguf.GGUFValueType.UINT8, HUGE),
    "claims 8,000,000 texts": array_of(gguf.GGUFValueType.STRING, 8_000_000),
    "value of type 9": array_of(gguf.GGUFValueType.ARRAY, 1),
    "not UTF-8": header(settings=1) + text(b"\xff"),
    "'' twice": header(settings=2),
    "claims 5 dimensions": tensor_of(1, 1, 1, 1, 1),
    "is cut off": tensor_of(HUGE, HUGE, HUGE, HUGE),
    "not where those before it end": tensor_of(4, offset=HUGE),
    "cannot be Q4_K": tensor_of(32, tensor_type=gguf.GGMLQuantizationType.Q4_K),
    "cannot be F32": tensor_of(0, HUGE),
    "type (999)": tensor_of(4, tensor_type=999),
    "lacks general.architecture": header(),
}


@pytest.mark.parametrize("cause", HEADERS)
def test_a_header_is_not_believed(cause, tmp_path):
    path = tmp_path / "bad.gguf"
    path.write_bytes(HEADERS[cause] + bytes(1000))
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("case", "tokenizer"), [("phi3-long", tiny_gguf.sentencepiece), ("granitemoe", tiny.tokenizer)]
)
def test_a_changed_header_gives_a_refusal_or_a_model_that_runs(case, tokenizer, tmp_path):
    sound = tiny_gguf.write(case, tmp_path / "sound.gguf", tokenizer())
    reader = gguf.GGUFReader(sound)
    fields = [*reader.fields.values(), *(tensor.field for tensor in reader.tensors)]
    random = np.random.default_rng(0)
    refused = 0
    for attempt in range(15 * ROUNDS):
        field = fields[random.integers(len(fields))]
        size = sum(part.nbytes for part in field.parts)
        content = bytearray(sound.read_bytes())
        within = random.choice([random.integers(size), size - random.integers(1, 5)])  # a value is at the end
        content[field.offset + within] = random.choice([0, 1, 127, 255, random.integers(256)])
        path = tmp_path / f"{attempt % 2}.gguf"
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        try:
            model = maslov.load(path)
            model.logits([1, 2, 3])
            model.tokenizer.decode(model.tokenizer.encode("the café <s>", special_tokens=True))
        except maslov.InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 5 * ROUNDS


@pytest.mark.parametrize(
    ("settings", "tensors", "cause"),
    [
        ({"general.architecture": "mamba"}, {}, "architecture 'mamba'"),
        ({"general.type": "adapter"}, {}, "type 'adapter'"),
        ({"llama.attention.causal": False}, {}, "attention.causal"),
        ({"llama.attention.sliding_window": 7}, {}, "sliding_window"),
        ({"llama.attention.value_length": 4}, {}, "value_length"),
        ({"llama.attention.head_count": [4, 2, 4]}, {}, "head_count"),
        ({"llama.rope.scaling.type": "dynamic"}, {}, "scaling.type"),
        ({"llama.rope.scaling.yarn_beta_fast": 2.0}, {}, "yarn_beta_fast"),
        ({"llama.rope.scaling.type": "yarn", "llama.rope.freq_base": 1.0}, {}, "rope's settings"),
        ({"llama.rope.dimension_count": 4}, {}, "dimension_count"),
        ({"llama.something_new": 1}, {}, "something_new"),
        ({"prism.hadamard.version": 1}, {}, "hadamard"),
        ({"llama.block_count": None}, {}, "lacks llama.block_count"),
        ({"llama.block_count": 4_000_000_000}, {}, "4000000000 layers"),
        ({"llama.block_count": 2}, {}, "tensor, 'blk.2."),
        ({"llama.attention.head_count": 0}, {}, "head_count is 0"),
        ({"llama.feed_forward_length": 2_000_000_000}, {}, "ffn_gate.weight has the shape"),
        ({"tokenizer.ggml.model": "t5"}, {}, "'t5'"),
        ({"tokenizer.ggml.pre": "unheard-of"}, {}, "'unheard-of'"),
        ({"tokenizer.ggml.add_space_prefix": True}, {}, "add_space_prefix"),
        ({"tokenizer.ggml.remove_extra_whitespaces": True}, {}, "remove_extra_whitespaces"),
        ({"tokenizer.ggml.tokens": ["a", "b"]}, {}, "has 2 items"),
        ({"tokenizer.ggml.merges": ["t xyz"]}, {}, "merge 't xyz'"),
        ({"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.bos_token_id": 400}, {}, "adds a bos token"),
        ({}, {"blk.1.attn_k.bias": None}, "lacks the tensor blk.1.attn_k.bias"),
        ({}, {"output.bias": np.ones(400, np.float32)}, "'output.bias'"),
        ({}, {"rope_factors_long.weight": ONES}, "rope cannot be made"),
        ({}, {"rope_freqs.weight": ONES[:3]}, "one entry for each"),
        ({}, {"output_norm.weight": np.full(32, np.nan, np.float32)}, "NaN"),
        ({}, {"output_norm.weight": np.ones(32, np.int32)}, "as I32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_in_a_file_is_ignored(settings, tensors, cause, file, tmp_path):
    assert cause in refusal(rewrite(file, tmp_path / "changed.gguf", settings, tensors))


def test_a_name_that_leads_nowhere(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/small").mkdir(parents=True)
    for name in ("absent.gguf", "models/small/absent.gguf", tmp_path / "absent.gguf"):
        assert "there is no file" in refusal(name)
    with pytest.raises(maslov.InputError, match="no revisions"):
        maslov.load(file, revision="main")


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("llama", {"hidden_act": "relu"}, "activation"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "score_scales"),
        ("gemma3_text", tiny_gguf.GEMMA | {"query_pre_attn_scalar": 12}, "score_scales"),
        ("gemma3_text", tiny_gguf.GEMMA | {"sliding_window_pattern": 6}, "every layer has a window"),
        ("gemma2", tiny_gguf.GEMMA, "logit_cap"),
        ("gemma2", tiny_gguf.GEMMA | {"final_logit_softcapping": 3.0, "tie_word_embeddings": False}, "weight unembed"),
        ("qwen3", {"rope_parameters": tiny_gguf.LLAMA3}, "rope"),
        ("qwen3", {"attention_bias": True}, "attn.out.bias"),
        ("qwen2", {"head_dim": 16}, "not as wide"),
        ("olmoe", {}, "share their keys"),
        ("qwen2_moe", {}, "a layer has no experts"),
        ("qwen3_moe", {"norm_topk_prob": False}, "mixture"),
    ],
)
def test_a_model_that_llama_cpp_would_run_wrongly_is_not_written(family, changes, cause, tmp_path):
    with pytest.raises(maslov.InputError, match=f"llama.cpp cannot run .*{cause}"):
        maslov.convert(maslov.load(tiny.live(family, **changes)), tmp_path / "model.gguf")
    assert not list(tmp_path.iterdir())


def test_quantize_says_that_the_format_is_an_option_of_convert(cli, book, tmp_path):
    folder = tiny.save(tiny.live("qwen2", head_dim=16), tmp_path / "model")
    said = cli.refusal("quantize", book, "--model", folder, "--gguf", tmp_path / "model.gguf", "--size", 1)
    assert "have convert write a bundle, with --format bundle" in said


def test_a_tokenizer_that_llama_cpp_would_run_wrongly_is_not_written(tmp_path):
    for stage, value in [
        ("pre_tokenizer", tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)),
        ("normalizer", tokenizers.normalizers.Lowercase()),
    ]:
        engine = tokenizers.Tokenizer.from_str(tiny.tokenizer().backend_tokenizer.to_str())
        setattr(engine, stage, value)
        with pytest.raises(maslov.InputError, match="this model's tokenizer"):
            tiny_gguf.write("llama", tmp_path / "x.gguf", transformers.PreTrainedTokenizerFast(tokenizer_object=engine))


def test_a_failed_conversion_loses_nothing(file, model, tmp_path, cli, checkpoint):
    notes = tmp_path / "notes.gguf"
    notes.write_text("mine")
    with pytest.raises(maslov.InputError, match="something other than a GGUF file"):
        maslov.convert(model, notes)
    assert "unknown format" in cli.refusal("convert", checkpoint, "--format", "onnx", "--out", tmp_path / "x")

    older = tmp_path / "older.gguf"
    older.write_bytes(file.read_bytes())
    live = tiny.live("llama")
    live.model.layers[2].mlp.up_proj.weight[0, 0] = 1e6
    with pytest.raises(maslov.InputError, match="too large for float16"):
        maslov.convert(maslov.load(live), older)
    assert (notes.read_text(), older.read_bytes()) == ("mine", file.read_bytes())
    assert sorted(tmp_path.iterdir()) == [notes, older]


def test_convert_replaces_only_a_file_that_is_still_as_it_wrote_it(model, tmp_path):
    path = tmp_path / "model.gguf"
    maslov.convert(model, path)
    maslov.convert(model, path)
    with pytest.raises(maslov.InputError, match="is being converted"):
        maslov.convert(path, path)

    editor = gguf.GGUFReader(path, "r+")  # as llama-quantize would leave the header
    editor.fields["general.file_type"].parts[-1][0] = gguf.LlamaFileType.MOSTLY_Q8_0
    before = path.read_bytes()
    with pytest.raises(maslov.InputError, match="that maslov wrote"):
        maslov.convert(model, path)
    assert path.read_bytes() == before

"""GGUF files as models, and `convert` to them. test_gguf_llama_cpp.py holds the same files against llama.cpp."""

import logging
from dataclasses import replace

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

import maslov
import mock_hub
import tiny
import tiny_gguf
from maslov.checkpoints.gguf.header import read_file
from maslov.checkpoints.gguf.reader import open_gguf
from maslov.checkpoints.gguf.writer import plan_tensors, write_gguf
from maslov.text.chat import render_chat
from maslov.text.conversation import Conversation
from tiny_gguf import rewrite

IDS = tiny.random_ids(40).tolist()
UNPACKED_TYPES = [TensorType.F32, TensorType.F16, *gguf.quants._type_traits]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny_gguf.write("llama", tmp_path_factory.mktemp("gguf") / "tiny.gguf")


@pytest.fixture(scope="module")
def wide_model():
    """Its rows hold whole blocks of every type."""
    sizes = {"hidden_size": 256, "num_hidden_layers": 1, "head_dim": 8, "intermediate_size": 32}
    return maslov.load(tiny.live("llama", **sizes), tiny.tokenizer())


@pytest.fixture(scope="module")
def wide_file(wide_model, tmp_path_factory):
    return maslov.convert(wide_model, tmp_path_factory.mktemp("gguf") / "wide.gguf").path


@pytest.mark.parametrize("case", tiny_gguf.CASES)
def test_a_written_file_gives_the_logits_of_transformers(case, tmp_path):
    model = maslov.load(tiny_gguf.write(case, tmp_path / "model.gguf"))
    for ids in (IDS[:20], IDS):  # on either side of longrope's switch
        np.testing.assert_allclose(model.logits(ids), tiny.logits(tiny_gguf.live(case), ids), atol=1e-4)


def test_the_header_is_read_as_the_gguf_package_reads_it(file):
    ours = read_file(file)
    theirs = gguf.GGUFReader(file)
    settings = {key: field.contents() for key, field in theirs.fields.items() if not key.startswith("GGUF.")}
    assert ours.settings == {key: pytest.approx(value) for key, value in settings.items()}
    assert list(ours.tensors) == [tensor.name for tensor in theirs.tensors]
    for tensor in theirs.tensors:
        assert ours.tensors[tensor.name].shape == tensor.data.shape
        assert ours.tensors[tensor.name].data.tobytes() == tensor.data.tobytes()
        assert tensor.tensor_type == (TensorType.F16 if tensor.data.ndim == 2 else TensorType.F32)


def random_blocks(tensor_type, rows, inputs):
    """The package cannot quantise to most types, so these are random bytes that unpack to finite numbers."""
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[tensor_type]
    count = rows * inputs // block_weights
    blocks = np.random.default_rng(0).integers(256, size=(2 * count, block_bytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(gguf.dequantize(blocks.reshape(1, -1), tensor_type).reshape(2 * count, -1)).all(axis=1)
    return blocks[is_finite][:count].reshape(rows, -1)


@pytest.mark.parametrize("tensor_type", UNPACKED_TYPES, ids=lambda tensor_type: tensor_type.name)
def test_any_rows_of_any_type_are_unpacked(tensor_type, wide_file, tmp_path, monkeypatch):
    monkeypatch.setattr("maslov.checkpoints.gguf.packed.WEIGHTS_AT_ONCE", 3 * 256)
    keys = random_blocks(tensor_type, rows=16, inputs=256)
    path = rewrite(wide_file, tmp_path / "mixed.gguf", tensors={"blk.0.attn_k.weight": (keys, tensor_type)})
    weight = open_gguf(str(path), None).weights["L0.attn.in"]

    by_head_pair_and_side = gguf.dequantize(keys, tensor_type).reshape(2, 4, 2, 256)
    whole = weight.unpack()
    np.testing.assert_array_equal(whole[32:48], by_head_pair_and_side.swapaxes(1, 2).reshape(16, 256))
    which = np.array([47, 3, 33, 63, 33, 40])
    np.testing.assert_array_equal(weight[which], whole[which])
    for inputs in (slice(40, 100), np.array([255, 3, 70, 71, 3])):
        np.testing.assert_array_equal(weight.widen(slice(30, 50), inputs), whole[30:50, inputs])


def test_the_writer_takes_a_type_for_each_tensor(wide_model, tmp_path):
    assert list(plan_tensors(wide_model)["blk.0.ffn_up.weight"].weights) == ["L0.mlp.in"]
    types = {"blk.0.ffn_up.weight": TensorType.Q4_0, "token_embd.weight": TensorType.Q8_0}
    write_gguf(wide_model, tmp_path / "mixed.gguf", types)
    arrays = maslov.load(tmp_path / "mixed.gguf").arrays
    for weight, tensor_type in zip(["L0.mlp.in", "embed"], types.values()):
        rounded = gguf.dequantize(gguf.quantize(wide_model.arrays[weight], tensor_type), tensor_type)
        np.testing.assert_array_equal(arrays[weight], rounded)


def test_fused_attention_a_part_for_images_and_descriptive_settings_change_nothing(file, tmp_path):
    old = {tensor.name: tensor.data for tensor in gguf.GGUFReader(file).tensors}
    tensors = {"v.patch_embd.weight": np.ones((2, 2), np.float32)}
    for name in old:
        if "attn_q" in name:
            parts = [name.replace("attn_q", f"attn_{letter}") for letter in "qkv"]
            tensors[name.replace("attn_q", "attn_qkv")] = np.concatenate([old[part] for part in parts])
            tensors |= dict.fromkeys(parts)
    settings = {"llama.attention.head_count": [4, 4, 4], "llama.expert_count": 0, "someone.quantized_by": "a tool"}
    changed = maslov.load(rewrite(file, tmp_path / "fused.gguf", settings, tensors))
    assert changed.fingerprint == maslov.load(file).fingerprint


def split(file, folder, stem="tiny"):
    folder.mkdir(exist_ok=True, parents=True)
    rewrite(file, folder / f"{stem}.gguf", split_max_tensors=30, small_first_shard=True)
    return sorted(folder.glob(f"{stem}-*.gguf"))


def test_any_part_of_a_split_file_names_the_model(file, tmp_path):
    parts = split(file, tmp_path)
    assert len(parts) == 3
    assert {maslov.load(part).fingerprint for part in parts} == {maslov.load(file).fingerprint}

    parts[2].write_bytes(parts[1].read_bytes())
    with pytest.raises(maslov.InputError, match="is not part 3"):
        maslov.load(parts[0])
    parts[2].unlink()
    with pytest.raises(maslov.InputError, match=f"{parts[2].name} is missing"):
        maslov.load(parts[0])
    with pytest.raises(maslov.InputError, match="one of 3 parts"):
        maslov.load(parts[0].rename(tmp_path / "renamed.gguf"))
    with pytest.raises(maslov.InputError, match="later part"):
        maslov.load(parts[1].rename(tmp_path / "renamed.gguf"))


def test_a_file_without_a_suffix_is_known_by_its_magic(file, tmp_path):
    blob = tmp_path / "sha256-0123"
    blob.write_bytes(file.read_bytes())
    assert maslov.load(blob).fingerprint == maslov.load(file).fingerprint


@pytest.mark.parametrize(
    "make",
    [tiny.tokenizer, lambda: tiny.tokenizer(bos=True), tiny_gguf.sentencepiece, lambda: tiny_gguf.sentencepiece(False)],
)
def test_the_tokenizer_and_its_chat_template_come_through(make, tmp_path, monkeypatch):
    reference = make()
    monkeypatch.setattr(reference, "chat_template", "{{ bos_token }}[{{ messages[0].content }}]{{ eos_token }}")
    tokenizer = maslov.load_tokenizer(tiny_gguf.write("llama", tmp_path / "model.gguf", reference))
    for text in (tiny.prose(200), " the  cat<s> sat<s>on 12 \U0001f9ec\n\n", ""):
        assert tokenizer.encode(text, special_tokens=True) == reference(text).input_ids
    assert tokenizer.decode(tokenizer.encode("the café \U0001f9ec")).strip() == "the café \U0001f9ec"
    chat = [{"role": "user", "content": "the cat"}]
    assert render_chat(tokenizer, "the cat") == reference.apply_chat_template(chat, tokenize=False)

    assert tokenizer.label(tiny.ROWS - 1) == f"<id {tiny.ROWS - 1}>"
    assert tokenizer.fingerprint == maslov.load(tiny.live("llama"), reference).tokenizer.fingerprint


def test_a_template_keeps_a_token_that_the_format_has_no_place_for(tmp_path):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer())
    model.tokenizer.settings |= {"chat_template": "{{ messages[0].content }}{{ eot_token }}", "eot_token": '<"é">'}
    path = maslov.convert(model, tmp_path / "model.gguf").path
    assert render_chat(maslov.load_tokenizer(path), "the cat") == 'the cat<"é">'


def test_the_template_for_tools_comes_through(tmp_path):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer())
    model.tokenizer.settings |= {"chat_template": "plain", "tool_use_template": "{{ tools[0].name }}"}
    path = maslov.convert(model, tmp_path / "model.gguf").path
    assert gguf.GGUFReader(path).fields["tokenizer.chat_template.tool_use"].contents() == "{{ tools[0].name }}"

    tokenizer = maslov.load_tokenizer(path)
    assert render_chat(tokenizer, "the cat") == "plain"
    assert render_chat(tokenizer, replace(Conversation.of_user("the cat"), tools=[{"name": "purr"}])) == "purr"


def test_the_shared_experts_router_may_be_a_vector(tmp_path):
    written = tiny_gguf.write("qwen2_moe", tmp_path / "written.gguf")
    vectors = {tensor.name: tensor.data[0] for tensor in gguf.GGUFReader(written).tensors if "inp_sh" in tensor.name}
    changed = rewrite(written, tmp_path / "changed.gguf", tensors=vectors)
    assert maslov.load(changed).fingerprint == maslov.load(written).fingerprint


def test_every_token_that_ends_a_text_is_kept(tmp_path):
    model = maslov.load(tiny.live("llama", eos_token_id=[7, 0, 9]), tiny.tokenizer())
    assert set(maslov.load(maslov.convert(model, tmp_path / "ends.gguf").path).spec.end_ids) == {0, 7, 9}


def test_a_model_without_a_tokenizer_reads_ids(tmp_path):
    model = maslov.load(tiny_gguf.live("llama"))
    path = maslov.convert(model, tmp_path / "ids.gguf").path
    np.testing.assert_allclose(maslov.load(path).logits(IDS), model.logits(IDS), atol=1e-5)
    assert maslov.load_tokenizer(path).fingerprint == model.tokenizer.fingerprint


def test_what_llama_cpp_lacks_is_said(tmp_path, caplog):
    caplog.set_level(logging.INFO, "maslov")
    windowed = maslov.load(tiny_gguf.write("mistral", tmp_path / "windowed.gguf"))
    assert windowed.spec.context == 80
    assert "context is 80 tokens" in caplog.text

    maslov.convert(maslov.load(tiny.live("gpt_neox")), tmp_path / "exact-gelu.gguf")
    assert "tanh form of GELU" in caplog.text

    maslov.convert(maslov.load(tiny.live("phi3")), tmp_path / "phi.gguf")
    assert maslov.load(tmp_path / "phi.gguf").spec.windows == (9, 9, 9)
    assert "ignores this model's window" in caplog.text


def test_commands_take_the_file(cli, checkpoint, book, tmp_path):
    path = tmp_path / "model.bin"
    written = cli.json("convert", checkpoint, "--format", "gguf", "--out", path)
    assert (written["format"], written["bytes"]) == ("gguf", path.stat().st_size)
    assert path.name in cli("convert", checkpoint, "--format", "gguf", "--out", path)

    # One store serves the checkpoint and its file.
    cli("store", "build", book, "--model", checkpoint, "--out", tmp_path / "store")
    shared = ["--store", tmp_path / "store"]
    ours = cli.json("explain", "the cat sat", "--model", path, *shared)["decisions"][-1]
    theirs = cli.json("explain", "the cat sat", "--model", checkpoint, *shared)["decisions"][-1]
    assert (ours["token"], ours["route"]) == (theirs["token"], theirs["route"])
    assert ours["logit"] == pytest.approx(theirs["logit"], abs=0.02)

    cli("survey", book, "--model", path, *shared, "--limit", 20, "--out", tmp_path / "survey")
    cli("convert", path, "--out", tmp_path / "bundle")
    assert maslov.load(tmp_path / "bundle").fingerprint == maslov.load(path).fingerprint


def test_files_on_the_hub(file, tmp_path):
    other = tiny_gguf.write("qwen3", tmp_path / "other.gguf")
    parts = split(file, tmp_path / "parts", stem="tiny-Q8_0")
    files = {
        "tiny-Q4_K_M.gguf": file.read_bytes(),
        "tiny-BF16.gguf": other.read_bytes(),
        "tiny.f16.gguf": rewrite(file, tmp_path / "f16.gguf", tensors={"output.weight": None}).read_bytes(),
        "mmproj-F16.gguf": b"GGUF",
    }
    files |= {f"Q8_0/{part.name}": part.read_bytes() for part in parts}
    expected = maslov.load(file).logits(IDS)

    with mock_hub.serving(tmp_path) as hub:
        commit = hub.push("lab/tiny-GGUF", files)
        model = maslov.load("lab/tiny-GGUF:q4_k_m")
        np.testing.assert_array_equal(model.logits(IDS), expected)
        assert hub.downloads == ["tiny-Q4_K_M.gguf"]
        assert (model.provenance.location, model.provenance.revision) == ("lab/tiny-GGUF/tiny-Q4_K_M.gguf", commit)
        assert maslov.load("hf.co/lab/tiny-GGUF:F16").fingerprint != model.fingerprint

        maslov.load_tokenizer("lab/tiny-GGUF:Q8_0")
        assert hub.downloads[2:] == [f"Q8_0/{parts[0].name}"]
        np.testing.assert_array_equal(maslov.load(f"lab/tiny-GGUF/Q8_0/{parts[1].name}").logits(IDS), expected)

        for name in ("lab/tiny-GGUF:Q4_K", "lab/tiny-GGUF/absent.gguf"):
            with pytest.raises(maslov.InputError, match=r"tiny-BF16\.gguf, tiny-Q4_K_M\.gguf"):
                maslov.load(name)

        hub.push("lab/tiny-GGUF", {"a-Q4_K_M.gguf": other.read_bytes(), "b-Q4_K_M.gguf": file.read_bytes()})
        assert maslov.load("lab/tiny-GGUF/a-Q4_K_M.gguf").spec.family == "qwen3"
        with pytest.raises(maslov.InputError, match="several files of type Q4_K_M"):
            maslov.load("lab/tiny-GGUF:Q4_K_M")
        hub.connection = "dropped"
        assert maslov.load("lab/tiny-GGUF:Q4_K_M", revision=commit).fingerprint == model.fingerprint
        assert maslov.load(model.provenance.location, revision=commit).fingerprint == model.fingerprint
        with pytest.raises(maslov.InputError, match="hub cannot be asked"):
            maslov.load("lab/tiny-GGUF:BF16", revision=commit)

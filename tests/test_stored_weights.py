"""Weights kept as they are stored, against the same weights as float32."""

import json
import shutil
import threading
import tracemalloc

import gguf
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits

import maslov
import tiny
import tiny_adapters
import tiny_gguf
from maslov.checkpoints import memory
from maslov.checkpoints.gguf.packed import PackedWeight
from maslov.checkpoints.gguf.writer import plan_tensors, write_gguf
from maslov.checkpoints.stacked_rows import NarrowMatrix, StackedRows
from maslov.core import lazy_rows
from maslov.core.backend import backend_for
from maslov.core.halves import is_finite, widen_into

IDS = tiny.random_ids(12, seed=7).tolist()
FAMILIES = [*tiny.FAMILIES, *tiny.MIXTURES]
HALVES = [np.float16, ml_dtypes.bfloat16]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that every tiny matrix is cut, and not where its runs end."""
    monkeypatch.setattr(lazy_rows, "WEIGHTS_IN_A_PIECE", 700)


@pytest.fixture(autouse=True)
def one_core():
    """Threads for such small pieces would only be slow."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    return tiny.save(tiny.live("llama").bfloat16(), tmp_path_factory.mktemp("half"))


def both(source, **options):
    return [maslov.load(source, weights=weights, **options) for weights in ("stored", "float32")]


def assert_close(ours, theirs, path=""):
    """Two JSON documents."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for key in theirs:
            assert_close(ours[key], theirs[key], f"{path}/{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), path
        for one, other in zip(ours, theirs):
            assert_close(one, other, path)
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=2e-3, abs=2e-4), path
    else:
        assert ours == theirs, path


def assert_same_model(stored, widened):
    assert (stored.weights, widened.weights) == ("stored", "float32")
    assert (stored.fingerprint, stored.parameters) == (widened.fingerprint, widened.parameters)
    assert_close(*(maslov.explain(one, IDS, store="none").to_json() | {"model": ""} for one in (stored, widened)))


def test_several_cores_share_the_pieces_of_one_batch(half, monkeypatch):
    threads = set()
    widen = StackedRows.widen
    monkeypatch.setattr(StackedRows, "widen", lambda *given: threads.add(threading.get_ident()) or widen(*given))
    stored, widened = both(half)
    with threadpool_limits(3):
        assert_same_model(stored, widened)
        assert set(stored.backend.map(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}
    assert len(threads) > 1


def every_finite(dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(values.astype(np.float32))
    return values[finite].reshape(-1, 256), values[~finite]


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_is_widened_to_the_bit(dtype, flushes):
    finite, _ = every_finite(dtype)
    expected = finite.astype(np.float32)
    widened = np.empty_like(expected)
    torch.set_flush_denormal(flushes)
    try:
        widen_into(widened, finite)
    finally:
        torch.set_flush_denormal(False)
    assert widened.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", HALVES)
def test_every_nan_and_infinity_is_found(dtype):
    finite, others = every_finite(dtype)
    assert is_finite(finite)
    assert not any(is_finite(np.array([1, other, -1], dtype)) for other in others)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_stored_matrix_against_numpy(device, order):
    rng = np.random.default_rng(0)
    types = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
    runs = [rng.normal(size=(rows, 40)).astype(dtype, order=order) for rows, dtype in zip([7, 30, 41, 2], types)]
    whole = np.concatenate([run.astype(np.float32) for run in runs])
    weight = StackedRows(runs)
    for which in [5, -1, slice(3, 60), slice(9, 9), slice(None, None, -2), [[79, 0], [36, 37]], whole[:, 0] > 0]:
        np.testing.assert_array_equal(weight[which], whole[which])
    np.testing.assert_array_equal(weight[:, 3], whole[:, 3])
    np.testing.assert_array_equal(weight, whole)

    backend = backend_for(device)
    put = backend.put
    matrix = weight.on(backend).outputs(slice(2, None)).outputs(slice(3, 500))
    expected = whole[5:]
    x = rng.normal(size=(2, 3, 75)).astype(np.float32)
    some = np.array([33, 0, 33, 5])
    for ours, theirs in [
        (matrix.apply(put(x[..., :40])), x[..., :40] @ expected.T),
        (matrix.apply(put(x[0, 0, :8]), slice(8, 16)), expected[:, 8:16] @ x[0, 0, :8]),
        (matrix.pull_back(put(x), slice(8, 16)), x @ expected[:, 8:16]),
        (matrix.columns(put(some)), expected.T[some]),
        (matrix.rows(put(some.reshape(2, 2))), expected[some.reshape(2, 2)]),
        (matrix.rows(4), expected[4]),
    ]:
        np.testing.assert_allclose(backend.get(ours), theirs, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, tmp_path):
    dtype = [torch.bfloat16, torch.float16][FAMILIES.index(family) % 2]
    live = tiny.live(family).to(dtype)
    stored, widened = both(tiny.save(live, tmp_path, max_shard_size="40KB"))
    assert_same_model(stored, widened)

    copied = maslov.load(live, weights="stored")  # its experts are fused, unlike those in the files
    assert (copied.weights, copied.weight_hash) == ("stored", widened.weight_hash)
    reference = type(live).from_pretrained(tmp_path, dtype=torch.float32, attn_implementation="eager")
    np.testing.assert_allclose(stored.logits(IDS), tiny.logits(reference.requires_grad_(False), IDS), atol=2e-4)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "phi3", "qwen2_moe"])
def test_float32_files_are_mapped_and_never_changed(family, tmp_path):
    stored, widened = both(tiny.save(tiny.live(family), tmp_path))
    assert_same_model(stored, widened)
    assert not stored.arrays["embed"][:3].flags.writeable


@pytest.mark.parametrize("family", ["gpt2", "granitemoe"])
@pytest.mark.parametrize("as_accelerator", [False, True])
def test_on_pytorch(family, as_accelerator, tmp_path, monkeypatch):
    monkeypatch.setattr("maslov.checkpoints.stacked_rows.is_accelerator", lambda device: as_accelerator)
    tiny.save(tiny.live(family).bfloat16(), tmp_path)
    stored = maslov.load(tmp_path, weights="stored", device="torch-cpu")
    assert isinstance(stored.kernel.weights.embed, NarrowMatrix) == as_accelerator
    assert_same_model(stored, maslov.load(tmp_path, device="torch-cpu"))


@pytest.mark.parametrize("family", ["llama", "gpt2", "phi3", "qwen2_moe"])
def test_gguf_files(family, tmp_path):
    model = maslov.load(tiny_gguf.live(family), tiny.tokenizer())
    cycle = [gguf.GGMLQuantizationType[name] for name in ("Q8_0", "Q4_1", "BF16", "Q5_0", "F16", "F32")]
    tensors = [one for one in plan_tensors(model).values() if one.is_quantisable and one.shape[-1] % 32 == 0]
    write_gguf(model, tmp_path / "m.gguf", {one.name: cycle[turn % 6] for turn, one in enumerate(tensors)})
    assert_same_model(*both(tmp_path / "m.gguf"))


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickled_weights(is_zip, half, tmp_path):
    copy = shutil.copytree(half, tmp_path / "copy")
    state = safetensors.torch.load_file(half / "model.safetensors")
    torch.save(state, copy / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    (copy / "model.safetensors").unlink()
    assert_same_model(maslov.load(copy, weights="stored"), maslov.load(half))


def test_a_live_model_is_copied_in_its_own_type():
    live = tiny.live("llama").half()
    model = maslov.load(live, weights="stored")
    before = model.logits(IDS)
    for weight in live.parameters():
        weight.zero_()
    np.testing.assert_array_equal(model.logits(IDS), before)


COMMANDS = {
    "ablate": ["ablate", "the cat sat", "--each", "head", "--scope", "position"],
    "attention": ["attention", "the cat sat", "--store", "none"],
    "paths": ["paths", "the cat sat", "--validate"],
    "export": ["export", "the cat sat", "--store", "none", "--level", "head", "--out", "OUT"],
    "certify": ["certify", "the cat sat", "--level", "block"],
    "geometry": ["geometry", "BOOK", "--store", "none", "--sample", "300", "--chunk", "16", "--per-route", "8"],
    "quantize": ["quantize", "BOOK", "--store", "none", "--bits", "4", "--sample", "100"],
    "store capture": ["store", "capture", "--tokens", "100", "--out", "OUT"],
    "survey": ["survey", "BOOK", "--store", "none", "--chunk", "32", "--limit", "64", "--ablate", "--out", "OUT"],
}


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    return tiny.save(tiny.live("qwen2_moe").half(), tmp_path_factory.mktemp("mixture"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_agrees_and_widens_nothing_whole(command, mixture, book, cli, tmp_path, monkeypatch):
    """The model has plain MLPs and experts."""

    def whole(*arguments, **keywords):
        pytest.fail("a whole matrix was widened")

    monkeypatch.setattr(lazy_rows.LazyRows, "__array__", whole)
    out = tmp_path / "out"
    words = [{"BOOK": book, "OUT": out}.get(word, word) for word in COMMANDS[command]]
    documents = []
    for weights in ("stored", "float32"):
        document = cli.json(*words, "--model", mixture, "--weights", weights)
        documents.append({key: value for key, value in document.items() if "second" not in key})
        if command == "survey":
            documents[-1]["rows"] = json.loads(maslov.Survey.load(out).to_frame().to_json())
        shutil.rmtree(out, ignore_errors=True)
    assert_close(*documents)


def test_what_is_written_is_the_same(half, cli, tmp_path):
    for weights in ("stored", "float32"):
        cli("convert", half, "--weights", weights, "--out", tmp_path / weights)
    for file in ("arrays.bin", "manifest.json"):
        assert (tmp_path / "stored" / file).read_bytes() == (tmp_path / "float32" / file).read_bytes()
    assert maslov.load(tmp_path / "stored", weights="stored").fingerprint == maslov.load(half).fingerprint


def test_a_certificate_holds_for_either(half, cli, tmp_path):
    cli("certify", "the cat", "--model", half, "--level", "head", "--time-limit", 1, "--out", tmp_path / "c.json")
    assert cli.json("certify", "--check", tmp_path / "c.json", "--weights", "stored")["valid"]
    assert "unknown weights" in cli.refusal("certify", "--check", tmp_path / "c.json", "--weights", "half")


def test_a_plan_is_applied_as_the_weights_are_used(half, book):
    stored, widened = both(half)
    plan = maslov.quantize(widened, book, bits=4, store="none", sample=50, progress=False)
    assert_same_model(plan.apply(stored), plan.apply(widened))


def test_workers_are_told(half):
    from maslov.surveys import worker

    stored, _ = both(half)
    assert worker._cached_model(worker.WorkerModel.of(stored, "cpu")).weights == "stored"


def test_workers_keep_an_adapted_gguf_file_packed(checkpoint, tmp_path):
    from maslov.surveys import worker

    tiny_adapters.save(checkpoint, tmp_path / "adapter", target_modules=["q_proj"])
    file = maslov.convert(checkpoint, tmp_path / "base.gguf").path
    here = maslov.load(file, adapter=tmp_path / "adapter", weights="stored")
    there = worker._cached_model(worker.WorkerModel.of(here, "cpu"))
    assert isinstance(there.arrays["L0.attn.in"].base, PackedWeight)
    assert_same_model(there, maslov.load(file, adapter=tmp_path / "adapter", weights="float32"))


def test_a_survey_resumes_in_the_other_form(half, book, tmp_path):
    stored, widened = both(half)
    options = {"store": "none", "chunk": 16, "limit": 64, "shard_size": 32, "out": tmp_path, "progress": False}
    whole = maslov.survey(widened, book, **options).to_frame()
    first_shard, *_, last_shard = sorted(tmp_path.rglob("*.parquet"))
    written_at = first_shard.stat().st_mtime_ns
    last_shard.unlink()
    resumed = maslov.survey(stored, book, **options).to_frame()
    assert first_shard.stat().st_mtime_ns == written_at
    pd.testing.assert_frame_equal(resumed, whole, rtol=2e-3, atol=2e-4)


def test_no_large_matrix_is_ever_held(tmp_path, monkeypatch):
    """The embedding, the unembedding and each matrix of the MLP would take 8 MB as float32."""
    monkeypatch.setattr(lazy_rows, "WEIGHTS_IN_A_PIECE", 1 << 16)
    sizes = {"vocab_size": 8192, "hidden_size": 256, "intermediate_size": 8192, "num_hidden_layers": 1}
    folder = tiny.save(tiny.live("llama", **sizes).bfloat16(), tmp_path / "model")

    def use(name):
        model = maslov.load(name, weights="stored")
        tracemalloc.reset_peak()  # reading the tokenizer reserves a large buffer, which it never fills
        maslov.explain(model, IDS[:2], store="none")
        maslov.export(model, IDS[:2], store="none", level="head")
        maslov.convert(model, name / "bundle")

    use(tiny.save(tiny.live("llama").bfloat16(), tmp_path / "small"))  # which makes all the imports
    tracemalloc.start()
    try:
        use(folder)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8192 * 256 * 4


def with_free(monkeypatch, model, bytes_a_weight):
    monkeypatch.setattr(memory, "free_bytes", lambda: int(bytes_a_weight * model.parameters))


@pytest.mark.parametrize("engine", ["native", "transformers"])
def test_auto_keeps_them_stored_only_where_float32_would_not_fit(engine, half, cli, monkeypatch, caplog):
    widened = maslov.load(half, engine=engine)
    assert (widened.weights, caplog.text) == ("float32", "")

    with_free(monkeypatch, widened, 3)
    assert_same_model(maslov.load(half, engine=engine), widened)
    assert "kept as they are stored" in caplog.text
    explain = ["explain", "a", "--store", "none", "--model", half, "--engine", engine]
    assert "use --weights stored" in cli.refusal(*explain, "--weights", "float32")
    with_free(monkeypatch, widened, 1)
    assert "use a smaller model" in cli.refusal(*explain)


def test_files_larger_than_memory_run_if_that_is_asked_for(half, model, monkeypatch, caplog):
    with_free(monkeypatch, model, 1)
    assert maslov.load(half, weights="stored").weights == "stored"
    assert "from the disk" in caplog.text
    with pytest.raises(maslov.InputError, match="smaller model"):
        maslov.load(tiny.live("llama").half(), weights="stored")


def test_the_transformers_engine_rounds_no_weight(checkpoint, half, tmp_path):
    mislabelled = shutil.copytree(checkpoint, tmp_path / "mislabelled")
    config = json.loads((checkpoint / "config.json").read_text())
    (mislabelled / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    stored, widened = both(mislabelled, engine="transformers")
    assert stored.fingerprint == widened.fingerprint

    state = safetensors.torch.load_file(half / "model.safetensors")
    state["model.norm.weight"] = state["model.norm.weight"].float() + 1e-4
    safetensors.torch.save_file(state, mislabelled / "model.safetensors")
    with pytest.raises(maslov.InputError, match=r"model\.norm\.weight more finely"):
        maslov.load(mislabelled, engine="transformers", weights="stored")
    assert_same_model(*both(mislabelled))

    with pytest.raises(maslov.InputError, match="never copied"):
        maslov.load(tiny.live("llama").half(), engine="transformers", weights="float32")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda weight: weight.index_fill(0, torch.tensor([5]), -torch.inf), "NaN or infinity"),
        (lambda weight: weight[1:], "has the shape"),
        (lambda weight: weight[0, 0], "has the shape"),
        (lambda weight: weight.to(torch.int8), "unquantised"),
    ],
)
def test_a_faulty_weight_is_refused_as_ever(change, said, half, cli, tmp_path):
    copy = shutil.copytree(half, tmp_path / "copy")
    state = safetensors.torch.load_file(half / "model.safetensors")
    name = "model.layers.1.self_attn.k_proj.weight"
    safetensors.torch.save_file(state | {name: change(state[name]).clone()}, copy / "model.safetensors")
    stored, widened = (cli.refusal("explain", "a", "--model", copy, "--weights", one) for one in ("stored", "float32"))
    assert said in stored and stored == widened


def test_a_file_that_is_cut_off(half, cli, tmp_path):
    copy = shutil.copytree(half, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes((half / "model.safetensors").read_bytes()[:-10])
    assert "cut off" in cli.refusal("explain", "a", "--model", copy, "--weights", "stored")

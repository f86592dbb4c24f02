"""`quantize --gguf` on tiny models: against autograd, the `gguf` package and llama.cpp."""

import copy
import re
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import gguf
import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import llama_cpp
import maslov
import tiny
import tiny_gguf
from maslov.checkpoints.gguf.writer import GgufLayout, write_gguf
from maslov.model.backward import Gradients, TapedLayers
from maslov.model.model import Model
from maslov.model.state import State
from maslov.quantization.to_gguf import quantiser
from maslov.quantization.to_gguf.calibration import Calibration
from maslov.quantization.to_gguf.pieces import pieces_of
from maslov.quantization.to_gguf.watching import Seen, watched
from maslov.quantization.to_gguf.work_folder import WorkFolder, opened_work_folder

SMALL = {"sample": 256, "chunk": 32}
FLAGS = ("--sample", 256, "--chunk", 32)
# One for each way of laying out tensors.
CASES = ("gpt2", "gpt_neox", "gpt_neox-serial", "llama-3", "gemma2", "phi3", "olmo2", "granitemoe", "qwen2_moe")


NEURONS = ("n_inner", "intermediate_size", "moe_intermediate_size", "shared_expert_intermediate_size")


def live_model(case, **settings):
    """Its MLPs are made to divide by 32, so that their out matrices are quantised too."""
    family, changes = tiny_gguf.CASES[case]
    sizes = {name: 64 for name in (tiny.FAMILIES | tiny.MIXTURES)[family] if name in NEURONS}
    return tiny.live(family, **changes | sizes | settings)


def loaded(case, **settings):
    return maslov.load(live_model(case, **settings), tiny.tokenizer())


def megabytes(model, tensor_type):
    """Of a file in which every matrix that can has this type."""
    layout = GgufLayout(model)
    return layout.size({name: tensor_type for name, tensor in layout.tensors.items() if pieces_of(tensor)}) / 1e6


def middling(model):
    return megabytes(model, gguf.GGMLQuantizationType.Q5_1)


def kl(logits, other_logits):
    log_p, log_q = (log_softmax(one.astype(np.float64), axis=1) for one in (logits, other_logits))
    return (np.exp(log_p) * (log_p - log_q)).sum(1).mean()


def kl_between(model, other, ids=None):
    ids = model.tokenizer.encode(tiny.prose(100, seed=5))[:90] if ids is None else ids
    return kl(model.logits(ids), other.logits(ids))


@pytest.mark.parametrize("case", ["gpt2", "gpt_neox", "gemma2", "phi3", "granitemoe", "qwen2_moe"])
def test_what_each_piece_is_seen_to_read_and_receive_gives_autograds_gradient(case):
    live = live_model(case)
    model = maslov.load(live)
    ids = tiny.random_ids(20)[None]
    directions = np.random.default_rng(0).normal(size=(1, 20, 32)).astype(np.float32)

    live.requires_grad_(True)
    (live.base_model(torch.tensor(ids)).last_hidden_state * torch.tensor(directions)).sum().backward()
    gradient_as_model = copy.deepcopy(live).requires_grad_(False)
    for target, weight in zip(gradient_as_model.parameters(), live.parameters()):
        target.copy_(0 * weight.detach() if weight.grad is None else weight.grad)
    expected = maslov.load(gradient_as_model).arrays

    kernel = model.kernel
    states = [State(kernel.embed(ids).residual, np.arange(20))]
    for layer in range(3):
        states.append(kernel.advance(states[-1], 2 * layer + 2))
    d_residual = kernel.weights.norm.pull_back_at(states[-1].residual, directions)
    pieces = [piece for tensor in GgufLayout(loaded(case)).tensors.values() for piece in pieces_of(tensor)]
    checked = set()
    for layer in reversed(range(3)):
        seen = Seen()
        taped = TapedLayers(watched(kernel, layer, seen), states[layer], 2 * layer + 2)
        d_residual = taped.pull_back(d_residual, Gradients())
        for piece in pieces:
            if piece.layer == layer:
                wanted = expected[piece.weight][piece.rows]
                inputs, gradients = seen.at(piece.weight, piece.rows) or (np.zeros((1, 1)), np.zeros((1, 1)))
                np.testing.assert_allclose(gradients.T @ inputs - wanted, 0, atol=1e-3 * np.abs(wanted).max())
                checked.add(piece.weight)
    assert checked == {name for block in kernel.weights.blocks for name in block.matrices}


@pytest.mark.parametrize("case", CASES)
def test_the_file_fits_holds_the_chosen_values_and_beats_plain_rounding(case, book, tmp_path, monkeypatch):
    model = loaded(case)
    chosen = []

    def round_and_keep(grid, weights, *feedbacks):
        values = np.empty(weights.shape, np.float32)
        for rows, rounded in round_matrix(grid, weights, *feedbacks):
            values[rows] = rounded.values()
            yield rows, rounded
        chosen.append(values)

    round_matrix = quantiser.round_matrix
    monkeypatch.setattr(quantiser, "round_matrix", round_and_keep)
    size = middling(model)
    written = maslov.quantize_gguf(model, book, tmp_path / "ours.gguf", size, sample=512, chunk=32)
    assert 0.98 * size <= written.bytes / 1e6 <= size
    assert [path.name for path in tmp_path.iterdir()] == ["ours.gguf"]

    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(written.path).tensors}
    assert {name: tensors[name].tensor_type.name for name in written.tensors} == written.tensors
    planned = GgufLayout(model).tensors
    quantised = [name for name, type_name in written.tensors.items() if "Q" in type_name]
    pieces = [piece for name in quantised for piece in pieces_of(planned[name])]
    for piece, values in zip(pieces, chosen, strict=True):
        unpacked = gguf.dequantize(tensors[piece.tensor].data, tensors[piece.tensor].tensor_type)
        np.testing.assert_array_equal(unpacked.reshape(-1, piece.inputs)[piece.tensor_rows], values)

    write_gguf(model, tmp_path / "plain.gguf", {piece.tensor: gguf.GGMLQuantizationType.Q5_1 for piece in pieces})
    assert kl_between(model, maslov.load(written.path)) < kl_between(model, maslov.load(tmp_path / "plain.gguf"))


def assert_llama_cpp_agrees(path):
    """It rounds what a quantised matrix reads to 8 bits, and random models are touchy."""
    ids, logits = llama_cpp.ids_and_logits(path, tiny_gguf.TEXT)
    assert kl(maslov.load(path).logits(ids), logits) < 0.02


@llama_cpp.needed
@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_runs_each_file(case, book, tmp_path):
    model = loaded(case)
    assert_llama_cpp_agrees(maslov.quantize_gguf(model, book, tmp_path / "m.gguf", middling(model), **SMALL).path)


@llama_cpp.needed
def test_llama_cpp_runs_every_type_and_the_chat_template(book, tmp_path, monkeypatch):
    live = tiny.live("llama", hidden_size=256, intermediate_size=256, num_hidden_layers=2, head_dim=8)
    for weight in live.parameters():
        weight *= 0.25 if weight.ndim == 2 else 1
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = "{% for m in messages %}tower {{ m.content }} river{% endfor %} door"
    types = list(quantiser.GRIDS)

    def every_type(budget, costs):
        wide = [name for name in costs if "attn_output" not in name]
        return {name: types[place % len(types)] for place, name in enumerate(wide)}

    monkeypatch.setattr(quantiser.Budget, "best_types", every_type)
    written = maslov.quantize_gguf(maslov.load(live, tokenizer), book, tmp_path / "m.gguf", 10, **SMALL)
    assert {one.name for one in types} <= set(written.tensors.values())
    assert_llama_cpp_agrees(written.path)

    chat = ["--jinja", "-cnv", "-st", "-p", "cat", "-n", 2, "-t", 1, "--special", "--no-warmup", "-fit", "off"]
    printed, _ = llama_cpp.run("llama-completion", "-m", written.path, *chat)
    assert "tower cat river door" in printed


@pytest.mark.parametrize("case", ["llama", "gpt2", "gemma2", "granitemoe"])
def test_each_tensors_estimated_cost_is_near_the_kl_that_it_causes_alone(case, book, tmp_path):
    """No gradient foresees a change in which experts are chosen, so here all of them are."""
    model = loaded(case, num_experts_per_tok=6) if case == "granitemoe" else loaded(case)
    size = megabytes(model, gguf.GGMLQuantizationType.Q8_0)
    written = maslov.quantize_gguf(model, book, tmp_path / "m.gguf", size, work=tmp_path / "work", chunk=32)
    rounded = maslov.load(written.path).arrays
    ids = np.array(model.tokenizer.encode(book.read_text(encoding="utf-8")))
    chunks = list(ids[: len(ids) // 32 * 32].reshape(-1, 32))
    logits = np.concatenate(model.batch_logits(chunks))

    estimates = {}
    for name, tensor in GgufLayout(model).tensors.items():
        for piece in pieces_of(tensor):
            costs = WorkFolder(tmp_path / "work").load("costs", piece.name)
            estimates[piece.weight] = estimates.get(piece.weight, 0) + costs.get(written.tensors[name], 0)
    ratios = []
    for weight, estimate in estimates.items():
        alone = Model(
            model.spec, model.arrays | {weight: rounded[weight]}, model.tokenizer, model.provenance, model.backend
        )
        if estimate:
            ratios.append(kl(logits, np.concatenate(alone.batch_logits(chunks))) / estimate)
    assert 0.4 < np.median(ratios) < 1.6  # damping raises the estimates
    assert 0.25 < min(ratios) < max(ratios) < 4


def test_an_untied_unembedding_is_centred_and_so_loses_nothing_to_its_mean_row(book, tmp_path):
    plain = loaded("gpt_neox")
    arrays = plain.arrays | {"unembed": plain.arrays["unembed"] + 20 * plain.arrays["unembed"][0]}
    shifted = Model(plain.spec, arrays, plain.tokenizer, plain.provenance, plain.backend)
    files = [
        maslov.quantize_gguf(model, book, tmp_path / f"{number}.gguf", middling(plain), **SMALL)
        for number, model in enumerate((plain, shifted))
    ]
    assert np.abs(maslov.load(files[1].path).arrays["unembed"].mean(0)).max() < 0.01
    assert files[1].kl < 2 * files[0].kl


def test_the_held_back_text_is_apart_and_its_kl_is_the_files(model, book, tmp_path):
    written = maslov.quantize_gguf(model, book, tmp_path / "m.gguf", middling(model), **SMALL)
    calibration = Calibration.of(model, maslov.TextFiles(book), 256, 32, seed=0, progress=False)
    used, held = (
        {position for batch in batches for position in batch.columns["position"].tolist()}
        for batches in (calibration.batches, calibration.held_back)
    )
    assert used.isdisjoint(held)
    assert (written.calibration, written.held_back.n) == (len(used), len(held))

    (batch,) = calibration.held_back
    (ids,) = batch.contexts.tokens
    assert written.kl == pytest.approx(kl_between(model, maslov.load(written.path), ids), rel=1e-3)


@pytest.mark.parametrize("steps_done", [2, 5, 14, 44, 48, 55])
def test_a_killed_run_goes_on_to_the_same_bytes(steps_done, model, book, tmp_path, monkeypatch):
    saved = []
    save = WorkFolder.save

    def save_or_die(work, kind, key, arrays):
        if len(saved) == die_at:
            raise KeyboardInterrupt
        saved.append((kind, key))
        save(work, kind, key, arrays)

    def run(name):
        saved.clear()
        return maslov.quantize_gguf(model, book, tmp_path / name, middling(model), **SMALL).path.read_bytes()

    monkeypatch.setattr(WorkFolder, "save", save_or_die)
    die_at = None
    whole = run("whole.gguf")
    all_steps = len(saved)

    die_at = steps_done
    with pytest.raises(KeyboardInterrupt):
        run("killed.gguf")
    assert not (tmp_path / "killed.gguf").exists()
    die_at = None
    assert run("killed.gguf") == whole
    steps_in_a_layer = 13
    assert len(saved) <= all_steps - steps_done + min(steps_done - 1, steps_in_a_layer)
    assert not (tmp_path / "killed.gguf.work").exists()


@pytest.mark.parametrize(
    "method", [(WorkFolder, "remove"), (gguf.GGUFWriter, "write_tensor_data")], ids=["tidy", "write"]
)
def test_a_run_that_is_killed_among_its_own_texts_goes_on_too(method, model, tmp_path, monkeypatch):
    (tmp_path / "book.txt").write_text(tiny.prose(300), encoding="utf-8")
    run = partial(maslov.quantize_gguf, model, tmp_path, size=middling(model), **SMALL)
    whole = run(tmp_path / "whole.gguf").path.read_bytes()
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(*method, Mock(side_effect=KeyboardInterrupt))
        run(tmp_path / "killed.gguf")
    assert not (tmp_path / "killed.gguf").exists()
    assert run(tmp_path / "killed.gguf").path.read_bytes() == whole


def test_a_disk_too_small_is_refused_before_anything_is_measured(book, tmp_path, monkeypatch):
    model = loaded("qwen2_moe")
    maslov.quantize_gguf(model, book, tmp_path / "m.gguf", 1, work=tmp_path / "work", **SMALL)
    used = sum(file.stat().st_size for file in tmp_path.glob("work/steps/*"))
    monkeypatch.setattr("shutil.disk_usage", lambda path: Mock(free=used // 2))
    with pytest.raises(maslov.InputError, match="make room, or give `work` on another disk"):
        maslov.quantize_gguf(model, book, tmp_path / "m.gguf", 1, **SMALL)
    assert not (tmp_path / "m.gguf.work").exists()
    monkeypatch.setattr("shutil.disk_usage", lambda path: Mock(free=used))
    assert maslov.quantize_gguf(model, book, tmp_path / "m.gguf", 1, **SMALL).bytes


def test_a_kept_folder_serves_other_sizes_and_no_other_text(model, book, tmp_path, monkeypatch, caplog):
    options = {"work": tmp_path / "work", **SMALL}
    small = maslov.quantize_gguf(model, book, tmp_path / "small.gguf", middling(model), **options)
    monkeypatch.setattr(TapedLayers, "pull_back", None)
    large = maslov.quantize_gguf(model, book, tmp_path / "large.gguf", 1000, **options)
    assert set(large.tensors.values()) == {"F16", "F32"}
    assert "No matrix had to be quantised" in caplog.text
    assert large.kl < small.kl / 100

    with pytest.raises(maslov.InputError, match="on other text, or with another `sample`"):
        maslov.quantize_gguf(model, book, tmp_path / "other.gguf", 1, seed=1, **options)
    with pytest.raises(maslov.InputError, match="of another model"):
        maslov.quantize_gguf(loaded("gpt2"), book, tmp_path / "other.gguf", 1, **options)

    calibration = Calibration.of(model, maslov.TextFiles(book), 256, 32, seed=0, progress=False)
    with (
        opened_work_folder(tmp_path / "work", model, calibration),
        pytest.raises(maslov.InputError, match="another run"),
    ):
        maslov.quantize_gguf(model, book, tmp_path / "other.gguf", 1, **options)

    next((tmp_path / "work/steps").glob("costs-*")).write_bytes(b"PK\x03\x04 cut off")
    with pytest.raises(maslov.InputError, match="damaged"):
        maslov.quantize_gguf(model, book, tmp_path / "other.gguf", 1, **options)


@pytest.mark.parametrize("loading", [{"weights": "stored"}, {"device": "torch-cpu"}], ids=str)
def test_other_ways_to_hold_the_weights_give_as_good_a_file(loading, checkpoint, model, book, tmp_path):
    size = middling(model)
    plain = maslov.quantize_gguf(model, book, tmp_path / "plain.gguf", size, **SMALL)
    other = maslov.quantize_gguf(maslov.load(checkpoint, **loading), book, tmp_path / "other.gguf", size, **SMALL)
    assert other.tensors == plain.tensors
    assert other.kl == pytest.approx(plain.kl, rel=0.05)


def test_a_size_too_small_is_refused_at_once_with_the_least_that_works(cli, checkpoint, book, tmp_path):
    command = ("quantize", book, "--model", checkpoint, "--gguf", tmp_path / "m.gguf", *FLAGS)
    least = float(re.search(r"give --size ([\d.]+) or more", cli.refusal(*command, "--size", 0.001))[1])
    assert list(tmp_path.iterdir()) == []
    assert "smallest" in cli.refusal(*command, "--size", least - 0.01)

    document = cli.json(*command, "--size", least)
    assert document["bytes"] == Path(document["path"]).stat().st_size <= least * 1e6
    assert document["kl"] == document["held_back"]["kl"]["value"] > 0
    assert document["tensors"]["output_norm.weight"] == "F32"
    assert "on text that was held back" in cli(*command, "--size", least)  # it replaces its own file


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--gguf", "m.gguf"], "both a name and a size"),
        (["--size", 1], "both a name and a size"),
        (["--gguf", "m.gguf", "--size", 1, "--bits", 4], "leave out --bits"),
        (["--gguf", "m.gguf", "--size", "nan"], "--size cannot be nan"),
        (["--gguf", "m.gguf", "--size", -3], "--size cannot be -3"),
        (["--gguf", "m.gguf", "--size", 1, "--sample", 0], "--sample must be at least 1"),
        (["--gguf", "m.gguf", "--size", 1, "--chunk", 0], "--chunk must be at least 1"),
        (["--gguf", "mine/notes.txt", "--size", 1], "holds something other than a GGUF file"),
        (["--gguf", "nowhere/m.gguf", "--size", 1], "no folder"),
        (["--gguf", "m.gguf", "--size", 1, "--work", "mine"], "holds something other than measurements"),
        (["--gguf", "m.gguf", "--size", 1, "--work", "m.gguf"], "the same place"),
        (["--gguf", "m.gguf", "--size", 1, "--engine", "transformers"], "needs the native engine"),
    ],
)
def test_refusals_leave_nothing_behind(options, cause, cli, checkpoint, book, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep me")
    assert cause in cli.refusal("quantize", book, "--model", checkpoint, *options)
    assert sorted(map(str, Path().rglob("*"))) == ["mine", "mine/notes.txt"]


def test_a_file_is_not_written_over_its_own_source_nor_from_one_chunk(model, book, tmp_path):
    source = maslov.convert(model, tmp_path / "f16.gguf").path
    plan = maslov.quantize(maslov.load(source), book, 6, store="none", sample=16, chunk=8)
    for from_source in (maslov.load(source), plan.apply(maslov.load(source))):
        with pytest.raises(maslov.InputError, match="is the model that is being converted"):
            maslov.quantize_gguf(from_source, book, source, 1)
    (tmp_path / "short.txt").write_text("the cat sat")
    with pytest.raises(maslov.InputError, match="a single chunk"):
        maslov.quantize_gguf(model, tmp_path / "short.txt", tmp_path / "m.gguf", 1)

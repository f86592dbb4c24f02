"""Checkpoints as they come, bundles, and `verify`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import maslov
import tiny

IDS = tiny.random_ids(20)


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "my model")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_loads_as(folder, live):
    np.testing.assert_allclose(maslov.load(folder).logits(IDS), tiny.logits(live, IDS), atol=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_sharded_files_of_each_precision(family, dtype, tmp_path):
    saved = tiny.live(family).to(dtype)
    tiny.save(saved, tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    rounded = tiny.live(family)
    rounded.load_state_dict(saved.state_dict())
    assert_loads_as(tmp_path, rounded)


def test_the_older_spelling_of_rope(copy):
    edit_json(copy / "config.json", rope_parameters=None, rope_theta=55.0)
    assert_loads_as(copy, tiny.live("llama", rope_theta=55.0))


def test_pickled_weights(copy):
    torch.save(safetensors.torch.load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    assert_loads_as(copy, tiny.live("llama"))


def test_a_pickle_runs_no_code(copy, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"weight": Trap()}, copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    with pytest.raises(maslov.InputError, match="more than plain weights"):
        maslov.load(copy)
    assert not (tmp_path / "sprung").exists()


def run_plain(*arguments):
    """The command as a plain install has it, with no network."""
    code = (
        "import socket, sys; socket.socket.connect = None;"
        "sys.modules.update(dict.fromkeys(['torch', 'transformers', 'distributed', 'dask']));"
        "from maslov.cli.main import main; main()"
    )
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_a_local_bfloat16_model_needs_no_pytorch_and_no_network(tmp_path):
    folder = tiny.save(tiny.live("llama").to(torch.bfloat16), tmp_path / "my model")
    done = run_plain("explain", "the cat", "--model", folder, "--store", "none")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_missing_extras_are_named(copy, book, tmp_path):
    common = ("--model", copy, "--store", "none")
    assert "[torch]" in run_plain("explain", "a", *common, "--device", "cuda").stderr
    assert "[verify]" in run_plain("verify", "--model", copy).stderr
    assert "[transformers]" in run_plain("explain", "a", *common, "--engine", "transformers").stderr
    edit_json(copy / "config.json", hidden_act="mish")  # which only transformers has
    assert "[transformers]" in run_plain("explain", "a", *common).stderr
    edit_json(copy / "config.json", hidden_act="silu")
    assert "[cluster]" in run_plain("survey", book, *common, "--workers", 1, "--out", tmp_path / "run").stderr
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    assert "needs PyTorch" in run_plain("explain", "a", *common).stderr


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "no_such_family"}, "no_such_family"),
        ({"rope_parameters": {"rope_type": "made-up"}}, "made-up"),
        ({"hidden_act": "mish"}, "mish"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_hidden_layers": 10**9}, "the limit is"),
        ({"num_hidden_layers": 2}, "does not call for"),
        ({"num_hidden_layers": 4}, "lacks the weight"),
        ({"intermediate_size": 50}, "the config implies"),
        ({"num_attention_heads": "four"}, "config"),
    ],
)
def test_settings_are_refused_by_name(copy, cli, changes, named):
    edit_json(copy / "config.json", **changes)
    assert named in cli.refusal("explain", "a", "--model", copy, "--engine", "native")


def test_cut_off_weights(copy, cli):
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "cut off" in cli.refusal("explain", "a", "--model", copy)


def test_an_index_cannot_leave_its_folder(copy, cli):
    (copy / "model.safetensors").unlink()
    (copy / "model.safetensors.index.json").write_text('{"weight_map": {"w": "../other.safetensors"}}')
    assert "outside its folder" in cli.refusal("explain", "a", "--model", copy)


def test_a_model_without_a_tokenizer_takes_ids(tmp_path, cli):
    tiny.live("gpt2").save_pretrained(tmp_path)
    assert len(cli.json("explain", "--ids", "1,2,3", "--model", tmp_path)["decisions"]) == 3
    assert "no tokenizer.json" in cli.refusal("explain", "a", "--model", tmp_path)


def test_a_bundle_is_the_same_model_and_is_mapped(pair, tmp_path):
    _, model = pair
    maslov.convert(model, tmp_path / "bundle")
    bundled = maslov.load(tmp_path / "bundle")
    np.testing.assert_allclose(bundled.logits("the cat"), model.logits("the cat"), atol=1e-5)
    assert bundled.fingerprint == model.fingerprint
    assert not any(array.flags.writeable or array.flags.owndata for array in bundled.arrays.values())


def test_damaged_bundles(checkpoint, tmp_path, cli):
    bundle = tmp_path / "bundle"
    cli("convert", checkpoint, "--out", bundle)
    manifest = bundle / "manifest.json"
    explain = ("explain", "a", "--model", bundle)
    arrays = json.loads(manifest.read_text())["arrays"]
    edit_json(manifest, arrays=arrays | {"embed": arrays["embed"] | {"offset": 1 << 40}})
    assert "outside" in cli.refusal(*explain)
    (bundle / "arrays.bin").write_bytes(b"short")
    assert "cut off" in cli.refusal(*explain)
    edit_json(manifest, format_version=999)
    assert "upgrade" in cli.refusal(*explain)


@pytest.mark.parametrize("field", ["bytes", "arrays", "weight_names", "spec", "tokenizer"])
def test_a_manifest_s_field_of_the_wrong_type(model, tmp_path, field):
    maslov.convert(model, tmp_path / "bundle")
    edit_json(tmp_path / "bundle/manifest.json", **{field: "text"})
    with pytest.raises(maslov.InputError, match=f"damaged.*{field}"):
        maslov.load(tmp_path / "bundle")


def test_convert_leaves_other_folders_alone(checkpoint, copy, cli):
    before = sorted(copy.iterdir())
    assert "something other than a bundle" in cli.refusal("convert", checkpoint, "--out", copy)
    assert sorted(copy.iterdir()) == before


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_verify_passes(checkpoint, cli, device):
    result = cli.json("verify", "--model", checkpoint, "--device", device)
    assert result["passed"] and result["same_ids"] and result["device"] == device


def test_verify_fails_with_status_one(checkpoint, copy, cli):
    edit_json(copy / "config.json", rms_norm_eps=1e-3)
    status, out, _ = cli.run("verify", "--model", copy, "--reference", checkpoint)
    assert status == 1 and "FAIL" in out


def test_nan_weights_are_reported():
    live = tiny.live("gpt2")
    live.transformer.h[1].mlp.c_fc.weight[0, 0] = float("nan")
    with pytest.raises(maslov.InputError, match="NaN"):
        maslov.explain(maslov.load(live), [1, 2], store="none")

"""Limits, and caches and downloads that fail."""

import json
import resource
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest

import maslov
import mock_hub
import tiny


def capped(*arguments):
    """The command's one line, under a cap of 1.5 GB."""
    code = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; from maslov.cli.main import main; main()"
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_AS}, (1_500_000_000,) * 2); "
    done = subprocess.run([sys.executable, "-c", limit + code, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


@pytest.fixture
def huge(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.write(b"text " * 20_000)
        stream.truncate(1 << 32)
    return tmp_path / "huge.json"


def test_large_files_are_refused_unread(checkpoint, huge, tmp_path):
    assert "the limit" in capped("explain", "--file", huge, "--model", checkpoint)
    assert "the limit" in capped("explain", "a", "--model", checkpoint, "--store", huge)
    huge.rename(tmp_path / "config.json")
    assert "the limit" in capped("explain", "a", "--model", tmp_path)


def test_a_model_too_large_is_refused_with_its_size(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    assert "needs 27.0 GB" in capped("explain", "a", "--model", tmp_path)


def test_deep_json(cli, tmp_path):
    (tmp_path / "config.json").write_text('{"a":' * 100_000)
    assert "nested" in cli.refusal("explain", "a", "--model", tmp_path)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"adapter_config.json": {}}, "adapter"),
        ({"model-Q8_0.gguf": {}}, "some/model/model-Q8_0.gguf"),
        ({"config.json": {"model_type": "no_such_family"}}, "upgrade transformers"),
        ({"config.json": {"model_type": "phi", "num_hidden_layers": 500, "hidden_size": 1 << 16}}, "GB"),
        ({"config.json": {"model_type": "bert", "architectures": ["BertForMaskedLM"]}}, "encoder"),
        ({"config.json": {"model_type": "llama", "auto_map": {"AutoModel": "m.OtherModel"}}}, "remote code"),
        ({"config.json": {"model_type": "llama", "quantization_config": {"bits": 4}}}, "quantised"),
        ({"config.json": {"model_type": "llama", "rope_scaling": {"type": "made-up"}}}, "made-up"),
        ({"config.json": {"model_type": "llama", "num_hidden_layers": 1000, "hidden_size": 1 << 16}}, "GB"),
    ],
)
def test_refusals_come_before_the_weights_are_fetched(files, said, hub, cli):
    contents = {name: json.dumps(content).encode() for name, content in files.items()}
    hub.push("some/model", contents | {"model.safetensors": b"weights"})
    assert said in cli.refusal("explain", "a", "--model", "some/model")
    assert not [name for name in hub.downloads if name.endswith((".safetensors", ".gguf"))]


@pytest.fixture
def hub(tmp_path):
    with mock_hub.serving(tmp_path) as served:
        yield served


@pytest.fixture
def source(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "source")
    (folder / "chat_template.jinja").write_text("the {{ messages[0].content }}")
    return folder


@pytest.mark.parametrize("files", range(6))
def test_a_download_that_breaks_off_goes_on(hub, source, files, cli):
    hub.push("some/model", source)
    arguments = ("explain", "cat", "--chat", "--store", "none", "--model")
    hub.most_downloads = files
    assert "broke off" in cli.refusal(*arguments, "some/model")
    hub.most_downloads = None
    whole = cli.json(*arguments, "some/model")
    assert whole["decisions"] == cli.json(*arguments, source)["decisions"]
    hub.connection = "dropped"
    assert cli.json(*arguments, "some/model") == whole


def test_a_revision_has_its_own_weights(hub, source):
    import torch

    hub.push("some/model", source)
    first = maslov.load("some/model")
    other = tiny.live("llama", seed=1)
    (source / "model.safetensors").unlink()
    torch.save(other.state_dict(), source / "pytorch_model.bin")
    hub.push("some/model", source, branch="step1")
    step = maslov.load("some/model", revision="step1")
    hub.connection = "dropped"
    assert step.fingerprint == maslov.load("some/model", revision="step1").fingerprint != first.fingerprint
    assert step.logits([1, 2]) == pytest.approx(tiny.logits(other, [1, 2]), abs=1e-4)


def test_two_first_runs_at_once(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("MASLOV_CACHE", str(tmp_path))
    command = [sys.executable, "-m", "maslov", "explain", "the cat", "--model", checkpoint, "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    first_output, first_log = runs[0].communicate()
    second_output, second_log = runs[1].communicate()
    assert json.loads(first_output) == json.loads(second_output)
    assert (first_log + second_log).count("Capturing a starter") == 1


def test_a_cache_that_cannot_be_written(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MASLOV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(maslov.core.defaults, "STARTER_TOKENS", 500)
    (tmp_path / "cache").touch()
    with pytest.raises(maslov.InputError, match="MASLOV_CACHE"):
        maslov.starter_store(model)
    (tmp_path / "cache").unlink()
    with monkeypatch.context() as full:
        full.setattr("os.fsync", Mock(side_effect=OSError(28, "No space left on device")))
        with pytest.raises(maslov.InputError, match="No space"):
            maslov.starter_store(model)
    assert maslov.starter_store(model).info().tokens >= 500

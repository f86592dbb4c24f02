"""Limits, and caches and downloads that fail."""

import json
import resource
import shutil
import subprocess
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest

import maslov
import tiny
from maslov.checkpoints import hub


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
        ({"config.json": {"model_type": "qwen2_moe", "num_experts": 60}}, "mixture of experts"),
        ({"config.json": {"model_type": "bert", "architectures": ["BertForMaskedLM"]}}, "encoder"),
        ({"config.json": {"model_type": "llama", "auto_map": {"AutoModel": "m.OtherModel"}}}, "remote code"),
        ({"config.json": {"model_type": "llama", "quantization_config": {"bits": 4}}}, "quantised"),
        ({"config.json": {"model_type": "llama", "rope_scaling": {"type": "dynamic"}}}, "dynamic"),
        ({"config.json": {"model_type": "llama", "num_hidden_layers": 1000, "hidden_size": 1 << 16}}, "GB"),
    ],
)
def test_refusals_come_before_the_weights_are_fetched(files, said, mirror, cli):
    for file in mirror.source.glob("*.json"):
        file.unlink()
    for name, content in files.items():
        (mirror.source / name).write_text(json.dumps(content))
    assert said in cli.refusal("explain", "a", "--model", "some/model")
    assert "model.safetensors" not in mirror.fetched


class Mirror:
    """Stands in for the hub, over a cache in its layout. It can break off after so many files."""

    def __init__(self, source, cache):
        self.source = source
        self.cache = cache
        self.fetched = []
        self.left = 99

    def download(self, repo, revision, allow_patterns):
        commit = "a" * 40 if revision in (None, "a" * 40) else "b" * 40
        home = self.cache / f"models--{repo.replace('/', '--')}"
        snapshot = home / "snapshots" / commit
        for folder in (home / "refs", snapshot):
            folder.mkdir(parents=True, exist_ok=True)
        (home / "refs" / (revision or "main")).write_text(commit)
        for name in allow_patterns:
            if not self.left:
                raise ConnectionError("it broke off")
            if (self.source / name).exists() and not (snapshot / name).exists():
                shutil.copy(self.source / name, snapshot)
                self.fetched.append(name)
                self.left -= 1
        return snapshot


@pytest.fixture
def mirror(checkpoint, tmp_path, monkeypatch):
    made = Mirror(shutil.copytree(checkpoint, tmp_path / "source"), tmp_path / "cache")
    (made.source / "chat_template.jinja").write_text("the {{ messages[0].content }}")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", made.download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(made.cache))
    return made


@pytest.mark.parametrize("files", range(6))
def test_a_download_that_breaks_off_goes_on(mirror, files, cli):
    arguments = ("explain", "cat", "--chat", "--model", "some/model", "--store", "none")
    mirror.left = files
    assert "broke off" in cli.refusal(*arguments)
    mirror.left = 99
    whole = cli.json(*arguments)
    mirror.left = 0
    assert cli.json(*arguments) == whole


def test_a_revision_has_its_own_weights(mirror):
    import torch

    first = maslov.load("some/model")
    other = tiny.live("llama", seed=1)
    (mirror.source / "model.safetensors").unlink()
    torch.save(other.state_dict(), mirror.source / "pytorch_model.bin")
    step = maslov.load("some/model", revision="step1")
    mirror.left = 0
    assert step.fingerprint == maslov.load("some/model", revision="step1").fingerprint != first.fingerprint
    assert step.logits([1, 2]) == pytest.approx(tiny.logits(other, [1, 2]), abs=1e-4)
    assert hub.LAST_FILE in mirror.fetched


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

"""An adapter is part of a model's identity, for every command that loads, saves or names a model."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import maslov
import mock_hub
import tiny
import tiny_adapters
from maslov.model.stored import StoredWeight
from tiny_adapters import IDS, change_settings


@pytest.fixture(scope="module")
def adapters(checkpoint, tmp_path_factory):
    """Two folders, for adapters with the same settings."""
    folders = [tmp_path_factory.mktemp("adapter") for _ in range(2)]
    for seed, folder in enumerate(folders):
        tiny_adapters.save(checkpoint, folder, seed=seed, target_modules="all-linear")
    return folders


def test_the_fingerprint_follows_what_an_adapter_does(adapters, checkpoint, model, tmp_path):
    moved = shutil.copytree(adapters[0], tmp_path / "moved")
    first = maslov.load(adapters[0]).fingerprint
    assert maslov.load(checkpoint, adapter=moved).fingerprint == first
    change_settings(moved, lora_alpha=4)
    others = [maslov.load(moved), maslov.load(adapters[1]), model]
    assert len({first, *(other.fingerprint for other in others)}) == 4


def test_a_survey_goes_on_only_under_its_own_adapter(adapters, checkpoint, book, cli, tmp_path):
    survey = ["survey", book, "--store", "none", "--limit", 20, "--out", tmp_path / "survey"]
    cli(*survey, "--model", checkpoint, "--adapter", adapters[0])
    assert json.loads((tmp_path / "survey/run.json").read_text())["model"]["adapter"] == str(adapters[0])
    cli(*survey, "--model", adapters[0])
    for other in (adapters[1], checkpoint):
        assert f"another model, or other weights ({checkpoint} + {adapters[0]})" in cli.refusal(
            *survey, "--model", other
        )


@pytest.mark.slow
def test_workers_load_the_same_adapter(adapters, book, tmp_path):
    model = maslov.load(adapters[0])
    here = maslov.survey(model, book, store="none", limit=20, out=tmp_path / "here").to_frame()
    there = maslov.survey(model, book, store="none", limit=20, out=tmp_path / "there", workers=1).to_frame()
    pd.testing.assert_frame_equal(here, there, atol=1e-4)


def test_a_certificate_names_its_adapter(adapters, checkpoint, cli, tmp_path):
    path = tmp_path / "certificate.json"
    cli("certify", "the cat", "--model", checkpoint, "--adapter", adapters[0], "--out", path)
    assert json.loads(path.read_text())["format_version"] == 2
    assert cli.json("certify", "--check", path)["valid"]
    assert not maslov.check_certificate(path, maslov.load(adapters[1])).valid
    assert "names its own" in cli.refusal("certify", "--check", path, "--adapter", adapters[1])


def test_verify_compares_with_peft(adapters, checkpoint, cli):
    assert cli.json("verify", "--model", adapters[0])["reference"] == f"{checkpoint} + {adapters[0]}"
    assert not maslov.verify(maslov.load(adapters[0]), reference=checkpoint).passed


def test_convert_merges_the_adapter(adapters, checkpoint, cli, tmp_path):
    adapted = maslov.load(adapters[0])
    cli("convert", checkpoint, "--adapter", adapters[0], "--out", tmp_path / "bundle")
    bundle = maslov.load(tmp_path / "bundle")
    assert bundle.fingerprint == adapted.fingerprint
    np.testing.assert_array_equal(bundle.logits(IDS), adapted.logits(IDS))
    assert "no checkpoint" in cli.refusal("verify", "--model", tmp_path / "bundle")

    cli("convert", adapters[0], "--out", tmp_path / "merged.gguf")
    np.testing.assert_allclose(maslov.load(tmp_path / "merged.gguf").logits(IDS), adapted.logits(IDS), atol=0.03)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("qwen2", {"target_modules": ["embed_tokens", "k_proj", "o_proj", "down_proj"], "use_dora": True}),
        ("gpt2", {"target_modules": "all-linear", "modules_to_save": ["wpe"]}),
        ("mixtral", {"target_modules": "all-linear"}),
    ],
)
def test_a_stored_base_stays_stored(family, settings, tmp_path):
    base = tiny.save(tiny.live(family).bfloat16(), tmp_path / "base")
    live = tiny_adapters.save(base, tmp_path / "adapter", **settings)
    live.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)  # a whole one would stand in for the base's
    stored = maslov.load(tmp_path / "adapter", weights="stored")
    merged = maslov.load(tmp_path / "adapter", weights="float32")
    assert all(isinstance(stored.arrays[name], StoredWeight) for name in ("embed", "L0.attn.in", "L2.attn.out"))
    assert stored.weights == "stored"
    assert stored.fingerprint == merged.fingerprint
    assert maslov.verify(stored).passed

    ours, theirs = (maslov.explain(model, IDS, store="none").to_frame() for model in (stored, merged))
    pd.testing.assert_frame_equal(ours.select_dtypes("number"), theirs.select_dtypes("number"), atol=1e-3)
    rows = np.array([40, 3, 33, 33, 63])
    inputs = np.array([7, 2])
    expected = merged.arrays["L0.attn.in"][rows][:, inputs]
    np.testing.assert_allclose(stored.arrays["L0.attn.in"].widen(rows, inputs), expected, atol=1e-6)


def test_adapters_on_the_hub(adapters, checkpoint, tmp_path):
    first, second = (shutil.copytree(folder, tmp_path / folder.name) for folder in adapters)
    expected = maslov.load(first).logits(IDS)
    with mock_hub.serving(tmp_path) as hub:
        base_commit = hub.push("lab/base", checkpoint)
        hub.push("lab/base", tiny.save(tiny.live("llama", seed=5), tmp_path / "later"))
        for folder in (first, second):
            change_settings(folder, base_model_name_or_path="lab/base", revision=base_commit)
        commit = hub.push("lab/lora", first)
        model = maslov.load("lab/lora")
        np.testing.assert_array_equal(model.logits(IDS), expected)
        assert (model.provenance.revision, model.provenance.adapter) == (base_commit, f"lab/lora@{commit}")

        hub.push("lab/lora", second)
        assert maslov.load("lab/lora").fingerprint != model.fingerprint
        assert maslov.load("lab/lora", revision=commit).fingerprint == model.fingerprint
        assert maslov.load("lab/base", adapter=f"lab/lora@{commit}").fingerprint != model.fingerprint

        # A setting that is refused costs no download of any weights.
        change_settings(second, use_qalora=True)
        hub.push("lab/other", second)
        hub.requests.clear()
        with pytest.raises(maslov.InputError, match="use_qalora"):
            maslov.load("lab/base", adapter="lab/other")
        assert hub.downloads == ["adapter_config.json"]

        hub.connection = "dropped"
        again = maslov.load(model.provenance.location, revision=model.provenance.revision, **model.load_options)
        assert again.fingerprint == model.fingerprint

"""The transformers engine gives what the kernel gives, and leaves a live model as it was."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import safetensors.torch
import torch

import maslov
import tiny
import zoo
from checks import assert_same_rows
from maslov.model import recorder

IDS = tiny.random_ids(12)
PROMPT = "the cat sat in the tower"


@cache
def both_engines(family):
    live = tiny.live(family)
    return [maslov.load(live, tiny.tokenizer(), engine=engine) for engine in ("native", "transformers")]


def leaves(document, path=""):
    """Each plain value in a JSON document, by its path."""
    if not isinstance(document, dict | list):
        return {path: document}
    found = {}
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        found |= leaves(value, f"{path}/{key}")
    return found


def assert_engines_agree(family, ask):
    native, hooked = (leaves(json.loads(json.dumps(ask(model).to_json()))) for model in both_engines(family))
    assert (native.pop("/engine"), hooked.pop("/engine")) == ("native", "transformers")
    assert hooked.keys() == native.keys()
    for path, value in native.items():
        assert hooked[path] == (pytest.approx(value, rel=2e-3, abs=2e-4) if isinstance(value, float) else value), path


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_the_engines_agree(family, book, tmp_path):
    asked = {"generate": 2, "against": 7, "need": True, "detail": False}
    assert_engines_agree(family, lambda model: maslov.explain(model, IDS, store="none", **asked))

    sources = ["L1.H2", "L0.attn", "L1.mlp", "embed", "L0.E1" if family in tiny.MIXTURES else "L0.N5"]
    for options in ({}, {"mode": "mean", "scope": "position"}, {"patch": IDS[::-1]}):
        assert_engines_agree(family, lambda model, options=options: maslov.ablate(model, IDS, sources, **options))

    probes = {"limit": 16, "chunk": 8, "ablate": True, "repair": True, "head_sweep": True, "quant": 6, "need": True}
    surveys = [
        maslov.survey(model, book, store="none", out=tmp_path / model.engine, **probes)
        for model in both_engines(family)
    ]
    assert_same_rows(*surveys)
    assert surveys[1].to_frame()[["next_logprob", "entropy", "context_needed"]].notna().all(axis=None)


@pytest.mark.parametrize("family", ["gemma2", "qwen2_moe"])
def test_they_agree_on_windows_under_the_papers_convention(family, book, store, tmp_path):
    options = {"store": store, "limit": 10, "window": 9, "stride": 3, "convention": "paper", "repair": True}
    surveys = [maslov.survey(model, book, out=tmp_path / model.engine, **options) for model in both_engines(family)]
    assert_same_rows(*surveys)


def test_they_agree_on_a_text_that_is_recorded_in_several_passes(monkeypatch):
    monkeypatch.setattr(recorder, "positions_at_once", lambda spec, device: 3)
    ids = tiny.random_ids(40)
    assert_engines_agree("llama", lambda model: maslov.explain(model, ids, store="none", detail=False))


def test_they_agree_under_a_tap_and_on_a_captured_store(tmp_path):
    halve = maslov.SiteTap(["neurons", "attn"], lambda site, layer, value: value / 2, layers=[1])
    native, hooked = both_engines("gemma2")
    np.testing.assert_allclose(hooked.logits(IDS, halve), native.logits(IDS, halve), atol=1e-4)

    stores = [maslov.Store.capture(model, tokens=200, out=tmp_path / model.engine) for model in (native, hooked)]
    assert stores[0].info().keys == stores[1].info().keys
    np.testing.assert_array_equal(stores[0].corpus.tokens, stores[1].corpus.tokens)

    with pytest.raises(maslov.InputError, match="no site pattern"):
        hooked.logits(IDS, maslov.SiteTap(["pattern"], lambda site, layer, value: value))


def test_pytorch_as_the_backend():
    live = zoo.live("deepseek_v3")
    results = []
    for device in ("cpu", "torch-cpu"):
        model = maslov.load(live, device=device)
        trace = maslov.explain(model, IDS, store="none", generate=2)
        ablation = maslov.ablate(model, IDS, each="expert", mode="mean")
        results.append([decision.pr for decision in trace] + [result.gap for result in ablation.results])
    assert results[0] == pytest.approx(results[1], abs=1e-3)


def state_of(live):
    modules = [
        (module.training, len(module._forward_hooks), len(module._forward_pre_hooks)) for module in live.modules()
    ]
    weights = [(weight.data_ptr(), weight.dtype, weight.requires_grad, weight.tolist()) for weight in live.parameters()]
    return modules, weights, live.config.to_dict(), torch.get_rng_state().tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_live_model_is_left_as_it_was(dtype):
    live = zoo.live("opt").to(dtype)
    expected = tiny.logits(zoo.live("opt").to(dtype).float(), IDS)
    live.train().requires_grad_(True)  # with dropout
    before = state_of(live)

    model = maslov.load(live)
    np.testing.assert_allclose(model.logits(IDS), expected, atol=1e-4)
    maslov.explain(model, IDS, store="none", generate=2)
    maslov.ablate(model, IDS, each="block")
    with pytest.raises(ZeroDivisionError):
        model.logits(IDS, lambda site, layer, value: 1 / 0)
    assert state_of(live) == before


def test_a_live_model_is_not_copied_and_a_change_is_noticed():
    live = zoo.live("opt")
    model = maslov.load(live)
    assert np.shares_memory(model.host_unembedding, live.lm_head.weight.numpy())

    live.model.decoder.final_layer_norm.weight.mul_(2)
    with pytest.raises(maslov.InputError, match="load it again"):
        model.logits(IDS)


def test_logits_and_verify_take_messages():
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.chat_template = "{% for message in messages %}{{ message.role }}: {{ message.content }} {% endfor %}"
    messages = [{"role": "user", "content": "the cat"}]
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    live = zoo.live("phi")
    model = maslov.load(live, tokenizer)
    np.testing.assert_allclose(model.logits(messages), tiny.logits(live, ids), atol=1e-4)
    verification = maslov.verify(model, messages, reference=live)
    assert (verification.passed, verification.ids) == (True, ids)


@pytest.fixture(scope="module")
def phi(tmp_path_factory):
    return tiny.save(zoo.live("phi"), tmp_path_factory.mktemp("phi"))


def edited_copy(folder, tmp_path, **settings):
    copy = shutil.copytree(folder, tmp_path / "copy")
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | settings))
    return copy


def test_a_checkpoints_code_never_runs(phi, cli, tmp_path):
    auto_map = {"AutoModelForCausalLM": "own.PhiForCausalLM", "AutoConfig": "own.PhiConfig"}
    copy = edited_copy(phi, tmp_path, auto_map=auto_map)
    (copy / "custom_generate").mkdir()
    for script in ("own.py", "custom_generate/generate.py"):
        (copy / script).write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own_tokenizer = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    (copy / "tokenizer_config.json").write_text(json.dumps(own_tokenizer))
    np.testing.assert_array_equal(maslov.load(copy).logits(IDS), maslov.load(phi).logits(IDS))

    (copy / "config.json").write_text(json.dumps({"model_type": "phi", "auto_map": {"AutoModel": "own.OwnModel"}}))
    assert "remote code" in cli.refusal("explain", "a", "--model", copy)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"num_hidden_layers": 5}, "lacks the weight"),
        ({"intermediate_size": 50}, "the config implies"),
        ({"num_hidden_layers": 10**9}, "the limit is"),
        ({"num_attention_heads": "four"}, "config"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
    ],
)
def test_a_damaged_checkpoint_gets_one_line(settings, said, phi, cli, tmp_path):
    assert said in cli.refusal("explain", "a", "--model", edited_copy(phi, tmp_path, **settings))


def test_unused_weights_are_told_of_but_saved_masks_are_not(phi, tmp_path, caplog):
    file = edited_copy(phi, tmp_path) / "model.safetensors"
    state = safetensors.torch.load_file(phi / file.name)
    for name, is_told in (("model.layers.0.attention.masked_bias", False), ("model.layers.0.extra.weight", True)):
        safetensors.torch.save_file(state | {name: torch.ones(1)}, file)
        maslov.load(file.parent)
        assert (name in caplog.text) == is_told


def test_the_choice_of_engine(phi, checkpoint, cli, tmp_path):
    def engine_of(folder, *words):
        return cli.json("explain", PROMPT, "--model", folder, "--store", "none", *words)["engine"]

    assert engine_of(checkpoint) == "native"
    assert engine_of(checkpoint, "--engine", "transformers") == "transformers"
    assert engine_of(phi) == "transformers"
    assert engine_of(edited_copy(checkpoint, tmp_path, hidden_act="mish")) == "transformers"
    assert "--engine" in cli.refusal("explain", "a", "--model", phi, "--engine", "native")
    assert "unknown engine" in cli.refusal("explain", "a", "--model", phi, "--engine", "fast")

    cli("convert", checkpoint, "--out", tmp_path / "bundle")
    assert "only the native" in cli.refusal("explain", "a", "--model", tmp_path / "bundle", "--engine", "transformers")


def test_a_survey_goes_on_only_with_its_own_engine(checkpoint, book, cli, tmp_path):
    words = ("survey", book, "--model", checkpoint, "--store", "none", "--limit", 8, "--out", tmp_path)
    first = cli.json(*words, "--engine", "transformers")
    assert "--engine transformers" in cli.refusal(*words)
    assert cli.json(*words, "--engine", "transformers") == first


@pytest.mark.slow
def test_workers_use_the_clients_engine(checkpoint, book, tmp_path):
    model = maslov.load(checkpoint, engine="transformers")
    options = {"store": "none", "limit": 16}
    on_workers = maslov.survey(model, book, out=tmp_path / "there", workers=1, **options)
    assert_same_rows(on_workers, maslov.survey(model, book, out=tmp_path / "here", **options))

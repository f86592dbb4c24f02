"""Mixtures of experts: loading them, their forward pass, and the sources and measures of their decisions."""

import json

import numpy as np
import pytest
import safetensors
import transformers

import brute
import maslov
import tiny
from brute_experts import Plain
from checks import assert_row
from maslov.checkpoints.families import layout_for
from maslov.model.experts import Expert
from maslov.model.generation import continue_greedily
from maslov.model.recorder import record
from maslov.text.contexts import Contexts

IDS = tiny.random_ids(14, seed=3)
DEVICES = pytest.mark.parametrize("device", ["cpu", "torch-cpu"])


@pytest.fixture(scope="module", params=tiny.MIXTURES)
def live(request):
    return tiny.live(request.param)


def assert_same_logits(model, live):
    ids = tiny.random_ids(40)
    np.testing.assert_allclose(model.logits(ids), tiny.logits(live, ids), atol=1e-4)


@DEVICES
def test_logits(live, device):
    model = maslov.load(live, device=device)
    assert_same_logits(model, live)
    short, long = model.batch_logits([IDS[:3], IDS])
    np.testing.assert_allclose(short, long[:3], atol=1e-4)
    ids = list(IDS)
    for _ in range(4):
        ids.append(tiny.logits(live, ids)[-1].argmax())
    assert list(continue_greedily(model.forward, IDS, 4)) == ids[-4:]


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("olmoe", {"norm_topk_prob": True}),
        ("mixtral", {"num_experts_per_tok": 1}),
        ("mixtral", {"num_experts_per_tok": 6}),
        ("qwen2_moe", {"decoder_sparse_step": 2, "mlp_only_layers": [], "qkv_bias": False, "max_window_layers": 1}),
        ("qwen3_moe", {"norm_topk_prob": False, "num_experts": 130, "num_experts_per_tok": 8}),
        ("qwen3_moe", {"mlp_only_layers": [0, 1, 2]}),
    ],
)
def test_other_settings(family, changes):
    live = tiny.live(family, **changes)
    assert_same_logits(maslov.load(live), live)


def test_every_way_of_saving_gives_one_model(live, tmp_path):
    tiny.save(live, tmp_path / "published")
    tiny.save(live, tmp_path / "fused", save_original_format=False)
    maslov.convert(tmp_path / "published", tmp_path / "bundle")
    for folder, is_fused in (("published", False), ("fused", True)):
        with safetensors.safe_open(tmp_path / folder / "model.safetensors", "np") as saved:
            assert any("gate_up_proj" in name for name in list(saved.keys())) == is_fused
    for folder in ("published", "fused", "bundle"):
        model = maslov.load(tmp_path / folder)
        assert_same_logits(model, live)
        assert model.fingerprint == maslov.load(live).fingerprint
    assert model.parameters == live.num_parameters()
    assert maslov.verify(model).passed


@pytest.mark.parametrize("family", tiny.MIXTURES)
def test_defaults_are_those_of_transformers(family):
    bare = layout_for({"model_type": family})
    full_config = transformers.AutoConfig.for_model(family)
    assert bare.spec == layout_for(full_config.to_dict() | {"eos_token_id": None}).spec
    assert bare.tied == full_config.tie_word_embeddings


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"num_experts_per_tok": 7}, "mixture"),
        ({"num_experts": 10**9}, "mixture"),
        ({"num_experts": "many"}, "mixture"),
        ({"num_experts": 7}, "lacks the weight"),
        ({"num_experts": 5}, "does not call for"),
        ({"intermediate_size": 11}, "config"),
        ({"clip_qkv": 8}, "clip_qkv"),
    ],
)
def test_a_config_that_does_not_fit(changes, said, cli, tmp_path):
    config = tiny.save(tiny.live("olmoe"), tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert said in cli.refusal("explain", "the cat", "--model", tmp_path, "--store", "none")


def test_only_the_chosen_experts_are_computed_and_recorded(monkeypatch):
    model = maslov.load(tiny.live("mixtral"))
    rows = []
    neurons = Expert.neurons
    monkeypatch.setattr(Expert, "neurons", lambda self, x, name: rows.append(len(x)) or neurons(self, x, name))
    (recording,) = record(model, Contexts.of([IDS], [0]))
    assert sum(rows) == 3 * 3 * len(IDS)  # layers, and chosen experts
    assert [sublayer.activations.shape for sublayer in recording.mixtures] == [(len(IDS), 3 * 12)] * 3


def test_every_source_has_one_name(live):
    sources = maslov.load(live).sources
    plain = Plain(live)
    circuits = sources.numbered(np.arange(sources.circuit_count))
    assert [source.name for source in circuits if source.expert is not None] == list(plain.names.values())
    assert [expert.name for expert in sources.experts] == list(plain.neurons)
    assert [sources.number(source) for source in circuits] == list(range(sources.circuit_count))
    for source in circuits + sources.experts:
        assert sources.find(source.name.lower()) == source


@pytest.mark.parametrize("name", ["L0.E6", "L0.E0.N12", "L0.N0", "L1.E0", "L1.E0.N0", "L0.shared.N20", "L3.E0", "L0.E"])
def test_sources_that_the_model_lacks(name):
    sources = maslov.load(tiny.live("qwen2_moe")).sources
    with pytest.raises(maslov.InputError, match=r"an expert \(L0.E0 to L2.E5, or L2.shared\)"):
        sources.find(name)


@pytest.mark.parametrize(("convention", "device"), [("centred", "cpu"), ("paper", "cpu"), ("centred", "torch-cpu")])
def test_every_measure(live, convention, device):
    plain = Plain(live)
    np.testing.assert_allclose(tiny.logits(plain.model, IDS), tiny.logits(live, IDS), atol=1e-4)
    for decision in maslov.explain(maslov.load(live, device=device), IDS, store="none", convention=convention)[::2]:
        row, blocks, circuits = brute.measures(plain.model, IDS[: decision.position + 1], convention)
        assert_row(decision, row | {"top_source": plain.name(row["top_source"])})
        assert decision.reconstruction_error < 1e-4
        assert decision.blocks == pytest.approx(blocks, abs=1e-4)
        for ours, (name, attribution, pivotality, own) in zip(decision.circuits, circuits, strict=True):
            assert (ours.name, ours.own_argmax) == (plain.name(name), own)
            assert (ours.attribution, ours.pivotality) == pytest.approx((attribution, pivotality), abs=1e-4)


@DEVICES
def test_the_experts_that_carried_a_token(live, device):
    plain = Plain(live)
    rows = plain.model.lm_head.weight.double().numpy()
    for decision in maslov.explain(maslov.load(live, device=device), IDS, store="none")[::6]:
        _, _, circuits, _ = brute.Hooked(plain.model).sources(IDS[: decision.position + 1])
        token, runner_up = rows[decision.token_id], rows[decision.runner_up_id]
        expected = {}
        for name, weight in plain.weights().items():
            write = sum(circuits[neuron] for neuron in plain.neurons[name])
            if weight:
                expected[name] = (weight, write @ (token - rows.mean(0)), write @ (token - runner_up))
        assert [expert.name for expert in decision.experts] == sorted(expected, key=lambda name: -expected[name][1])
        for expert in decision.experts:
            found = (expert.weight, expert.attribution, expert.pivotality)
            assert found == pytest.approx(expected[expert.name], abs=1e-4)

"""Weight quantisation against `transformers` with rounded weights, and the allocation against enumeration."""

import copy
import itertools
import json

import numpy as np
import pytest
import torch

import maslov
import tiny
from maslov.interventions import trials
from maslov.quantization.allocation import at_random, cheapest, mean_bits

IDS = tiny.random_ids(60, seed=6).tolist()
CHUNKS = [IDS[:24], IDS[24:48], IDS[48:]]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "ids.json").write_text(str(IDS))
    return tmp_path / "ids.json"


def log_probs(live, widths):
    """With the weights that `widths` names rounded, as another tool would read the plan."""
    live = copy.deepcopy(live)
    for name, bits in widths.items():
        weight = live.get_parameter(name)
        for group in (weight.T if live.config.model_type == "gpt2" else weight).split(32, dim=1):
            step = group.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
            group.copy_(torch.round(group / step) * step)
    return torch.tensor(np.concatenate([tiny.logits(live, ids) for ids in CHUNKS])).double().log_softmax(1).numpy()


def divergence(p, q):
    return (np.exp(p) * (p - q)).sum(1)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_sensitivity_and_cost(pair, store, text, tmp_path, device, monkeypatch):
    monkeypatch.setattr(trials, "HELD_BYTES", 30_000)
    monkeypatch.setattr(trials, "ROWS_AT_ONCE", 25)
    live, _ = pair
    model = maslov.load(live, tiny.tokenizer(), device=device)
    before = model.logits(IDS)
    exact = log_probs(live, {})
    routes = maslov.survey(model, text, store=store, chunk=24, out=tmp_path / "run").to_frame().route.to_numpy()
    plan = maslov.quantize(model, text, 4.5, store=store, chunk=24, out=tmp_path / "plan.json")
    sizes = {name: live.get_parameter(name).numel() for name in plan.weights}
    matrices = [name for name, weight in live.named_parameters() if weight.ndim == 2 and any(map(str.isdigit, name))]
    assert sorted(sizes) == sorted(matrices)
    assert 4.2 < plan.mean_bits == pytest.approx(mean_bits(list(sizes.values()), list(plan.weights.values())))
    assert plan.mean_bits <= 4.5
    kl = divergence(exact, log_probs(live, {name: 4 for name in sizes if ".1.mlp" in name}))
    measured = plan.blocks[3].kl[4]
    assert (measured["all"], measured["composed"]) == pytest.approx((kl.mean(), kl[routes == "composed"].mean()), 2e-3)

    cost = maslov.evaluate_plan(model, text, tmp_path / "plan.json", store=store, chunk=24, random_plans=2)
    assert [variant.mean_bits for variant in cost.uniform] == [4, 5]
    for variant, widths in ((cost.plan, plan.weights), (cost.uniform[1], dict.fromkeys(sizes, 5))):
        rounded = log_probs(live, widths)
        assert variant.kl["all"].value == pytest.approx(divergence(exact, rounded).mean(), 2e-3)
        assert (
            variant.agreement["composed"].value == (rounded.argmax(1) == exact.argmax(1))[routes == "composed"].mean()
        )
        assert variant.perplexity["all"].value == pytest.approx(np.exp(-rounded[range(59), IDS[1:]].mean()), 2e-3)
    assert all(variant.mean_bits == pytest.approx(plan.mean_bits) for variant in cost.random)
    applied = torch.tensor(plan.apply(model).logits(CHUNKS[0])).log_softmax(1)
    np.testing.assert_allclose(applied, log_probs(live, plan.weights)[:24], atol=1e-3)
    np.testing.assert_array_equal(model.logits(IDS), before)


@pytest.mark.parametrize("seed", range(12))
def test_the_allocation_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    sizes = (64 * rng.integers(1, 5, 4)).tolist()
    costs = rng.random((4, 7))
    bits = rng.uniform(2, 8)
    fitting = [widths for widths in itertools.product(range(2, 9), repeat=4) if mean_bits(sizes, widths) <= bits]
    assert cheapest(sizes, costs, bits) == min(fitting, key=lambda w: costs[range(4), np.array(w) - 2].sum())
    random = at_random(sizes, bits, rng)
    assert mean_bits(sizes, random) >= bits and set(random) <= {int(bits), int(bits) + 1}


def test_no_width_below_the_first_tried_is_chosen_unmeasured(text):
    live = tiny.live("llama")
    live.model.layers[1].mlp.down_proj.weight *= 1e-3
    block = maslov.quantize(maslov.load(live), text, 5, store="none").blocks[3]
    assert block.bits < 5 and block.bits in block.kl


def test_a_bundle_keeps_the_checkpoints_names(model, text, tmp_path):
    bundle = maslov.load(maslov.convert(model, tmp_path / "bundle").path)
    assert (
        maslov.quantize(bundle, text, 3, store="none").weights == maslov.quantize(model, text, 3, store="none").weights
    )


def test_a_saved_plan_opens_as_it_was(model, store, text, tmp_path):
    plan = maslov.quantize(model, text, 3.5, store=store, out=tmp_path / "plan.json")
    assert maslov.PrecisionPlan.load(tmp_path / "plan.json") == plan


@pytest.mark.parametrize("kl", [{}, {"9": {"all": 0.1}}, {"4": {"all": -1}}, {"4": {"all": None}}, {"4": {}}])
def test_damaged_measurements_are_refused(kl, tmp_path):
    block = {"name": "L0.attn", "parameters": 64, "bits": 4, "kl": kl}
    (tmp_path / "plan.json").write_text(json.dumps({"weights": {}, "blocks": [block]}))
    with pytest.raises(maslov.InputError, match="damaged"):
        maslov.PrecisionPlan.load(tmp_path / "plan.json")


def test_the_commands(cli, checkpoint, store, book, tmp_path):
    path = tmp_path / "plan.json"
    common = ("quantize", book, "--model", checkpoint, "--store", store.name)
    assert "L2.mlp" in cli(*common, "--bits", 3.5, "--out", path)
    assert "of 10 random plans" in cli(*common, "--plan", path)
    whole = cli.json(*common, "--plan", path, "--random-plans", 0)
    weights = {name.removeprefix("model."): bits for name, bits in json.loads(path.read_text())["weights"].items()}
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps({"weights": weights}, indent=1).replace("\n", "\r\n").encode())
    bare = cli.json(*common, "--plan", path, "--random-plans", 0)
    assert (bare["plan"], bare["blind"]) == (whole["plan"], None)

    first = next(iter(weights))
    for changed, said in [
        (weights | {first: 9}, "from 2 to 8"),
        (weights | {first: 8 if weights[first] < 8 else 7}, "several widths"),
        (weights | {"lm_head.weight": 4}, "lm_head.weight"),
        (dict(list(weights.items())[1:]), "no width for"),
        (None, "not a plan"),
    ]:
        path.write_text(json.dumps({"weights": changed}))
        assert said in cli.refusal(*common, "--plan", path)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--bits", 1.9], "from 2 to 8"),
        (["--bits", "nan"], "from 2 to 8"),
        ([], "either"),
        (["--bits", 4, "--route-weights", "composed=-1"], "positive"),
        (["--bits", 4, "--route-weights", "novel=1"], "retrieved=1"),
        (["--bits", 4, "--out", "ids.json"], "other than a plan"),
        (["--bits", 4, "--out", "absent/plan.json"], "cannot write"),
    ],
)
def test_refusals(cli, checkpoint, text, arguments, said, monkeypatch):
    monkeypatch.chdir(text.parent)
    assert said in cli.refusal("quantize", text, "--model", checkpoint, "--store", "none", *arguments)
    assert list(text.parent.iterdir()) == [text] and text.read_text() == str(IDS)

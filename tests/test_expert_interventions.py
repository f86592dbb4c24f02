"""Edits of a mixture of experts, against hooks on `transformers`."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

import maslov
import tiny
from brute import Hooked, measures
from brute_experts import Plain, mlp_of, router_of
from checks import assert_row
from maslov.interventions import ablate
from maslov.readout.columns import DEPTHS
from test_interventions import assert_outcome, probed, quant_flip_rate

IDS = tiny.random_ids(13, seed=3).tolist()
OTHER = tiny.random_ids(13, seed=4).tolist()
SCOPES = pytest.mark.parametrize("scope", ["all", "position"])


@pytest.fixture(scope="module", params=["granitemoe", "qwen2_moe"])
def live(request):
    """Between them they have constants, a shared expert, a plain layer and both kinds of weights."""
    return tiny.live(request.param)


@contextmanager
def without_expert(live, source, scope):
    mixture = mlp_of(live.model.layers[source.layer])
    at = slice(-1 if scope == "position" else 0, None)

    def zero_write(module, inputs, write):
        write[at] = 0

    def zero_weight(module, inputs, routing):
        _, weights, chosen = routing
        weights[at] *= chosen[at] != source.expert

    if source.expert == "shared":
        hook = mixture.shared_expert.register_forward_hook(zero_write)
    else:
        hook = router_of(mixture).register_forward_hook(zero_weight)
    with hook:
        yield


@SCOPES
@pytest.mark.parametrize("family", tiny.MIXTURES)
def test_ablating_an_expert_equals_a_hook(family, scope, monkeypatch):
    monkeypatch.setattr(ablate, "positions_at_once", lambda *_: 1 if scope == "position" else 40)
    live = tiny.live(family)
    before = tiny.logits(live, IDS)[-1]
    done = maslov.ablate(maslov.load(live), IDS, each="expert", scope=scope)
    assert [outcome.source for outcome in done.results] == list(Plain(live).neurons)
    for outcome in done.results:
        with without_expert(live, maslov.Source.parse(outcome.source), scope):
            assert_outcome(outcome, before, tiny.logits(live, IDS)[-1])


@SCOPES
@pytest.mark.parametrize(
    ("fill", "device"), [("zero", "cpu"), ("mean", "cpu"), ("patch", "cpu"), ("patch", "torch-cpu")]
)
def test_named_sources(live, scope, fill, device):
    plain = Plain(live)
    hooked = Hooked(plain.model)
    options, fills = {
        "zero": ({}, None),
        "mean": ({"mode": "mean"}, hooked.means([IDS])),
        "patch": ({"patch": OTHER}, hooked.activations(OTHER)),
    }[fill]
    neurons = [f"{expert}.N3" for expert in plain.neurons]
    sources = [*plain.neurons, *neurons, "L0.mlp", "L1.mlp", "L0.H1+L2.E1+L2.E4.N0", "embed+L2.mlp"]
    done = maslov.ablate(maslov.load(live, device=device), IDS, sources, scope=scope, **options)
    before = hooked.run(IDS)
    for outcome in [*done.results, done.together]:
        assert_outcome(outcome, before, hooked.ablated(IDS, plain.parts(outcome.source), scope, fills))


def test_the_static_prediction(live):
    plain = Plain(live)
    logits, _, circuits, _ = Hooked(plain.model).sources(IDS)
    rows, (t, v) = plain.model.lm_head.weight.double().numpy(), np.argsort(-logits)[:2]
    model = maslov.load(live)
    for outcome in maslov.ablate(model, IDS, each="expert").results:
        static = logits - rows @ sum(circuits[name] for name in plain.parts(outcome.source))
        assert outcome.static_gap == pytest.approx(static[t] - static[v], abs=3e-4)

    # A patch brings the other prompt's experts with it. Only the final norm's scale does not react.
    writes = {}
    for ids in (IDS, OTHER):
        Hooked(plain.model).run(ids, write=lambda name, value, ids=ids: writes.update({(name, ids[0]): value[-1]}))
    residual = sum(write for (_, first), write in writes.items() if first == IDS[0]).double().numpy()
    change = (writes["L0.mlp", OTHER[0]] - writes["L0.mlp", IDS[0]]).double().numpy()
    static = logits + rows @ (change * Hooked(plain.model).frozen(plain.model.model.norm, residual))
    (outcome,) = maslov.ablate(model, IDS, "L0.mlp", patch=OTHER).results
    assert outcome.static_gap == pytest.approx(static[t] - static[v], abs=3e-4)


def test_the_routers_taps_see_what_transformers_computes(live):
    seen = {}
    maslov.load(live).logits(IDS, lambda site, layer, value: seen.update({(site, layer): value[0]}))
    theirs = []
    with router_of(mlp_of(live.model.layers[2])).register_forward_hook(lambda *call: theirs.extend(call[2])):
        tiny.logits(live, IDS)
    logits, weights, chosen = theirs
    in_order, slots = chosen.sort(1)
    np.testing.assert_allclose(seen["router", 2], logits, atol=1e-4)
    np.testing.assert_array_equal(seen["experts", 2], in_order)
    np.testing.assert_allclose(seen["expert_weights", 2][:, :3], weights.gather(1, slots), atol=1e-4)


@SCOPES
@pytest.mark.parametrize("site", ["router", "experts", "expert_weights"])
def test_steering_the_router(live, site, scope):
    at = slice(-1 if scope == "position" else 0, None)
    lift = np.array([0, 3, 0, -np.inf, 0, 0], np.float32)

    def steer(site, layer, value):
        if site == "router":
            value += lift
        elif site == "experts":
            value[:] = [4, 1, 1]
        else:
            value[..., :3] = 0.5

    def hook(module, inputs, routing):
        logits, weights, chosen = routing
        if site == "router":
            logits[at] += torch.tensor(lift)
            chosen = logits.topk(3).indices
        elif site == "experts":
            chosen[at] = torch.tensor([4, 1, 1])
        weights = logits.softmax(1).gather(1, chosen)
        if live.config.model_type == "granitemoe":
            weights /= weights.sum(1, keepdim=True)
        if site == "expert_weights":
            weights[at] = 0.5
        return logits, weights, chosen

    (outcome,) = maslov.ablate(maslov.load(live), IDS, tap=maslov.SiteTap([site], steer, [0]), scope=scope).results
    before = tiny.logits(live, IDS)[-1]
    with router_of(mlp_of(live.model.layers[0])).register_forward_hook(hook):
        assert_outcome(outcome, before, tiny.logits(live, IDS)[-1])
    assert abs(outcome.margin_change) > 1e-3


def test_edits_of_experts_that_are_not_there(model):
    mixture = maslov.load(tiny.live("qwen2_moe"))
    with pytest.raises(maslov.InputError, match="use 0 to 5"):
        mixture.logits(IDS, maslov.SiteTap(["experts"], lambda site, layer, value: value + 6))
    for without, layers in ((model, None), (mixture, [1])):
        with pytest.raises(maslov.InputError, match="no site router"):
            maslov.ablate(without, IDS, tap=maslov.SiteTap(["router"], lambda *_: None, layers))
    with pytest.raises(maslov.InputError, match="no experts"):
        maslov.ablate(model, IDS, each="expert")
    with pytest.raises(maslov.InputError, match="unknown source"):
        maslov.ablate(model, IDS, "L0.E0")


@pytest.mark.parametrize(
    ("scope", "cut", "convention"), [("position", {"chunk": 11}, "centred"), ("all", {"window": 9}, "paper")]
)
def test_a_surveys_columns(live, scope, cut, convention, book, tmp_path):
    plain = Plain(live)
    probes = {"repair": True, "head_sweep": True, "quant": 3, "scope": scope, "convention": convention}
    run = maslov.survey(maslov.load(live, tiny.tokenizer()), book, store="none", out=tmp_path, **cut, **probes)
    rows = run.to_frame()
    assert rows.rescued.any() and all(rows[f"flip_{k}"].any() for k in DEPTHS)
    for row in rows[(rows.rescued & (rows.rescued.cumsum() <= 2)) | (rows.index % 97 == 0)].itertuples():
        ids = run.context_ids(row.document, row.position).tolist()
        expected = measures(plain.model, ids, convention)[0] | probed(plain.model, ids, scope, convention)
        expected["top_source"] = plain.name(expected["top_source"])
        assert_row(row, expected | {"quant_flip_rate": quant_flip_rate(plain.model, ids, 3)})

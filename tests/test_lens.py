"""`explain --lens` gives what the model's own final norm and unembedding make of each layer's residual."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

import brute
import brute_sites
import maslov
import tiny
from brute_sites import disturbing, models, tapped
from maslov.views.terminal import quoted

IDS = tiny.random_ids(10).tolist()
TOKEN = 7
ENGINES = [*((family, "native") for family in tiny.FAMILIES | tiny.MIXTURES), ("gpt_neox", "transformers")]


def assert_lens_equals_hooks(trace, live, cap=None):
    values = brute_sites.values(live, IDS)
    assert [layer.layer for layer in trace.lens] == [0, 1, 2]
    for layer in trace.lens:
        residual = torch.tensor(values["residual", layer.layer][-1])
        logits = live.get_output_embeddings()(brute.Hooked(live).norm(residual)).double().numpy()
        probs = softmax(cap * np.tanh(logits / cap) if cap else logits)
        order = np.argsort(-logits).tolist()
        assert [rival.token_id for rival in layer.rivals] == order[:5]
        assert layer.final_rank == 1 + order.index(trace[-1].token_id)
        assert layer.token_rank == 1 + order.index(TOKEN)
        expected = probs[[order[0], trace[-1].token_id, TOKEN]]
        assert [layer.prob, layer.final_prob, layer.token_prob] == pytest.approx(expected, rel=1e-3)
        assert layer.entropy == pytest.approx(entropy(probs), abs=1e-4)
    assert trace.lens[-1].prob == pytest.approx(trace[-1].prob, rel=1e-3)


def with_lens(model, **options):
    return maslov.explain(model, IDS, store="none", detail=False, lens=True, token=TOKEN, **options)


@pytest.mark.parametrize(("family", "engine"), ENGINES)
def test_the_lens_equals_hooks(family, engine):
    live, model = models(family, engine)
    assert_lens_equals_hooks(with_lens(model), live)


def test_under_a_tap_and_a_soft_cap():
    live = tiny.live("gemma2", final_logit_softcapping=2.0)
    tap = disturbing("residual")
    trace = with_lens(maslov.load(live, tiny.tokenizer()), tap=tap)
    with tapped(live, tap):
        assert_lens_equals_hooks(trace, live, cap=2.0)


def test_the_command_has_a_row_for_each_layer(cli, checkpoint):
    command = ("explain", "the cat sat", "--model", checkpoint, "--store", "none", "--lens")
    lens = cli.json(*command)["lens"]
    said = " ".join(cli(*command).split())
    assert len(lens) == 3
    for layer in lens:
        assert f"{layer['layer']} {quoted(layer['token'])} {layer['prob']:.1%}" in said
        assert layer["token_rank"] is None

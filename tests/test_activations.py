"""`model.activations` gives what hooks on `transformers` see."""

import numpy as np
import pytest
from scipy.special import softmax

import brute_sites
import maslov
import tiny
import zoo
from brute_sites import disturbing, models, tapped

IDS = tiny.random_ids(12)


def assert_close(found, expected, label=""):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-4, err_msg=str(label))


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_every_site_equals_hooks(family):
    live, model = models(family)
    found = model.activations(IDS)
    for (site, layer), expected in brute_sites.values(live, IDS).items():
        if site == "neurons" and ("experts", layer) in found:  # of a mixture's, only the active ones are kept
            expected = expected[expected != 0].reshape(len(IDS), -1)
        assert_close(found[site, layer], expected, (site, layer))
    assert_close(softmax(found["scores"], axis=-1), found["pattern"])


@pytest.mark.parametrize("family", ["gpt_neox", "gemma2"])
def test_the_transformers_engine_gives_the_sites_that_it_has(family):
    live, model = models(family, "transformers")
    expected = brute_sites.values(live, IDS)
    for site in ("embed", "heads", "attn", "neurons", "mlp", "residual"):
        layer = 0 if site == "embed" else 2
        assert_close(model.activations(IDS, site)[site, layer], expected[site, layer], site)
    with pytest.raises(maslov.InputError, match="under the transformers engine, this model has no site queries"):
        model.activations(IDS, "queries")


def test_at_level_layer_the_writes_sum_to_the_residual():
    live = zoo.live("rwkv")
    found = maslov.load(live, tiny.tokenizer()).activations(IDS)
    assert {site for site, _ in found} == {"embed", "layer", "residual"}
    assert_close(found["embed"] + found["layer"].cumsum(0), found["residual"])


def test_each_prompt_of_a_batch_is_as_it_would_be_alone(model):
    prompts = ["the cat sat in the tower", IDS[:3]]
    for prompt, together in zip(prompts, model.activations(prompts), strict=True):
        alone = model.activations(prompt)
        assert (together.ids, list(together)) == (alone.ids, list(alone))
        for place, expected in alone.items():
            assert_close(together[place], expected, place)


def test_only_what_is_asked_for_is_kept(model):
    everything = model.activations("the cat sat")
    some = model.activations("the cat sat", ["keys", "residual"], layers=[1, 0])
    assert list(some) == [("keys", 0), ("residual", 0), ("keys", 1), ("residual", 1)]
    assert_close(some["residual"], everything["residual"][:2])
    assert "".join(some.tokens) == "the cat sat"
    assert repr(some) == f"<Activations of {len(some.ids)} tokens: keys, residual in layers 0, 1>"
    with pytest.raises(KeyError, match="have keys, residual in layers 0, 1"):
        some["residual", 2]


def test_the_arrays_are_those_that_a_tap_left():
    live, model = models("llama")
    tap = disturbing("values")
    found = model.activations(IDS, ["values", "residual"], tap=tap)
    with tapped(live, tap):
        expected = brute_sites.values(live, IDS)
    for place, array in found.items():
        assert_close(array, expected[place], place)


def test_layers_of_different_shapes_are_not_stacked():
    found = models("qwen2_moe")[1].activations(IDS, "neurons")
    with pytest.raises(maslov.InputError, match="differ in shape; take one layer"):
        found["neurons"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IDS, "resid_post"), "resid_post.*residual"),
        ((IDS, "router"), "has no site router"),
        ((IDS, "embed", 1), "no site embed in those layers"),
        ((IDS, []), "`sites` is empty"),
        ((IDS, None, []), "`layers` is empty"),
        ((IDS, None, 3), "no layer 3; use 0 to 2"),
        ((IDS, None, -1), "no layer -1; use 0 to 2"),
        (([],), "the prompt is empty"),
        ((["the cat", ""],), "the prompt is empty"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(maslov.InputError, match=message):
        model.activations(*arguments)


def test_activations_can_be_searched_and_compared(model):
    first, again, other = model.activations([[1, 2, 3], [1, 2, 3], [1, 2, 4]], "residual")
    assert "residual" in first
    assert ("residual", 0) in first
    assert "neurons" not in first
    assert first == again
    assert first != other

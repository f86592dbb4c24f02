"""The forward pass against transformers."""

import numpy as np
import pytest
import scipy.special
import torch

import maslov
import tiny
from maslov.core.backend import Backend
from maslov.model import attention
from maslov.model.generation import continue_greedily
from maslov.model.native_engine import IncrementalPass

IDS = tiny.random_ids(tiny.CONTEXT)


def assert_logits(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_logits(pair, device):
    live, _ = pair
    assert_logits(maslov.load(live, device=device).logits(IDS), tiny.logits(live, IDS))


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("gpt2", {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"activation_function": "relu", "tie_word_embeddings": False}),
        ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 1.0}),
        ("gpt_neox", {"tie_word_embeddings": True, "hidden_act": "gelu_fast", "rotary_emb_base": 50}),
        ("llama", {"attention_bias": False, "mlp_bias": False, "head_dim": 16, "rope_theta": 77.0}),
        ("llama", {"hidden_size": 36, "num_attention_heads": 9, "num_key_value_heads": 3}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"use_sliding_window": False}),
        ("qwen2", {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}),
    ],
)
def test_settings(family, changes):
    live = tiny.live(family, **changes)
    assert_logits(maslov.load(live).logits(IDS), tiny.logits(live, IDS))


def test_attention_in_short_pieces(pair, monkeypatch):
    live, model = pair
    monkeypatch.setattr(attention, "QUERIES_AT_ONCE", 3)
    assert_logits(model.logits(IDS), tiny.logits(live, IDS))


def test_padding_changes_nothing(pair):
    live, model = pair
    prompts = [IDS[:1], IDS[:40], IDS[5:12]]
    for prompt, logits in zip(prompts, model.batch_logits(prompts)):
        assert_logits(logits, tiny.logits(live, prompt))


def test_cache(pair):
    live, model = pair
    reading, whole = IncrementalPass(model.kernel, 1, 30), tiny.logits(live, IDS[:30])
    for start, stop in [(0, 9), (9, 10), (10, 11), (11, 30)]:
        assert_logits(reading.read(IDS[None, start:stop])[0], whole[stop - 1])


def test_greedy_generation(pair):
    live, model = pair
    ids = list(IDS[:6])
    for _ in range(10):
        ids.append(tiny.logits(live, ids)[-1].argmax())
    assert list(continue_greedily(model.forward, IDS[:6], 10)) == ids[6:]


def test_a_state_resumes_from_any_step_more_than_once(pair):
    _, model = pair
    kernel, whole = model.kernel, model.logits(IDS)
    for step in range(2 * model.spec.layers + 1):
        state = kernel.advance(kernel.embed(IDS[None]), step)
        assert_logits(kernel.readout(kernel.advance(state))[0], whole)
        assert_logits(kernel.readout(kernel.advance(state, last_only=True))[0, -1], whole[-1])


def test_taps_see_the_attention_pattern(pair):
    live, model = pair
    seen = {}
    model.logits(IDS, lambda site, layer, value: seen.update({(site, layer): value}))
    for layer, pattern in enumerate(live(torch.tensor(IDS[None]), output_attentions=True).attentions):
        np.testing.assert_allclose(seen["pattern", layer], pattern, atol=1e-5)
        np.testing.assert_allclose(scipy.special.softmax(seen["scores", layer], -1), pattern, atol=1e-5)


def test_a_tap_of_the_wrong_shape_is_refused(model):
    with pytest.raises(maslov.InputError, match="at heads of layer 0"):
        model.logits(IDS, maslov.SiteTap(["heads"], lambda site, layer, value: value[:, 1:]))


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("gelu", lambda x: x * scipy.special.ndtr(x)),
        ("gelu_tanh", lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
        ("silu", lambda x: x * scipy.special.expit(x)),
    ],
)
def test_activations(name, exact):
    x = np.concatenate([np.linspace(-12, 12, 200_001), [-1e9, -1e4, 1e4, 1e9]]).astype(np.float32)[None]
    np.testing.assert_allclose(Backend().activate(name, x.copy()), exact(x.astype(float)), rtol=3e-7, atol=1e-6)


@pytest.mark.parametrize(("width", "k"), [(5, 12), (100, 12), (1000, 1), (50_257, 16), (12_337, 12)])
def test_top(width, k):
    values = np.random.default_rng(width).permuted(np.tile(np.arange(width, dtype=np.float32), (7, 1)), axis=1)
    np.testing.assert_array_equal(Backend().top(values, k), np.argsort(-values, 1)[:, :k])

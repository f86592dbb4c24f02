"""The backward pass against PyTorch's autograd."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import maslov
import tiny
import zoo
from maslov.core.backend import Backend
from maslov.core.torch_backend import ACTIVATIONS
from maslov.model import attention
from maslov.model.backward import BackwardPass
from maslov.model.slopes import slope
from maslov.model.source import EMBED
from maslov.model.taps import write_site
from maslov.text.contexts import Contexts

TEXTS = [tiny.random_ids(length, seed=length) for length in (19, 12)]
CONTEXTS = Contexts.of(TEXTS, [len(text) - 1 for text in TEXTS])
ANSWERS = np.array([5, 77])


def autograd(live, modules):
    """By name, the gradient of the answers' logits with respect to each module's output."""
    zeros = {}

    def nudge(name, output):
        first = output[0] if isinstance(output, tuple) else output
        zeros[name] = torch.zeros_like(first, requires_grad=True)
        return (first + zeros[name], *output[1:]) if isinstance(output, tuple) else first + zeros[name]

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(lambda _, __, output, name=name: nudge(name, output)))
        logits = live(torch.tensor(CONTEXTS.tokens), use_cache=False).logits
    logits[CONTEXTS.rows, CONTEXTS.columns, ANSWERS].sum().backward()
    return {name: zero.grad.numpy() for name, zero in zeros.items()}


def writers(live):
    """The module whose output each block adds to the residual."""
    base = live.base_model
    found = {}
    for number, layer in enumerate(getattr(base, "layers", None) or base.h):
        attends = next(getattr(layer, name) for name in ("self_attn", "attn", "attention") if hasattr(layer, name))
        has_post_norms = hasattr(layer, "post_feedforward_layernorm")
        mlp = getattr(layer, "mlp", None) or layer.block_sparse_moe
        found[f"L{number}.attn"] = layer.post_attention_layernorm if has_post_norms else attends
        found[f"L{number}.mlp"] = layer.post_feedforward_layernorm if has_post_norms else mlp
    return found | {"embed": live.get_input_embeddings()}


def directions_of(model):
    return model.forward.unembed.matrix.rows(model.backend.put(ANSWERS))


def write_gradients(model, tap=None):
    with model.backend.computing():
        gradients = model.forward.write_gradients(CONTEXTS, directions_of(model), tap)
    return {block.name: model.backend.get(gradient) for block, gradient in gradients.items()}


def assert_close(ours, theirs):
    assert np.abs(theirs).max() > 0
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=2e-4 * np.abs(theirs).max())


def assert_equal_autograd(live, model):
    ours = write_gradients(model)
    theirs = autograd(live, writers(live))
    assert ours.keys() == theirs.keys()
    for name in theirs:  # Granite multiplies a module's output before adding it
        multiplier = "embedding_multiplier" if name == "embed" else "residual_multiplier"
        assert_close(ours[name], theirs[name] / getattr(live.config, multiplier, 1))


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_gradients_of_writes_equal_autograd(family, monkeypatch):
    monkeypatch.setattr(attention, "QUERIES_AT_ONCE", 8)  # so that there are several runs
    live = tiny.live(family)
    assert_equal_autograd(live, maslov.load(live, tiny.tokenizer()))


@pytest.mark.parametrize("options", [{"device": "torch-cpu"}, {"weights": "stored"}, {"engine": "transformers"}])
@pytest.mark.parametrize("family", ["gemma2", "qwen2_moe"])
def test_so_they_do_however_the_model_is_run(family, options, tmp_path):
    live = tiny.live(family)
    assert_equal_autograd(live, maslov.load(tiny.save(live, tmp_path), **options))


@pytest.mark.parametrize("family", ["llama", "qwen3", "olmo2", "gemma2"])
def test_gradients_of_queries_keys_and_values_equal_autograd(family):
    live = tiny.live(family)
    model = maslov.load(live, tiny.tokenizer())
    ours = BackwardPass(model.kernel, CONTEXTS).run(directions_of(model)).of_inputs
    modules = {}
    for number, layer in enumerate(live.model.layers):
        for site in ("queries", "keys", "values"):
            modules[site, number] = getattr(layer.self_attn, f"{site[0]}_proj")
    for place, gradient in autograd(live, modules).items():
        assert_close(ours[place], gradient)


def test_both_engines_pass_an_edited_write_as_an_added_constant():
    live = tiny.live("gpt_neox")
    halve = maslov.SiteTap(["embed", "attn", "mlp"], lambda site, layer, write: write / 2)
    native = write_gradients(maslov.load(live, tiny.tokenizer()), halve)
    with torch.inference_mode():  # as a notebook may be
        hooked = write_gradients(maslov.load(live, tiny.tokenizer(), engine="transformers"), halve)
    for name, gradient in native.items():
        assert_close(hooked[name], gradient)


@pytest.mark.parametrize("architecture", ["bloom", "gemma4_unified_text", "mamba", "openai-gpt"])
def test_gradients_under_transformers_equal_finite_differences(architecture):
    model = maslov.load(zoo.live(architecture), tiny.tokenizer())
    gradients = write_gradients(model)
    for block in (EMBED, model.sources.blocks[2]):
        step = gradients[block.name] / np.linalg.norm(gradients[block.name]) * 2e-3

        def total(change, block=block):
            tap = maslov.SiteTap([write_site(block)], lambda site, layer, write: write + change, [block.layer])
            finals = model.forward.finals(CONTEXTS.tokens, tap)[CONTEXTS.rows, CONTEXTS.columns]
            return (finals * directions_of(model)).sum(dtype=np.float64)

        assert (total(step) - total(-step)) / 2 == pytest.approx((gradients[block.name] * step).sum(), rel=0.02)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_slopes_equal_autograd_even_far_from_zero(activation):
    x = torch.cat([torch.linspace(-12, 12, 2000), torch.tensor([-1e6, -50, 50, 1e6])])[None].requires_grad_()
    ACTIVATIONS[activation](x).sum().backward()
    np.testing.assert_allclose(slope(Backend(), activation, x.detach().numpy()), x.grad.numpy(), atol=1e-5)

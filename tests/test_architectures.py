"""Architectures that the kernel lacks, against transformers. MASLOV_EVERY_ARCHITECTURE=1 runs all that it can build."""

import os

import numpy as np
import pytest
import torch

import maslov
import tiny
import zoo
from zoo_census import PROMPT, census, outcome_of

VARIED = {
    "phi": "circuit",  # attention and MLP side by side, and a bias on the logits
    "opt": "circuit",  # no module for the MLP, and rows in place of texts
    "bloom": "circuit",  # modules that add the residual themselves
    "cohere": "circuit",  # scaled logits
    "gemma4_unified_text": "circuit",  # post-norms, and a residual that each layer scales
    "deepseek_v3": "circuit",  # latent attention, and a shared expert
    "gpt_oss": "circuit",  # experts with biases
    "qwen3_next": "circuit",  # linear attention, and a gated shared expert
    "nemotron_h": "circuit",  # one block in each layer
    "mamba2": "circuit",  # heads, and no neurons
    "mamba": "block",
    "gemma4_text": "block",
    "llama4_text": "block",
    "openai-gpt": "layer",  # a norm after each sum
    "rwkv": "layer",
    "deepseek_v4": "refused",  # several residuals
}


@pytest.mark.parametrize("architecture", VARIED)
def test_a_varied_few(architecture, tmp_path):
    assert outcome_of(architecture, tmp_path).level == VARIED[architecture]


@pytest.mark.skipif(not os.environ.get("MASLOV_EVERY_ARCHITECTURE"), reason="it takes two minutes")
def test_every_architecture(tmp_path):
    levels = [outcome.level for outcome in census(tmp_path) if outcome.level != "unbuilt"]
    assert len(levels) >= 120
    assert levels.count("refused") <= 0.15 * len(levels)
    assert levels.count("circuit") >= 0.65 * len(levels)


@pytest.mark.parametrize(
    ("architecture", "heads"),
    [("nemotron_h", [8, 0, 4, 0]), ("lfm2", [1, 4, 1, 4]), ("zamba2", [8, 8, 8, 8]), ("gpt_neo", [4, 4, 4, 4])],
)
def test_heads_are_counted_as_the_config_has_them(architecture, heads):
    assert maslov.load(zoo.live(architecture)).describe()["heads_by_layer"] == heads


def zero_inputs(part):
    def edit(module, arguments):
        inputs = arguments[0].clone()
        inputs[..., part] = 0
        return (inputs, *arguments[1:])

    return lambda module: module.register_forward_pre_hook(edit)


def zero_output(module):
    return module.register_forward_hook(lambda module, arguments, output: 0 * output)


def skip(module):
    return module.register_forward_hook(lambda module, arguments, output: [arguments[0], *output[1:]])


def silence_expert(number):
    def edit(module, arguments):
        rows, chosen, weights = arguments
        return rows, chosen, weights * (chosen != number)

    return lambda module: module.register_forward_pre_hook(edit)


@pytest.mark.parametrize(
    ("architecture", "source", "module", "hook"),
    [
        ("phi", "L1.H2", "model.layers.1.self_attn.dense", zero_inputs(slice(16, 24))),
        ("opt", "L2.N7", "model.decoder.layers.2.fc2", zero_inputs(7)),
        ("bloom", "L1.H3", "transformer.h.1.self_attention.dense", zero_inputs(slice(24, 32))),
        ("gemma4_unified_text", "L0.H0", "model.layers.0.self_attn.o_proj", zero_inputs(slice(0, 8))),
        ("gemma4_unified_text", "embed", "model.embed_tokens", zero_output),
        ("deepseek_v3", "L2.E1", "model.layers.2.mlp.experts", silence_expert(1)),
        ("deepseek_v3", "L2.shared", "model.layers.2.mlp.shared_experts", zero_output),
        ("mamba", "L1.attn", "backbone.layers.1.mixer", zero_output),
        ("openai-gpt", "L1", "transformer.h.1", skip),
    ],
)
def test_an_ablation_equals_a_hook(architecture, source, module, hook):
    live = zoo.live(architecture)
    ablation = maslov.ablate(maslov.load(live), PROMPT, source)
    with hook(live.get_submodule(module)):
        logits = tiny.logits(live, PROMPT)[-1]

    (result,) = ablation.results
    assert abs(result.gap - ablation.gap) > 1e-3
    assert result.gap == pytest.approx(logits[ablation.token_id] - logits[ablation.against_id], abs=1e-4)


def test_a_bias_on_the_logits_moves_the_facets():
    live = zoo.live("phi")
    rows = live.lm_head.weight.double().numpy()
    logits = tiny.logits(live, PROMPT)
    for decision, own in zip(maslov.explain(maslov.load(live), PROMPT, store="none"), logits, strict=True):
        token = decision.token_id
        others = np.arange(len(rows)) != token
        distances = (own[token] - own[others]) / np.linalg.norm(rows[token] - rows[others], axis=1)
        assert decision.facet_distance == pytest.approx(distances.min(), abs=1e-4)
        assert sum(decision.block_pivotalities.values()) + decision.bias_pivotality == pytest.approx(
            decision.margin, abs=1e-4
        )


class Squared(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).square()


def test_structure_is_told_by_what_modules_do_and_not_by_their_names():
    live = zoo.live("phi")
    live.model.layers[2].mlp.fc2.__class__ = Squared
    model = maslov.load(live)
    assert (model.level, model.level_reason) == ("block", "L2.mlp does not end in one linear map")

    live.model.layers[1].register_forward_hook(lambda module, arguments, output: output.tanh())
    model = maslov.load(live)
    assert model.level == "layer"
    np.testing.assert_allclose(model.logits(PROMPT), tiny.logits(live, PROMPT), atol=1e-4)

    live.model.layers[0].register_forward_hook(lambda module, arguments, output: output + output.flip(1))
    with pytest.raises(maslov.InputError, match="reads later tokens too"):
        maslov.load(live)


@pytest.mark.parametrize("name", ["transformer.ln_f.weight", "lm_head.weight"])
def test_an_edit_that_leaves_no_version_is_noticed(name):
    live = zoo.live("falcon")
    model = maslov.load(live)
    live.get_parameter(name).data[3] += 0.5
    with pytest.raises(maslov.InputError, match="load it again"):
        model.logits(PROMPT)


def test_a_live_adapter_hides_heads_and_may_not_be_switched(caplog):
    import peft

    tuned = peft.get_peft_model(zoo.live("falcon"), peft.LoraConfig(target_modules=["dense"], init_lora_weights=False))
    model = maslov.load(tuned)
    assert "merge_and_unload" in caplog.text
    with tuned.disable_adapter(), pytest.raises(maslov.InputError, match="an adapter was switched"):
        model.logits(PROMPT)
    np.testing.assert_allclose(model.logits(PROMPT), tiny.logits(tuned.requires_grad_(False), PROMPT), atol=1e-4)

"""Models that were compiled, wrapped or merged, and weights that are at fault."""

import re
import shutil

import numpy as np
import peft
import psutil
import pytest
import safetensors.torch
import torch
import transformers
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import maslov
import tiny

IDS = tiny.random_ids(20)


def compiled(module):
    return torch.compile(module, backend="eager")


def compile_backbone(model):
    setattr(model, model.base_model_prefix, compiled(model.base_model))
    return model


def wrap_each_layer(model):
    layers = next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    for number, layer in enumerate(layers):
        layers[number] = compiled(checkpoint_wrapper(layer))
    return model


def held_as(*names):
    def hold(model):
        for name in reversed(names):
            model = torch.nn.ModuleDict({name: model})
        return model

    return hold


WRAPPINGS = {
    "compiled": compiled,
    "backbone": compile_backbone,
    "layers": wrap_each_layer,
    "parallel": lambda model: torch.nn.DataParallel(compile_backbone(model)),
    "peft": held_as("base_model", "model"),
    "trainer": held_as("model"),
}


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


def save_state(state, folder):
    safetensors.torch.save_file({name: state[name].clone() for name in state}, folder / "model.safetensors")


def saved_state(folder):
    return {name: one.clone() for name, one in safetensors.torch.load_file(folder / "model.safetensors").items()}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama", "qwen2"])
def test_a_wrapped_model_is_the_same_model(family, wrapping, tmp_path):
    live = tiny.live(family)
    plain = maslov.load(live)
    live.config.save_pretrained(tmp_path)
    wrapped = WRAPPINGS[wrapping](live)
    save_state(wrapped.state_dict(), tmp_path)
    assert maslov.load(wrapped).weight_hash == maslov.load(tmp_path).weight_hash == plain.weight_hash


def test_two_weights_of_one_name_must_agree(copy, model):
    state = saved_state(copy)
    save_state(state | {"module.model.norm.weight": state["model.norm.weight"]}, copy)
    assert maslov.load(copy).weight_hash == model.weight_hash
    save_state(state | {"module.model.norm.weight": -state["model.norm.weight"]}, copy)
    with pytest.raises(maslov.InputError, match=r"module\.model\.norm\.weight.* differ"):
        maslov.load(copy)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama", "phi3"])
def test_each_misshapen_weight_is_blamed_by_its_own_name(family):
    live = tiny.live(family, **{"n_layer" if family == "gpt2" else "num_hidden_layers": 1})
    for name, weight in live.named_parameters():
        whole = weight.data
        for damaged in (whole[:-1], whole[..., :-1], whole[None], whole.sum()):
            weight.data = damaged
            with pytest.raises(maslov.InputError, match=re.escape(f"the weight {name} has the shape")):
                maslov.load(live)
        weight.data = whole


def test_a_renamed_weight_is_named_both_ways(copy):
    state = saved_state(copy)
    state["model.final_norm.weight"] = state.pop("model.norm.weight")
    save_state(state, copy)
    with pytest.raises(maslov.InputError, match=r"lacks the weight norm\.weight.* model\.final_norm\.weight"):
        maslov.load(copy)


def test_merged_weights_beside_their_adapter(copy, caplog):
    adapted = peft.get_peft_model(tiny.live("llama"), peft.LoraConfig(r=2, init_lora_weights=False))
    adapted.save_pretrained(copy)
    merged = adapted.merge_and_unload().requires_grad_(False)
    merged.save_pretrained(copy)
    model = maslov.load(copy)
    np.testing.assert_allclose(model.logits(IDS), tiny.logits(merged, IDS), atol=1e-4)
    assert "adapter_config.json" in caplog.text
    assert maslov.verify(model).passed


def test_verify_does_not_compare_with_random_weights(copy):
    state = saved_state(copy)
    save_state({f"net.{name}": state[name] for name in state}, copy)
    with pytest.raises(maslov.InputError, match="transformers does not find the weight"):
        maslov.verify(maslov.load(copy))


def test_a_live_model_ends_a_text_where_its_folder_does(tmp_path):
    live = tiny.live("llama")
    live.generation_config.eos_token_id = [0, 7]
    tiny.save(live, tmp_path)
    assert maslov.load(live).spec.end_ids == maslov.load(tmp_path).spec.end_ids == (0, 7)
    assert maslov.load(torch.nn.DataParallel(live)).spec.end_ids == (0, 7)


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_dynamic_rope_up_to_the_whole_context(family, tmp_path):
    tiny.live(family, rope_parameters={"rope_type": "dynamic", "factor": 4.0}).save_pretrained(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).requires_grad_(False)
    ids = tiny.random_ids(tiny.CONTEXT)
    np.testing.assert_allclose(maslov.load(tmp_path).logits(ids), tiny.logits(theirs, ids), atol=1e-4)


def test_a_machine_that_cannot_report_its_swap(checkpoint, model, monkeypatch):
    def fail():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", fail)
    assert maslov.load(checkpoint).fingerprint == model.fingerprint

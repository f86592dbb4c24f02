"""Adapters that ask for what maslov lacks, are damaged, or are for another base. Each gets one line."""

import dataclasses
import json
import shutil

import numpy as np
import peft
import pytest

import maslov
import tiny
import tiny_adapters
from maslov.checkpoints.adapters.settings import ALLOWED_VALUES, HARMLESS, Settings
from tiny_adapters import IDS, change_settings, change_tensors

QUERY = "base_model.model.model.layers.1.self_attn.q_proj"
SETTINGS = {"target_modules": ["q_proj", "down_proj"]}


@pytest.fixture(scope="module")
def sound(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    tiny_adapters.save(checkpoint, folder, **SETTINGS)
    return folder


@pytest.fixture
def adapter(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "adapter")


def refusal(*arguments, **keywords):
    with pytest.raises(maslov.InputError) as caught:
        maslov.load(*arguments, **keywords)
    message = str(caught.value)
    assert "\n" not in message
    assert "; " in message
    return message


def test_a_layers_pattern_may_have_alternatives(adapter):
    change_settings(adapter, layers_pattern="layers|h", layers_to_transform=[0, 1])
    assert "layers.2.mlp.down_proj, which its settings do not target" in refusal(adapter)


def test_every_other_setting_of_peft_is_refused_by_name(adapter):
    known = {*HARMLESS, *ALLOWED_VALUES, *Settings.__struct_fields__}
    others = {field.name for field in dataclasses.fields(peft.LoraConfig)} - known
    assert {"alora_invocation_tokens", "layer_replication", "use_qalora", "arrow_config"} <= others
    for key in [*others, "a_future_setting"]:
        for value in (True, 0, "on", [1], {"a": 1}):
            change_settings(adapter, **{key: value})
            assert f"sets {key!r} to {value!r}" in refusal(adapter)
        change_settings(adapter, **{key: None})
    assert maslov.load(adapter).name == str(adapter)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"peft_type": "IA3"}, "'peft_type' to 'IA3'"),
        ({"task_type": "SEQ_CLS"}, "'task_type' to 'SEQ_CLS'"),
        *[({"init_lora_weights": start}, start) for start in ("pissa", "pissa_niter_4", "olora", "loftq", "corda")],
        ({"bias": "some"}, "bias"),
        ({"r": 0}, "$.r"),
        ({"r": 4}, "not of its settings' rank, 4"),
        ({"rank_pattern": {"down_proj": 1}}, "down_proj that are not of its settings' rank"),
        ({"lora_alpha": "8"}, "lora_alpha"),
        ({"lora_alpha": 1e300}, "NaN or infinite"),
        ({"alpha_pattern": {"(": 1}}, "pattern that is not valid"),
        ({"target_modules": "["}, "pattern that is not valid"),
        ({"target_modules": ["q_proj"]}, "down_proj, which its settings do not target"),
        ({"exclude_modules": ["q_proj"]}, "q_proj, which its settings do not target"),
        ({"layers_to_transform": [0, 1]}, "layers.2.mlp.down_proj, which its settings do not target"),
        ({"use_dora": True}, "lacks the magnitude"),
        ({"lora_bias": True}, "lacks the B bias"),
        ({"trainable_token_indices": [3]}, "lacks the rows"),
        ({"modules_to_save": ["lm_head"]}, "lacks lm_head"),
        ({"base_model_name_or_path": None}, "names no base"),
        ({"base_model_name_or_path": "/absent/base"}, "cannot be loaded: the model '/absent/base' is neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_cannot_be_heeded(changes, cause, adapter):
    change_settings(adapter, **changes)
    assert cause in refusal(adapter)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{QUERY}.lora_B.weight": None}, "lacks the B of model.layers.1"),
        ({f"{QUERY}.lora_B.weight": np.full((32, 2), np.nan)}, "NaN"),
        ({f"{QUERY}.lora_B.weight": np.ones(2)}, "rank"),
        ({f"{QUERY}.lora_embedding_A": np.ones((2, 32))}, "do not call for"),
        ({f"{QUERY}.lora_magnitude_vector": np.ones(32)}, "do not call for"),
        ({f"{QUERY}.lora_E": np.ones(2)}, "has no model.layers.1.self_attn.q_proj.lora_E"),
        ({"base_model.model.score.weight": np.ones((2, 32))}, "has no score.weight"),
        ({"base_model.model.lm_head.weight": np.ones((410, 32))}, "lm_head.weight is (410, 32)"),
        ({"base_model.model.model.norm.weight": np.ones(())}, "norm.weight is ()"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("engine", ["native", "transformers"])
def test_tensors_that_have_no_place(changes, cause, engine, adapter):
    change_tensors(adapter, lambda old: {name: new for name, new in (old | changes).items() if new is not None})
    assert cause in refusal(adapter, engine=engine)


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gpt2", {}, "has no model.layers.0"),
        ("llama", {"hidden_size": 64}, "has another shape"),
        ("llama", {"num_hidden_layers": 2}, "has no model.layers.2"),
        ("llama", {"num_hidden_layers": 4}, "targets model.layers.3"),
    ],
)
def test_an_adapter_for_another_base(family, changes, cause, sound, checkpoint, tmp_path, cli):
    other = tiny.save(tiny.live(family, **changes), tmp_path)
    line = cli.refusal("explain", "the cat", "--model", other, "--adapter", sound)
    assert f"does not fit {other}" in line
    assert cause in line
    assert f"trained on, {checkpoint}" in line


def test_a_base_of_the_same_shape_and_another_name_is_warned_of(sound, checkpoint, tmp_path, caplog):
    maslov.load(checkpoint, adapter=sound)
    assert not caplog.text
    maslov.load(tiny.save(tiny.live("llama", seed=1), tmp_path), adapter=sound)
    assert f"was trained on {checkpoint}" in caplog.text


def test_names_that_lead_to_no_adapter(adapter, sound, checkpoint, tmp_path):
    weights = adapter / "adapter_model.safetensors"
    assert "is a file" in refusal(checkpoint, adapter=weights)
    assert "is a GGUF file" in refusal(checkpoint, adapter="lora.gguf")
    assert "neither a folder nor a hub id" in refusal(checkpoint, adapter=tmp_path / "absent")
    assert "has no adapter_config.json" in refusal(checkpoint, adapter=checkpoint)
    assert "is a list" in refusal(checkpoint, adapter=[adapter, sound])
    assert "is an adapter too" in refusal(adapter, adapter=sound)
    change_settings(adapter, base_model_name_or_path=str(adapter))
    assert "is an adapter too" in refusal(adapter)
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "cut off" in refusal(checkpoint, adapter=adapter)
    weights.unlink()
    assert "has no adapter_model.safetensors" in refusal(checkpoint, adapter=adapter)


def test_any_value_of_any_setting_gives_a_refusal_or_a_model(adapter, sound, checkpoint):
    settings = json.loads((sound / "adapter_config.json").read_text())
    for key in [*Settings.__struct_fields__, *ALLOWED_VALUES]:
        for value in (None, True, -1, 10**400, float("nan"), "", "(?i)\n", [], [None], ["*"], {"*": 1}, {"a": []}):
            (adapter / "adapter_config.json").write_text(json.dumps(settings | {key: value}))
            try:
                assert np.isfinite(maslov.load(checkpoint, adapter=adapter).logits(IDS[:2])).all()
            except maslov.InputError as error:
                assert "\n" not in str(error)


def test_live_models_in_states_that_no_saved_adapter_has():
    def fresh():
        return tiny_adapters.adapted(tiny.live("llama"), **SETTINGS)

    live = fresh()
    with live.disable_adapter():
        assert "disabled" in refusal(live)
    with peft.helpers.rescale_adapter_scale(live, 0.5):
        assert "rescaled" in refusal(live)
    live.merge_adapter()
    assert "merged, but not unloaded" in refusal(live)

    live = fresh()
    live.add_adapter("other", peft.LoraConfig(**SETTINGS))
    live.base_model.set_adapter(["default", "other"])
    assert "2 active adapters" in refusal(live)

    assert "'IA3'" in refusal(peft.get_peft_model(tiny.live("llama"), peft.IA3Config()))
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    for engine in ("native", "transformers"):
        assert "PROMPT_TUNING" in refusal(peft.get_peft_model(tiny.live("llama"), prompted), engine=engine)

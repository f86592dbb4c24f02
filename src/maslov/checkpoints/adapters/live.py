"""A live model that peft has put an adapter on, taken apart into its base's weights and that adapter."""

import json
from typing import Any

from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.settings import Settings, read_settings
from maslov.checkpoints.adapters.tensor_names import COPY, parse
from maslov.checkpoints.live_model import unwrapped
from maslov.checkpoints.tensors import torch_tensors
from maslov.core.errors import InputError

# Parts of the names under which peft keeps an adapter's own tensors in a live model.
ADAPTER_PARTS = (".lora_", f".{COPY}.", ".trainable_tokens_")
MERGE_IT = "give what its merge_and_unload() returns"


def has_adapter(live_model: Any) -> bool:
    """Once an adapter is merged and unloaded, its config may still be there, but none of its layers is."""
    return bool(_adapted_modules(live_model))


def refuse_learned_prompts(live_model: Any) -> None:
    """Prompt tuning and its kin put vectors that are no tokens before a text, which neither engine follows."""
    for module in live_model.modules():
        if hasattr(module, "prompt_encoder"):
            kind = module.active_peft_config.peft_type.value
            raise InputError(f"this live model has a {kind} adapter, which maslov does not implement; use LoRA")


def base_state(live_model: Any) -> dict[str, Any]:
    """The state dict that the model had before peft changed it."""
    state = unwrapped(live_model).state_dict()
    return {parse(name).target: state[name] for name in state if not any(part in name for part in ADAPTER_PARTS)}


def live_adapter(live_model: Any) -> Adapter:
    """The one adapter that is active. A state that no saved adapter could have is refused."""
    import peft

    root = unwrapped(live_model)
    modules = _adapted_modules(live_model)
    active = {name for module in modules.values() for name in module.active_adapters}
    if len(active) != 1:
        raise InputError(f"this live model has {len(active)} active adapters; choose one with set_adapter")
    if any(module.disable_adapters for module in modules.values()):
        raise InputError("this live model's adapter is disabled; enable it, or give what unload() returns")
    if any(module.merged for module in modules.values()):
        raise InputError(f"this live model's adapter is merged, but not unloaded; {MERGE_IT}")

    (name,) = active
    config = json.loads(json.dumps(root.peft_config[name].to_dict(), default=list))  # it holds sets
    config.pop("init_lora_weights", None)  # whatever that did to the base's weights, the live ones show it
    settings = read_settings(config, repr(name))
    _require_own_scales(modules, name, settings)
    state = peft.get_peft_model_state_dict(root, adapter_name=name, save_embedding_layers=False)
    return Adapter(repr(name), settings, torch_tensors(state))


def _adapted_modules(live_model: Any) -> dict[str, Any]:
    modules = unwrapped(live_model).named_modules()
    return {
        name: module for name, module in modules if hasattr(module, "adapter_layer_names") and hasattr(module, "merged")
    }


def _require_own_scales(modules: dict[str, Any], adapter_name: str, settings: Settings) -> None:
    """peft lets a program turn an adapter up or down, and its config does not show that."""
    for module_name, module in modules.items():
        scale = getattr(module, "scaling", {}).get(adapter_name)
        target = parse(module_name).target
        if hasattr(module, "parameter_name"):
            target += f".{module.parameter_name}"
        if scale is not None and abs(scale - settings.scale(target)) > 1e-9 * abs(scale):
            raise InputError(f"this live model's adapter was rescaled at {target}; {MERGE_IT}")

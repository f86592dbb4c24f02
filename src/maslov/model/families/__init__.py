"""A family is a config translation and a map of weight names, both used only at load."""

from typing import Any

from maslov.errors import InputError, first_line
from maslov.model.families import gpt2, gpt_neox, llama
from maslov.model.families.layout import Layout

FAMILIES = {
    "gpt2": gpt2.layout,
    "gpt_neox": gpt_neox.layout,
    "llama": llama.llama,
    "mistral": llama.mistral,
    "qwen2": llama.qwen2,
}
REFUSED_SETTINGS = {
    "quantization_config": "quantised weights",
    "auto_map": "remote code",
    "add_cross_attention": "cross-attention",
    "is_encoder_decoder": "an encoder",
}


def layout_for(config: dict[str, Any]) -> Layout:
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(f"model_type {family!r} is not supported; use one of {', '.join(FAMILIES)}")
    for setting, meaning in REFUSED_SETTINGS.items():
        if config.get(setting):
            raise InputError(f"{setting} ({meaning}) is not supported; use a plain checkpoint of this model")
    if config.get("is_causal") is False:
        raise InputError("is_causal=false is not supported; use a model that reads from left to right")
    try:
        return FAMILIES[family](config)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"config.json has a setting of the wrong kind ({first_line(error)}); mend it") from error

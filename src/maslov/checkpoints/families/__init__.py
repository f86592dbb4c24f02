"""A family is a config translation and a map of weight names, both used only at load."""

import logging
import re
from typing import Any

from maslov.checkpoints.families import gemma, gpt2, gpt_neox, llama, olmo2, phi3, qwen
from maslov.checkpoints.families.layout import Layout
from maslov.core.errors import InputError, first_line

FAMILIES = {
    "gemma2": gemma.gemma2,
    "gemma3": gemma.gemma3,
    "gemma3_text": gemma.gemma3_text,
    "gpt2": gpt2.layout,
    "gpt_neox": gpt_neox.layout,
    "llama": llama.llama,
    "mistral": llama.mistral,
    "olmo2": olmo2.layout,
    "phi3": phi3.layout,
    "qwen2": qwen.qwen2,
    "qwen3": qwen.qwen3,
}
REFUSED_SETTINGS = {
    "quantization_config": "quantised weights",
    "quantization": "quantised weights",
    **dict.fromkeys(["num_local_experts", "num_experts", "n_routed_experts"], "a mixture of experts"),
    "add_cross_attention": "cross-attention",
    "is_encoder_decoder": "an encoder",
    "per_layer_config": "layers of different shapes",
    "transformers_weights": "a weight file of another name",
}
OTHER_HEADS = re.compile(r"For(MaskedLM|\w*Classification|QuestionAnswering|MultipleChoice)$")

log = logging.getLogger("maslov")


def layout_for(config: dict[str, Any]) -> Layout:
    try:
        return FAMILIES[_supported_family(config)](config)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"config.json has a setting of the wrong kind ({first_line(error)}); mend it") from error


def _supported_family(config: dict[str, Any]) -> str:
    family = str(config.get("model_type"))
    for setting, meaning in REFUSED_SETTINGS.items():
        if config.get(setting):
            raise InputError(f"{family:.40} with {setting} ({meaning}) is not supported; use a plain, dense checkpoint")
    for name in filter(OTHER_HEADS.search, config.get("architectures") or ()):
        raise InputError(f"{family:.40} as {name:.60} is an encoder or a classifier; use a causal language model")
    # Some checkpoints carry a copy of transformers' own classes, from before it had them.
    stock = rf"(?i).*\.{re.escape(family.removesuffix('_text').replace('_', ''))}(Config|Model|LMHeadModel|For\w+)"
    classes = [str(name) for kind, name in (config.get("auto_map") or {}).items() if kind != "AutoTokenizer"]
    if classes and not (family in FAMILIES and all(re.fullmatch(stock, name) for name in classes)):
        raise InputError(f"{family:.40} with auto_map needs remote code, which is never run; use a plain checkpoint")
    if family not in FAMILIES:
        raise InputError(f"model_type {family!r:.40} is not supported; use one of {', '.join(FAMILIES)}")
    if config.get("is_causal") is False:
        raise InputError("is_causal=false is not supported; use a model that reads from left to right")
    if classes:
        log.info("This checkpoint's own code is not run: it is read as transformers' built-in %s.", family)
    return family

"""The families of architectures. Each is a config translation and a map of weight names, both used only at load."""

import logging
import re
from typing import Any

from maslov.checkpoints.families import gemma, gpt2, gpt_neox, llama, mixtures, olmo2, phi3, qwen
from maslov.checkpoints.families.layout import Layout
from maslov.core.errors import InputError, NotInKernel, first_line

# For each model_type, the function that reads its config.
FAMILIES = {
    "gemma2": gemma.gemma2_layout,
    "gemma3": gemma.gemma3_layout,
    "gemma3_text": gemma.gemma3_text_layout,
    "gpt2": gpt2.gpt2_layout,
    "gpt_neox": gpt_neox.gpt_neox_layout,
    "granitemoe": mixtures.granite_layout,
    "llama": llama.llama_layout,
    "mistral": llama.mistral_layout,
    "mixtral": mixtures.mixtral_layout,
    "olmo2": olmo2.olmo2_layout,
    "olmoe": mixtures.olmoe_layout,
    "phi3": phi3.phi3_layout,
    "qwen2": qwen.qwen2_layout,
    "qwen2_moe": mixtures.qwen2_layout,
    "qwen3": qwen.qwen3_layout,
    "qwen3_moe": mixtures.qwen3_layout,
}
MIXTURE_FAMILIES = ("granitemoe", "mixtral", "olmoe", "qwen2_moe", "qwen3_moe")
EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts")  # the settings that show a mixture
# Settings that neither engine implements, and what each means. None of them may be ignored.
REFUSED_SETTINGS = {
    "quantization_config": "quantised weights",
    "quantization": "quantised weights",
    "add_cross_attention": "cross-attention",
    "is_encoder_decoder": "an encoder",
    "transformers_weights": "a weight file of another name",
}
# How transformers' classes end when they do not predict the next token.
OTHER_TASKS = re.compile(r"For(MaskedLM|\w*Classification|QuestionAnswering|MultipleChoice)$")

OWN_CODE_NOT_RUN = "This checkpoint's own code is not run: it is read as transformers' built-in %s."

log = logging.getLogger("maslov")


def layout_for(config: dict[str, Any]) -> Layout:
    """The layout of the model that a config.json describes. A model that maslov cannot run exactly is refused."""
    family = str(config.get("model_type"))
    try:
        _check_supported(family, config)
        return FAMILIES[family](config)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"config.json has a setting of the wrong kind ({first_line(error)}); mend it") from error


def require_plain_decoder(config: dict[str, Any]) -> None:
    """Refuse what neither engine runs."""
    family = str(config.get("model_type"))
    for setting, meaning in REFUSED_SETTINGS.items():
        if config.get(setting):
            raise InputError(f"{family:.40} with {setting} ({meaning}) is not supported; use a plain checkpoint")
    for name in config.get("architectures") or ():
        if OTHER_TASKS.search(str(name)):
            raise InputError(f"{family:.40} as {name:.60} is an encoder or a classifier; use a causal language model")
    if config.get("is_causal") is False:
        raise InputError("is_causal=false is not supported; use a model that reads from left to right")


def _check_supported(family: str, config: dict[str, Any]) -> None:
    """The checks that can say what the model is come before the one that can only say that it is unknown."""
    require_plain_decoder(config)
    if family not in MIXTURE_FAMILIES and any(config.get(setting) for setting in EXPERT_COUNTS):
        raise NotInKernel(
            f"{family:.40} as a mixture of experts is not supported; use one of {', '.join(MIXTURE_FAMILIES)}"
        )

    carried = own_classes(config)
    if not all(_is_copy_of_built_in(name, family) for name in carried):
        if family not in FAMILIES:  # transformers may have classes of the same names
            raise NotInKernel(f"{family:.40} with auto_map (remote code) is not supported; use a plain checkpoint")
        raise needs_remote_code(family)
    if family not in FAMILIES:
        raise NotInKernel(f"model_type {family!r:.40} is not supported; use one of {', '.join(FAMILIES)}")
    if config.get("per_layer_config"):
        raise NotInKernel(
            f"{family} with per_layer_config (layers of different shapes) is not supported; use a plain checkpoint"
        )
    if carried:
        log.info(OWN_CODE_NOT_RUN, family)


def own_classes(config: dict[str, Any]) -> list[str]:
    """The model and config classes whose code the checkpoint carries, such as `modeling_phi3.Phi3ForCausalLM`."""
    auto_map = config.get("auto_map") or {}
    return [str(name) for role, name in auto_map.items() if role != "AutoTokenizer"]


def needs_remote_code(family: str) -> InputError:
    return InputError(f"{family:.40} with auto_map needs remote code, which is never run; use a plain checkpoint")


def _is_copy_of_built_in(class_name: str, family: str) -> bool:
    """Some checkpoints carry a copy of transformers' own classes, from before it had them."""
    if family not in FAMILIES:
        return False
    stem = family.removesuffix("_text").replace("_", "")  # gpt_neox has GPTNeoXModel, and gemma3_text Gemma3Config
    built_in_names = rf".*\.{stem}(Config|Model|LMHeadModel|For\w+)"
    return re.fullmatch(built_in_names, class_name, flags=re.IGNORECASE) is not None

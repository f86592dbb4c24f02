"""adapter_config.json. Each setting is implemented, or is known to change no logit, or is refused."""

import math
import re
from typing import Annotated, Any, Literal

import msgspec

from maslov.core.errors import InputError
from maslov.core.json_files import typed

MERGE_IT = "merge the adapter into its base with peft, and give that folder"

# Settings that change no logit of a trained adapter.
HARMLESS = {
    # Records of how it was saved.
    "auto_mapping",
    "inference_mode",
    "peft_version",
    # How it was trained. The settings of an initialisation count only where `init_lora_weights` names it.
    "lora_dropout",
    "astra_config",
    "corda_config",
    "eva_config",
    "loftq_config",
    "lora_ga_config",
    # These only qualify a setting that is refused.
    "megatron_core",
    "qalora_group_size",
    # peft overrules this by each module's class, and saves the factors the same way round in either case.
    "fan_in_fan_out",
}
# Settings that are implemented at these values alone.
ALLOWED_VALUES = {
    "peft_type": ("LORA",),
    "task_type": (None, "CAUSAL_LM"),
    # The others, such as PiSSA and LoftQ, also change the base's weights, and the adapter's file does not say how.
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal", "mica", "nora"),
}
# Each release of peft saves its new settings in every adapter, with one of these values where they are not used.
SWITCHED_OFF: tuple[object, ...] = (None, False, [], {})

ALL_LINEAR = "all-linear"

Rank = Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)]
Names = str | list[str] | None  # a pattern for a whole name, or the ends of names


class Settings(msgspec.Struct, frozen=True):
    """The settings that are implemented, with peft's names and defaults."""

    base_model_name_or_path: str | None = None
    revision: str | None = None  # of the base

    r: Rank = 8
    lora_alpha: float = 8
    rank_pattern: dict[str, Rank] | None = None
    alpha_pattern: dict[str, float] | None = None
    use_rslora: bool = False
    use_dora: bool = False
    lora_bias: bool = False

    target_modules: Names = None
    exclude_modules: Names = None
    target_parameters: list[str] | None = None
    layers_to_transform: int | list[int] | None = None
    layers_pattern: str | list[str] | None = None
    ensure_weight_tying: bool = False

    # What was trained whole, and is in the adapter's file in place of the base's.
    bias: Literal["none", "all", "lora_only"] = "none"
    modules_to_save: list[str] | None = None
    trainable_token_indices: list[int] | dict[str, list[int]] | None = None

    def rank(self, name: str) -> int:
        """The rank of the change to a module or a parameter."""
        return int(_by_pattern(self.rank_pattern, name, default=self.r))

    def scale(self, name: str) -> float:
        """What multiplies the product of its factors."""
        alpha = _by_pattern(self.alpha_pattern, name, default=self.lora_alpha)
        rank = self.rank(name)
        return alpha / math.sqrt(rank) if self.use_rslora else alpha / rank

    def targets_module(self, module: str) -> bool:
        """Whether peft would give the module a low-rank change."""
        if _is_named(module, self.exclude_modules) or self.saves(module):
            return False
        if self.target_modules == ALL_LINEAR:  # older releases save this word, and newer ones what it stood for
            return True
        if isinstance(self.target_modules, str) or module in (self.target_modules or ()):
            return _is_named(module, self.target_modules)
        return _is_named(module, self.target_modules) and self._transforms_layer_of(module)

    def targets_parameter(self, parameter: str) -> bool:
        """The same, for a parameter that no linear module holds, such as a stack of experts."""
        return _is_named(parameter, self.target_parameters)

    def saves(self, module: str) -> bool:
        """Whether a whole copy of the module was trained, apart from any weight that is tied to it."""
        return any(module.endswith(ending) for ending in self.modules_to_save or ())

    def trained_tokens(self, module: str) -> list[int] | None:
        """The tokens whose rows of the module were trained whole."""
        if not isinstance(self.trainable_token_indices, dict):
            return self.trainable_token_indices
        return next((ids for name, ids in self.trainable_token_indices.items() if module.endswith(name)), None)

    def _transforms_layer_of(self, module: str) -> bool:
        layers = _as_list(self.layers_to_transform)
        if not layers:
            return True
        for list_of_layers in _as_list(self.layers_pattern or "[^.]*"):
            match = re.search(rf"(^|\.)({list_of_layers})\.(?P<layer>\d+)\.", module)
            if match:
                return int(match["layer"]) in layers
        return False


def read_settings(config: dict[str, Any], adapter_name: str) -> Settings:
    """The settings in an adapter_config.json. One that is not implemented is refused by its name."""
    for key, allowed in ALLOWED_VALUES.items():
        if key in config and config[key] not in allowed:
            raise _not_implemented(adapter_name, key, config[key])
    for key in sorted(config.keys() - HARMLESS - ALLOWED_VALUES.keys() - set(Settings.__struct_fields__)):
        if not any(type(config[key]) is type(off) and config[key] == off for off in SWITCHED_OFF):
            raise _not_implemented(adapter_name, key, config[key])

    file = f"adapter_config.json of {adapter_name}"
    if "peft_type" not in config:
        raise InputError(f"{file} has no peft_type; give an adapter that peft saved")
    settings = typed(config, Settings, file)
    _check_patterns(settings, file)
    return settings


def _not_implemented(adapter_name: str, key: str, value: object) -> InputError:
    return InputError(
        f"the adapter {adapter_name} sets {key!r:.60} to {value!r:.40}, which maslov does not implement; {MERGE_IT}"
    )


def _check_patterns(settings: Settings, file: str) -> None:
    whole_names = [names for names in (settings.target_modules, settings.exclude_modules) if isinstance(names, str)]
    parts = [*(settings.rank_pattern or ()), *(settings.alpha_pattern or ()), *_as_list(settings.layers_pattern)]
    for pattern in whole_names + [f"({part})" for part in parts]:
        try:
            re.compile(pattern)
        except re.error as error:
            raise InputError(f"{file} has a pattern that is not valid, {pattern!r:.60}; mend it") from error


def _is_named(name: str, names: Names) -> bool:
    if isinstance(names, str):
        return re.fullmatch(names, name) is not None
    return any(f".{name}".endswith(f".{ending}") for ending in names or ())


def _by_pattern(values: dict[str, Any] | None, name: str, default: float) -> float:
    """The value of the first pattern that matches the end of the name."""
    for pattern, value in (values or {}).items():
        if re.fullmatch(rf"(.*\.)?({pattern})", name):
            return float(value)
    return default


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]

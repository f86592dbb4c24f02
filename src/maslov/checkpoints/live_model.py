"""The config and tokenizer of a live model: one that `transformers` already holds in memory."""

import json
from typing import Any

from maslov.core.errors import InputError
from maslov.text.chat_settings import chat_settings
from maslov.text.tokenizer import Tokenizer


def live_config(model: Any) -> dict[str, Any]:
    """The config that the model's saved folder would give, with every default written out."""
    inner = unwrapped(model)
    config = json.loads(inner.config.to_json_string(use_diff=False))
    generation_config = getattr(inner, "generation_config", None)
    end_ids = getattr(generation_config, "eos_token_id", None)
    if end_ids is not None:
        config["eos_token_id"] = end_ids
    return config


def unwrapped(model: Any) -> Any:
    """The `transformers` model itself, inside any wrappers, such as `DataParallel` or a trainer's own module."""
    modules = model.modules() if hasattr(model, "modules") and hasattr(model, "state_dict") else []
    for module in modules:
        if hasattr(module, "config") and hasattr(module, "can_generate"):
            return module
    raise InputError(f"cannot load a {type(model).__name__}; give a name, a folder or a transformers model")


def live_tokenizer(tokenizer: Any, rows: int) -> Tokenizer:
    """A copy of a tokenizer from `transformers` or `tokenizers`. With None, one that can only check ids."""
    if tokenizer is None:
        return Tokenizer(None, rows)
    engine = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(engine, "to_str"):
        raise InputError(f"{type(tokenizer).__name__} is not a fast tokenizer; load it with AutoTokenizer")
    config = dict(getattr(tokenizer, "special_tokens_map", {}))
    config["chat_template"] = getattr(tokenizer, "chat_template", None)
    config["split_special_tokens"] = getattr(tokenizer, "split_special_tokens", engine.encode_special_tokens)
    return Tokenizer(engine.to_str(), rows, chat_settings(config))

"""The config and tokenizer of a live model: one that `transformers` already holds in memory."""

import json
from typing import Any

from maslov.core.errors import InputError
from maslov.text.chat_settings import chat_settings
from maslov.text.tokenizer import Tokenizer


def live_config(model: Any) -> dict[str, Any]:
    """The model's config as its config.json would have it, with every default written out."""
    if not hasattr(model, "config") or not hasattr(model, "state_dict"):
        raise InputError(f"cannot load a {type(model).__name__}; give a name, a folder or a transformers model")
    return json.loads(model.config.to_json_string(use_diff=False))


def live_tokenizer(tokenizer: Any, rows: int) -> Tokenizer:
    """A copy of a tokenizer from `transformers` or `tokenizers`. With None, one that can only check ids."""
    if tokenizer is None:
        return Tokenizer(None, rows)
    engine = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(engine, "to_str"):
        raise InputError(f"{type(tokenizer).__name__} is not a fast tokenizer; load it with AutoTokenizer")
    config = dict(getattr(tokenizer, "special_tokens_map", {}))
    config["chat_template"] = getattr(tokenizer, "chat_template", None)
    return Tokenizer(engine.to_str(), rows, chat_settings(config))

"""The settings of a tokenizer that its chat template reads."""

from typing import Any

SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
NOT_TOKENS = ("use_auth_token",)  # a login that older versions of transformers saved by mistake


def named_tokens(config: dict[str, Any]) -> dict[str, Any]:
    """The special tokens that have names: the usual seven, and then the model's own, such as `eot_token`.

    Each is its text, or an object that holds the text.
    """
    tokens = {name: config.get(name) for name in SPECIAL_TOKENS}
    for name, value in config.items():
        is_token = isinstance(value, str) or (isinstance(value, dict) and "content" in value)
        if is_token and name.endswith("_token") and name not in NOT_TOKENS:
            tokens[name] = value
    for group in ("model_specific_special_tokens", "extra_special_tokens"):
        if isinstance(config.get(group), dict):
            tokens |= config[group]
    return {name: token for name, token in tokens.items() if token is not None}


def token_text(token: str | dict[str, Any]) -> str:
    return token["content"] if isinstance(token, dict) else token


def chat_settings(config: dict[str, Any]) -> dict[str, str]:
    """What a `Tokenizer` keeps of a tokenizer_config.json: the special tokens' texts, and the chat templates.

    A setting that is absent or off is left out.
    """
    settings: dict[str, Any] = {name: token_text(token) for name, token in named_tokens(config).items()}
    templates = _templates_by_name(config.get("chat_template"))
    settings["chat_template"] = templates.get("default")
    settings["tool_use_template"] = templates.get("tool_use")  # for a conversation that has tools
    if config.get("split_special_tokens"):
        settings["split_special_tokens"] = config["split_special_tokens"]
    return {name: str(value) for name, value in settings.items() if value is not None}


def _templates_by_name(saved: Any) -> dict[str, Any]:
    """A config holds one template, or several with names, as a list or as an object."""
    if isinstance(saved, list):
        return {entry["name"]: entry["template"] for entry in saved}
    if isinstance(saved, dict):
        return saved
    return {"default": saved}

"""The settings of a tokenizer that its chat template reads."""

from typing import Any

SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


def chat_settings(config: dict[str, Any]) -> dict[str, str]:
    """What a `Tokenizer` keeps of a tokenizer_config.json: the special tokens' texts, and the chat template.

    A setting that is absent or off is left out.
    """
    settings = {}
    for name in SPECIAL_TOKENS:
        token = config.get(name)  # its text, or an object that holds the text
        settings[name] = token["content"] if isinstance(token, dict) else token
    settings["chat_template"] = _default_template(config.get("chat_template"))
    if config.get("split_special_tokens"):
        settings["split_special_tokens"] = config["split_special_tokens"]
    return {name: str(value) for name, value in settings.items() if value is not None}


def _default_template(saved: Any) -> Any:
    """A config holds one template, or several with names, as a list or as an object."""
    if isinstance(saved, list):
        saved = {entry["name"]: entry["template"] for entry in saved}
    if isinstance(saved, dict):
        return saved.get("default")
    return saved

"""A checkpoint's tokenizer, read as transformers 5 reads it.

That is more than its tokenizer.json. A named class brings its own way of splitting text and keeps only the
file's vocabulary, and the other files may add tokens.
"""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, processors

from maslov.core.errors import InputError, first_line
from maslov.core.input_files import read_text
from maslov.core.json_files import read_object, reading_fields
from maslov.text.chat_settings import SPECIAL_TOKENS, chat_settings, named_tokens, token_text
from maslov.text.tokenizer import IMPLIED_TOKENS, Tokenizer, is_byte_level
from maslov.text.tokenizer_classes import BYTE_LEVEL_CLASSES, class_of, split_as_class, with_default_tokens

TEMPLATE_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
ADDED_TOKEN_FIELDS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


def read_tokenizer(folder: Path, model_config: dict[str, Any], rows: int) -> Tokenizer:
    """The tokenizer in a checkpoint's folder. Where its files are missing, one that can only check ids."""
    config = _read_config(folder)
    with reading_fields(folder / "tokenizer_config.json"):
        class_name = class_of(config, model_config)
        if (folder / "tokenizer.json").is_file():
            return _from_tokenizer_json(folder, class_name, config, rows)
        has_merges = (folder / "merges.txt").is_file() and (folder / "vocab.json").is_file()
        if has_merges and class_name in BYTE_LEVEL_CLASSES:
            return _from_merges(folder, class_name, config, rows)
        return Tokenizer(None, rows, chat_settings(config))


def _read_config(folder: Path) -> dict[str, Any]:
    """tokenizer_config.json, with the settings that are kept in files beside it."""
    config = _read_optional(folder / "tokenizer_config.json")
    if _is_older_format(config):
        config |= _read_optional(folder / "special_tokens_map.json")
    templates = {name: read_text(folder / file) for name, file in TEMPLATE_FILES.items() if (folder / file).is_file()}
    if templates:
        config["chat_template"] = templates
    return config


def _is_older_format(config: dict[str, Any]) -> bool:
    """Whether the special and added tokens are in files of their own. A newer config lists them all itself."""
    return "added_tokens_decoder" not in config


def _read_optional(path: Path) -> dict[str, Any]:
    return read_object(path) if path.is_file() else {}


def _from_tokenizer_json(folder: Path, class_name: str | None, config: dict[str, Any], rows: int) -> Tokenizer:
    as_saved = Tokenizer(read_text(folder / "tokenizer.json"), rows)
    engine = as_saved.engine
    state_as_saved = _changeable_state(engine)
    if class_name == "Llama" and is_byte_level(engine):  # some checkpoints name this class wrongly
        class_name = None

    settings = _apply_config(engine, folder, class_name, config)
    # These two classes choose the tokens around a text, whatever their files say.
    if class_name == "GPTNeoX":
        _surround_texts(engine, settings, bos=False, eos=False)
    if class_name == "CodeLlama":
        _surround_texts(engine, settings, bos=True, eos=False)

    # Writing the definition out again is slow, so the file's own text is kept where nothing has changed.
    is_unchanged = _changeable_state(engine) == state_as_saved
    definition = as_saved.definition if is_unchanged else engine.to_str()
    return Tokenizer(definition, rows, settings, parsed=engine)


def _from_merges(folder: Path, class_name: str | None, config: dict[str, Any], rows: int) -> Tokenizer:
    """From vocab.json and merges.txt, which older checkpoints have instead of a tokenizer.json."""
    engine = _read_bpe(folder)
    settings = _apply_config(engine, folder, class_name, config)
    _surround_texts(engine, settings, bos=bool(config.get("add_bos_token")), eos=bool(config.get("add_eos_token")))
    return Tokenizer(engine.to_str(), rows, settings, parsed=engine)


def _apply_config(engine: Any, folder: Path, class_name: str | None, config: dict[str, Any]) -> dict[str, Any]:
    """Give a `tokenizers.Tokenizer` its class's splitting and all its tokens, and return the `Tokenizer`'s settings."""
    whole_config = with_default_tokens(config, class_name)
    specials = _special_tokens(whole_config)
    split_as_class(engine, class_name, config)
    _add_listed_tokens(engine, folder, config, specials)

    new_texts = [text for text in specials if engine.token_to_id(text) is None]
    present = _added_tokens_by_text(engine)
    engine.add_tokens([token for text, token in specials.items() if text not in present])

    settings: dict[str, Any] = chat_settings(whole_config)
    declared = _declared_texts(config)
    implied = [text for text in new_texts if text not in declared]
    if implied:
        settings[IMPLIED_TOKENS] = implied
    return settings


def _read_bpe(folder: Path) -> Any:
    merges: list[Any] = []
    for line in read_text(folder / "merges.txt").split("\n"):
        if line and not line.startswith("#version"):
            merges.append(tuple(line.split(" ")))
    vocabulary = read_object(folder / "vocab.json")
    try:
        return tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"vocab.json or merges.txt is damaged ({first_line(error)}); fetch them again") from error


def _changeable_state(engine: Any) -> list[object]:
    """All of a `tokenizers.Tokenizer` that its class and config may change, in a form that can be compared."""
    state: list[object] = []
    for stage in (engine.normalizer, engine.pre_tokenizer, engine.post_processor):
        state.append(None if stage is None else stage.__getstate__())
    model = engine.model
    for option in ("dropout", "ignore_merges", "byte_fallback", "unk_token"):
        state.append(getattr(model, option, None))
    state.append(repr(engine.get_added_tokens_decoder()))
    return state


def _add_listed_tokens(engine: Any, folder: Path, config: dict[str, Any], specials: dict[str, Any]) -> None:
    """Add the tokens that the files list with ids. A new token takes the next free id, so the order matters."""
    present = _added_tokens_by_text(engine)
    token_of_id = {}
    if _is_older_format(config):
        for text, token_id in _read_optional(folder / "added_tokens.json").items():
            if text not in present:
                token_of_id[token_id] = _added_token(text, special=text in specials)
    for token_id, saved in config.get("added_tokens_decoder", {}).items():
        token_of_id[int(token_id)] = _added_token(saved, special=False)
    listed = [token_of_id[token_id] for token_id in sorted(token_of_id)]
    # Only its repr shows all of a token's options, and a token whose options differ is added again.
    engine.add_tokens([token for token in listed if repr(token) != repr(present.get(token.content))])


def _special_tokens(config: dict[str, Any]) -> dict[str, Any]:
    """The special tokens, by their texts, in the order in which they are added: those with names come first."""
    unnamed = config.get("extra_special_tokens")
    if not unnamed or isinstance(unnamed, dict):
        unnamed = config.get("additional_special_tokens") or []

    specials: dict[str, Any] = {}
    for saved in [*named_tokens(config).values(), *unnamed]:
        if saved:
            specials.setdefault(token_text(saved), _added_token(saved, special=True))
    return specials


def _declared_texts(config: dict[str, Any]) -> set[str]:
    """The special tokens that a config gives under the seven usual names, or as its extra ones."""
    declared = [config.get(name) for name in SPECIAL_TOKENS]
    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    declared.extend(extra.values() if isinstance(extra, dict) else extra)
    return {token_text(saved) for saved in declared if saved}


def _added_token(saved: str | dict[str, Any], special: bool) -> Any:
    """A token that was saved as its text, or as an object with options. Those options override `special`."""
    if isinstance(saved, str):
        return AddedToken(saved, special=special)
    options = {name: saved[name] for name in ADDED_TOKEN_FIELDS if name in saved}
    options.setdefault("special", special)
    return AddedToken(**options)


def _added_tokens_by_text(engine: Any) -> dict[str, Any]:
    return {token.content: token for token in engine.get_added_tokens_decoder().values()}


def _surround_texts(engine: Any, settings: dict[str, Any], bos: bool, eos: bool) -> None:
    """Have the engine put a BOS before every text or not, and an EOS after it or not."""
    before = [settings["bos_token"]] if bos and "bos_token" in settings else []
    after = [settings["eos_token"]] if eos and "eos_token" in settings else []
    adds_tokens_already = len(engine.encode("").ids) > 0
    if not before and not after and not adds_tokens_already:
        return
    texts_and_ids = [(text, engine.token_to_id(text)) for text in set(before + after)]
    template = [*before, "$A", *after]  # $A stands for the text
    engine.post_processor = processors.TemplateProcessing(template, special_tokens=texts_and_ids)

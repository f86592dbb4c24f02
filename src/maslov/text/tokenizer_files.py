"""A checkpoint's tokenizer, read as transformers 5 reads it.

That is more than its tokenizer.json. A named class brings its own way of splitting text and keeps only the
file's vocabulary, and the other files may add tokens.
"""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, normalizers, pre_tokenizers, processors

from maslov.core.errors import InputError, first_line
from maslov.core.input_files import read_text
from maslov.core.json_files import read_object, reading_fields
from maslov.text.chat import SPECIAL_TOKENS, chat_settings
from maslov.text.tokenizer import Tokenizer

CLASS_OF_FAMILY = {
    "gpt2": "GPT2",
    "gpt_neox": "GPTNeoX",
    **dict.fromkeys(["qwen2", "qwen3"], "Qwen2"),
    **dict.fromkeys(["gemma2", "gemma3", "gemma3_text"], "Gemma"),
    **dict.fromkeys(["mistral", "olmo2", "phi3"], ""),  # the file as it is, whatever class is named
}
BYTE_LEVEL_CLASSES = ("GPT2", "GPTNeoX", "Qwen2")
END_OF_TEXT = "<|endoftext|>"
QWEN_WORDS = "|".join(
    [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        r"\p{N}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+|\s+(?!\S)|\s+",
    ]
)


def read_tokenizer(folder: Path, model_config: dict[str, Any], rows: int) -> Tokenizer:
    def optional(name: str) -> dict[str, Any]:
        return read_object(folder / name) if (folder / name).is_file() else {}

    config, whole = optional("tokenizer_config.json"), folder / "tokenizer.json"
    older = "added_tokens_decoder" not in config
    config = config | optional("special_tokens_map.json") if older else config
    if (template := folder / "chat_template.jinja").is_file():
        config["chat_template"] = read_text(template)
    with reading_fields(folder / "tokenizer_config.json"):
        kind, settings = _class_of(config, model_config), chat_settings(config)
        if whole.is_file():
            tokenizer = Tokenizer(read_text(whole), rows, settings)
            engine, before = tokenizer.engine, _pipeline(tokenizer.engine)
        elif (folder / "merges.txt").is_file() and (folder / "vocab.json").is_file() and kind in BYTE_LEVEL_CLASSES:
            engine, before = _from_merges(folder), None
        else:
            return Tokenizer(None, rows, settings)
        _split_as(kind, engine, config)
        _add_tokens(kind, engine, config, optional("added_tokens.json") if older else {})
        if kind == "GPTNeoX" or not whole.is_file():
            _frame(engine, settings, {} if whole.is_file() else config)
        return tokenizer if _pipeline(engine) == before else Tokenizer(engine.to_str(), rows, settings, engine)


def _class_of(config: dict[str, Any], model_config: dict[str, Any]) -> str:
    family, named = model_config["model_type"], config.get("tokenizer_class") or model_config.get("tokenizer_class")
    usual = CLASS_OF_FAMILY.get(family)
    if named is None or usual == "" or family == "qwen2":
        return usual or ""
    return named.removesuffix("Fast").removesuffix("Tokenizer")


def _pipeline(engine: Any) -> list[object]:
    """All that reading may change. Where nothing has, the file's own text is kept, which saves writing it again."""
    model, parts = engine.model, (engine.normalizer, engine.pre_tokenizer, engine.post_processor)
    flags = [getattr(model, name, None) for name in ("dropout", "ignore_merges", "byte_fallback")]
    return [*(part and part.__getstate__() for part in parts), *flags, repr(engine.get_added_tokens_decoder())]


def _from_merges(folder: Path) -> Any:
    lines = read_text(folder / "merges.txt").split("\n")
    merges: Any = [tuple(line.split(" ")) for line in lines if line and not line.startswith("#version")]
    vocabulary = read_object(folder / "vocab.json")
    try:
        return tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"vocab.json or merges.txt is damaged ({first_line(error)}); fetch them again") from error


def _split_as(kind: str, engine: Any, config: dict[str, Any]) -> None:
    spaced = config.get("add_prefix_space")
    if not isinstance(engine.model, tokenizers.models.BPE):
        return
    if kind in BYTE_LEVEL_CLASSES:
        engine.normalizer, engine.decoder = None if kind == "GPT2" else normalizers.NFC(), decoders.ByteLevel()
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=bool(spaced), use_regex=kind != "Qwen2")
        words = pre_tokenizers.Split(tokenizers.Regex(QWEN_WORDS), "isolated")
        engine.pre_tokenizer = pre_tokenizers.Sequence([words, to_bytes]) if kind == "Qwen2" else to_bytes
    elif kind == "Llama" and not any(
        b"ByteLevel" in part.__getstate__() for part in (engine.pre_tokenizer, engine.decoder) if part
    ):
        scheme = "never" if spaced is False else "always" if config.get("legacy") else "first"
        engine.normalizer, engine.pre_tokenizer = None, pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    elif kind == "Gemma":
        engine.normalizer = normalizers.Replace(" ", "\u2581")
        engine.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    else:
        return
    model = engine.model
    model.dropout, model.ignore_merges, model.byte_fallback = None, False, kind not in BYTE_LEVEL_CLASSES


def _add_tokens(kind: str, engine: Any, config: dict[str, Any], numbered: dict[str, int]) -> None:
    def token(saved: str | dict[str, Any], special: bool) -> Any:
        fields: Any = {"special": special} | ({"content": saved} if isinstance(saved, str) else saved)
        names = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")
        return AddedToken(**{name: fields[name] for name in names if name in fields})

    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    named = [*map(config.get, SPECIAL_TOKENS), *(extra.values() if isinstance(extra, dict) else extra)]
    named += [END_OF_TEXT] * (kind in BYTE_LEVEL_CLASSES and engine.token_to_id(END_OF_TEXT) is not None)
    specials = {one.content: one for one in (token(saved, True) for saved in reversed(named) if saved)}
    present = {one.content: one for one in engine.get_added_tokens_decoder().values()}
    listed = {place: token(text, text in specials) for text, place in numbered.items() if text not in present}
    listed |= {int(place): token(saved, False) for place, saved in config.get("added_tokens_decoder", {}).items()}
    engine.add_tokens([one for _, one in sorted(listed.items()) if repr(one) != repr(present.get(one.content))])
    present = {one.content: one for one in engine.get_added_tokens_decoder().values()}
    engine.add_tokens([one for text, one in reversed(specials.items()) if text not in present])


def _frame(engine: Any, settings: dict[str, str], config: dict[str, Any]) -> None:
    """The special tokens around a text, where the config and not a tokenizer.json decides them."""
    first, last = (
        [settings.get(f"{end}_token", END_OF_TEXT)] * bool(config.get(f"add_{end}_token")) for end in ("bos", "eos")
    )
    if first or last or engine.encode("").ids:
        known = [(text, engine.token_to_id(text)) for text in {*first, *last}]
        engine.post_processor = processors.TemplateProcessing([*first, "$A", *last], special_tokens=known)

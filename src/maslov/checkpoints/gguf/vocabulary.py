"""From a file's settings to a `Tokenizer` that gives llama.cpp's ids.

Both kinds of vocabulary become a tokenizer.json. A byte-level one lists its merges. A SentencePiece one has a score for
each token instead, from which the merges follow.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from gguf import TokenType

from maslov.checkpoints.gguf import pre_tokenizers
from maslov.checkpoints.gguf.header import damaged
from maslov.checkpoints.gguf.settings import Settings
from maslov.text.spelling import SPACE_MARK
from maslov.text.tokenizer import Tokenizer

BYTE_LEVEL = "gpt2"
SENTENCEPIECE = "llama"
NO_VOCABULARY = ("none", "no_vocab")
LONGEST_MERGED = 256  # characters in a token that merges may make; a damaged file's token could be far longer

# For each token that a chat template can read, the setting that holds its id.
SPECIAL_IDS = {
    "bos_token": "ggml.bos_token_id",
    "eos_token": "ggml.eos_token_id",
    "unk_token": "ggml.unknown_token_id",
    "sep_token": "ggml.seperator_token_id",  # as the format spells it
    "pad_token": "ggml.padding_token_id",
    "mask_token": "ggml.mask_token_id",
}
# For each of a tokenizer's chat templates, the setting that holds it.
TEMPLATES = {"chat_template": "chat_template", "tool_use_template": "chat_template.tool_use"}
SENTENCEPIECE_IDS = {"ggml.unknown_token_id": 0, "ggml.bos_token_id": 1, "ggml.eos_token_id": 2}  # unless set
END_IDS = ("ggml.eos_token_id", "ggml.eot_token_id", "ggml.eom_token_id")
# llama.cpp also stops at these tokens, which many files do not mark.
END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>")
# Where a model's name says Phi-3, its added tokens but for these swallow the white space after them.
PHI3_NAME = re.compile("phi-?3", re.IGNORECASE)
PHI3_PLAIN_TOKENS = ("<unk>", "<s>", "<|endoftext|>")

NEUTRAL_VALUES = {"ggml.add_sep_token": False, "ggml.remove_extra_whitespaces": False, "ggml.add_space_prefix": False}
# Settings for other tasks, other chat templates, and a second copy of the vocabulary, which llama.cpp does not read.
HARMLESS = (
    "ggml.fim_",
    "ggml.prefix_token_id",
    "ggml.suffix_token_id",
    "ggml.middle_token_id",
    "ggml.cls_token_id",
    "ggml.token_type_count",
    "ggml.add_padding_token",
    "ggml.add_unknown_token",
    "ggml.clean_spaces",
    "chat_template.",
    "chat_templates",
    "huggingface.json",
)

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    end_ids: tuple[int, ...]  # the tokens that end a text


def filler(token_id: int) -> str:
    """What stands for a row of the embedding that is no token."""
    return f"[PAD{token_id}]"


def read_vocabulary(path: Path, all_settings: Mapping[str, Any], rows: int | None = None) -> Vocabulary:
    """`rows` counts the embedding's rows, where that is known."""
    settings = Settings(path, all_settings, prefix="tokenizer.")
    kind = settings.get("ggml.model", NO_VOCABULARY[0])
    if kind in NO_VOCABULARY:
        architecture = Settings(path, all_settings, prefix=f"{all_settings.get('general.architecture')}.")
        return Vocabulary(Tokenizer(None, rows or architecture.size("vocab_size")), end_ids=())
    if kind not in (BYTE_LEVEL, SENTENCEPIECE):
        raise settings.unsupported("ggml.model")

    tokens = _Tokens(settings, rows, default_ids=SENTENCEPIECE_IDS if kind == SENTENCEPIECE else {})
    definition = _sentencepiece(settings, tokens) if kind == SENTENCEPIECE else _byte_level(settings, tokens)
    is_phi3 = PHI3_NAME.search(str(all_settings.get("general.name"))) is not None
    definition["added_tokens"] = _added_tokens(tokens, is_phi3)
    chat_settings = _chat_settings(settings, tokens)
    end_ids = _end_ids(tokens)

    settings.allow(NEUTRAL_VALUES)
    settings.finish(HARMLESS)
    tokenizer = Tokenizer(msgspec.json.encode(definition).decode(), len(tokens.texts), chat_settings)
    return Vocabulary(tokenizer, end_ids)


class _Tokens:
    """A file's list of tokens."""

    def __init__(self, settings: Settings, rows: int | None, default_ids: Mapping[str, int]) -> None:
        self._settings = settings
        self._default_ids = default_ids
        self.texts: list[str] = settings.items("ggml.tokens", str, length=rows) or []
        if not self.texts:
            raise damaged(settings.path, "it lists no tokens")
        count = len(self.texts)
        self.types: list[int] = settings.items("ggml.token_type", int, length=count) or [TokenType.NORMAL] * count
        self.scores: list[float] = settings.items("ggml.scores", float, int, length=count) or [0.0] * count

    @cached_property
    def ids(self) -> dict[str, int]:
        """Without the fillers, so that a checkpoint and its GGUF file have one fingerprint and can share a store."""
        return {text: token_id for token_id, text in enumerate(self.texts) if text and text != filler(token_id)}

    def id_in(self, key: str) -> int | None:
        """The token that a setting names. As in llama.cpp, an id past the last token stands for none."""
        token_id = self._settings.get(key, self._default_ids.get(key, -1))
        return token_id if 0 <= token_id < len(self.texts) else None


def _byte_level(settings: Settings, tokens: _Tokens) -> dict[str, Any]:
    name = settings.optional("ggml.pre", str)
    if not name:
        log.warning("%s names no pre-tokenizer, so its ids may not be those that the model learned.", settings.path)
    pre_tokenizer = pre_tokenizers.BY_NAME.get(name or "default")
    if pre_tokenizer is None:
        raise settings.unsupported("ggml.pre")

    merges = settings.items("ggml.merges", str)
    if merges is None:
        raise damaged(settings.path, "it lists no merges")
    ids = tokens.ids
    for merge in merges:
        left, _, right = merge.partition(" ")
        if left not in ids or right not in ids or left + right not in ids or " " in right:
            raise damaged(settings.path, f"its merge {merge!r:.40} is not of its tokens")
    return {
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "ignore_merges": pre_tokenizer.whole_words},
        "pre_tokenizer": pre_tokenizer.to_json(),
        "post_processor": _surroundings(settings, tokens, adds_bos=pre_tokenizer.adds_bos),
        "decoder": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False},
    }


def _sentencepiece(settings: Settings, tokens: _Tokens) -> dict[str, Any]:
    settings.optional("ggml.pre", str)  # llama.cpp uses neither of these with such a vocabulary
    settings.items("ggml.merges", str)

    normalizers: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}]
    if settings.get("ggml.add_space_prefix", True):
        normalizers.append({"type": "Prepend", "prepend": SPACE_MARK})  # at the start, and after each added token
    model = {"type": "BPE", "vocab": tokens.ids, "merges": _merges_by_score(tokens), "byte_fallback": True}
    unknown_id = tokens.id_in("ggml.unknown_token_id")
    if unknown_id is not None and tokens.texts[unknown_id] in tokens.ids:
        model["unk_token"] = tokens.texts[unknown_id]
    decoders = [{"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}, {"type": "ByteFallback"}]
    return {
        "model": model,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "post_processor": _surroundings(settings, tokens, adds_bos=True),
        "decoder": {"type": "Sequence", "decoders": [*decoders, {"type": "Fuse"}]},
    }


def _merges_by_score(tokens: _Tokens) -> list[tuple[str, str]]:
    """SentencePiece joins the two neighbours that make the token of the highest score.

    Among equal scores it joins the leftmost, so a run of spaces grows from its left end. Ranking longer tokens first,
    and longer left sides, does the same.
    """
    ids = tokens.ids
    texts = [text for text in ids if len(text) <= LONGEST_MERGED]
    texts.sort(key=lambda text: (-tokens.scores[ids[text]], -len(text)))
    merges = []
    for text in texts:
        for cut in range(len(text) - 1, 0, -1):
            if text[:cut] in ids and text[cut:] in ids:
                merges.append((text[:cut], text[cut:]))
    return merges


def _added_tokens(tokens: _Tokens, is_phi3: bool) -> list[dict[str, Any]]:
    """The tokens that are found in a text before it is split or merged."""
    added_types = {int(TokenType.UNKNOWN), int(TokenType.CONTROL), int(TokenType.USER_DEFINED)}
    added = []
    for text, token_id in tokens.ids.items():
        token_type = tokens.types[token_id]
        if token_type in added_types or text in END_TOKENS:
            options = {
                "special": token_type != TokenType.USER_DEFINED,
                "rstrip": is_phi3 and text not in PHI3_PLAIN_TOKENS,
                "lstrip": False,
                "single_word": False,
                "normalized": False,
            }
            added.append({"id": token_id, "content": text} | options)
    return added


def _surroundings(settings: Settings, tokens: _Tokens, adds_bos: bool) -> dict[str, Any]:
    """The stage that puts a BOS before a text, and an EOS after it, where the file asks for them."""
    template: list[dict[str, Any]] = [{"Sequence": {"id": "A", "type_id": 0}}]
    special_tokens = {}
    for name, is_added in (("bos", adds_bos), ("eos", False)):
        if not settings.get(f"ggml.add_{name}_token", is_added):
            continue
        token_id = tokens.id_in(f"ggml.{name}_token_id")
        if token_id is None:
            raise damaged(settings.path, f"it adds a {name} token, but has none")
        template.insert(0 if name == "bos" else len(template), {"SpecialToken": {"id": name, "type_id": 0}})
        special_tokens[name] = {"id": name, "ids": [token_id], "tokens": [tokens.texts[token_id]]}
    pair = [*template, {"Sequence": {"id": "B", "type_id": 1}}]
    return {"type": "TemplateProcessing", "single": template, "pair": pair, "special_tokens": special_tokens}


def _chat_settings(settings: Settings, tokens: _Tokens) -> dict[str, str]:
    chat_settings = {}
    for name, key in SPECIAL_IDS.items():
        token_id = tokens.id_in(key)
        if token_id is not None:
            chat_settings[name] = tokens.texts[token_id]
    for name, key in TEMPLATES.items():
        template = settings.optional(key, str)
        if template:
            chat_settings[name] = template
    return chat_settings


def _end_ids(tokens: _Tokens) -> tuple[int, ...]:
    marked = [tokens.id_in(key) for key in END_IDS]
    known = [tokens.ids.get(text) for text in END_TOKENS]
    return tuple(dict.fromkeys(token_id for token_id in marked + known if token_id is not None))

"""From a `Tokenizer` to a file's settings. They are read back, and must give the same ids on a probe."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import tokenizers
from gguf import TokenType

from maslov.checkpoints.gguf import vocabulary
from maslov.checkpoints.gguf.pre_tokenizers import PRE_TOKENIZERS, PreTokenizer
from maslov.checkpoints.gguf.spec_writing import inexpressible
from maslov.text.spelling import BYTE_PIECE, SPACE_MARK
from maslov.text.tokenizer import Tokenizer, is_byte_level

# A text that each of the pre-tokenizers splits in its own way.
PROBE = (
    "It's 12345678 o'clock,  and  42 HTTPServers WE'LL say:\n\n\t(camelCase);\r\n/a/b $x+=`y`...   \n"
    "caf\u00e9 \u00c9cole \u5317\u4eacab \ud55c\uae00 \U0001f9ec 3.5e10 \u0663\u0664 end  "
)
DECOMPOSED = "cafe\u0301"  # which a tokenizer that normalises reads as one accented letter

log = logging.getLogger("maslov")


def describe_vocabulary(tokenizer: Tokenizer, end_ids: tuple[int, ...], name: str) -> dict[str, Any]:
    """The `tokenizer.` settings, and `general.name`, since llama.cpp's tokenizer heeds that too."""
    if tokenizer.definition is None:
        return {"general.name": name, "tokenizer.ggml.model": "no_vocab"}
    model = json.loads(tokenizer.definition)["model"]
    if not isinstance(tokenizer.engine.model, tokenizers.models.BPE):
        raise inexpressible(f"this model's {type(tokenizer.engine.model).__name__} tokenizer, which is not BPE")
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    texts = [tokenizer.engine.id_to_token(token_id) for token_id in range(tokenizer.rows)]  # None for a spare row

    settings: dict[str, Any] = {
        "ggml.tokens": [text or vocabulary.filler(token_id) for token_id, text in enumerate(texts)],
        "ggml.token_type": _token_types(tokenizer, texts),
    }
    if is_byte_level(tokenizer.engine):
        settings["ggml.model"] = vocabulary.BYTE_LEVEL
        settings["ggml.pre"] = _pre_tokenizer(tokenizer).names[0]
        settings["ggml.merges"] = [" ".join(merge) for merge in merges]
    else:
        settings["ggml.model"] = vocabulary.SENTENCEPIECE
        settings["ggml.scores"] = _scores(texts, merges)
        settings["ggml.add_space_prefix"] = tokenizer.decode(tokenizer.encode("a")) == " a"
    settings |= _special_ids(tokenizer, end_ids)
    for kind, key in vocabulary.TEMPLATES.items():
        if kind in tokenizer.settings:
            settings[key] = _with_tokens_defined(tokenizer.settings[kind], tokenizer)

    described = {f"tokenizer.{key}": value for key, value in settings.items()}
    described["general.name"] = _name(tokenizer, name)
    _check_ids(tokenizer, vocabulary.read_vocabulary(Path(name), described).tokenizer)
    return described


def _token_types(tokenizer: Tokenizer, texts: list[str | None]) -> list[int]:
    added = tokenizer.engine.get_added_tokens_decoder()
    is_sentencepiece = not is_byte_level(tokenizer.engine)
    types = []
    for token_id, text in enumerate(texts):
        if not text:
            types.append(TokenType.UNUSED)
        elif token_id in added and added[token_id].special:
            types.append(TokenType.CONTROL)
        elif token_id in added and not (is_sentencepiece and SPACE_MARK in text):  # merges make Gemma's runs of spaces
            types.append(TokenType.USER_DEFINED)
        elif is_sentencepiece and BYTE_PIECE.fullmatch(text):
            types.append(TokenType.BYTE)
        else:
            types.append(TokenType.NORMAL)
    return [int(token_type) for token_type in types]


def _pre_tokenizer(tokenizer: Tokenizer) -> PreTokenizer:
    """The one that splits the probe as the tokenizer does."""
    its_own = tokenizer.engine.pre_tokenizer
    words = None if its_own is None else its_own.pre_tokenize_str(PROBE)
    alike = []
    for pre_tokenizer in PRE_TOKENIZERS:
        definition = {"model": {"type": "BPE", "vocab": {}, "merges": []}, "pre_tokenizer": pre_tokenizer.to_json()}
        engine = tokenizers.Tokenizer.from_str(json.dumps(definition))
        if engine.pre_tokenizer.pre_tokenize_str(PROBE) == words:
            alike.append(pre_tokenizer)
    if not alike:
        raise inexpressible(
            "this model's tokenizer under any name that maslov knows, since it splits words its own way"
        )
    whole_words = tokenizer.engine.model.ignore_merges
    return next((pre_tokenizer for pre_tokenizer in alike if pre_tokenizer.whole_words == whole_words), alike[0])


def _scores(texts: list[str | None], merges: list[list[str]]) -> list[float]:
    """The earlier the first merge that makes a token, the higher its score."""
    ranks: dict[str | None, int] = {}
    for left, right in merges:
        ranks.setdefault(left + right, len(ranks))
    return [-float(ranks.get(text, len(ranks))) for text in texts]


def _special_ids(tokenizer: Tokenizer, end_ids: tuple[int, ...]) -> dict[str, Any]:
    ids = {}
    for name, key in vocabulary.SPECIAL_IDS.items():
        token_id = tokenizer.engine.token_to_id(tokenizer.settings.get(name, ""))
        if token_id is not None:
            ids[key] = token_id
    if tokenizer.bos:
        ids["ggml.bos_token_id"] = tokenizer.bos[0]
    if tokenizer.eos:
        ids["ggml.eos_token_id"] = tokenizer.eos[0]

    # The format has three places for tokens that end a text.
    free_keys = [key for key in vocabulary.END_IDS if key not in ids]
    other_ends = [token_id for token_id in end_ids if token_id != ids.get("ggml.eos_token_id")]
    ids.update(zip(free_keys, other_ends))
    ids = {key: token_id for key, token_id in ids.items() if 0 <= token_id < tokenizer.rows}
    return ids | {"ggml.add_bos_token": bool(tokenizer.bos), "ggml.add_eos_token": bool(tokenizer.eos)}


def _with_tokens_defined(template: str, tokenizer: Tokenizer) -> str:
    """llama.cpp tells a template only of the BOS and the EOS, so any other token that it reads is defined in it."""
    for name, text in tokenizer.settings.items():
        is_other_token = name.endswith("_token") and name.isidentifier() and name not in ("bos_token", "eos_token")
        if is_other_token and re.search(rf"\b{name}\b", template):
            template = f"{{% set {name} = {json.dumps(text, ensure_ascii=False)} %}}{template}"
    return template


def _name(tokenizer: Tokenizer, name: str) -> str:
    """A name that says Phi-3 just if the added tokens behave as Phi-3's do."""
    strips = any(token.rstrip for token in tokenizer.engine.get_added_tokens_decoder().values())
    needed = ("</s>", *vocabulary.PHI3_PLAIN_TOKENS)  # llama.cpp fails on such a name without them
    if strips and all(tokenizer.engine.token_to_id(text) is not None for text in needed):
        return name if vocabulary.PHI3_NAME.search(name) else f"{name} (Phi-3)"
    return vocabulary.PHI3_NAME.sub("Phi 3", name)


def _check_ids(tokenizer: Tokenizer, read_back: Tokenizer) -> None:
    def agree(text: str) -> bool:
        return read_back.encode(text, special_tokens=True) == tokenizer.encode(text, special_tokens=True)

    if not agree(PROBE):
        raise inexpressible("this model's tokenizer so that it gives the same ids")
    if not agree(DECOMPOSED):
        log.info("llama.cpp does not normalise Unicode, so its ids differ where an accent is a character of its own.")
    end = tokenizer.settings.get("eos_token", "")
    if not agree(f" a{end}a{end} a"):
        log.info("llama.cpp's ids differ from the model's in the space at a text's start, or after a special token.")

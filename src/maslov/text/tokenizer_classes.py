"""The tokenizer classes of transformers 5, each of which brings its own way of splitting text.

When a checkpoint names one of these, transformers keeps only the vocabulary of its tokenizer.json, and replaces the
stages that come before it. To give the same ids, maslov does the same. A class is named here without its suffix:
"GPT2" stands for GPT2Tokenizer and GPT2TokenizerFast.
"""

from typing import Any

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers

from maslov.text.spelling import SPACE_MARK

BYTE_LEVEL_CLASSES = ("GPT2", "GPTNeoX", "Qwen2")
CLASS_OF_FAMILY = {  # for a checkpoint that names none
    "gpt2": "GPT2",
    "gpt_neox": "GPTNeoX",
    "qwen2": "Qwen2",
    "qwen2_moe": "Qwen2",
    "qwen3": "Qwen2",
    "qwen3_moe": "Qwen2",
    "olmoe": "GPTNeoX",
    "gemma2": "Gemma",
    "gemma3": "Gemma",
    "gemma3_text": "Gemma",
}
# Their file is used as it is, whatever class is named.
FAMILIES_WITHOUT_A_CLASS = ("granite", "granitemoe", "mistral", "mixtral", "olmo2", "phi3")

END_OF_TEXT = "<|endoftext|>"
LLAMA_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
GPT2_TOKENS = {"bos_token": END_OF_TEXT, "eos_token": END_OF_TEXT, "unk_token": END_OF_TEXT}
DEFAULT_TOKENS = {  # what each class uses for a special token that the config leaves out
    "GPT2": GPT2_TOKENS,
    "GPTNeoX": GPT2_TOKENS | {"pad_token": "<|padding|>"},
    "Qwen2": {"eos_token": END_OF_TEXT, "unk_token": END_OF_TEXT, "pad_token": END_OF_TEXT},
    "Llama": LLAMA_TOKENS,
    "CodeLlama": {
        **LLAMA_TOKENS,
        "prefix_token": f"{SPACE_MARK}<PRE>",
        "middle_token": f"{SPACE_MARK}<MID>",
        "suffix_token": f"{SPACE_MARK}<SUF>",
        "eot_token": f"{SPACE_MARK}<EOT>",
        "fill_token": "<FILL_ME>",
    },
    "Gemma": {
        "bos_token": "<bos>",
        "eos_token": "<eos>",
        "unk_token": "<unk>",
        "pad_token": "<pad>",
        "mask_token": "<mask>",
    },
}

QWEN_WORD_PATTERN = "|".join(
    [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",  # a contraction
        r"[^\r\n\p{L}\p{N}]?\p{L}+",  # letters, with the space or mark before them
        r"\p{N}",  # one digit
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",  # punctuation
        r"\s*[\r\n]+|\s+(?!\S)|\s+",  # white space
    ]
)


def class_of(config: dict[str, Any], model_config: dict[str, Any]) -> str | None:
    """The class that transformers would choose, from a tokenizer_config.json and a config.json."""
    family = model_config["model_type"]
    if family in FAMILIES_WITHOUT_A_CLASS:
        return None
    named = config.get("tokenizer_class") or model_config.get("tokenizer_class")
    if named is None or family == "qwen2":  # Qwen2 has its own class, whatever is named
        return CLASS_OF_FAMILY.get(family)
    return named.removesuffix("Fast").removesuffix("Tokenizer")


def with_default_tokens(config: dict[str, Any], class_name: str | None) -> dict[str, Any]:
    """The config, with the class's own token for each that it leaves out. One that it sets to null stays off."""
    return DEFAULT_TOKENS.get(class_name or "", {}) | config


def split_as_class(engine: Any, class_name: str | None, config: dict[str, Any]) -> None:
    """Make a `tokenizers.Tokenizer` split text as the class does. A class that is not known changes nothing."""
    if not isinstance(engine.model, tokenizers.models.BPE):
        return
    if class_name in BYTE_LEVEL_CLASSES:
        _split_as_byte_level(engine, class_name, config)
    elif class_name in ("Llama", "CodeLlama"):
        _split_as_llama(engine, class_name, config)
    elif class_name == "Gemma":
        _split_as_gemma(engine)
    else:
        return
    engine.model.dropout = None
    engine.model.ignore_merges = False
    engine.model.byte_fallback = class_name not in BYTE_LEVEL_CLASSES


def _split_as_byte_level(engine: Any, class_name: str, config: dict[str, Any]) -> None:
    add_prefix_space = bool(config.get("add_prefix_space"))
    engine.normalizer = None if class_name == "GPT2" else normalizers.NFC()
    engine.decoder = decoders.ByteLevel()
    engine.model.unk_token = None
    if class_name == "Qwen2":
        into_words = pre_tokenizers.Split(tokenizers.Regex(QWEN_WORD_PATTERN), "isolated")
        into_bytes = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=False)
        engine.pre_tokenizer = pre_tokenizers.Sequence([into_words, into_bytes])
    else:
        engine.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=True)


def _split_as_llama(engine: Any, class_name: str, config: dict[str, Any]) -> None:
    if config.get("add_prefix_space") is False:
        prepend_space = "never"
    elif config.get("legacy") and class_name == "Llama":
        prepend_space = "always"  # after each special token too
    else:
        prepend_space = "first"
    engine.normalizer = None
    engine.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prepend_space, split=False)


def _split_as_gemma(engine: Any) -> None:
    engine.normalizer = normalizers.Replace(" ", SPACE_MARK)
    engine.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")

"""How each byte-level vocabulary splits a text into words, before any merge.

A file does not hold these patterns. It gives a name, `tokenizer.ggml.pre`, and llama.cpp knows what the name means.
"""

from dataclasses import dataclass
from typing import Any

from maslov.text.tokenizer_classes import QWEN_WORD_PATTERN

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
WHITE_SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
DIGIT = r"\p{N}"
UP_TO_THREE_DIGITS = r"\p{N}{1,3}"

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_WORDS = "|".join(
    [CONTRACTION, r"[^\r\n\p{L}\p{N}]?\p{L}+", UP_TO_THREE_DIGITS, r" ?[^\s\p{L}\p{N}]+[\r\n]*", WHITE_SPACE]
)

# Later vocabularies also split where a small letter meets a capital. Letters without a case count as both.
LEAD = r"[^\r\n\p{L}\p{N}]?"
CAPITAL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
SMALL = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_LETTERS = f"(?:{LEAD}{CAPITAL}*{SMALL}+|{LEAD}{CAPITAL}+{SMALL}*)"
PUNCTUATION = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
TEKKEN_WORDS = "|".join([CASED_LETTERS, DIGIT, PUNCTUATION, WHITE_SPACE])
GPT4O_WORDS = "|".join([f"{CASED_LETTERS}{CONTRACTION}?", UP_TO_THREE_DIGITS, PUNCTUATION, WHITE_SPACE])

EASTERN_LETTERS = "[\u0800-\u9fa5\uac00-\ud7ff]+"
THREE_DIGITS = "[0-9][0-9][0-9]"


@dataclass(frozen=True)
class PreTokenizer:
    names: tuple[str, ...]  # the first is the one that is written
    patterns: tuple[str, ...]  # each splits the pieces that those before it have left
    whole_words: bool = False  # a word that is a token is taken as it is, whatever the merges would make of it
    adds_bos: bool = False  # unless the file says otherwise

    def to_json(self) -> dict[str, Any]:
        """As the `pre_tokenizer` of a tokenizer.json."""
        stages: list[dict[str, Any]] = [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
            for pattern in self.patterns
        ]
        stages.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False})
        return {"type": "Sequence", "pretokenizers": stages}


PRE_TOKENIZERS = (
    PreTokenizer(("gpt-2", "olmo", "mpt", "phi-2", "jais", "gigachat", "mellum", "trillion"), (GPT2_WORDS,)),
    PreTokenizer(
        ("smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"), (DIGIT, GPT2_WORDS)
    ),
    PreTokenizer(("llama-bpe", "llama3", "llama-v3", "falcon3"), (LLAMA3_WORDS,), whole_words=True, adds_bos=True),
    PreTokenizer(("dbrx", "smaug-bpe"), (LLAMA3_WORDS,)),
    PreTokenizer(("qwen2", "deepseek-r1-qwen", "stablelm2", "megrez"), (QWEN_WORD_PATTERN,)),
    PreTokenizer(("tekken",), (TEKKEN_WORDS,), whole_words=True, adds_bos=True),
    PreTokenizer(("gpt-4o", "llama4"), (GPT4O_WORDS,)),
    PreTokenizer(("deepseek-coder",), (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", EASTERN_LETTERS, DIGIT)),
    PreTokenizer(("falcon",), (r"[\p{P}$+<=>^~|`]+", GPT2_WORDS, THREE_DIGITS)),
    PreTokenizer(("default",), (r"[\p{P}$+<=>^~|]+", GPT2_WORDS, r"\p{N}+", THREE_DIGITS)),
)
BY_NAME = {name: pre_tokenizer for pre_tokenizer in PRE_TOKENIZERS for name in pre_tokenizer.names}

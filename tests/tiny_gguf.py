"""Tiny random models that llama.cpp can run, a SentencePiece tokenizer, and changed copies of GGUF files."""

from functools import cache

import gguf
import tokenizers
import transformers
from tokenizers import normalizers

import maslov
import tiny

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 24,
}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "partial_rotary_factor": 0.5,
    "short_factor": [1.0, 1.5],
    "long_factor": [2.0, 7.0],
}
GEMMA = {"query_pre_attn_scalar": 16, "attention_bias": False, "tie_word_embeddings": True}
# For each case, its family, and what differs from that family's tiny model.
CASES = {
    "gpt2": ("gpt2", {}),
    "gpt_neox": ("gpt_neox", {"hidden_act": "gelu_new"}),
    "gpt_neox-serial": (
        "gpt_neox",
        {
            "hidden_act": "gelu_new",
            "use_parallel_residual": False,
            "attention_bias": False,
            "tie_word_embeddings": True,
            "rotary_emb_base": 50,
        },
    ),
    "llama": ("llama", {}),
    "llama-3": ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "llama-yarn": ("llama", {"rope_parameters": tiny.YARN | {"beta_fast": 2, "attention_factor": 1.5}}),
    "mistral": ("mistral", {"sliding_window": 80}),
    "qwen2": ("qwen2", {"use_sliding_window": False}),
    "qwen3": ("qwen3", {}),
    "gemma2": ("gemma2", GEMMA | {"final_logit_softcapping": 3.0}),
    "gemma3": ("gemma3_text", GEMMA | {"num_hidden_layers": 7}),
    "phi3": ("phi3", {"sliding_window": None}),
    "phi3-long": (
        "phi3",
        {"sliding_window": None, "original_max_position_embeddings": 24, "rope_parameters": LONGROPE},
    ),
    "olmo2": ("olmo2", {"attention_bias": False}),
    "granitemoe": ("granitemoe", {}),
    "mixtral": ("mixtral", {"sliding_window": None}),
    "olmoe": ("olmoe", {"attention_bias": False, "num_key_value_heads": 4}),
    "qwen2_moe": ("qwen2_moe", {"use_sliding_window": False, "mlp_only_layers": []}),
    "qwen3_moe": ("qwen3_moe", {"use_sliding_window": False}),
}
TEXT = tiny.prose(36, seed=2).strip()


def live(case):
    """Its matrices are rounded to float16 already, so that a file loses nothing."""
    family, changes = CASES[case]
    model = tiny.live(family, **changes)
    for weight in model.parameters():
        weight.copy_(weight.half())
    return model


def write(case, path, tokenizer=None):
    maslov.convert(maslov.load(live(case), tokenizer or tiny.tokenizer()), path)
    return path


@cache
def sentencepiece(prefix=True):
    """As Llama 2's: three special tokens, a token for each byte, and merges that may cross a space."""
    engine = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    marks = [normalizers.Prepend("▁")] * prefix + [normalizers.Replace(" ", "▁")]
    engine.normalizer = normalizers.Sequence(marks)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=100, max_token_length=7, show_progress=False)
    engine.train_from_iterator(tiny.prose(3000).split("\n"), trainer)

    learned = sorted(engine.get_vocab(), key=engine.token_to_id)
    texts = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *learned]
    splits = [(text[:cut], text[cut:]) for text in learned for cut in range(1, len(text))]
    merges = [(left, right) for left, right in splits if left in learned and right in learned]
    ids = {text: token_id for token_id, text in enumerate(texts)}
    engine.model = tokenizers.models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True)
    engine.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    specials = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=engine, **specials)


def rewrite(source, path, settings=(), tensors=(), **options):
    """A copy by the gguf package's reader and writer, with some changes. None removes a setting or a tensor.

    A new tensor is an array, or a pair of its bytes and its type.
    """
    reader = gguf.GGUFReader(source)
    old = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    new = old | dict(settings)
    writer = gguf.GGUFWriter(path, new.pop("general.architecture"), **options)
    for key, value in new.items():
        if type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    old_tensors = {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    for name, tensor in (old_tensors | dict(tensors)).items():
        if tensor is not None:
            data, tensor_type = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

"""Tiny random checkpoints, a tokenizer for them, and text to feed them."""

from copy import deepcopy
from functools import cache

import numpy as np
import tokenizers
import torch
import transformers

ROWS = 400  # more than the tokenizer has tokens, as in real checkpoints
CONTEXT = 96
SHARED = {"vocab_size": ROWS, "bos_token_id": 0, "eos_token_id": 0}
ROTARY = SHARED | {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
}
GEMMA = ROTARY | {
    "num_key_value_heads": 2,
    "head_dim": 16,
    "query_pre_attn_scalar": 12,
    "sliding_window": 6,
    "attention_bias": True,
    "tie_word_embeddings": False,  # tied and scaled, a random model only repeats its input
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 24, "rope_theta": 100.0}
FAMILIES = {
    "gpt2": SHARED | {"n_embd": 32, "n_layer": 3, "n_head": 4, "n_inner": 48, "n_positions": CONTEXT},
    "gpt_neox": ROTARY | {"rotary_pct": 0.5},
    "llama": ROTARY | {"num_key_value_heads": 2, "attention_bias": True, "mlp_bias": True},
    "mistral": ROTARY | {"num_key_value_heads": 1, "sliding_window": 7, "head_dim": 16},
    "qwen2": ROTARY
    | {
        "num_key_value_heads": 2,
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
        "tie_word_embeddings": True,
    },
    "qwen3": ROTARY | {"num_key_value_heads": 2, "head_dim": 16, "rope_parameters": YARN},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": None},
    "gemma3_text": GEMMA | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": ROTARY | {"num_key_value_heads": 2, "partial_rotary_factor": 0.5, "sliding_window": 9, "pad_token_id": 0},
    "olmo2": ROTARY | {"num_key_value_heads": 2, "attention_bias": True},
}
EXPERTS = ROTARY | {"num_key_value_heads": 2, "num_experts_per_tok": 3}
QWEN_EXPERTS = EXPERTS | {"moe_intermediate_size": 12, "use_sliding_window": True, "sliding_window": 5}
MIXTURES = {
    "granitemoe": EXPERTS
    | {
        "intermediate_size": 12,
        "num_local_experts": 6,
        "attention_bias": True,
        "tie_word_embeddings": True,
        "embedding_multiplier": 0.8,
        "attention_multiplier": 0.3,
        "residual_multiplier": 0.7,
        "logits_scaling": 1.5,
    },
    "mixtral": EXPERTS | {"intermediate_size": 12, "num_local_experts": 6, "sliding_window": 7},
    "olmoe": EXPERTS | {"intermediate_size": 12, "num_experts": 6, "attention_bias": True},
    "qwen2_moe": QWEN_EXPERTS | {"num_experts": 6, "shared_expert_intermediate_size": 20, "mlp_only_layers": [1]},
    "qwen3_moe": QWEN_EXPERTS | {"num_experts": 6, "norm_topk_prob": True, "head_dim": 16},
}
WORDS = "the a of and to in cat dog door river tower looked sat ran built iron child said it was , . café".split()  # noqa: SIM905


def prose(words, seed=0):
    """Words with a skewed distribution, so that n-grams repeat."""
    weights = 1 / np.arange(1, len(WORDS) + 1)
    chosen = np.random.default_rng(seed).choice(WORDS, words, p=weights / weights.sum())
    return " ".join(chosen).replace(" . ", ".\n")


def random_ids(count, seed=0, below=ROWS):
    return np.random.default_rng(seed).integers(below, size=count)


@cache
def tokenizer(bos=False, seed=0):
    engine = tokenizers.Tokenizer(tokenizers.models.BPE())
    engine.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    engine.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=330 - 20 * seed, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    engine.train_from_iterator([prose(3000, seed)], trainer)
    if bos:
        engine.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=engine, bos_token="<s>", eos_token="<s>")


def live(family, seed=0, **changes):
    """Every weight is random, gains and biases too, so that leaving one out shows."""
    config = transformers.AutoConfig.for_model(family, **deepcopy((FAMILIES | MIXTURES)[family] | changes))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    generator = torch.Generator().manual_seed(seed)
    for name, weight in model.requires_grad_(False).named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        is_gain = weight.ndim == 1 and name.endswith("weight")
        weight.copy_(("gemma" not in family) + 0.3 * noise if is_gain else 0.2 * noise)
    return model


def save(model, folder, bos=False, **options):
    model.save_pretrained(folder, **options)
    tokenizer(bos).save_pretrained(folder)
    return folder


def logits(model, ids):
    return model(torch.tensor(np.array([ids])), use_cache=False).logits[0].numpy()

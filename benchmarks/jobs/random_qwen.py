"""A random checkpoint of Qwen2.5-0.5B's shape."""

import torch
import transformers


def write(tokenizer: str, out: str) -> None:
    """It borrows another model's tokenizer, so that it can read text."""
    config = transformers.Qwen2Config(
        hidden_size=896,
        intermediate_size=4864,
        num_hidden_layers=24,
        vocab_size=151936,
        num_attention_heads=14,
        num_key_value_heads=2,
        rope_theta=1e6,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(out)
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(out)

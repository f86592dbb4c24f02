"""A tiny random model of every decoder architecture in transformers, made by shrinking its default config."""

import dataclasses
import warnings

import torch
import transformers
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
)

import tiny

LAYERS = 4
MOST_PARAMETERS = 7_000_000


def sizes(size, names):
    return dict.fromkeys(names.split(), size)


# Configs spell each size in many ways. A setting is shrunk only where the config has it.
SMALL = {
    **sizes(tiny.ROWS, "vocab_size vocab_size_per_layer_input"),
    **sizes(LAYERS, "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers"),
    **sizes(32, "hidden_size n_embd d_model emb_dim embedding_size embedding_dim word_embed_proj_dim lru_width"),
    **sizes(32, "attention_hidden_size"),
    **sizes(48, "intermediate_size n_inner ffn_dim ffn_hidden_size decoder_ffn_dim encoder_ffn_dim dff d_inner"),
    **sizes(48, "intermediate_size_mlp dense_intermediate_size prefix_dense_intermediate_size dim_ff"),
    **sizes(4, "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads"),
    **sizes(4, "encoder_attention_heads swa_num_attention_heads"),
    **sizes(2, "num_key_value_heads num_kv_heads swa_num_key_value_heads num_global_key_value_heads"),
    **sizes(8, "head_dim kv_channels d_head dim_head v_head_dim swa_head_dim global_head_dim"),
    **sizes(tiny.CONTEXT, "max_position_embeddings n_positions max_seq_len context_length max_target_positions"),
    **sizes(6, "sliding_window window_size attention_window_size sliding_window_size"),
    **sizes(4, "rotary_dim"),
    # Mixtures of experts.
    **sizes(4, "num_experts num_local_experts n_routed_experts moe_num_experts"),
    **sizes(2, "num_experts_per_tok moe_k moe_topk top_k_experts"),
    **sizes(1, "n_group topk_group first_k_dense_replace num_dense_layers"),
    **sizes(12, "moe_intermediate_size expert_ffn_hidden_size"),
    **sizes(20, "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size"),
    **sizes(20, "shared_experts_intermediate_size"),
    # Latent and sparse attention.
    **sizes(16, "kv_lora_rank q_lora_rank o_lora_rank index_head_dim"),
    **sizes(8, "qk_rope_head_dim qk_nope_head_dim hidden_size_per_layer_input"),
    **sizes(2, "index_n_heads"),
    # State spaces and linear attention.
    **sizes(8, "state_size ssm_state_size mamba_d_state mamba_n_heads mamba_num_heads n_mamba_heads"),
    **sizes(8, "mamba_d_head mamba_head_dim mamba_headdim chunk_size mamba_chunk_size"),
    **sizes(8, "linear_key_head_dim linear_value_head_dim linear_head_dim"),
    **sizes(4, "linear_num_value_heads linear_num_heads"),
    **sizes(2, "linear_num_key_heads"),
    **sizes(1, "n_groups mamba_n_groups"),
    **sizes(tiny.ROWS, "unpadded_vocab_size"),
    "is_decoder": True,
}
NEVER_UNSET = {"head_dim", "num_key_value_heads", "num_experts_per_tok", "n_routed_experts"}
SPECIAL_TOKENS = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1, "decoder_start_token_id": 0}

# What the rules above do not mend.
HYBRID = ["linear_attention", "full_attention"] * 2
INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 8}
OWN_SETTINGS = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 10000.0, "clip_qkv": 8.0},
        "ffn_config": {"hidden_size": 32, "ffn_hidden_size": 12, "moe_num_experts": 4, "moe_top_k": 2},
    },
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": {"mamba_d_ssm": 64},
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 48, "laurel_rank": 4},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": {"layer_types": HYBRID},
    "hrm_text": {"num_layers_per_stack": 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"full_attn_idxs": [1, 3]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"zero_expert_num": 2},
    "mamba2": {"num_heads": 8},
    "qwen4_exp_text": INDEXER | {"indexer_budget": 16, "indexer_compress_ratio": 4, "hc_lowrank": 8},
    "zamba": {"layers_block_type": ["linear_attention", "hybrid"] * 2, "attention_hidden_size": 64, "n_mamba_heads": 2},
    "zamba2": {"layers_block_type": ["linear_attention", "hybrid"] * 2, "adapter_rank": 4},
    "zaya": {"num_experts_per_tok": 1, "router_hidden_size": 8},
}


def architectures():
    """All that can predict the next token, but for encoders such as BERT, which do that only as an option."""
    encoders = set(MODEL_FOR_MASKED_LM_MAPPING_NAMES) - set(MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
    return [name for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES if name not in encoders]


def shrunk(default, own_settings):
    """The config of the same class as `default`, with small sizes. What it derives from them, it derives anew."""
    stated = {field.name for field in dataclasses.fields(default)}
    settings = {alias: SMALL[alias] for alias in stated & set(default.attribute_map) & set(SMALL)}
    for name, value in vars(default).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = shrunk(value, OWN_SETTINGS.get(value.model_type, {})).to_dict()
        elif name in SMALL and name in stated and (type(value) is type(SMALL[name]) or name in NEVER_UNSET):
            settings[name] = SMALL[name]
        elif name in SPECIAL_TOKENS and value is not None:
            settings[name] = SPECIAL_TOKENS[name]
    if "kv_lora_rank" in settings:  # latent attention has a key for every head
        settings["num_key_value_heads"] = 4
    for name in ("layer_types", "mlp_layer_types"):  # every kind of layer, in however few layers
        kinds = list(dict.fromkeys(vars(default).get(name) or ()))
        if len(kinds) > 1:
            settings[name] = (kinds * LAYERS)[:LAYERS]
    return type(default)(**(settings | own_settings))


def live(architecture):
    """Every weight is random, gains and biases too. Raises where the config cannot be shrunk."""
    with warnings.catch_warnings(action="ignore"):
        config = shrunk(transformers.AutoConfig.for_model(architecture), OWN_SETTINGS.get(architecture, {}))
        with torch.device("meta"):
            parameters = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
        if parameters > MOST_PARAMETERS:
            raise ValueError(f"it still has {parameters:,} parameters")
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, attn_implementation="eager")
    saved = model.eval().requires_grad_(False).state_dict(keep_vars=True)
    vectors = [tensor for tensor in saved.values() if tensor.ndim == 1]  # with buffers, such as a layer's scale
    for weight in dict.fromkeys([*model.parameters(), *vectors]):
        if weight.is_floating_point():
            weight.add_(0.2 * torch.randn(weight.shape))
    return model

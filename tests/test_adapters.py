"""LoRA adapters give the logits of peft, which applies them unmerged."""

import copy
import subprocess
import sys

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers

import maslov
import tiny
import tiny_adapters
import tiny_gguf
from tiny_adapters import IDS, change_settings, change_tensors

ALL_LINEAR = {"target_modules": "all-linear"}
QUERIES = {"target_modules": ["q_proj"]}
ENDS = {"target_modules": ["embed_tokens", "lm_head"]}
EXPERTS = {"target_modules": [], "target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}
# The tiny qwen2 and gpt2 tie their embedding to their head, and the tiny llama does not.
CASES = {
    "rank and alpha patterns": (
        "llama",
        ALL_LINEAR | {"rank_pattern": {"k_proj": 5, r"layers\.1\..*": 3}, "alpha_pattern": {"^model.layers.2.*": 7}},
    ),
    "rsLoRA": ("llama", QUERIES | {"use_rslora": True, "r": 5, "lora_dropout": 0.5}),
    "DoRA": ("llama", ALL_LINEAR | {"use_dora": True}),
    "DoRA, transposed": ("gpt2", {"target_modules": ["c_attn", "c_proj", "wte", "wpe"], "use_dora": True}),
    "DoRA, fused by head": ("gpt_neox", ALL_LINEAR | {"use_dora": True}),
    "DoRA, fused gate": ("phi3", ALL_LINEAR | {"use_dora": True}),
    "DoRA, tied ends": ("qwen2", ENDS | {"use_dora": True}),
    "scaled embedding": ("gemma2", ENDS),
    "tied, embedding alone": ("qwen2", {"target_modules": ["embed_tokens"]}),
    "tied, head alone": ("qwen2", {"target_modules": ["lm_head"]}),
    "tied, kept tied": ("qwen2", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "tied, embedding saved": ("qwen2", QUERIES | {"modules_to_save": ["embed_tokens"]}),
    "tied, head saved": ("qwen2", QUERIES | {"modules_to_save": ["lm_head"]}),
    "tied, saved as one": ("qwen2", QUERIES | {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "norms and a block saved": ("gemma3_text", QUERIES | {"modules_to_save": ["norm", "k_norm", "layers.1.mlp"]}),
    "a transposed matrix saved": ("gpt2", {"target_modules": ["c_attn"], "modules_to_save": ["c_fc", "wpe"]}),
    "all biases": ("gpt_neox", {"target_modules": ["dense"], "bias": "all"}),
    "its own biases": ("llama", {"target_modules": ["k_proj", "up_proj"], "bias": "lora_only"}),
    "a bias in B": ("qwen2", {"target_modules": ["v_proj", "down_proj"], "lora_bias": True}),
    "a bias in B, fused": ("phi3", ALL_LINEAR | {"lora_bias": True}),
    "some layers": ("llama", QUERIES | {"layers_to_transform": [0, 2], "layers_pattern": "layers"}),
    "one layer": ("gpt2", {"target_modules": ["c_fc"], "layers_to_transform": 1}),
    "a pattern, less some": ("llama", {"target_modules": r".*\.(q|v)_proj", "exclude_modules": ["1.self_attn.v_proj"]}),
    "trained tokens": ("llama", QUERIES | {"trainable_token_indices": IDS[:3]}),
    "tied, trained tokens": ("qwen2", QUERIES | {"trainable_token_indices": {"embed_tokens": IDS[:3]}}),
    "more rows": ("llama", QUERIES | {"rows": 410}),
    "fewer rows": ("llama", ENDS | {"rows": 398}),
    "tied, more rows": ("qwen2", QUERIES | {"rows": 410, "trainable_token_indices": [IDS[0], 405]}),
    "tied, more rows saved": ("qwen2", QUERIES | {"rows": 410, "modules_to_save": ["embed_tokens"]}),
    "experts": ("granitemoe", EXPERTS | {"rank_pattern": {"down_proj": 3}}),
    "some experts' matrices": ("olmoe", {"target_modules": [], "target_parameters": ["1.mlp.experts.down_proj"]}),
    "an orthogonal start": ("llama", QUERIES | {"init_lora_weights": "orthogonal"}),
}
# The transformers engine makes the same changes by code of its own.
CASES_FOR_TRANSFORMERS = ["DoRA, transposed", "tied, embedding alone", "a bias in B", "tied, more rows", "experts"]


@pytest.fixture(scope="module")
def base_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")

    def saved(family):
        return folder / family if (folder / family).exists() else tiny.save(tiny.live(family), folder / family)

    return saved


def assert_same_logits(model, live):
    np.testing.assert_allclose(model.logits(IDS), tiny.logits(live, IDS), atol=2e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_every_linear_map_of_every_family(family, base_of, tmp_path):
    live = tiny_adapters.save(base_of(family), tmp_path, **ALL_LINEAR)
    model = maslov.load(tmp_path)
    assert_same_logits(model, live)
    assert np.abs(model.logits(IDS) - maslov.load(base_of(family)).logits(IDS)).max() > 0.05
    assert ("unembed" in model.arrays) != live.config.tie_word_embeddings


@pytest.mark.parametrize("case", CASES)
def test_each_setting_saved_and_live(case, base_of, tmp_path):
    family, settings = CASES[case]
    live = tiny_adapters.save(base_of(family), tmp_path, **settings)
    model = maslov.load(base_of(family), adapter=tmp_path)
    assert_same_logits(model, live)
    assert_same_logits(maslov.load(live), live)
    assert maslov.load_tokenizer(tmp_path).rows == model.tokenizer.rows == live.config.vocab_size


@pytest.mark.parametrize("case", CASES_FOR_TRANSFORMERS)
def test_under_the_transformers_engine(case, base_of, tmp_path):
    family, settings = CASES[case]
    live = tiny_adapters.save(base_of(family), tmp_path, **settings)
    model = maslov.load(tmp_path, engine="transformers")
    assert_same_logits(model, live)
    assert model.level == "circuit"


def test_a_base_that_only_transformers_runs(tmp_path):
    sizes = {"hidden_size": 32, "word_embed_proj_dim": 32, "ffn_dim": 48, "num_attention_heads": 4}
    config = transformers.OPTConfig(vocab_size=tiny.ROWS, num_hidden_layers=2, init_std=0.2, **sizes)
    torch.manual_seed(0)
    base = tiny.save(transformers.OPTForCausalLM(config).half(), tmp_path / "base")
    live = tiny_adapters.save(base, tmp_path / "adapter", **ALL_LINEAR).float()
    model = maslov.load(tmp_path / "adapter")
    assert (model.engine, model.level) == ("transformers", "circuit")
    assert_same_logits(model, live)
    assert maslov.verify(model).passed
    assert model.fingerprint != maslov.load(base).fingerprint

    assert_same_logits(maslov.load(live), live)
    with pytest.raises(maslov.InputError, match="never changes a live model"):
        maslov.load(transformers.OPTForCausalLM(config), adapter=tmp_path / "adapter")


def test_experts_that_were_adapted_one_by_one(base_of, tmp_path):
    """As with transformers 4, whose experts were modules. peft fuses such an adapter as it loads it."""
    tiny_adapters.save(base_of("mixtral"), tmp_path, **QUERIES)
    random = np.random.default_rng(0)
    tensors = {}
    for layer, expert in np.ndindex(3, 6):
        for matrix, (outputs, inputs) in {"w1": (12, 32), "w3": (12, 32), "w2": (32, 12)}.items():
            module = f"base_model.model.model.layers.{layer}.block_sparse_moe.experts.{expert}.{matrix}"
            tensors[f"{module}.lora_A.weight"] = random.normal(0, 0.2, (2, inputs)).astype(np.float32)
            tensors[f"{module}.lora_B.weight"] = random.normal(0, 0.2, (outputs, 2)).astype(np.float32)
    change_tensors(tmp_path, lambda _: tensors)
    change_settings(tmp_path, target_modules=["w1", "w2", "w3"])

    state = safetensors.torch.load_file(base_of("mixtral") / "model.safetensors")
    for name in [name for name in state if ".experts." in name]:
        module = "base_model.model." + name.removesuffix(".weight")
        state[name] += torch.from_numpy(1.5 * tensors[f"{module}.lora_B.weight"] @ tensors[f"{module}.lora_A.weight"])
    config = transformers.AutoConfig.from_pretrained(base_of("mixtral"))
    by_hand = transformers.MixtralForCausalLM.from_pretrained(None, config=config, state_dict=state)
    assert_same_logits(maslov.load(tmp_path), by_hand.requires_grad_(False))


def test_older_names_and_pickled_half_precision(base_of, tmp_path):
    live = tiny_adapters.save(base_of("gpt_neox"), tmp_path, target_modules=["lm_head", "dense"], use_dora=True)
    state = safetensors.torch.load_file(tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_model.safetensors").unlink()
    older = {name.replace("lm_head", "embed_out"): state[name].bfloat16() for name in state if "lora_" in name}
    torch.save(older, tmp_path / "adapter_model.bin")
    change_settings(tmp_path, target_modules=["embed_out", "dense"], enable_lora=None, merge_weights=False)
    for name, weight in live.named_parameters():
        if "lora_" in name:
            weight.copy_(weight.bfloat16())
    assert_same_logits(maslov.load(tmp_path), live)


@pytest.mark.parametrize("case", ["llama", "gpt_neox", "phi3", "qwen2_moe"])
@pytest.mark.parametrize("suffix", [".gguf", ".bundle"])
def test_on_a_gguf_file_or_a_bundle(case, suffix, tmp_path, caplog):
    base = tiny.save(tiny_gguf.live(case), tmp_path / "base")
    live = tiny_adapters.save(base, tmp_path / "adapter", **ALL_LINEAR)
    converted = maslov.convert(base, tmp_path / f"base{suffix}").path
    assert_same_logits(maslov.load(converted, adapter=tmp_path / "adapter"), live)
    assert_same_logits(maslov.load(converted, adapter=tmp_path / "adapter", weights="stored"), live)
    assert "was trained on" not in caplog.text


@pytest.mark.filterwarnings("ignore:Found unexpected adapter keys")  # peft saves a copy that it does not read
def test_the_adapters_own_tokenizer_and_template(base_of, tmp_path):
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.add_tokens([f"<new{number}>" for number in range(405 - len(tokenizer))])
    tokenizer.chat_template = "<new0>{{ messages[0].content }}<new76>"
    live = tiny_adapters.save(base_of("llama"), tmp_path, rows=405, modules_to_save=["lm_head"], **QUERIES)
    tokenizer.save_pretrained(tmp_path)

    model = maslov.load(tmp_path)
    ids = tokenizer("the cat<new76>").input_ids
    assert max(ids) >= tiny.ROWS
    np.testing.assert_allclose(model.logits("the cat<new76>"), tiny.logits(live, ids), atol=2e-4)
    assert maslov.load_tokenizer(base_of("llama"), adapter=tmp_path).fingerprint == model.tokenizer.fingerprint
    verification = maslov.verify(model)
    assert (verification.passed, verification.same_ids, verification.same_chat_ids) == (True, True, True)


def test_a_live_model_with_two_adapters_is_read_at_the_active_one_and_left_alone():
    live = tiny_adapters.adapted(tiny.live("llama"), modules_to_save=["lm_head"], **QUERIES)
    live.add_adapter("other", peft.LoraConfig(r=3, target_modules=["v_proj"], init_lora_weights=False))
    before = copy.deepcopy(live.state_dict())
    for name in ("other", "default"):
        live.set_adapter(name)
        assert_same_logits(maslov.load(live.requires_grad_(False)), live)
    assert all(torch.equal(tensor, before[name]) for name, tensor in live.state_dict().items())


def test_a_live_model_shows_what_its_start_did_to_the_base():
    live = tiny_adapters.adapted(tiny.live("llama"), init_lora_weights="pissa", **QUERIES)
    assert_same_logits(maslov.load(live), live)


def test_an_adapter_that_transformers_loaded(base_of, tmp_path):
    tiny_adapters.save(base_of("llama"), tmp_path, **QUERIES)
    live = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).requires_grad_(False)
    assert_same_logits(maslov.load(live), live)
    assert maslov.load(live).fingerprint == maslov.load(tmp_path).fingerprint


def test_no_pytorch_is_needed(base_of, tmp_path):
    live = tiny_adapters.save(base_of("llama"), tmp_path, use_dora=True, **QUERIES)
    program = (
        "import sys, maslov\n"
        f"print(maslov.load(sys.argv[1]).logits({IDS})[-1].max())\n"
        "assert not {'torch', 'peft', 'transformers'} & sys.modules.keys()"
    )
    printed = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(tiny.logits(live, IDS)[-1].max(), abs=2e-4)

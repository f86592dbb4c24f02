"""What the later families bring: scaled rope, soft-caps, post-norms and a multimodal wrapper."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from scipy.special import log_softmax, softmax

import brute
import maslov
import tiny
from maslov.checkpoints.families import layout_for
from maslov.model.generation import continue_greedily

IDS = tiny.random_ids(tiny.CONTEXT)
ORIGINAL = {"original_max_position_embeddings": 24}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 1.1, 1.5, 2.0], "long_factor": [1.2, 3.0, 5.0, 9.0]}
SCALINGS = [
    {"rope_type": "linear", "factor": 3.0},
    {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL},
    {"rope_type": "yarn", "factor": 4.0, **ORIGINAL},
    {"rope_type": "yarn", "factor": 4.0, "beta_fast": 2, "beta_slow": 0.3, "truncate": False, **ORIGINAL},
    {"rope_type": "yarn", "factor": 4.0, "mscale": 2.0, "mscale_all_dim": 0.7, **ORIGINAL},
    {"rope_type": "yarn", "factor": 2.0, "attention_factor": 1.3},
    LONGROPE | ORIGINAL,
    LONGROPE | ORIGINAL | {"factor": 9.0},
]


def assert_same_logits(model, live, ids=IDS):
    np.testing.assert_allclose(model.logits(ids), tiny.logits(live, ids), atol=1e-4)


@pytest.mark.parametrize("scaling", SCALINGS, ids=lambda scaling: scaling["rope_type"])
@pytest.mark.parametrize("family", ["llama", "qwen2", "gpt_neox", "olmo2"])
def test_rope_scalings_in_both_spellings(family, scaling, tmp_path):
    whole = {"rotary_pct": 1.0} if family == "gpt_neox" else {}
    live = tiny.live(family, rope_parameters=scaling | {"rope_theta": 50.0}, **whole)
    live.save_pretrained(tmp_path / "saved")
    maslov.convert(tmp_path / "saved", tmp_path / "bundle")
    config = json.loads((tmp_path / "saved/config.json").read_text())
    older = {("type" if name == "rope_type" else name): value for name, value in scaling.items()}
    config |= {"rope_parameters": None, "rope_scaling": older, "rope_theta": 50, "rotary_emb_base": 50, **whole}
    (tmp_path / "saved/config.json").write_text(json.dumps(config))
    for model in map(maslov.load, (tmp_path / "saved", tmp_path / "bundle")):
        for length in (24, 25, 96):
            assert_same_logits(model, live, IDS[:length])


def test_longrope_follows_each_text_s_own_length(tmp_path):
    live = tiny.live("phi3", partial_rotary_factor=1.0, rope_parameters=dict(LONGROPE), **ORIGINAL)
    model = maslov.load(live)
    ids = list(IDS[:20])
    for _ in range(10):
        ids.append(tiny.logits(live, ids)[-1].argmax())
    assert list(continue_greedily(model.forward, IDS[:20], 10)) == ids[20:]
    (tmp_path / "ids.json").write_text(json.dumps(IDS[:60].tolist()))
    expected = np.concatenate([tiny.logits(live, IDS[:40]), tiny.logits(live, IDS[40:60])])
    np.testing.assert_allclose(np.concatenate(model.batch_logits([IDS[:40], IDS[40:60]])), expected, atol=1e-4)
    rows = maslov.survey(model, tmp_path / "ids.json", store="none", chunk=40, out=tmp_path / "run").to_frame()
    np.testing.assert_allclose(rows.logit, expected.max(1), atol=1e-4)
    for scope in ("all", "position"):
        (found,) = maslov.ablate(model, IDS[:40], "L0.H1", scope=scope).results
        second, first = np.sort(brute.Hooked(live).ablated(IDS[:40], ["L0.H1"], scope))[-2:]
        assert found.margin == pytest.approx(first - second, abs=1e-4)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize("family", ["gemma2", "gemma3_text"])
def test_logits_are_taken_before_a_cap_and_probabilities_after_it(family, device):
    live = tiny.live(family, final_logit_softcapping=3.0)
    model = maslov.load(live, tiny.tokenizer(), device=device)
    ids = IDS[:12]
    assert_same_logits(model, live)
    before = tiny.logits(tiny.live(family), ids)
    probs = softmax(tiny.logits(live, ids), 1)
    trace = maslov.explain(model, ids, store="none", against=7)
    assert [row.logit for row in trace] == pytest.approx(before.max(1), abs=1e-4)
    assert [row.prob for row in trace] == pytest.approx(probs.max(1), abs=1e-5)
    assert [r.prob for r in trace[-1].rivals] == pytest.approx(np.sort(probs[-1])[:-6:-1], abs=1e-5)
    assert (trace.against.prob, trace.details[-1].top_probs[-1]) == pytest.approx((probs[-1, 7], probs[-1].max()), 1e-3)
    program = maslov.export(model, ids, store="none", candidates=5).program
    soft = maslov.evaluate(text=program, semiring="log")
    assert soft.logit == pytest.approx(before[-1].max(), abs=1e-4) and not soft.warnings
    assert soft.probs == pytest.approx({token: probs[-1, token] for token in soft.probs}, abs=1e-5)
    assert dict(maslov.evaluate(text=program)["prob"]) == pytest.approx(soft.probs, abs=1e-6)
    doubled = log_softmax(model.logits(ids, maslov.SiteTap(["scores"], lambda site, layer, scores: 2 * scores)), 1)
    (sharpened,) = maslov.attention(model, ids, betas=[2], store="none").sweep
    assert sharpened.kl == pytest.approx((probs * (np.log(probs) - doubled)).sum(1).mean(), abs=1e-5)


def test_gemma3_inside_a_multimodal_checkpoint(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = tiny.live("gemma3_text", tie_word_embeddings=True, final_logit_softcapping=2.0)
    config = transformers.Gemma3Config(
        text_config=text.config, vision_config=vision | {"image_size": 8, "patch_size": 4}, mm_tokens_per_image=4
    )
    live = transformers.Gemma3ForConditionalGeneration(config).eval().requires_grad_(False)
    live.model.language_model.load_state_dict(text.model.state_dict())
    tiny.save(live, tmp_path)
    for model in (maslov.load(live), maslov.load(tmp_path)):
        np.testing.assert_allclose(model.logits(IDS), tiny.logits(live, IDS), atol=2e-4)
    assert maslov.verify(maslov.load(tmp_path)).passed


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_config_that_leaves_settings_out(family, tmp_path):
    """Each family's defaults must be those of transformers."""
    bare = layout_for({"model_type": family})
    full_config = transformers.AutoConfig.for_model(family)
    assert bare.spec == layout_for(full_config.to_dict() | {"eos_token_id": None}).spec
    assert bare.tied == full_config.tie_word_embeddings
    tiny.save(tiny.live(family), tmp_path)
    assert maslov.verify(maslov.load(tmp_path)).passed


def test_what_training_leaves_behind(tmp_path):
    live = tiny.live("llama")
    tiny.save(live, tmp_path)
    weights = {f"_orig_mod.{name}": value.clone() for name, value in live.state_dict().items()}
    safetensors.torch.save_file(weights | {"v_head.summary.weight": torch.ones(1, 32)}, tmp_path / "model.safetensors")
    for name in ("training_args.bin", "optimizer.pt"):
        (tmp_path / name).write_bytes(b"never read")
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [0, 5]}')
    assert_same_logits(maslov.load(tmp_path), live)
    assert maslov.load(tmp_path).spec.end_ids == (0, 5)


def test_a_copy_of_the_built_in_code_is_not_run(tmp_path):
    live = tiny.live("phi3", auto_map={"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"})
    live.save_pretrained(tmp_path)
    (tmp_path / "modeling_phi3.py").write_text("raise SystemExit('it ran')")
    assert_same_logits(maslov.load(tmp_path), live)

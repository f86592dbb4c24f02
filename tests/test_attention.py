import copy

import numpy as np
import pytest
import torch
import transformers

import maslov
import tiny

IDS = tiny.random_ids(20)


def sharpened(live, beta, heads):
    """A copy whose attention multiplies its queries by beta, or takes the top key, at `heads`: [layers, heads]."""

    def attend(module, query, key, value, attention_mask, scaling=None, softcap=None, **_):
        heads_per_key_head = query.shape[1] // key.shape[1]
        key = key.repeat_interleave(heads_per_key_head, 1)
        value = value.repeat_interleave(heads_per_key_head, 1)
        scores = query @ key.mT * (scaling or query.shape[-1] ** -0.5)
        scores = softcap * torch.tanh(scores / softcap) if softcap else scores
        soft = (scores + attention_mask).softmax(-1)
        hard = torch.nn.functional.one_hot(soft.argmax(-1), soft.shape[-1]).float()
        sharp = hard if beta == np.inf else (beta * scores + attention_mask).softmax(-1)
        pattern = torch.where(torch.tensor(heads[module.layer_idx])[:, None, None], sharp, soft)
        return (pattern @ value).transpose(1, 2).contiguous(), pattern

    transformers.AttentionInterface.register("sharpened", attend)
    transformers.AttentionMaskInterface.register("sharpened", transformers.masking_utils.eager_mask)
    altered = copy.deepcopy(live)
    altered.config._attn_implementation = "sharpened"
    return altered


def kl(plain, altered):
    first = torch.tensor(plain).double().log_softmax(1)
    second = torch.tensor(altered).double().log_softmax(1)
    return float((first.exp() * (first - second)).sum(1).mean())


def test_the_sweep_equals_transformers(pair):
    live, model = pair
    plain = tiny.logits(live, IDS)
    betas = [3, 1, np.inf, 0.5]
    study = maslov.attention(model, IDS, betas=betas, store="none")
    assert [row.beta for row in study.sweep] == betas and len(study.layers) == 3 * 3
    for row in study.sweep + study.layers:
        heads = np.full((3, 4), row.layer is None)
        heads[row.layer or 0] = True
        logits = tiny.logits(sharpened(live, row.beta, heads), IDS)
        assert row.kl == pytest.approx(kl(plain, logits), abs=1e-4, rel=1e-3)
        assert row.agreement == (logits.argmax(1) == plain.argmax(1)).mean()
        assert row.layer is not None or row.token_ids == logits.argmax(1).tolist()
    assert (study.sweep[1].kl, study.sweep[1].agreement) == (0, 1)


def test_extreme_betas_reach_their_limits(model):
    huge, hard, tiny_beta, small = maslov.attention(model, IDS, betas=[1e300, "inf", 1e-300, 1e-9], store="none").sweep
    assert (huge.kl, tiny_beta.kl) == pytest.approx((hard.kl, small.kl), rel=1e-4)


def head_outputs(model, hard_layer=None):
    """For each layer: [queries after the first, heads, head_width]."""
    outputs = []

    def tap(site, layer, value):
        if site == "heads":
            outputs.append(value[0, 1:].copy())
        elif layer == hard_layer:
            return (value == value.max(-1, keepdims=True)).astype(np.float32)

    model.logits(IDS, maslov.SiteTap(["pattern", "heads"], tap))
    return outputs


def test_heads_equal_their_definitions(pair):
    live, model = pair
    attentions = live(torch.tensor(IDS[None]), output_attentions=True).attentions
    patterns = torch.cat(attentions).double().numpy()[:, :, 1:]  # [layers, heads, queries after the first, keys]
    soft_outputs = head_outputs(model)
    hard_outputs = [head_outputs(model, hard_layer=layer)[layer] for layer in range(3)]
    for row in maslov.attention(model, IDS, betas=[1], store="none").heads:
        pattern = patterns[row.layer, row.head]
        soft = soft_outputs[row.layer][:, row.head]
        hard = hard_outputs[row.layer][:, row.head]
        off_sink = pattern.argmax(1) > 0
        assert row.sink_share == pytest.approx(1 - off_sink.mean())
        for found, where in ((row, slice(None)), (row.off_sink, off_sink)):
            weights = np.sort(pattern[where], 1)
            entropy = -(weights * np.log(weights + 1e-300)).sum(1) / np.log((weights > 0).sum(1))
            gap = np.log(weights[:, -1] / weights[:, -2])
            error = np.linalg.norm((hard - soft)[where]) / np.linalg.norm(soft[where])
            expected = (weights[:, -1].mean(), gap.mean(), entropy.mean(), error)
            assert (found.top_weight, found.gap, found.entropy, found.hard_error) == pytest.approx(expected, rel=1e-3)


def test_the_hard_set_is_scored_on_other_passages(model, store, book):
    ids = model.tokenizer.encode(book.read_text(encoding="utf-8"))
    chunks = [ids[start : start + 40] for start in range(0, len(ids), 40)]
    study = maslov.attention(model, files=book, betas=[np.inf], agreement=0.6, random_sets=2, store=store, chunk=40)
    found = study.hard_set
    live = tiny.live("llama")
    assert 0 < len(found.heads) < 12 and len(found.random) == 2
    altered = sharpened(live, np.inf, np.array([row.name in found.heads for row in study.heads]).reshape(3, 4))
    plain = [tiny.logits(live, chunk).argmax(1) for chunk in chunks]
    hard = [tiny.logits(altered, chunk).argmax(1) for chunk in chunks]
    same = [a == b for a, b in zip(plain, hard)]
    assert study.token_ids == np.concatenate(plain).tolist()
    assert found.fitted_agreement == pytest.approx(np.concatenate(same[::2]).mean(), abs=0.01)
    assert found.fitted_agreement >= 0.6
    assert found.held_out.agreement.value == pytest.approx(np.concatenate(same[1::2]).mean(), abs=0.01)
    routes = study.sweep[0].by_route
    assert sum(kept.kl.n for kept in routes.values()) == 2 * study.n == 2 * len(ids)


def test_corpus_is_another_name_for_files(model, book):
    options = {"betas": [2], "layers": False, "hard_set": False, "sample": 40, "chunk": 20, "store": "none"}
    assert maslov.attention(model, corpus=book, **options) == maslov.attention(model, files=book, **options)
    with pytest.raises(maslov.InputError, match="`corpus` is another name for `files`"):
        maslov.attention(model, files=book, corpus=book)
    with pytest.raises(maslov.InputError, match="either a prompt, or `files` without `chat=True`"):
        maslov.attention(model, files=book, chat=True)


def test_pytorch_agrees(checkpoint, model):
    ours = maslov.attention(model, IDS, store="none")
    theirs = maslov.attention(maslov.load(checkpoint, device="torch-cpu"), IDS, store="none")
    assert [row.kl for row in ours.layers] == pytest.approx([row.kl for row in theirs.layers], abs=1e-4)
    assert ours.to_frame().to_numpy() == pytest.approx(theirs.to_frame().to_numpy(), rel=1e-3)


def test_the_command(cli, checkpoint, store, book):
    common = ("--model", checkpoint, "--store", store.info().name)
    document = cli.json("attention", "the cat sat", "--beta", "1,inf", *common)
    assert [row["beta"] for row in document["sweep"]] == [1, "inf"] and len(document["heads"]) == 12
    assert len(document["sweep"][1]["token_ids"]) == len(document["ids"]) and "--corpus" in document["notes"][0]
    assert "random sets" in cli("attention", "--corpus", book, book, "--beta", "2", "--agreement", "0.5", *common)
    assert "L2.H3" in cli("attention", "the cat", "--all", *common)
    for beta in ("0", "-1", "nan", "two", ""):
        assert "beta" in cli.refusal("attention", "the cat", "--beta", beta, *common)
    assert "one token" in cli.refusal("attention", "--ids", "5", *common)
    assert "either" in cli.refusal("attention", *common)

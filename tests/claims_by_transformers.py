"""The claims that rest on studies, computed by running a Llama in `transformers`, and by enumeration."""

import copy

import numpy as np
import torch
import transformers
from scipy.special import log_softmax

import maslov
import tiny


def with_attention(live, weigh):
    """A copy of the model whose attention pattern is `weigh(layer, scores)`. Both are [heads, queries, keys]."""

    def attend(module, query, key, value, attention_mask, scaling, **_):
        key = key.repeat_interleave(module.num_key_value_groups, dim=1)
        value = value.repeat_interleave(module.num_key_value_groups, dim=1)
        scores = query @ key.mT * scaling
        hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        pattern = weigh(module.layer_idx, scores[0].masked_fill(hidden, -torch.inf))[None]
        return (pattern @ value).transpose(1, 2).contiguous(), pattern

    transformers.AttentionInterface.register("weighed", attend)
    altered = copy.deepcopy(live)
    altered.config._attn_implementation = "weighed"
    return altered


def hard_agreement(live, slices):
    """Each slice is some ids, and how many of the last ones decide."""

    def top_key_alone(layer, scores):
        return torch.nn.functional.one_hot(scores.argmax(-1), scores.shape[-1]).float()

    hard = with_attention(live, top_key_alone)
    kept = [(tiny.logits(hard, ids).argmax(1) == tiny.logits(live, ids).argmax(1))[-last:] for ids, last in slices]
    return np.concatenate(kept).mean()


def attention_identities(live, ids):
    """By claim, the share of all heads' rows of scores for which it is true. The first row has no choice to make."""
    by_head = []

    def keep(layer, scores):
        by_head.extend(scores.double().numpy())
        return scores.softmax(-1)

    tiny.logits(with_attention(live, keep), ids)
    rng = np.random.default_rng(0)
    holds = {"dequantization": [], "tropical_product": [], "best_path": []}
    for scores in by_head:
        values = rng.standard_normal(len(ids))
        for query in range(1, len(ids)):
            row = scores[query, : query + 1]
            attended = row.argmax()
            soft_maximum = np.logaddexp.reduce(64 * row) / 64
            holds["dequantization"].append(abs(soft_maximum - row.max()) <= np.log(len(row)) / 64)
            holds["tropical_product"].append(attended == (row + values[: query + 1]).argmax())
            two_steps = row[:, None] + scores[: query + 1]  # [first key, second key]
            first_key, _ = np.unravel_index(two_steps.argmax(), two_steps.shape)
            holds["best_path"].append(attended == first_key)
    return {claim: np.mean(rows) for claim, rows in holds.items()}


def low_rank_kls(live, slices, rank):
    """By method, the mean KL of a low-rank unembedding. It is scored on every fourth slice and fitted on the rest."""
    finals = [live.model(torch.tensor(ids[None])).last_hidden_state[0, -last:].double().numpy() for ids, last in slices]
    scoring = np.concatenate(finals[1::4])
    fitting = np.concatenate([final for place, final in enumerate(finals) if place % 4 != 1])
    rows = live.lm_head.weight.double().numpy()
    rows = rows - rows.mean(0)
    true = log_softmax(scoring @ rows.T, axis=1)

    def kl(decomposed, shift):
        left = np.linalg.svd(decomposed, full_matrices=False).U[:, :rank]
        logits = (scoring - shift) @ rows.T @ left @ left.T + rows @ shift
        return (np.exp(true) * (true - log_softmax(logits, axis=1))).sum(1).mean()

    no_shift = np.zeros(rows.shape[1])
    return {
        "data_aware": kl(rows @ fitting.T, no_shift),
        "svd": kl(rows, no_shift),
        "svd_with_mean": kl(rows, fitting.mean(0)),
    }


def margin_when_cut(live, ids, links, token, rival):
    def cut_heads(layer, scores):
        pattern = scores.softmax(-1)
        for link in links:
            if link.head is not None and link.layer == layer:
                pattern[link.head, link.target, link.source] = 0
        return pattern

    def silence(position):
        return lambda module, inputs, write: write.index_fill(1, torch.tensor(position), 0)

    cut = with_attention(live, cut_heads)
    for link in links:
        if link.head is None:
            cut.model.layers[link.layer].mlp.register_forward_hook(silence(link.target))
    logits = tiny.logits(cut, ids)[-1]
    return logits[token] - logits[rival]


def random_paths_outdone(live, model, prompts):
    """The mean share of 7 random paths whose cutting leaves more margin than the best path's. A tie counts half.

    maslov finds the paths, and `transformers` cuts them.
    """
    shares = []
    for seed, ids in enumerate(prompts):
        found = maslov.paths(model, ids, top=1, progress=False)
        best = found.max_plus[0].links
        others = maslov.random_paths(model, best, 7, seed)
        if set(others) == {best}:
            continue
        margins = {
            links: margin_when_cut(live, ids, links, found.token_id, found.against_id) for links in {best, *others}
        }
        shares.append(np.mean([0.5 if links == best else margins[links] > margins[best] for links in others]))
    return np.mean(shares)

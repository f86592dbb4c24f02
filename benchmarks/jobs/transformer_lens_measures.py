"""Per-decision circuit measurements with TransformerLens 4.5 (float32, CPU).

A circuit is one attention head or one MLP neuron; heads are numbered first.
The final LayerNorm is folded into the unembedding, which is centred over the
vocabulary (the library's defaults). Value biases are NOT folded, so zeroing a
head here equals zeroing it in plain transformers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

WINDOW = 64
CHUNK = 256
TOP = 12
BATCH = 16  # windows per forward pass
ROWS = 128  # rows per full-vocabulary product

Summary = dict[str, float]
Hook = tuple[str, Callable[..., Any]]


@dataclass
class Decisions:
    """What the readout needs from a forward pass, one row per decision."""

    z: Tensor  # [n, layers * heads, d_head]
    post: Tensor  # [n, layers * d_mlp]
    scale: Tensor  # [n, 1], the final LayerNorm's divisor
    logits: Tensor  # [n, vocab]
    token: Tensor  # [n], the argmax


class Lens:
    """A bridged model, with its output weights stacked once."""

    def __init__(self, name: str) -> None:
        model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
        model.enable_compatibility_mode(fold_value_biases=False)
        self.model = model
        self.layers: int = model.cfg.n_layers
        self.heads: int = model.cfg.n_heads
        self.d_mlp: int = model.cfg.d_mlp
        self.all_heads = self.layers * self.heads
        self.w_o = torch.cat([b.attn.W_O for b in model.blocks])
        self.w_out = torch.cat([b.mlp.W_out for b in model.blocks])
        self.u: Tensor = model.W_U.T.contiguous()
        self.u_sq = self.u.square().sum(1)
        self.z_names = [f"blocks.{i}.attn.hook_z" for i in range(self.layers)]
        self.post_names = [f"blocks.{i}.mlp.hook_post" for i in range(self.layers)]

    def decide(self, tokens: Tensor, last_only: bool) -> Decisions:
        """Run one forward pass, keeping the last position or all of them."""
        logits, cache = self.model.run_with_cache(
            tokens,
            names_filter=[*self.z_names, *self.post_names, "ln_final.hook_scale"],
            pos_slice=-1 if last_only else None,
            logits_to_keep=1 if last_only else 0,  # passed on to transformers
        )
        logits = logits.flatten(0, 1)
        return Decisions(
            z=torch.cat([cache[k].flatten(0, 1) for k in self.z_names], 1),
            post=torch.cat([cache[k].flatten(0, 1) for k in self.post_names], 1),
            scale=cache["ln_final.hook_scale"].flatten(0, 1),
            logits=logits,
            token=logits.argmax(1),
        )

    def decide_keeping_resid(self, tokens: Tensor) -> tuple[Decisions, list[Tensor]]:
        """Also return every block's input at all positions."""
        resid: list[Tensor] = []
        hooks = [(f"blocks.{i}.hook_in", lambda x, hook: resid.append(x)) for i in range(self.layers)]
        with self.model.hooks(fwd_hooks=hooks):
            return self.decide(tokens, last_only=True), resid

    def attribute(self, d: Decisions) -> Tensor:
        """Each circuit's direct contribution to the argmax logit: [n, circuits].

        get_full_resid_decomposition pairs every row with every direction (n * n).
        """
        direction = self.u[d.token] / d.scale
        heads = (direction @ self.w_o.flatten(0, 1).T).view_as(d.z).mul_(d.z).sum(2)
        return torch.cat([heads, (direction @ self.w_out.T).mul_(d.post)], 1)

    def multiplicity(self, d: Decisions, dla: Tensor) -> Tensor:
        """How many of the TOP circuits pick the argmax token on their own."""
        top = dla.topk(TOP, dim=1).indices.flatten()
        row = torch.arange(len(dla)).repeat_interleave(TOP)
        neuron = (top - self.all_heads).clamp(min=0)
        writes = self.w_out[neuron] * d.post[row, neuron, None]
        for head in top[top < self.all_heads].unique().tolist():
            mask = top == head
            writes[mask] = d.z[row[mask], head] @ self.w_o[head]
        hits = []
        for write, token in zip(writes.split(ROWS), d.token[row].split(ROWS)):
            scores = write @ self.u.T
            hits.append(scores.gather(1, token[:, None])[:, 0] >= scores.amax(1))
        return torch.cat(hits).view(-1, TOP).sum(1)

    def facet(self, d: Decisions) -> Tensor:
        """min over v != t of (L_t - L_v) / ||U_t - U_v||."""
        nearest = []
        for logits, token in zip(d.logits.split(ROWS), d.token.split(ROWS)):
            t = token[:, None]
            squared = torch.addmm(self.u_sq, self.u[token], self.u.T, alpha=-2).add_(self.u_sq[t])
            distance = (logits.gather(1, t) - logits).div_(squared.clamp_(min=1e-12).sqrt_())
            nearest.append(distance.scatter_(1, t, torch.inf).amin(1))
        return torch.cat(nearest)

    def measure(self, d: Decisions) -> Tensor:
        """Participation ratio, mu and nearest facet: [n, 3]."""
        dla = self.attribute(d)
        ratio = dla.sum(1).square() / dla.square().sum(1)
        return torch.stack([ratio, self.multiplicity(d, dla).float(), self.facet(d)], 1)

    def argmax_without(self, resid: Tensor, layer: int, circuit: Tensor) -> Tensor:
        """Resume at `layer` with circuit[i] zeroed at all positions of row i."""
        row, is_head = torch.arange(len(circuit)), circuit < self.all_heads
        head = circuit[is_head] % self.heads
        neuron = (circuit[~is_head] - self.all_heads) % self.d_mlp
        hooks: list[Hook] = [
            (self.z_names[layer], partial(zero, row[is_head], head)),
            (self.post_names[layer], partial(zero, row[~is_head], neuron)),
        ]
        model = self.model
        with model.hooks(fwd_hooks=hooks):
            # The blocks are called directly, since in 4.5 `start_at_layer` still runs those below `layer`.
            extra = self.block_arguments(resid)
            for block in model.blocks[layer:]:
                out = block(resid, **extra)
                resid = out[0] if isinstance(out, tuple) else out
        return model.unembed(model.ln_final(resid[:, -1:]))[:, 0].argmax(1)

    def block_arguments(self, resid: Tensor) -> dict[str, Any]:
        """The causal mask and rotary tables that transformers hands each block."""
        length = resid.shape[1]
        mask = torch.full((length, length), torch.finfo(resid.dtype).min).triu(1)
        extra: dict[str, Any] = {"attention_mask": mask.expand(len(resid), 1, -1, -1)}
        if self.model.cfg.positional_embedding_type == "rotary":
            extra["position_embeddings"] = self.model.rotary_emb(resid, torch.arange(length)[None])
        return extra


def zero(rows: Tensor, units: Tensor, activation: Tensor, hook: Any) -> Tensor:
    activation[rows, :, units] = 0
    return activation


def windows(ids: Tensor, n: int, batch: int = BATCH) -> Iterator[Tensor]:
    yield from ids.unfold(0, WINDOW, 1)[:n].split(batch)


def chunks(ids: Tensor, n: int) -> Iterator[Tensor]:
    yield from ids[None, :n].split(CHUNK, dim=1)


def means(parts: list[Tensor]) -> Summary:
    return dict(zip(("pr", "mu", "facet"), torch.cat(parts).mean(0).tolist()))


def window(lens: Lens, ids: Tensor, n: int) -> Summary:
    return means([lens.measure(lens.decide(x, last_only=True)) for x in windows(ids, n)])


def stream(lens: Lens, ids: Tensor, n: int) -> Summary:
    return means([lens.measure(lens.decide(x, last_only=False)) for x in chunks(ids, n)])


def sweep(lens: Lens, ids: Tensor, n: int) -> Summary:
    flips = 0
    for x in windows(ids, n, batch=max(1, BATCH // lens.heads)):
        d, resid = lens.decide_keeping_resid(x)
        for layer in range(lens.layers):
            heads = (layer * lens.heads + torch.arange(lens.heads)).repeat(len(x))
            after = lens.argmax_without(resid[layer].repeat_interleave(lens.heads, 0), layer, heads)
            flips += int((after.view(len(x), -1) != d.token[:, None]).sum())
    return {"flip_rate": flips / (n * lens.all_heads)}

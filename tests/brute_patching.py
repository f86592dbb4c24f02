"""Patching the slow way: one pair and one patch at a time, with hooks on `transformers`."""

from contextlib import ExitStack

import numpy as np
import torch

from brute import Hooked


def gap(logits, pair):
    return logits[pair["answer"]] - logits[pair["wrong"]]


def patched_gap(live, pair, sources, before_end=None):
    """With the named heads, neurons and blocks taken from the corrupt run, at every position or at one."""
    hooked = Hooked(live)
    corrupt = hooked.activations(pair["corrupt"])
    fills = corrupt
    if before_end is not None:
        fills = hooked.activations(pair["clean"])
        position = len(pair["clean"]) - 1 - before_end
        for block in fills if position >= 0 else ():
            fills[block][position] = corrupt[block][position]
    return gap(hooked.ablated(pair["clean"], sources, "all", fills), pair)


def effect(live, pairs, sources, before_end=None):
    """For each pair."""
    return np.array([patched_gap(live, pair, sources, before_end) - patched_gap(live, pair, []) for pair in pairs])


class EdgeRun:
    """One pass, in which each receiver's input is put together from the senders' writes."""

    def __init__(self, live, ids, is_patched=None, corrupt_writes=None):
        """`is_patched(sender, target, input)` says which edges carry the `corrupt_writes`."""
        self.hooked = Hooked(live)
        self.config = live.config
        self.is_patched = is_patched
        self.corrupt_writes = corrupt_writes
        self.writes = {}
        self.inputs = {}
        self.hooks = ExitStack()
        with self.hooks:
            for number, layer in enumerate(self.hooked.layers):
                self.listen(number, layer)
            self.before(self.hooked.norm, lambda x: x + self.changes("logits", None))
            self.logits = live(torch.tensor(np.array([ids])), use_cache=False).logits[0, -1].double().numpy()

    def before(self, module, edit):
        def hook(_, inputs):
            edited = edit(inputs[0])
            return None if edited is None else (edited, *inputs[1:])

        self.hooks.enter_context(module.register_forward_pre_hook(hook))

    def after(self, module, edit):
        self.hooks.enter_context(module.register_forward_hook(lambda _, inputs, output: edit(output)))

    def listen(self, number, layer):
        if number == 0:
            self.before(layer, lambda x: self.writes.update(embed=x.clone()))
        self.before(layer, lambda x: self.inputs.update({number: x.clone()}))
        for module, parts in self.head_inputs(layer).items():
            self.after(module, lambda output, module=module, parts=parts: self.reread(number, module, parts, output))
        self.before(self.hooked.projections[f"L{number}.attn"], lambda z: self.note_heads(number, z))

        readers = ("ln_2", "pre_feedforward_layernorm", "post_attention_layernorm")
        reader = layer.mlp if self.config.model_type == "olmo2" else first_of(layer, readers)
        self.before(reader, lambda x: x + self.changes(f"L{number}.mlp", None))
        self.after(self.hooked.writers[f"L{number}.mlp"], lambda x: self.writes.update({f"L{number}.mlp": x.clone()}))

    def head_inputs(self, layer):
        """For each module that makes them: (target's heads, input, the columns of its output)."""
        heads = self.hooked.heads
        key_heads = getattr(self.config, "num_key_value_heads", heads)
        width = getattr(self.config, "head_dim", self.config.hidden_size // heads)
        parts = {}
        for order, (name, count) in enumerate({"query": heads, "key": key_heads, "value": key_heads}.items()):
            for head in range(count):
                if self.config.model_type == "gpt2":
                    module, place = layer.attn.c_attn, order * heads + head
                elif self.config.model_type == "gpt_neox":
                    module, place = layer.attention.query_key_value, 3 * head + order
                else:
                    module, place = getattr(layer.self_attn, f"{name[0]}_proj"), head
                share = heads // count
                label = f"H{head}" if share == 1 else f"H{head * share}-H{(head + 1) * share - 1}"
                parts.setdefault(module, []).append((label, name, slice(place * width, (place + 1) * width)))
        return parts

    def reread(self, number, module, parts, output):
        norm = first_of(self.hooked.layers[number], ("ln_1", "input_layernorm")) or (lambda x: x)
        for label, name, columns in parts:
            read = self.inputs[number] + self.changes(f"L{number}.{label}", name)
            output[..., columns] = module.forward(norm(read))[..., columns]

    def note_heads(self, number, outputs):
        projection = self.hooked.projections[f"L{number}.attn"]
        writer = self.hooked.writers[f"L{number}.attn"]
        bias = projection.forward(0 * outputs)
        factors = 1
        if writer is not projection:
            whole = projection.forward(outputs)
            factors = torch.tensor(np.array([self.hooked.frozen(writer, row) for row in whole[0].numpy()])).float()
        for head, columns in enumerate(np.split(np.arange(outputs.shape[-1]), self.hooked.heads)):
            alone = torch.zeros_like(outputs)
            alone[..., columns] = outputs[..., columns]
            self.writes[f"L{number}.H{head}"] = (projection.forward(alone) - bias) * factors

    def changes(self, target, name):
        total = 0
        for sender, write in self.writes.items():
            is_beside = self.config.model_type == "gpt_neox" and sender.split(".")[0] == target.split(".")[0]
            if self.is_patched and not is_beside and self.is_patched(sender, target, name):
                total = total + self.corrupt_writes[sender] - write
        return total


def first_of(module, names):
    return next((getattr(module, name) for name in names if hasattr(module, name)), None)


def edge_gaps(live, pairs, is_patched):
    """For each pair."""
    gaps = []
    for pair in pairs:
        corrupt_writes = EdgeRun(live, pair["corrupt"]).writes
        gaps.append(gap(EdgeRun(live, pair["clean"], is_patched, corrupt_writes).logits, pair))
    return np.array(gaps)

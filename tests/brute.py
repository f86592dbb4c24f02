"""The definitions, computed the slow way: hooks on `transformers`, a vector for every source, dictionaries."""

from collections import Counter, defaultdict
from contextlib import ExitStack

import numpy as np
import torch
from scipy.special import softmax

# The list of layers, the two output projections, and the final norm.
MODULES = {
    "gpt2": ("h", "attn.c_proj", "mlp.c_proj", "ln_f"),
    "gpt_neox": ("layers", "attention.dense", "mlp.dense_4h_to_h", "final_layer_norm"),
}
LLAMA = ("layers", "self_attn.o_proj", "mlp.down_proj", "norm")


class Hooked:
    def __init__(self, model):
        layers, attention, mlp, norm = MODULES.get(model.config.model_type, LLAMA)
        self.model, self.heads = model, model.config.num_attention_heads
        self.layers, self.norm = model.base_model.get_submodule(layers), model.base_model.get_submodule(norm)
        self.projections = {
            f"L{i}.{kind}": layer.get_submodule(path)
            for i, layer in enumerate(self.layers)
            for kind, path in (("attn", attention), ("mlp", mlp))
        }
        self.writers = dict(self.projections)
        if hasattr(self.layers[0], "post_feedforward_layernorm"):
            for i, layer in enumerate(self.layers):
                self.writers[f"L{i}.attn"] = layer.post_attention_layernorm
                self.writers[f"L{i}.mlp"] = layer.post_feedforward_layernorm

    def frozen(self, norm, x):
        """What a norm multiplies `x`, already centred, by."""
        gain = norm.weight.double().numpy() + ("gemma" in self.model.config.model_type)
        return gain / np.sqrt((x**2).mean() + (getattr(norm, "eps", None) or norm.variance_epsilon))

    def run(self, ids, circuits=None, write=None):
        """The last logits. `circuits(block, [positions, units])` and `write(block, [positions, width])` may edit."""

        def before(name, edit):
            def hook(_, inputs):
                value = inputs[0].clone()
                edit(name, value[0])
                return (value, *inputs[1:])

            return hook

        with ExitStack() as hooks:
            for name, projection in self.projections.items():
                if circuits:
                    hooks.enter_context(projection.register_forward_pre_hook(before(name, circuits)))
                if write:
                    hooks.enter_context(self.writers[name].register_forward_hook(lambda *a, n=name: write(n, a[2][0])))
            if write:
                hooks.enter_context(self.layers[0].register_forward_pre_hook(before("embed", write)))
            return self.model(torch.tensor(np.array([ids])), use_cache=False).logits[0, -1].double().numpy()

    def activations(self, ids):
        """Each block's circuits, and the embedding: [positions, units]."""
        found = {}
        self.run(ids, found.__setitem__, lambda name, value: found.update({name: value} if name == "embed" else {}))
        return found

    def means(self, texts):
        found = [self.activations(ids) for ids in texts]
        return {name: torch.cat([one[name] for one in found]).mean(0, keepdim=True) for name in found[0]}

    def ablated(self, ids, sources, scope, fills=None):
        """The last logits, with the named heads, neurons and blocks set to zero or to `fills`."""
        at = slice(-1 if scope == "position" else 0, None)

        def edit(block, value):
            for source in sources:
                layer, _, part = source.partition(".")
                if source == block:
                    units = slice(None)
                elif block == f"{layer}.{ {'H': 'attn', 'N': 'mlp'}.get(part[:1]) }":
                    width = value.shape[1] // self.heads if part[0] == "H" else 1
                    units = slice(int(part[1:]) * width, (int(part[1:]) + 1) * width)
                else:
                    continue
                value[at, units] = fills[block][at, units] if fills else 0

        return self.run(ids, edit, lambda block, value: edit(block, value) if block == "embed" else None)

    def sources(self, ids):
        """At the last position: the logits, each block's and circuit's write after the norm, and circuits' sizes."""
        inputs, writes, circuits, sizes = {}, {}, {}, {}
        logits = self.run(
            ids,
            lambda name, value: inputs.update({name: value[-1].double().numpy()}),
            lambda name, value: writes.update({name: value[-1].double().numpy()}),
        )
        for block, values in inputs.items():
            weight = self.projections[block].weight.double().numpy()
            weight = weight if self.model.config.model_type == "gpt2" else weight.T
            if self.writers[block] is not self.projections[block]:
                whole = self.projections[block](torch.tensor(values).float()).double().numpy()
                weight = weight * self.frozen(self.writers[block], whole)
            layer, kind = block.split(".")
            for unit, part in enumerate(
                np.split(np.arange(len(values)), self.heads if kind == "attn" else len(values))
            ):
                name = f"{layer}.{'H' if kind == 'attn' else 'N'}{unit}"
                circuits[name], sizes[name] = values[part] @ weight[part], np.linalg.norm(values[part])
        is_layer_norm = isinstance(self.norm, torch.nn.LayerNorm)

        def centre(x):
            return x - x.mean() * is_layer_norm

        gain = self.frozen(self.norm, centre(sum(writes.values())))
        blocks, circuits = ({name: centre(x) * gain for name, x in group.items()} for group in (writes, circuits))
        return logits, blocks, circuits, sizes


def participation(values):
    values = np.array(list(values))
    return values.sum() ** 2 / (values**2).sum() if len(values) else 0


def measures(model, ids, convention):
    """The last decision's columns, its blocks' attributions, and its top circuits."""
    logits, blocks, circuits, sizes = Hooked(model).sources(ids)
    raw = model.get_output_embeddings().weight.double().numpy()
    rows = raw - raw.mean(0) if convention == "centred" else raw
    t, v = np.argsort(-logits)[:2]
    attributions = {name: write @ rows[t] for name, write in circuits.items()}

    def largest(names, key, count):
        return sorted(names, key=lambda name: -key[name])[:count]

    scored, top = list(circuits), largest(circuits, attributions, 12)
    if convention == "paper":
        heads = largest([name for name in circuits if ".H" in name], sizes, 64)
        layers = [[name for name in circuits if name.startswith(f"L{i}.N")] for i in range(len(blocks) // 2)]
        neurons = [name for names in layers for name in largest(names, sizes, 16)]
        scored = heads + neurons
        top = largest(largest(heads, attributions, 6) + largest(neurons, attributions, 6), attributions, 12)
    own = [int((raw @ circuits[name]).argmax()) for name in top]
    lengths = np.linalg.norm(raw[t] - raw, axis=1)
    distances = np.divide(logits[t] - logits, lengths, out=np.full(len(raw), np.inf), where=lengths > 0)
    leads = sorted((write @ (raw[t] - raw[v]) for write in blocks.values()), reverse=True)
    margin = logits[t] - logits[v]
    probs = softmax(logits)
    row = {
        "token_id": t,
        "runner_up_id": v,
        "logit": logits[t],
        "prob": 1 / np.exp(logits - logits[t]).sum(),
        "entropy": -(probs[probs > 0] * np.log(probs[probs > 0])).sum(),
        "margin": margin,
        "normalised_margin": distances[v],
        "facet_distance": distances.min(),
        "facet_id": distances.argmin(),
        "coherence": rows[t] @ rows[v] / np.linalg.norm(rows[t]) / np.linalg.norm(rows[v]),
        "pr": participation(attributions[name] for name in scored if attributions[name] > 0),
        "pr_signed": participation(attributions[name] for name in scored),
        "mu": own.count(t),
        "top_source": top[0],
        "top_dla": attributions[top[0]],
        "top_pivotality": circuits[top[0]] @ (raw[t] - raw[v]),
        "top_supports": own[0] == t,
        "block_pr": participation(lead for lead in leads if lead > 0),
        "blocks_to_flip": next((k for k in range(1, len(leads) + 1) if sum(leads[:k]) > margin + 1e-5), None),
    }
    tops = [(name, attributions[name], circuits[name] @ (raw[t] - raw[v]), pick) for name, pick in zip(top, own)]
    return row, {name: write @ rows[t] for name, write in blocks.items()}, tops


class Rules:
    """The store. `observed` holds pairs of a context and the token counted after it."""

    def __init__(self, observed, closed):
        self.closed, self.counts = set(closed), defaultdict(Counter)
        for context, successor in observed:
            for key in self.keys(context):
                self.counts[key][successor] += 1

    @classmethod
    def of_corpus(cls, documents, closed):
        return cls(((ids[max(0, i - 3) : i], ids[i]) for ids in documents for i in range(1, len(ids))), closed)

    def keys(self, context):
        skeleton = [token if token in self.closed else None for token in context]
        kinds = [("quad", 3, context), ("tri", 2, context), ("bi", 1, context)]
        kinds += [("grammar", 3, skeleton), ("grammar", 2, skeleton)] if self.closed else []
        return [(rule, *tokens[-span:]) for rule, span, tokens in kinds if len(tokens) >= span] + [("uni",)]

    def ranked(self, key):
        return [token for token, _ in self.counts[key].most_common()]  # ties stay in the order first seen

    def route(self, context, t, recent=64, induction=4, ngram=8, uni=128, longest=()):
        followers = [
            [context[i] for i in range(len(context) - 1, span - 1, -1) if context[i - span : i] == context[-span:]]
            for span in (3, 2, 1)
        ]
        tables = [(key[0], self.ranked(key)[:ngram]) for key in self.keys(context)[:-1]]
        frequent, last = self.ranked(("uni",)), context[max(0, len(context) - recent) :]
        lists = [("longest", longest), ("induction", [token for found in followers for token in found][:induction])]
        lists += tables
        lists += [("recent", last), ("closed", list(self.closed)), ("uni", frequent[:uni])]
        tops = [found[0] for found in (longest, *followers[:2], *(found for _, found in tables), frequent) if found]
        candidates = {token for _, found in lists for token in found}
        rule, listed = next(((name, found) for name, found in lists if t in found), (None, None))
        unnumbered = (None, "recent", "closed")
        return {
            "route": "retrieved" if t == tops[0] else "selected" if t in candidates else "composed",
            "store_token_id": tops[0],
            "candidates": len(candidates),
            "rule": rule,
            "rule_rank": None if rule in unnumbered else listed.index(t) + 1,
            "rules_fired": tuple(dict.fromkeys(name for name, found in lists if found and name not in unnumbered)),
            "any_rule_top1": t in tops,
            "floor_covered": t in last or t in frequent[:uni],
            "frequency_covered": t in frequent[: len(candidates)],
        }

"""A tap's sites, reached the slow way: by hooks on the modules of `transformers`."""

from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import torch

import maslov
import tiny
from brute import Hooked
from brute_experts import Plain

# The module whose input the MLP reads. OLMo 2 has no norm before its MLP.
MLP_READERS = {
    "gpt2": "ln_2",
    "gemma2": "pre_feedforward_layernorm",
    "gemma3_text": "pre_feedforward_layernorm",
    "olmo2": "mlp",
}


@cache
def models(family, engine="native"):
    """A tiny model in `transformers`, with any mixture made plain so that hooks reach it, and the same in maslov."""
    live = tiny.live(family)
    model = maslov.load(live, tiny.tokenizer(), engine=engine)
    return (Plain(live).model if family in tiny.MIXTURES else live), model


@contextmanager
def tapped(live, edit):
    """Within it, each pass over one text calls `edit(site, layer, value)`, which may change the value in place.

    The value is a NumPy array that starts with [1, positions].
    """
    parts = Hooked(live)
    family = live.config.model_type
    head_width = getattr(live.config, "head_dim", None) or live.config.hidden_size // parts.heads

    def show(site, layer, tensor):
        if tensor.ndim == 1:  # `brute.py` is calling one module by itself, on a value that was already edited
            return
        if site in ("queries", "keys", "values", "heads") and tensor.ndim == 3:
            tensor = tensor.unflatten(2, (-1, head_width))
        edit(site, layer, tensor.numpy())

    def before(module, site, layer):
        def hook(_, inputs):
            own_copy = inputs[0].clone()
            show(site, layer, own_copy)
            return (own_copy, *inputs[1:])

        hooks.enter_context(module.register_forward_pre_hook(hook))

    def after(module, layer, sites_of):
        def hook(_, inputs, output):
            for site, tensor in sites_of(output[0] if isinstance(output, tuple) else output).items():
                show(site, layer, tensor)

        hooks.enter_context(module.register_forward_hook(hook))

    def whole(site):
        return lambda output: {site: output}

    def fused(output):
        if family == "gpt_neox":  # it keeps each head's query, key and value together
            three = output.unflatten(2, (parts.heads, -1)).chunk(3, 3)
        else:
            query_width = parts.heads * head_width
            key_width = (output.shape[2] - query_width) // 2
            three = output.split([query_width, key_width, key_width], 2)
        return dict(zip(("queries", "keys", "values"), three))

    with ExitStack() as hooks:
        before(parts.layers[0], "embed", 0)
        for layer, module in enumerate(parts.layers):
            for name, inner in module.named_modules():
                own_name = name.rpartition(".")[2]
                if own_name in ("c_attn", "query_key_value", "qkv_proj"):
                    after(inner, layer, fused)
                elif site := {"q_proj": "queries", "k_proj": "keys", "v_proj": "values"}.get(own_name):
                    after(inner, layer, whole(site))
            before(parts.projections[f"L{layer}.attn"], "heads", layer)
            after(parts.writers[f"L{layer}.attn"], layer, whole("attn"))
            before(module.get_submodule(MLP_READERS.get(family, "post_attention_layernorm")), "mlp_input", layer)
            before(parts.projections[f"L{layer}.mlp"], "neurons", layer)
            after(parts.writers[f"L{layer}.mlp"], layer, whole("mlp"))
            after(module, layer, whole("residual"))
        yield


def values(live, ids):
    """Every site's value by (site, layer), without the batch. Patterns are those that the model itself returns."""
    found = {}

    def keep(site, layer, value):
        found[site, layer] = value[0].copy()

    with tapped(live, keep):
        output = live(torch.tensor(np.array([ids])), use_cache=False, output_attentions=True)
    for layer, pattern in enumerate(output.attentions):
        found["pattern", layer] = pattern[0].numpy()
    return found


def disturbing(site, layer=1):
    """A tap that edits one site in place. It treats every position alike, and no two heads or neurons.

    It scales as well as adds, since adding one vector to every key would change no attention pattern.
    """

    def disturb(seen_site, seen_layer, value):
        if (seen_site, seen_layer) == (site, layer):
            factor, shift = np.random.default_rng(0).normal(size=(2, *value.shape[2:])).astype(np.float32)
            value *= factor
            value += shift

    return maslov.SiteTap([site], disturb, layers=[layer])


def greedy(live, ids, count):
    """Without a cache: the whole text is read again for each token."""
    text = list(ids)
    for _ in range(count):
        text.append(int(tiny.logits(live, text)[-1].argmax()))
    return text[len(ids) :]

"""A mixture of experts in `transformers`, rebuilt with plain MLPs so that `brute.py` can measure it.

Each MLP computes every neuron of every expert, and multiplies it by the weight that the model's own router gives.
"""

import re
from copy import deepcopy

import torch


class EveryExpert(torch.nn.Module):
    def __init__(self, mixture):
        super().__init__()
        self.mixture = mixture
        outs = list(mixture.experts.down_proj)
        if hasattr(mixture, "shared_expert"):
            outs.append(mixture.shared_expert.down_proj.weight)
        self.sizes = [out.shape[1] for out in outs]
        self.down_proj = torch.nn.Linear(sum(self.sizes), len(outs[0]), bias=False)
        self.down_proj.weight.data = torch.cat(outs, 1)

    def forward(self, x):
        mixture, rows = self.mixture, x[0]
        _, weights, chosen = router_of(mixture)(rows)
        self.weights = torch.zeros(len(rows), len(mixture.experts.down_proj)).scatter(1, chosen, weights)
        gate, up = torch.einsum("enw,pw->pen", mixture.experts.gate_up_proj, rows).chunk(2, -1)
        neurons = (mixture.experts.act_fn(gate) * up * self.weights[..., None]).flatten(1)
        if hasattr(mixture, "shared_expert"):
            shared, weight = mixture.shared_expert, mixture.shared_expert_gate(rows).sigmoid()
            neurons = torch.cat([neurons, shared.act_fn(shared.gate_proj(rows)) * shared.up_proj(rows) * weight], 1)
            self.weights = torch.cat([self.weights, weight], 1)
        return self.down_proj(neurons[None])


def mlp_of(layer):
    return layer.block_sparse_moe if hasattr(layer, "block_sparse_moe") else layer.mlp


def router_of(mixture):
    return mixture.router if hasattr(mixture, "router") else mixture.gate


class Plain:
    """`model` gives the mixture's logits. Its neurons are numbered through all of a layer's experts."""

    def __init__(self, live):
        self.model = model = deepcopy(live)
        self.neurons = {}  # for each expert, its neurons' names in `model`
        for number, layer in enumerate(model.model.layers):
            if hasattr(mlp_of(layer), "experts"):
                layer.mlp = layer.block_sparse_moe = EveryExpert(mlp_of(layer))
                for expert, size in enumerate(layer.mlp.sizes):
                    name = f"E{expert}" if expert < len(layer.mlp.mixture.experts.down_proj) else "shared"
                    first = sum(layer.mlp.sizes[:expert])
                    self.neurons[f"L{number}.{name}"] = [f"L{number}.N{first + unit}" for unit in range(size)]
        self.names = {
            plain: f"{expert}.N{unit}" for expert, own in self.neurons.items() for unit, plain in enumerate(own)
        }
        model.requires_grad_(False)
        if model.config.model_type == "granitemoe":
            self._fold_constants()

    def _fold_constants(self):
        model = self.model
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight / model.config.logits_scaling, False)
        model.config.logits_scaling = model.logits_scaling = 1.0
        for layer in model.model.layers:
            for weight in (*layer.self_attn.o_proj.parameters(), layer.mlp.down_proj.weight):
                weight *= layer.residual_multiplier
            layer.residual_multiplier = 1.0

    def name(self, plain):
        """maslov's name for one of `model`'s sources."""
        return self.names.get(plain, plain)

    def parts(self, names):
        """`model`'s sources for maslov's, which "+" joins."""
        parts = []
        for name in names.split("+"):
            if neuron := re.fullmatch(r"(L\d+\.\w+)\.N(\d+)", name):
                parts.append(self.neurons[neuron[1]][int(neuron[2])])
            else:
                parts += self.neurons.get(name, [name])
        return parts

    def weights(self):
        """The router's weight for each expert, at the last position of the latest pass."""
        mixtures = [layer.mlp for layer in self.model.model.layers if isinstance(layer.mlp, EveryExpert)]
        return dict(zip(self.neurons, torch.cat([mixture.weights[-1] for mixture in mixtures]).tolist()))

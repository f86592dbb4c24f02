"""A mixture of experts under hooks.

`transformers` keeps a layer's experts in one module, which is given the router's choices and weights, and runs all the
experts in a fused step. No hook can see their neurons there. So they are computed again from what the module was
given, by the interface that such modules share, and the proof checks that they make the module's own output.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.expert_outputs import ExpertOutputs
from maslov.model.hooked.hooks import Call, Held, Hooks, Module, Tensor
from maslov.model.hooked.network import Network
from maslov.model.hooked.probe import Observed
from maslov.model.hooked.structure import Circuits, Values
from maslov.model.matrix import Linear, Matrix, with_scale
from maslov.model.norm import FrozenNorm
from maslov.model.recording import MixtureRecord
from maslov.model.source import Source
from maslov.model.spec import Mixture
from maslov.model.taps import Tap, apply_tap

EXPERTS_INTERFACE = ("down_proj", "has_gate", "has_bias", "is_transposed", "_apply_gate")


def is_experts_call(observed: Observed) -> bool:
    """Whether it was given rows, the experts chosen for each, and their weights, and can be taken apart."""
    if len(observed.inputs) != 3 or any(tensor is None for tensor in observed.inputs):
        return False
    if not all(hasattr(observed.module, name) for name in EXPERTS_INTERFACE):
        return False
    _, chosen, weights = observed.inputs
    is_choice = not chosen.is_floating_point() and chosen.shape == weights.shape
    return is_choice and 0 <= int(chosen.min()) <= int(chosen.max()) < len(observed.module.down_proj)


def expert_matrix(experts: Module, name: str, number: int) -> Tensor:
    """One expert's part of the fused weight `name`: [outputs, inputs]."""
    weight = getattr(experts, name)[number].detach()
    return weight.T if experts.is_transposed else weight


@dataclass(frozen=True, eq=False)
class SharedExpert:
    """A plain MLP beside the chosen experts."""

    call: Call  # of its out matrix
    out: Linear
    gate: Call | None  # whose output, through a sigmoid, is its weight


@dataclass(frozen=True, eq=False)
class HookedOutputs(ExpertOutputs):
    backend: Backend
    mixture: Mixture
    outs: tuple[Matrix, ...]  # of each expert, the shared one last
    biases: Array | None  # [experts and any shared one, width]

    @classmethod
    def of(
        cls, network: Network, mixture: Mixture, experts: Module, scale: float, shared: SharedExpert | None
    ) -> "HookedOutputs":
        """`scale` multiplies the output of `experts`."""
        weights = [expert_matrix(experts, "down_proj", number) for number in range(mixture.experts)]
        outs = [with_scale(network.matrix(weight), scale) for weight in weights]
        biases = list(network.array(experts.down_proj_bias) * scale) if experts.has_bias else [None] * len(outs)
        if shared is not None:
            outs.append(shared.out.matrix)
            biases.append(shared.out.bias)
        if all(bias is None for bias in biases):
            return cls(network.backend, mixture, tuple(outs), None)
        zeros = network.array(torch.zeros(len(weights[0])))
        stacked = network.backend.xp.stack([zeros if bias is None else bias for bias in biases])
        return cls(network.backend, mixture, tuple(outs), stacked)

    def out_of(self, number: int) -> Matrix:
        return self.outs[number]

    def bias(self, chosen: Array, weights: Array) -> Array | None:
        """The active experts' biases, each times its weight: [..., chosen] to [..., width]."""
        if self.biases is None:
            return None
        bias = (self.biases[chosen] * weights[..., : self.mixture.chosen, None]).sum(-2)
        if self.mixture.shared_neurons:
            bias += self.biases[-1] * weights[..., -1:]
        return bias


@dataclass(frozen=True, eq=False)
class HookedMixture(Circuits):
    """Its values are laid out as the kernel's, which experts.py describes."""

    source: Source
    units: int
    network: Network
    call: Call  # of the module that holds the experts
    shared: SharedExpert | None
    outputs: HookedOutputs

    @property
    def sites(self) -> tuple[str, ...]:
        return ("experts", "expert_weights", "neurons")

    def listen(self, hooks: Hooks, held: Held) -> None:
        hooks.hold_inputs(self.call, held)
        if self.shared is not None:
            hooks.hold_inputs(self.shared.call, held)
            if self.shared.gate is not None:
                hooks.hold_output(self.shared.gate, held)

    def show(self, held: Held, batch_shape: tuple[int, ...], tap: Tap) -> Values:
        backend = self.network.backend
        mixture = self.outputs.mixture
        layer = self.source.layer

        def by_position(tensor: Tensor) -> Array:
            return self.network.array(tensor).reshape(*batch_shape, -1)

        chosen, weights, neurons = self._active_experts(held)
        experts = by_position(chosen)
        experts_after_tap = apply_tap(tap, "experts", layer, backend.copy(experts))
        if (experts_after_tap != experts).any():
            raise InputError("a tap cannot choose other experts under the transformers engine; edit expert_weights")
        expert_weights = apply_tap(tap, "expert_weights", layer, by_position(weights))

        activations = by_position(neurons)
        for slot in range(expert_weights.shape[-1]):
            stop = None if slot == mixture.chosen else (slot + 1) * mixture.neurons  # the shared expert has the rest
            activations[..., slot * mixture.neurons : stop] *= expert_weights[..., slot, None]
        activations = apply_tap(tap, "neurons", layer, activations)
        return {"experts": experts, "expert_weights": expert_weights, "neurons": activations}

    def write(self, values: Values) -> Array:
        write = self.outputs.write(values["neurons"], values["experts"])
        bias = self.outputs.bias(values["experts"], values["expert_weights"])
        return write if bias is None else write + bias

    def record(self, values: Values, post_norm: FrozenNorm | None, write: Array) -> MixtureRecord:
        return MixtureRecord(
            source=self.source,
            activations=values["neurons"],
            chosen=values["experts"],
            weights=values["expert_weights"],
            block=self.outputs,
            write=write,
            post_norm=post_norm,
            bias=self.outputs.bias(values["experts"], values["expert_weights"]),
        )

    def _active_experts(self, held: Held) -> tuple[Tensor, Tensor, Tensor]:
        """The chosen experts, their weights, and their neurons before those weights. Any shared expert comes last.

        They are [rows, chosen], [rows, chosen and any shared one] and [rows, active neurons].
        """
        x, chosen, weights = (tensor.reshape(-1, tensor.shape[-1]) for tensor in held.pop(self.call))
        chosen, order = chosen.long().sort(1)  # the lowest first, as the kernel has them
        weights = weights.gather(1, order)
        neurons = self._unweighted_neurons(x, chosen)
        if self.shared is not None:
            gate = self.shared.gate
            shared_weights = torch.ones_like(weights[:, :1]) if gate is None else held.pop(gate)[0].sigmoid()
            shared_neurons = held.pop(self.shared.call)[0]
            weights = torch.cat([weights, shared_weights.reshape(-1, 1)], 1)
            neurons = torch.cat([neurons, shared_neurons.reshape(len(x), -1)], 1)
        return chosen, weights, neurons

    def _unweighted_neurons(self, x: Tensor, chosen: Tensor) -> Tensor:
        """[rows, width] and [rows, chosen] to [rows, chosen * neurons]."""
        experts = self.call.module
        name = "gate_up_proj" if experts.has_gate else "up_proj"
        activate = experts._apply_gate if experts.has_gate else experts.act_fn
        neurons = x.new_empty(*chosen.shape, self.outputs.mixture.neurons)
        for number in chosen.unique().tolist():
            rows, slots = torch.nonzero(chosen == number, as_tuple=True)
            bias = getattr(experts, f"{name}_bias")[number] if experts.has_bias else None
            neurons[rows, slots] = activate(functional.linear(x[rows], expert_matrix(experts, name, number), bias))
        return neurons.flatten(1)

"""A layer's blocks: the modules whose outputs it adds to the residual, and which of them are attention.

    the layer's output = carry * its input + the sum of scale * a module's output

The terms of that sum are found by least squares, among all the calls inside the layer. *Attention* is then whatever
reads other positions, which takes in state spaces and convolutions. The rest is the layer's MLP.

In most models `carry` is 1. Where it is not, every later layer shrinks or swells what a block wrote. So a block's scale
takes in those factors, and its write is what is left of it at the final norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from maslov.model.hooked.ends import Ends
from maslov.model.hooked.fits import PRODUCT_TOLERANCE, fewest_terms, row_errors
from maslov.model.hooked.hooks import Hooks, Tensor
from maslov.model.hooked.probe import CannotSplit, Observed, Probe, as_rows
from maslov.model.source import Source


@dataclass(frozen=True, eq=False)
class ObservedTerm:
    observed: Observed
    scale: float


@dataclass(frozen=True, eq=False)
class ObservedBlock:
    source: Source
    layer: Observed
    terms: list[ObservedTerm]  # most blocks have one

    @property
    def write(self) -> Tensor:
        """On the probe: [rows, width]."""
        return sum(term.scale * term.observed.output for term in self.terms)


def find_blocks(probe: Probe, ends: Ends) -> tuple[float, list[ObservedBlock]]:
    """The embedding's scale, and the blocks in the order in which they run."""
    layers = ends.layers
    embedding_scale, terms_by_layer = _terms_at_final_norm(ends)
    all_terms = [term for terms in terms_by_layer for term in terms]
    mixing = _terms_that_mix_positions(probe, layers, all_terms)
    blocks = []
    for number, (layer, terms) in enumerate(zip(layers, terms_by_layer)):
        attention_count = _count_attention_terms(number, [term in mixing for term in terms])
        by_kind = {"attn": terms[:attention_count], "mlp": terms[attention_count:]}
        blocks += [ObservedBlock(Source(kind, number), layer, own) for kind, own in by_kind.items() if own]
    return embedding_scale, blocks


def _terms_at_final_norm(ends: Ends) -> tuple[float, list[list[ObservedTerm]]]:
    """The embedding's scale and each layer's terms, with all that later multiplies the residual."""
    readers = [*ends.layers[1:], ends.norm_call]
    sums = [_carry_and_terms(number, layer, readers[number].input) for number, layer in enumerate(ends.layers)]
    later_carries = 1.0
    terms_by_layer: list[list[ObservedTerm]] = []
    for carry, terms in reversed(sums):
        terms_by_layer.insert(0, [ObservedTerm(term.observed, term.scale * later_carries) for term in terms])
        later_carries *= carry
    return later_carries, terms_by_layer


def _carry_and_terms(number: int, layer: Observed, passed_on: Tensor) -> tuple[float, list[ObservedTerm]]:
    """Those that make what a layer passed on, [rows, width]."""
    candidates = [observed for observed in layer.inner if observed.gives(layer.output.shape[1])]
    scales = fewest_terms(passed_on, [layer.input, *(observed.output for observed in candidates)])
    if scales is None or 0 not in scales:
        raise CannotSplit(f"layer {number} does more than add its modules' outputs to the residual")
    carry = scales.pop(0)  # the layer's input was put before the candidates
    return carry, [ObservedTerm(candidates[place - 1], scale) for place, scale in scales.items()]


def _count_attention_terms(number: int, mixes: list[bool]) -> int:
    """`mixes` says, for each of the layer's terms in turn, whether it reads other positions."""
    mixing_count = sum(mixes)
    if not all(mixes[:mixing_count]):
        raise CannotSplit(f"layer {number} has attention after an MLP")
    if mixes == [True, True]:  # some MLPs read a few positions back too
        return 1
    return mixing_count


def _terms_that_mix_positions(
    probe: Probe, layers: Sequence[Observed], terms: Sequence[ObservedTerm]
) -> set[ObservedTerm]:
    """Each layer gets other inputs at the even positions. Which terms then change at the odd ones?"""

    def with_others_at_even_positions(layer: Observed, tensors: list[Tensor]) -> Tensor:
        residual = _like(layer.input, tensors[0])
        residual[:, ::2] = residual.flip(0)[:, ::2]
        return residual

    hooks = Hooks()
    for layer in layers:
        hooks.before(layer.call, partial(with_others_at_even_positions, layer))
    changes = _changes_while_held(probe, hooks, terms)
    return {term for term in terms if changes[term][:, 1::2].max() > PRODUCT_TOLERANCE}


def require_terms_side_by_side(probe: Probe, blocks: Sequence[ObservedBlock]) -> None:
    """A block is split further only if none of its terms reads another, since an edit of one would miss that path.

    So the others are silenced, and the last must not change.
    """
    if all(len(block.terms) == 1 for block in blocks):
        return

    def as_on_the_probe(layer: Observed, tensors: list[Tensor]) -> Tensor:
        return _like(layer.input, tensors[0])

    hooks = Hooks()
    for block in blocks:
        hooks.before(block.layer.call, partial(as_on_the_probe, block.layer))
        for term in block.terms[:-1]:
            hooks.after(term.observed.call, lambda output: 0 * output)
    # What the silenced terms would have written is written by the last, so that the next block reads what it did.
    last_terms = [block.terms[-1] for block in blocks]
    outputs = {block.terms[-1]: block.write / block.terms[-1].scale for block in blocks}
    changes = _changes_while_held(probe, hooks, last_terms, outputs)
    for block in blocks:
        if len(block.terms) > 1 and changes[block.terms[-1]].max() > PRODUCT_TOLERANCE:
            raise CannotSplit(f"{block.source} is several steps in a row")


def _changes_while_held(
    probe: Probe, hooks: Hooks, terms: Sequence[ObservedTerm], outputs: dict[ObservedTerm, Tensor] | None = None
) -> dict[ObservedTerm, Tensor]:
    """How much each term's output differs from the probe's under `hooks`: [texts, positions].

    Each is then held at the probe's, or at its entry in `outputs`, so that its change spreads to no other term.
    """
    changes = {}

    def note_and_hold(term: ObservedTerm, output: Tensor) -> Tensor:
        errors = row_errors(as_rows(output, probe.tokens.shape), term.observed.output)
        changes[term] = errors.reshape(probe.tokens.shape)
        return _like(outputs[term] if outputs else term.observed.output, output)

    for term in terms:
        hooks.after(term.observed.call, partial(note_and_hold, term))
    probe.network.run(probe.tokens, hooks)
    return changes


def _like(rows: Tensor, tensor: Tensor) -> Tensor:
    """A copy of the probe's [rows, width] that can take the place of `tensor`."""
    return rows.to(tensor.device, copy=True).reshape(tensor.shape)

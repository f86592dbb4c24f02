"""From a model to its structure: the finest level that the experiments find, and the proof then upholds."""

from dataclasses import replace

from maslov.model.hooked.blocks import ObservedBlock, find_blocks, require_terms_side_by_side
from maslov.model.hooked.circuits import find_circuits
from maslov.model.hooked.ends import find_ends
from maslov.model.hooked.probe import CannotSplit, Probe
from maslov.model.hooked.proof import prove_causal, prove_split
from maslov.model.hooked.structure import FoundBlock, Structure, Term
from maslov.model.source import Source


def discover(probe: Probe) -> Structure:
    """Raises CannotSplit where not even the layers' writes can be shown to make the logits."""
    ends = find_ends(probe)
    structure = Structure(
        network=probe.network,
        level="layer",
        level_reason=None,
        layers=tuple(layer.call for layer in ends.layers),
        blocks=tuple(FoundBlock(Source("layer", number), ()) for number in range(len(ends.layers))),
        norm_call=ends.norm_call.call,
        norm=ends.norm,
        unembed_call=ends.unembed_call.call,
        unembed=ends.unembed,
        logit_cap=ends.logit_cap,
    )
    prove_causal(structure, probe)
    prove_split(structure, probe)

    try:
        embedding_scale, blocks = find_blocks(probe, ends)
        in_blocks = replace(
            structure, level="block", embedding_scale=embedding_scale, blocks=tuple(map(_whole, blocks))
        )
        structure = _proved(in_blocks, probe)

        require_terms_side_by_side(probe, blocks)
        split_blocks = tuple(_split(probe, block) for block in blocks)
        if all(block.circuits is None or block.circuits.units == 1 for block in split_blocks):
            raise CannotSplit("each of its blocks is one undivided step")
        return _proved(replace(structure, level="circuit", blocks=split_blocks), probe)
    except CannotSplit as reason:
        return replace(structure, level_reason=str(reason))


def _whole(block: ObservedBlock) -> FoundBlock:
    return FoundBlock(block.source, tuple(Term(term.observed.call, term.scale) for term in block.terms))


def _split(probe: Probe, block: ObservedBlock) -> FoundBlock:
    circuits, post_norm = find_circuits(probe, block)
    return replace(_whole(block), circuits=circuits, post_norm=post_norm)


def _proved(structure: Structure, probe: Probe) -> Structure:
    prove_split(structure, probe)
    return structure

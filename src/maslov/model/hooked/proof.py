"""The proof that a structure is the model's own. It uses the same pass as every later question does.

A structure is fitted to one probe. It is checked on other tokens, in a batch of another shape.
"""

import numpy as np
import torch

from maslov.core.backend import Array
from maslov.model.hooked.fits import PRODUCT_TOLERANCE, agree
from maslov.model.hooked.hooked_pass import HookedPass
from maslov.model.hooked.probe import CannotSplit, Probe, probe_tokens
from maslov.model.hooked.structure import Structure
from maslov.model.source import EMBED, Source
from maslov.model.taps import WRITE_SITES, SiteTap, block_at
from maslov.model.unembedding import soft_cap

PROOF_TEXTS = 3
# In a batch of another shape, sums are rounded in another order. Pythia-70M makes hundredths of that.
RESHAPED_TOLERANCE = 0.05


def prove_causal(structure: Structure, probe: Probe) -> None:
    """No position may depend on later ones, or on other texts, since texts are padded and share batches."""
    tokens = probe.tokens
    kept = tokens.shape[1] // 2
    changed = tokens.copy()
    changed[:, kept:] = tokens[::-1, kept:]

    # Each is the residual over the first text's opening: [kept, width].
    plain = HookedPass(structure, tokens).run()[0, :kept]
    with_other_ending = HookedPass(structure, changed).run()[0, :kept]
    if not _agree(with_other_ending, plain):
        raise CannotSplit("it reads later tokens too, as an encoder does")
    read_alone = HookedPass(structure, tokens[:1, :kept]).run()[0]
    if not _agree(read_alone, plain, RESHAPED_TOLERANCE):
        raise CannotSplit("what it predicts depends on the length of the batch")


def prove_split(structure: Structure, probe: Probe) -> None:
    """The writes must make the model's own logits, and the circuits their writes. Edits must reach the residual."""
    vocabulary = probe.logits.shape[1]
    other_length = max(1, probe.tokens.shape[1] - 2)
    tokens = probe_tokens(vocabulary, PROOF_TEXTS, other_length)
    sources = [EMBED, *(block.source for block in structure.blocks)]
    writes: dict[Source, Array] = {}  # of the latest pass, each [texts, positions, width]

    def keep(site: str, layer: int, write: Array) -> None:
        writes[block_at(site, layer)] = write

    def halve(site: str, layer: int, write: Array) -> Array:
        keep(site, layer, write / 2)
        return write / 2

    def logits_of(residual: Array) -> Array:
        return soft_cap(structure.network.backend, structure.unembed(structure.norm(residual)), structure.logit_cap)

    plain = HookedPass(structure, tokens, SiteTap(WRITE_SITES, keep))
    own_logits = structure.network.run(tokens, plain.hooks).logits
    if len(writes) < len(sources) or not _agree(logits_of(sum(writes.values())), own_logits):
        raise CannotSplit(f"its {structure.level}s' writes do not add up to its logits")
    if structure.level == "circuit":
        _prove_circuits(structure, tokens, dict(writes))

    residual = HookedPass(structure, tokens, SiteTap(WRITE_SITES, halve), edited=sources).run()
    if not _agree(sum(writes.values()), residual):
        raise CannotSplit("an edit of a module's output does not reach the residual")


def _prove_circuits(structure: Structure, tokens: np.ndarray, own_writes: dict[Source, Array]) -> None:
    """Each write is made from its heads or neurons, and compared. The pass goes on with the model's own."""

    def compare(site: str, layer: int, value: Array) -> Array | None:
        if site not in WRITE_SITES:
            return None
        block = block_at(site, layer)
        if not _agree(value, own_writes[block]):
            raise CannotSplit(f"{block} is more than the sum of its {'heads' if block.is_attention else 'neurons'}")
        return own_writes[block]

    HookedPass(structure, tokens, compare, edited=structure.by_source).run()


def _agree(found: Array, wanted: Array, tolerance: float = PRODUCT_TOLERANCE) -> bool:
    return agree(torch.as_tensor(found), torch.as_tensor(wanted), tolerance)

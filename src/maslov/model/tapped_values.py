"""Recording under a user's tap, so that the blocks' writes still sum to the final residual.

A tap that edits heads or neurons needs no special care, since what is recorded is what it left. But one that edits a
write, or the residual, adds a vector that no head or neuron wrote. That vector counts as a part of the block's write,
and is also kept by itself, so that a result can say how much is the tap's own. An edit of the residual after a layer
goes with the last block before it.
"""

from maslov.core.backend import Array, Backend
from maslov.model.decision_values import RECORDED_SITES, DecisionValues
from maslov.model.source import Source
from maslov.model.source_index import SourceIndex
from maslov.model.taps import WRITE_SITES, SiteTap, Tap, apply_tap, block_at, sites_of, watches, write_site

KEPT_SITES = ("embed", *RECORDED_SITES)


class TappedValues:
    """Calls the user's tap, and then keeps in `values` what it left."""

    def __init__(self, backend: Backend, sources: SourceIndex, values: DecisionValues, tap: Tap) -> None:
        self._backend = backend
        self._sources = sources
        self._values = values
        self._users_tap = tap
        self._added: dict[Source, Array] = {}  # [decisions, width], the tap's own part of a block's write
        self.tap = SiteTap({*KEPT_SITES, *sites_of(tap)}, self._visit)  # to run the pass with

    def added_at(self, decisions: slice) -> dict[Source, Array]:
        """The tap's own part of each write that it changed, in the order of the blocks: [decisions, width]."""
        return {block: added[decisions] for block, added in self._added.items()}

    def _visit(self, site: str, layer: int, value: Array) -> Array:
        if watches(self._users_tap, site, layer):
            if site in WRITE_SITES or site == "residual":
                value = self._edit_and_account(site, layer, value)
            else:
                value = apply_tap(self._users_tap, site, layer, value)
        if site in KEPT_SITES:
            self._values.keep(site, layer, self._backend.copy(value))  # a tap may reuse the array that it returned
        return value

    def _edit_and_account(self, site: str, layer: int, value: Array) -> Array:
        before = self._backend.copy(self._values.at_decisions(value))  # the tap may edit in place
        edited = apply_tap(self._users_tap, site, layer, value)
        change = self._values.at_decisions(edited) - before  # [decisions, width]
        if not change.any():
            return edited

        if site == "residual":
            block = self._sources.blocks_through(layer)[-1]
            recorded = self._values.by_block[block]
            recorded[write_site(block)] = recorded[write_site(block)] + change
        else:
            block = block_at(site, layer)
        self._added[block] = self._added.get(block, 0) + change
        return edited

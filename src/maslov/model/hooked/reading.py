"""Reading a text a few tokens at a time, as generation does, with the model's own cache where that is sound."""

import inspect
from typing import Any

import numpy as np
import torch

from maslov.core.backend import Array
from maslov.model.hooked.fits import agree
from maslov.model.hooked.hooked_pass import HookedPass
from maslov.model.hooked.proof import RESHAPED_TOLERANCE
from maslov.model.hooked.structure import Structure
from maslov.model.source import EMBED
from maslov.model.taps import Tap

STEPS_CHECKED = 3


class CachedReading:
    """A model hands back its cache under the name by which it takes it, such as `past_key_values`."""

    def __init__(self, structure: Structure, tap: Tap | None = None) -> None:
        self._structure = structure
        self._tap = tap
        self._cache: dict[str, Any] = {}

    def read(self, tokens: np.ndarray) -> Array:
        return _logits_at_end(self._structure, self.residual_after(tokens))

    def residual_after(self, tokens: np.ndarray) -> Array:
        """[batch, positions] to [batch, positions, width]."""
        network = self._structure.network
        one_pass = _pass_under(self._tap, self._structure, tokens)
        # The pass must reach its end to give the cache, but the model's own logits are not needed.
        one_pass.hooks.before(self._structure.unembed_call, lambda tensors: tensors[0][:, :0])
        output = network.run(tokens, one_pass.hooks, use_cache=True, **self._cache)
        accepted = {"past_key_values", *inspect.signature(network.root.forward).parameters}
        self._cache = {name: value for name, value in output.items() if name in accepted}
        return one_pass.residual


class RepeatedReading:
    """Without a cache, the whole text is read again each time."""

    def __init__(self, structure: Structure, batch: int, tap: Tap | None = None) -> None:
        self._structure = structure
        self._tap = tap
        self._text = np.zeros((batch, 0), np.int64)

    def read(self, tokens: np.ndarray) -> Array:
        self._text = np.concatenate([self._text, tokens], axis=1)
        return _logits_at_end(self._structure, _pass_under(self._tap, self._structure, self._text).run())


def cache_is_sound(structure: Structure, tokens: np.ndarray) -> bool:
    """Whether reading the last of `tokens` one by one gives what reading them all at once does."""
    whole = HookedPass(structure, tokens).run()
    reading = CachedReading(structure)
    opening = max(1, tokens.shape[1] - STEPS_CHECKED)
    try:
        reading.residual_after(tokens[:, :opening])
        steps = [reading.residual_after(column[:, None]) for column in tokens.T[opening:]]
    except MemoryError:
        raise
    except Exception:  # a model that has no working cache fails in ways of its own
        return False
    stepwise = torch.cat([torch.as_tensor(step) for step in steps], 1)
    return agree(stepwise, torch.as_tensor(whole[:, opening:]), RESHAPED_TOLERANCE)


def _pass_under(tap: Tap | None, structure: Structure, tokens: np.ndarray) -> HookedPass:
    """A user's tap may change any block."""
    edited = () if tap is None else (EMBED, *structure.by_source)
    return HookedPass(structure, tokens, tap, edited)


def _logits_at_end(structure: Structure, residual: Array) -> Array:
    """[batch, positions, width] to [batch, vocabulary]."""
    return structure.unembed(structure.norm(residual[:, -1]))

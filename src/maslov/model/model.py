"""A loaded model: its kernel, its tokenizer, and where it came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from maslov.core.backend import Backend
from maslov.core.errors import InputError
from maslov.model.kernel import Kernel
from maslov.model.spec import Spec
from maslov.model.taps import Tap
from maslov.model.unembedding import Unembedding
from maslov.model.weights import Weights, check_arrays
from maslov.text.contexts import padded
from maslov.text.prompts import PromptLike, read_prompt
from maslov.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Provenance:
    name: str  # as the user gave it
    location: str | None = None  # a hub id or absolute path that loads it again; None for a live model
    checkpoint: str | None = None  # the same, for the checkpoint that a bundle was made from
    commit: str | None = None
    weight_hash: str | None = None  # where it is already known
    weight_names: dict[str, list[str]] = field(default_factory=dict)  # for each of maslov's, the checkpoint's own


class Model:
    def __init__(
        self, spec: Spec, arrays: dict[str, np.ndarray], tokenizer: Tokenizer, provenance: Provenance, backend: Backend
    ) -> None:
        check_arrays(spec, arrays)
        self.spec, self.arrays, self.tokenizer, self.provenance = spec, arrays, tokenizer, provenance
        self.backend = backend
        try:
            with backend.computing():
                on_device = {name: backend.put(array) for name, array in arrays.items()}
        except MemoryError as error:
            size = sum(array.nbytes for array in arrays.values()) / 1e9
            raise InputError(f"the weights need {size:.1f} GB, which {backend.device} lacks; use cpu") from error
        self.kernel = Kernel(spec, Weights.of(spec, on_device), backend)

    def __repr__(self) -> str:
        spec = self.spec
        return f"<Model {self.name}: {spec.family}, {spec.layers} layers, {spec.heads} heads, on {self.device}>"

    @property
    def name(self) -> str:
        return self.provenance.name

    @property
    def device(self) -> str:
        return self.backend.device

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.arrays.values())

    @property
    def host_unembedding(self) -> np.ndarray:
        """[vocabulary, width]."""
        return self.arrays.get("unembed", self.arrays["embed"])

    @cached_property
    def unembedding(self) -> Unembedding:
        return Unembedding(self.backend, self.kernel.weights.unembed)

    @cached_property
    def weight_hash(self) -> str | None:
        """Only where there is no commit, which names the weights without reading them."""
        if self.provenance.commit or self.provenance.weight_hash:
            return self.provenance.weight_hash
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights or the architecture; the same for a checkpoint and its bundle."""
        parts = (self.provenance.commit, self.weight_hash, replace(self.spec, end_ids=()).to_json())
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "commit": self.provenance.commit,
            "weight_hash": self.weight_hash,
            "fingerprint": self.fingerprint,
            "family": self.spec.family,
            "layers": self.spec.layers,
            "heads": self.spec.heads,
            "neurons": self.spec.neurons,
        }

    def logits(self, prompt: PromptLike, tap: Tap | None = None) -> np.ndarray:
        """[tokens, vocabulary], with a row for a BOS too if the tokenizer adds one. As in `transformers`, any soft-cap
        is applied; a decision's `logit` is taken before it."""
        return self.batch_logits([prompt], tap)[0]

    def batch_logits(self, prompts: Sequence[PromptLike], tap: Tap | None = None) -> list[np.ndarray]:
        """`logits` of each prompt, from one pass. Shorter prompts are padded on the right."""
        rows = [read_prompt(self.tokenizer, prompt, self.spec.context).ids for prompt in prompts]
        if not rows:
            return []
        if min(map(len, rows)) <= self.spec.long_after < max(map(len, rows)):
            return [self.logits(row, tap) for row in rows]
        kernel = self.kernel
        with self.backend.computing():
            state = kernel.advance(kernel.embed(padded(rows), tap), tap=tap)
            logits = self.backend.get(kernel.capped(kernel.readout(state)))
        return [logits[i, : len(row)] for i, row in enumerate(rows)]

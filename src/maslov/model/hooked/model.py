"""A `Model` that `transformers` runs."""

import hashlib
from functools import cached_property
from typing import Any, NoReturn, cast

import torch

from maslov.core.backend import Backend
from maslov.core.errors import InputError, first_line
from maslov.core.lazy_rows import WEIGHTS_IN_A_PIECE
from maslov.model.hooked.discovery import discover
from maslov.model.hooked.engine import HookedEngine
from maslov.model.hooked.float32 import has_half_weights
from maslov.model.hooked.found_spec import FoundSpec, context_of
from maslov.model.hooked.hooks import Module
from maslov.model.hooked.network import Network
from maslov.model.hooked.probe import POSITIONS, TEXTS, CannotSplit, Probe, probe_tokens
from maslov.model.model import Model, Provenance, without_kernel
from maslov.model.spec import Spec
from maslov.text.tokenizer import Tokenizer


class HookedModel(Model):
    """It has no kernel, and no arrays under maslov's names. Its `spec` is a `FoundSpec`."""

    def __init__(self, engine: HookedEngine, root: Module, tokenizer: Tokenizer, provenance: Provenance) -> None:
        self.forward = engine
        self.spec = cast(Spec, engine.spec)  # whatever reads the kernel's own settings asks for the kernel first
        self.tokenizer = tokenizer
        self.provenance = provenance
        self.backend = engine.backend
        self.sources = engine.sources
        self.weights = "stored" if has_half_weights(root) else "float32"
        self.root = root

    @property
    def kernel(self) -> NoReturn:  # type: ignore[override]
        raise without_kernel(self, "this")

    arrays = host_weights = kernel  # they are refused in the same words

    @property
    def parameters(self) -> int:
        """How many weights it has."""
        return sum(weight.numel() for weight in self.root.parameters())

    @cached_property
    def weight_hash(self) -> str | None:
        """A hash of the weights as float32. None where there is a commit, which names them without reading them."""
        if self.provenance.commit or self.provenance.weight_hash:
            return self.provenance.weight_hash
        digest = hashlib.sha256()
        for _, tensor in sorted(self.root.state_dict().items()):
            if isinstance(tensor, torch.Tensor):
                for piece in tensor.detach().reshape(-1).split(WEIGHTS_IN_A_PIECE):
                    digest.update(piece.float().cpu().contiguous().numpy().data)
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the config or the level."""
        identity = (self.engine, self.level, self.provenance.commit, self.weight_hash, self.provenance.config_hash)
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def hooked_engine(
    name: str, root: Module, backend: Backend, end_ids: tuple[int, ...], is_live: bool = False
) -> HookedEngine:
    """Find the structure of a `transformers` model, and prove it. A model that cannot be split is refused."""
    config: Any = root.config
    network = Network(root, backend)
    try:
        vocabulary = config.get_text_config().vocab_size
        probe = Probe.run(network, probe_tokens(vocabulary, TEXTS, min(POSITIONS, context_of(config))))
        if not probe.logits.isfinite().all():
            raise InputError("the model's logits are NaN or infinite; check its weights for NaN")
        with backend.computing():
            structure = discover(probe)
    except CannotSplit as reason:
        raise InputError(
            f"{name} ({config.model_type}) cannot be split into parts, since {reason}; use another model"
        ) from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # from the model's own code, which fails in many ways
        raise InputError(
            f"transformers cannot run {name} on token ids alone ({first_line(error)}); use a causal language model"
        ) from error
    return HookedEngine(structure, FoundSpec.of(structure, config, end_ids), is_live)

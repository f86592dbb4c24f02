"""A base and an adapter in, and a `Model` out."""

import hashlib
import logging
from dataclasses import replace
from pathlib import PurePath

from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.changes import Changes, digest_of
from maslov.checkpoints.adapters.for_kernel import adapted_weights
from maslov.checkpoints.adapters.tokenizer import adapted_tokenizer
from maslov.model.model import Model, Provenance

log = logging.getLogger("maslov")


def with_adapter(base: Model, adapter: Adapter, name: str) -> Model:
    """The adapted model, which is called `name`. The base is used up, so it must have been loaded for this alone."""
    base_hash = base.weight_hash  # before anything is changed
    if base.engine == "transformers":
        from maslov.checkpoints.adapters.for_transformers import adapt_in_place, rehooked

        changes = adapt_in_place(base, adapter)
        model = rehooked(base, adapter, _provenance(base.provenance, base_hash, adapter, changes, name))
    else:
        del base.kernel, base.forward  # so that each old weight is freed as it is replaced, on a device too
        spec, arrays, changes = adapted_weights(base, adapter)
        tokenizer = adapted_tokenizer(base.tokenizer, adapter, spec.vocabulary)
        provenance = _provenance(base.provenance, base_hash, adapter, changes, name)
        model = Model(spec, arrays, tokenizer, provenance, base.backend)
    _warn_of_another_base(base.provenance, adapter)
    return model


def _provenance(base: Provenance, base_hash: str | None, adapter: Adapter, changes: Changes, name: str) -> Provenance:
    """The hash is of what went in, since the last bits of a product differ from one machine to the next."""
    weight_hash = hashlib.sha256(f"{base_hash} {digest_of(changes)}".encode()).hexdigest()[:32]
    return replace(base, name=name, adapter=adapter.location, weight_hash=weight_hash)


def _warn_of_another_base(base: Provenance, adapter: Adapter) -> None:
    """Shapes cannot tell a model from its instruction-tuned twin, and names are only a hint."""
    trained_on = adapter.settings.base_model_name_or_path
    if adapter.files is None or not trained_on:
        return
    own_name = PurePath(trained_on).name.lower()
    given_name = PurePath(base.checkpoint or base.name).name.lower()
    is_its_file = given_name.endswith(".gguf") and given_name.startswith(own_name)
    if given_name != own_name and not is_its_file:
        log.warning(
            "The adapter %s was trained on %.200s. It fits %s, but is right only if those have the same weights.",
            adapter.name,
            trained_on,
            base.name,
        )

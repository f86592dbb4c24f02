"""Which engine runs a model: the native kernel where it has the family and every setting, and else `transformers`."""

import importlib.util
from typing import Any

from maslov.checkpoints.families import layout_for, require_plain_decoder
from maslov.checkpoints.families.layout import Layout
from maslov.core.defaults import ENGINES
from maslov.core.errors import InputError, NotInKernel, argument, missing_extra, require_choice


def native_layout(config: dict[str, Any], engine: str) -> Layout | None:
    """The kernel's layout for a config.json, or None where `transformers` is to run the model."""
    if engine == "transformers":
        require_plain_decoder(config)
        _require_transformers(argument("engine", engine))
        return None
    try:
        return layout_for(config)
    except NotInKernel as lack:
        cause, _, _ = str(lack).partition(";")  # "... is not supported", without its remedy
        if engine == "native":
            raise NotInKernel(f"{cause} by the native engine; leave out {argument('engine')}") from None
        _require_transformers(f"{cause} by the native engine, and the other one")
        return None


def require_engine(engine: str) -> None:
    require_choice("engine", engine, ENGINES)


def require_native_allowed(name: str, kind: str, engine: str) -> None:
    """For a model in a format that only the kernel reads. `kind` is such as "a bundle"."""
    if engine == "transformers":
        raise InputError(f"{name} is {kind}, which only the native engine runs; leave out {argument('engine')}")


def _require_transformers(job: str) -> None:
    if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
        raise missing_extra(job, "PyTorch and transformers", "transformers")

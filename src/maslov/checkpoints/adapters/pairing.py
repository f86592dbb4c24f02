"""Which base goes with which adapter, whether the user named both, or only an adapter that names its base."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from maslov.checkpoints.adapters.adapter import Adapter, find_adapter
from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike

Opened = TypeVar("Opened")  # a model, or its tokenizer


def base_and_adapter(
    model: Any, revision: str | None, adapter: PathLike | None, open_one: Callable[[Any, str | None], Opened | Adapter]
) -> tuple[Opened, Adapter | None]:
    """`open_one` takes a model and its revision, and gives the `Adapter` where that turns out to be one."""
    if not isinstance(adapter, str | os.PathLike | None):
        raise InputError(f"{argument('adapter')} is a {type(adapter).__name__}; give one folder or hub id")
    given = None if adapter is None else find_adapter(os.fspath(adapter))  # before a download that may be long
    opened = open_one(model, revision)
    if not isinstance(opened, Adapter):
        return opened, given
    if given is not None:
        raise InputError(
            f"the model {opened.name} is an adapter too; give its base, or leave out {argument('adapter')}"
        )
    return _base_of(opened, open_one), opened


def _base_of(adapter: Adapter, open_one: Callable[[Any, str | None], Opened | Adapter]) -> Opened:
    remedy = f"give the base as {argument('model')}, and this as {argument('adapter')}"
    base_name = adapter.settings.base_model_name_or_path
    if not base_name:
        raise InputError(f"the model {adapter.name} is an adapter that names no base; {remedy}")
    # As in peft, a revision is passed over where the base is on the disk.
    revision = None if os.path.exists(base_name) else adapter.settings.revision  # noqa: PTH110, as Path may raise
    try:
        base = open_one(base_name, revision)
    except InputError as error:
        cause = str(error).rpartition(";")[0] or str(error)
        raise InputError(f"the base of the adapter {adapter.name} cannot be loaded: {cause}; {remedy}") from error
    if isinstance(base, Adapter):
        raise InputError(f"the base of the adapter {adapter.name} is an adapter too; merge that one, and {remedy}")
    return base

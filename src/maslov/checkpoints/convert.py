"""`convert`: a model, written in another format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maslov.checkpoints.bundle import BUNDLE, write_bundle
from maslov.checkpoints.load import load
from maslov.core.flat_folder import BLOB
from maslov.core.input_files import PathLike
from maslov.model.model import Model


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        model: The name of the model that was converted.
        path: The bundle's folder, which `load` takes.
        parameters: How many parameters the model has.
        bytes: The size of the weights on disk.
    """

    model: str
    path: Path
    parameters: int
    bytes: int

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return {"model": self.model, "path": str(self.path), "parameters": self.parameters, "bytes": self.bytes}


def convert(model: Model | PathLike, out: PathLike, *, revision: str | None = None) -> Conversion:
    """Write a model as a bundle: a folder that `load` opens at once and offline.

    Args:
        model: A loaded model, or any name that `load` takes.
        out: The folder to write. It must be new, empty, or an older bundle, which is replaced.
        revision: The branch, tag or commit, where `model` names a model on the hub.

    Returns:
        Where the bundle is, and how large.

    Example:
        >>> conversion = maslov.convert("EleutherAI/pythia-70m", "pythia-bundle")
        >>> model = maslov.load(conversion.path)
    """
    path = Path(out)
    BUNDLE.check_destination(path)  # before a download that may be long
    loaded = model if isinstance(model, Model) else load(model, revision=revision)
    write_bundle(loaded, path)
    return Conversion(model=loaded.name, path=path, parameters=loaded.parameters, bytes=(path / BLOB).stat().st_size)

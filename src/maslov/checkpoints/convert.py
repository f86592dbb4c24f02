"""`convert`: a model, written in another format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from maslov.checkpoints.bundle import BUNDLE, write_bundle
from maslov.checkpoints.gguf.names import SUFFIX
from maslov.checkpoints.load import LoadOptions, load
from maslov.core.errors import require_choice
from maslov.core.flat_folder import BLOB
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_kernel

FORMATS = ("bundle", "gguf")


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        model: The name of the model that was converted.
        path: The bundle's folder or the GGUF file, which `load` takes.
        parameters: How many parameters the model has.
        bytes: The size of the weights on disk.
        format: "bundle" or "gguf".
    """

    model: str
    path: Path
    parameters: int
    bytes: int
    format: str = "bundle"

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self) | {"path": str(self.path)}


@warns_of_idle("convert")
def convert(
    model: Model | PathLike,
    out: PathLike,
    *,
    revision: str | None = None,
    format: str | None = None,
    **load_options: Unpack[LoadOptions],
) -> Conversion:
    """Write a model as a bundle, which `load` opens at once and offline, or as a GGUF file, which llama.cpp runs.

    Args:
        model: A loaded model, or any name that `load` takes.
        out: The folder or file to write. It must be new, empty, or one that `convert` wrote, which is replaced.
        revision: The branch, tag or commit, where `model` names a model on the hub.
        format: "bundle" or "gguf". By default it is "gguf" just if `out` ends in .gguf. A GGUF file is float16.
        load_options: Further keywords of `load`, where `model` is a name. Only the native engine converts.

    Returns:
        Where the model now is, and how large.

    Example:
        >>> conversion = maslov.convert("EleutherAI/pythia-70m", "pythia-bundle")
        >>> model = maslov.load(conversion.path)
    """
    path = Path(out)
    if format is None:
        format = "gguf" if path.suffix.lower() == SUFFIX else "bundle"
    require_choice("format", format, FORMATS)
    if format == "gguf":
        return _convert_to_gguf(model, path, revision, load_options)

    BUNDLE.check_destination(path)  # before a download that may be long
    loaded = _loaded(model, revision, load_options)
    write_bundle(loaded, path)
    return Conversion(model=loaded.name, path=path, parameters=loaded.parameters, bytes=(path / BLOB).stat().st_size)


def _convert_to_gguf(
    model: Model | PathLike, path: Path, revision: str | None, load_options: LoadOptions
) -> Conversion:
    from maslov.checkpoints.gguf.writer import check_destination, check_not_the_source, write_gguf

    check_destination(path)
    loaded = _loaded(model, revision, load_options)
    check_not_the_source(loaded, path, "out")
    write_gguf(loaded, path)
    size = path.stat().st_size
    return Conversion(model=loaded.name, path=path, parameters=loaded.parameters, bytes=size, format="gguf")


def _loaded(model: Model | PathLike, revision: str | None, load_options: LoadOptions) -> Model:
    loaded = model if isinstance(model, Model) else load(model, revision=revision, **load_options)
    require_kernel(loaded, "convert")
    return loaded

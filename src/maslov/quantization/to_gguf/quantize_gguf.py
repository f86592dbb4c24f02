"""`quantize_gguf`: check the arguments, write the file, and compare it with the model on text that was held back."""

import logging
import math
from pathlib import Path

import numpy as np

from maslov.checkpoints.gguf.reader import load_gguf
from maslov.checkpoints.gguf.writer import check_destination, check_not_the_source
from maslov.comparisons.comparer import Comparer
from maslov.comparisons.differences import Differences
from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.progress import progress_bar
from maslov.model.model import Model, require_kernel
from maslov.quantization.to_gguf.calibration import Calibration
from maslov.quantization.to_gguf.grids import GRIDS
from maslov.quantization.to_gguf.quantiser import Quantiser
from maslov.quantization.to_gguf.result import QuantizedFile
from maslov.quantization.to_gguf.work_folder import (
    check_work_destination,
    opened_work_folder,
    remove_work_folder,
    require_room,
)
from maslov.readout.columns import concatenate_columns
from maslov.surveys.cluster import measuring_here
from maslov.surveys.worker import Job
from maslov.text.batch import Batch
from maslov.text.files import Files, as_text_files

LARGEST_SIZE = 1e9  # megabytes

log = logging.getLogger("maslov")


@warns_of_idle("quantize")
def quantize_gguf(
    model: Model,
    files: Files,
    gguf: PathLike,
    size: float,
    *,
    work: PathLike | None = None,
    sample: int = defaults.CALIBRATION_SAMPLE,
    chunk: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> QuantizedFile:
    """Write a GGUF file of at most a given size, whose predictions stay as near to the model's as maslov can keep them.

    If the run is killed, the same call goes on from its last finished step.

    Args:
        model: From `maslov.load`. It is not changed. With `weights="stored"` the job needs the least memory.
        files: The calibration text: a file, a folder, a list of them, or a `TextFiles`. It should be like the text
            that the file will meet.
        gguf: The file to write. One that maslov wrote earlier is replaced.
        size: The most that the file may have, in millions of bytes.
        work: A folder in which to keep the measurements, so that another size needs only the rounding. By default
            it is the file's name with .work added, and is removed at the end.
        sample: About how many decisions to measure on, spread over the files. An eighth as many more are held back.
        chunk: How many tokens each sampled stretch of text has. The default is 256.
        seed: Chooses the sample, and the random signs of the backward pass.
        progress: Whether to show progress bars.

    Returns:
        The file's size and types, and how far it is from the model on the text that was held back.

    Example:
        >>> written = maslov.quantize_gguf(model, "train.txt", "model-90MB.gguf", size=90)
        >>> written.bytes, written.kl
    """
    require_kernel(model, "quantize")
    path = Path(gguf)
    check_arguments(path, size)
    check_not_the_source(model, path, "gguf")
    work_path = path.with_name(f"{path.name}.work") if work is None else Path(work)
    if work_path.resolve() == path.resolve():
        raise InputError(f"{argument('work')} and {argument('gguf')} name the same place; give the folder another name")
    check_work_destination(work_path)
    text_files = as_text_files(files)
    quantiser = Quantiser(model, size, progress)
    calibration = Calibration.of(model, text_files, sample, chunk, seed, progress)
    require_room(work_path, quantiser.disk_needed(calibration))

    with opened_work_folder(work_path, model, calibration) as work_folder:
        types = quantiser.write(path, calibration, work_folder)
        differences = _compare_with_file(model, path, calibration.held_back, progress)
    if work is None:
        remove_work_folder(work_path)

    if not any(tensor_type in GRIDS for tensor_type in types.values()):
        log.warning("No matrix had to be quantised to fit. %s is in millions of bytes.", argument("size"))

    tensors = quantiser.layout.tensors
    parameters = sum(math.prod(tensor.shape) for tensor in tensors.values())
    tensor_bytes = sum(tensor.bytes(types[name]) for name, tensor in tensors.items())
    return QuantizedFile(
        model=model.name,
        path=path,
        bytes=path.stat().st_size,
        tensors={name: tensor_type.name for name, tensor_type in types.items()},
        bits_per_weight=8 * tensor_bytes / parameters,
        calibration=calibration.decisions,
        passages=differences.bootstrap.groups,
        held_back=differences.over(),
        by_margin=differences.by_margin(),
    )


def check_arguments(path: Path, size: float) -> None:
    """What can be refused before a model is loaded."""
    is_number = isinstance(size, int | float | np.integer | np.floating) and not isinstance(size, bool)
    if not (is_number and 0 < size <= LARGEST_SIZE):
        raise InputError(f"{argument('size')} cannot be {size!r:.40}; give the file's size in millions of bytes")
    check_destination(path)


def _compare_with_file(model: Model, path: Path, batches: list[Batch], progress: bool) -> Differences:
    """The file is read back from the disk. It stays packed, so that no second float32 model is in memory."""
    written = load_gguf(str(path), None, model.backend, weights="stored")
    measure = measuring_here(model, Job(Comparer), written)
    parts = []
    with progress_bar("Comparing", sum(len(batch.contexts) for batch in batches), "decisions", progress) as bar:
        for batch, measured in zip(batches, measure(batch.contexts for batch in batches)):
            parts.append(batch.columns | measured)
            bar.update(len(batch.contexts))
    columns = concatenate_columns(parts)
    return Differences(columns | {"loss_change": np.ma.filled(columns["loss_change"], np.nan)})

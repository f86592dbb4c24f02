"""The folder in which `quantize_gguf` keeps its finished steps, so that a run which is killed can go on.

Beside `work.json`, each file is KIND-KEY.npz, and appears whole or not at all.

| Kind          | Key                 | Holds                                        | Until                      |
|---------------|---------------------|----------------------------------------------|----------------------------|
| `residual`    | a layer             | what it read, on the calibration text        | that layer is measured     |
| `gradient`    | a layer             | the gradient of that                         | the one below is measured  |
| `moments`     | `logits`            | the unembedding's sums                       | the folder is removed      |
| `sensitivity` | a piece             | what its errors cost                         | the folder is removed      |
| `costs`       | a piece             | what each type would cost                    | the folder is removed      |
| `rounded`     | a tensor and a type | its bytes                                    | the GGUF file is written   |
"""

import logging
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from maslov.core.atomic_files import is_vacant, new_file, new_folder, write_json
from maslov.core.errors import InputError, argument, first_line
from maslov.core.json_files import check_format, read_object, typed
from maslov.core.locks import LOCK_FILE, locked
from maslov.core.version import __version__
from maslov.model.model import Model
from maslov.quantization.to_gguf.calibration import Calibration

WORK_FILE = "work.json"
STEPS_FOLDER = "steps"
FORMAT_VERSION = 1  # of the files; a release that only measures a little differently can still use them

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class WorkFile:
    """`work.json`. The two fingerprints say what was measured, and the size plays no part in that."""

    format: str
    format_version: int
    maslov: str
    model: str
    model_fingerprint: str
    calibration: str  # in words
    calibration_fingerprint: str


class WorkFolder:
    def __init__(self, path: Path) -> None:
        self._steps = path / STEPS_FOLDER

    def has(self, kind: str, key: str | int) -> bool:
        return self._file(kind, key).exists()

    def save(self, kind: str, key: str | int, arrays: Mapping[str, np.ndarray]) -> None:
        with new_file(self._file(kind, key)) as stream:
            np.savez(stream, **arrays)  # type: ignore[arg-type]

    def load(self, kind: str, key: str | int) -> dict[str, np.ndarray]:
        file = self._file(kind, key)
        try:
            with file.open("rb") as stream:
                return dict(np.load(stream))
        except (EOFError, OSError, ValueError, zipfile.BadZipFile) as error:
            remedy = f"delete the folder {self._steps.parent}, and run again"
            raise InputError(f"{file} is missing or damaged ({first_line(error)}); {remedy}") from error

    def save_list(self, kind: str, key: str | int, arrays: list[np.ndarray]) -> None:
        self.save(kind, key, {str(number): array for number, array in enumerate(arrays)})

    def load_list(self, kind: str, key: str | int) -> list[np.ndarray]:
        return list(self.load(kind, key).values())

    def remove(self, kind: str, key: str | int) -> None:
        self._file(kind, key).unlink(missing_ok=True)

    def remove_every(self, kind: str) -> None:
        for file in list(self._steps.glob(f"{kind}-*.npz")):
            file.unlink()

    def _file(self, kind: str, key: str | int) -> Path:
        return self._steps / f"{kind}-{key}.npz"


def check_work_destination(path: Path) -> None:
    if not is_vacant(path) and not (path / WORK_FILE).is_file():
        raise InputError(f"{path} holds something other than measurements; choose another {argument('work')}")


def require_room(path: Path, needed: int) -> None:
    """Refuse a disk that would fill up hours into the job. What the folder already holds counts as room."""
    nearest_folder = next(folder for folder in (path, *path.resolve().parents) if folder.is_dir())
    held = sum(file.stat().st_size for file in (path / STEPS_FOLDER).glob("*.npz"))
    room = shutil.disk_usage(nearest_folder).free + held
    if needed > room:
        raise InputError(
            f"the measurements need {needed / 1e9:,.1f} GB in {path}, and {room / 1e9:,.1f} GB is free; "
            f"make room, or give {argument('work')} on another disk"
        )


@contextmanager
def opened_work_folder(path: Path, model: Model, calibration: Calibration) -> Iterator[WorkFolder]:
    """A new folder, or one that holds steps for the same model and text. No other run can use it meanwhile."""
    wanted = WorkFile(
        format="maslov-work",
        format_version=FORMAT_VERSION,
        maslov=__version__,
        model=model.name,
        model_fingerprint=model.fingerprint,
        calibration=str(calibration),
        calibration_fingerprint=calibration.fingerprint,
    )
    if is_vacant(path):
        with new_folder(path) as draft:
            write_json(draft / WORK_FILE, asdict(wanted))
    else:
        _check_same_work(path, wanted)
        log.info("The steps that are finished in %s are used again.", path)
    with locked(path, job="run", place="work"):
        (path / STEPS_FOLDER).mkdir(exist_ok=True)
        yield WorkFolder(path)


def remove_work_folder(path: Path) -> None:
    """Only what maslov put there is removed."""
    shutil.rmtree(path / STEPS_FOLDER)
    (path / LOCK_FILE).unlink(missing_ok=True)
    (path / WORK_FILE).unlink()
    with suppress(OSError):
        path.rmdir()


def _check_same_work(path: Path, wanted: WorkFile) -> None:
    header = read_object(path / WORK_FILE)
    check_format(header, "work", FORMAT_VERSION, path)
    saved = typed(header, WorkFile, path)

    remedy = f"restore that to go on, delete the folder, or choose another {argument('work')}"
    if saved.model_fingerprint != wanted.model_fingerprint:
        raise InputError(f"{path} holds measurements of another model, or other weights ({saved.model}); {remedy}")
    if saved.calibration_fingerprint != wanted.calibration_fingerprint:
        options = f"{argument('sample')}, {argument('chunk')} or {argument('seed')}"
        raise InputError(
            f"{path} holds measurements on other text, or with another {options} ({saved.calibration}); {remedy}"
        )

"""A reproduction's folder, from which a stopped run goes on.

reproduction.json          the settings, which a run that goes on must repeat
store-<tokenizer>/         a store for each tokenizer, unless one was given
<model>/<probe>/           a survey
<model>/<probe>.json       a study's figures
claims.json                the result
"""

import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated

import msgspec

from maslov.core.atomic_files import contents, is_vacant, new_folder, write_json
from maslov.core.errors import InputError, argument
from maslov.core.intervals import Estimate
from maslov.core.json_files import check_format, read_object, typed

FORMAT_VERSION = 2
SETTINGS_FILE = "reproduction.json"
CLAIMS_FILE = "claims.json"

FINGERPRINT_IN_NAME = 8  # characters
LONGEST_MODEL_NAME = 60


@dataclass(frozen=True)
class Settings:
    """What reproduction.json holds after its format. Each field is named for an argument of `reproduce`."""

    quick: bool
    convention: str
    seed: Annotated[int, msgspec.Meta(ge=0)]
    store: str | None  # its fingerprint, if one was given
    train: str | None  # this and the next two are digests of the documents, if there are any
    holdout: str | None
    code: str | None


@dataclass(frozen=True)
class SavedFigures:
    """What a study's file holds after its format."""

    figures: dict[str, Estimate]


def open_folder(folder: Path, settings: Settings) -> None:
    """Start a reproduction in `folder`, or check that the one there has these settings."""
    if is_vacant(folder):
        with new_folder(folder, writer="reproduction") as draft:
            _write_document(draft / SETTINGS_FILE, "reproduction", settings)
    path = folder / SETTINGS_FILE
    if not path.is_file():
        raise InputError(f"{folder} holds something other than a reproduction; choose a new or empty folder")
    document = read_object(path)
    check_format(document, "reproduction", FORMAT_VERSION, folder)

    if contents(folder) == [path]:  # nothing was measured, so the settings may still change
        _write_document(path, "reproduction", settings)
        return
    saved = typed(document, Settings, path)
    for setting in fields(Settings):
        if getattr(saved, setting.name) != getattr(settings, setting.name):
            raise InputError(
                f"{folder} holds a run with another {argument(setting.name)}; "
                f"restore that to go on, or choose another {argument('out')}"
            )


def is_version_1(folder: Path) -> bool:
    """Whether a run that read its files as version 1 did has begun in `folder`."""
    path = folder / SETTINGS_FILE
    return path.is_file() and read_object(path).get("format_version") == 1 and contents(folder) != [path]


def store_folder(folder: Path, tokenizer_fingerprint: str) -> Path:
    return folder / f"store-{tokenizer_fingerprint[:FINGERPRINT_IN_NAME]}"


def model_folder(folder: Path, known_as: str, fingerprint: str) -> Path:
    safe_name = re.sub(r"[^a-z0-9.]+", "-", known_as)[:LONGEST_MODEL_NAME]
    return folder / f"{safe_name}-{fingerprint[:FINGERPRINT_IN_NAME]}"


def write_figures(path: Path, figures: dict[str, Estimate]) -> None:
    _write_document(path, "figures", SavedFigures(figures))


def read_figures(path: Path) -> dict[str, Estimate]:
    document = read_object(path)
    check_format(document, "figures", FORMAT_VERSION, path)
    return typed(document, SavedFigures, path).figures


def _write_document(path: Path, kind: str, document: Settings | SavedFigures) -> None:
    header = {"format": f"maslov-{kind}", "format_version": FORMAT_VERSION}
    write_json(path, header | asdict(document))

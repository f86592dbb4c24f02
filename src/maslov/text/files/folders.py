"""The files of a folder that are documents, and those that only lie among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from maslov.core.flat_folder import BLOB, MANIFEST
from maslov.core.json_files import read_object, reading_fields

# Files that are no documents, by their names in lower case.
SKIPPED_NAMES = {
    "hidden": re.compile(r"\..*"),
    "a system file": re.compile(r"thumbs\.db|desktop\.ini|icon\r|__pycache__|__macosx|lost\+found|~\$.*|.*\.pyc"),
    "about the data": re.compile(r"(readme([._-].*)?|(licen[cs]e|copying|citation)(\.(md|txt|rst|cff))?)"),
    "metadata": re.compile(
        r"(metadata|dataset_infos?|dataset_dict|dataset-metadata)\.(json|jsonl|csv|ya?ml)"
        r"|_(common_)?metadata|_success|_(started|committed)_\d+|(md5|sha\d+)sums(\.txt)?|.*\.(crc|md5|sha\d+)"
    ),
    "an image": re.compile(r".*\.(png|jpe?g|gif|webp|bmp|tiff?|ico|svg|heic|avif)"),
    "sound or video": re.compile(r".*\.(wav|mp3|flac|ogg|m4a|mp4|mov|webm)"),
}

# How the pages, programs, plans, certificates, GGUF files and JSON results that maslov writes begin.
OWN_SUFFIXES = (".html", ".htm", ".dl", ".json", ".gguf")
OWN_BEGINNING = re.compile(
    rb'<!doctype html>.*<meta name="generator" content="maslov">'
    rb"|// Exported by maslov"
    rb"|GGUF.*maslov\.file_type"
    rb'|\{\s*"format": "maslov-'
    rb'|\{\s*"schema": \d+,\s*"(convention|model|name|path|semiring|store)"',
    re.DOTALL,
)
OWN_BEGINNING_BYTES = 1024
OWN_OUTPUT = "maslov's own output"

DATASET_STATE = "state.json"  # in a folder from `save_to_disk`, it lists the data files in order


@dataclass(frozen=True)
class Skipped:
    """A file or a folder that was not read."""

    path: Path
    reason: str


def walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path | Skipped]:
    """The files under a folder in sorted order, each as its path if it is to be read."""
    real_folder = folder.resolve()
    if real_folder in ancestors:
        yield Skipped(folder, "a link back up the tree")
    elif is_own_folder(folder):
        yield Skipped(folder, OWN_OUTPUT)
    elif (folder / DATASET_STATE).is_file() and (folder / "dataset_info.json").is_file():
        yield from _saved_dataset(folder)
    else:
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            reason = _reason_to_skip(path)
            if reason is not None:
                yield Skipped(path, reason)
            elif path.is_dir():
                yield from walk(path, (*ancestors, real_folder))
            else:
                yield path


def is_own_folder(folder: Path) -> bool:
    """Whether maslov wrote this folder. Users keep stores and surveys among their texts."""
    is_flat_folder = (folder / MANIFEST).exists() and (folder / BLOB).exists()
    is_survey = (folder / "run.json").exists() and (folder / "decisions").is_dir()
    is_audit = (folder / "audit.json").exists() and (folder / "decisions").is_dir()
    is_reproduction = (folder / "reproduction.json").exists()
    is_work_folder = (folder / "work.json").exists() and _is_own_file(folder / "work.json")
    return is_flat_folder or is_survey or is_audit or is_reproduction or is_work_folder


def _reason_to_skip(path: Path) -> str | None:
    for reason, names in SKIPPED_NAMES.items():
        if names.fullmatch(path.name.lower()):
            return reason
    if path.is_file():
        return OWN_OUTPUT if _is_own_file(path) else None
    if path.exists() and not path.is_dir():  # a socket or a pipe, on which reading would wait for ever
        return "a system file"
    return None


def _is_own_file(path: Path) -> bool:
    if path.suffix.lower() not in OWN_SUFFIXES:
        return False
    with path.open("rb") as stream:
        return OWN_BEGINNING.match(stream.read(OWN_BEGINNING_BYTES)) is not None


def _saved_dataset(folder: Path) -> Iterator[Path | Skipped]:
    """Such a folder also gathers Arrow files that cache other versions of the same rows."""
    state = read_object(folder / DATASET_STATE)
    with reading_fields(folder / DATASET_STATE):
        data_files = [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
    yield from data_files
    for path in sorted(set(folder.iterdir()) - set(data_files)):
        yield Skipped(path, "not part of the saved data set")

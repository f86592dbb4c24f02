"""The names of GGUF models, and the files that they lead to.

| Name                     | Means                                              |
|--------------------------|----------------------------------------------------|
| `model.gguf`             | a file on the disk                                 |
| `owner/repo/model.gguf`  | that file of a repo on the hub                     |
| `owner/repo:Q4_K_M`      | the repo's file whose name has that tag            |

A large model is split into parts, such as `model-00001-of-00003.gguf`. The name of any part stands for them all.
"""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from maslov.checkpoints import hub
from maslov.core.errors import InputError, argument

MAGIC = b"GGUF"
SUFFIX = ".gguf"
PART = re.compile(r"(?P<stem>.+)-\d{5}-of-(?P<count>\d{5})\.gguf")

REPO = r"(hf\.co/|huggingface\.co/)?(?P<repo>\w[\w.-]*/\w[\w.-]*)"
HUB_NAMES = (
    re.compile(rf"{REPO}/(?P<file>.+\.gguf)", re.IGNORECASE),
    re.compile(rf"{REPO}:(?P<tag>[\w.-]+)"),
)
COMPANIONS = re.compile(r"(^|[-_.])mmproj|(^|[-_.])imatrix\.gguf$", re.IGNORECASE)  # GGUF files that are no model
MOST_LISTED = 200  # characters of a list of files in a message


@dataclass(frozen=True)
class Location:
    """Where a model's first or only file is."""

    folder: Path
    file: str  # its name within the folder, or within the repo
    snapshot: hub.Snapshot | None = None  # where it is from the hub

    @property
    def name(self) -> str:
        """The name that finds this file again, from any folder."""
        if self.snapshot is None:
            return str(self.folder.absolute() / self.file)
        return f"{self.snapshot.repo}/{self.file}"

    @property
    def parts(self) -> list[str]:
        """The names of all the model's files, in order."""
        return _parts(self.file)

    def fetch(self, part: str) -> Path:
        """The path of one of the `parts`. One on the hub is downloaded, unless it is in the cache."""
        if self.snapshot is not None:
            self.snapshot.fetch([part])
        path = self.folder / part
        if not path.is_file():
            raise InputError(f"{self.name} is split into parts, and {part} is missing; put them all in one folder")
        return path


def names_gguf(name: str) -> bool:
    """Whether a model's name is one of those above. A file is also known by its magic, as Ollama's have no suffix."""
    path = Path(name).expanduser()
    if path.is_dir():
        return False
    if name.lower().endswith(SUFFIX):
        return True
    if path.is_file():
        return is_gguf_file(path)
    return _hub_name(name) is not None


def is_gguf_file(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def locate(name: str, revision: str | None) -> Location:
    """Where the model of this name is. Nothing is downloaded yet."""
    path = Path(name).expanduser()
    if path.is_file():
        if revision is not None:
            raise InputError(f"{name} is a file, which has no revisions; leave out {argument('revision')}")
        return Location(path.parent, _parts(path.name)[0])

    on_hub = _hub_name(name)
    if on_hub is None or ("file" in on_hub and Path(on_hub["repo"]).is_dir()):
        raise InputError(f"there is no file {name}; check the path, or name one on the hub as owner/repo/file.gguf")
    snapshot = hub.find(on_hub["repo"], revision)
    if "file" in on_hub:
        return Location(snapshot.folder, _named_file(snapshot, on_hub["file"]), snapshot)
    return Location(snapshot.folder, _tagged_file(snapshot, on_hub["tag"]), snapshot)


def _hub_name(name: str) -> dict[str, str] | None:
    """Its `repo`, and its `file` or its `tag`."""
    for pattern in HUB_NAMES:
        match = pattern.fullmatch(name)
        if match:
            return match.groupdict()
    return None


def _parts(file: str) -> list[str]:
    match = PART.fullmatch(file)
    if match is None or int(match["count"]) == 0:
        return [file]
    numbers = range(1, int(match["count"]) + 1)
    return [f"{match['stem']}-{number:05}-of-{match['count']}.gguf" for number in numbers]


def _named_file(snapshot: hub.Snapshot, file: str) -> str:
    first_part = _parts(file)[0]
    is_inside = ".." not in PurePosixPath(first_part).parts and not first_part.startswith("/")
    is_cached = is_inside and (snapshot.folder / first_part).is_file()  # which spares a request
    if is_cached or first_part in snapshot.files():
        return first_part
    raise _no_such_file(snapshot, f"no file {file}")


def _tagged_file(snapshot: hub.Snapshot, tag: str) -> str:
    """The one model whose name ends in the tag."""
    ending = re.compile(rf"(^|[-_./]){re.escape(tag)}(-00001-of-\d+)?\.gguf$", re.IGNORECASE)
    files = [file for file in _models(snapshot) if ending.search(file)]
    if not files:
        raise _no_such_file(snapshot, f"no file of type {tag}")
    if len(files) > 1:
        raise InputError(f"{snapshot.repo} has several files of type {tag}; name one, {_choices(snapshot, files)}")
    return files[0]


def _models(snapshot: hub.Snapshot) -> list[str]:
    """The first or only file of each GGUF model in the repo."""
    files = [file for file in snapshot.files() if file.lower().endswith(SUFFIX)]
    first_parts = {_parts(file)[0] for file in files if not COMPANIONS.search(PurePosixPath(file).name)}
    return sorted(first_parts)


def _no_such_file(snapshot: hub.Snapshot, lack: str) -> InputError:
    if snapshot.listing is None:
        return InputError(f"the hub cannot be asked, and the cache of {snapshot.repo} has {lack}; try again online")
    files = _models(snapshot)
    if not files:
        return InputError(f"{snapshot.repo} has no GGUF file; name a repo that has")
    return InputError(f"{snapshot.repo} has {lack}; name one of its own, {_choices(snapshot, files)}")


def _choices(snapshot: hub.Snapshot, files: list[str]) -> str:
    listed = ", ".join(files)
    if len(listed) > MOST_LISTED:
        listed = listed[:MOST_LISTED].rpartition(", ")[0] + ", ..."
    return f"as {snapshot.repo}/FILE, from {listed}"

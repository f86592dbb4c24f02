"""Who has a folder's files mapped into memory. Windows lets no such folder be replaced until they let go."""

import gc
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary


class MapHolder(Protocol):
    def _release_maps(self) -> None:
        """Copy the mapped arrays into memory, and keep no view of the files."""


_folders: WeakKeyDictionary[MapHolder, Path] = WeakKeyDictionary()


def holds_maps(holder: MapHolder, folder: Path) -> None:
    """Note that `holder` has files of `folder` mapped, for as long as it lives."""
    _folders[holder] = folder.resolve()


def release_maps(path: Path) -> None:
    """Have everything in this process let go of `path`, which is a folder or a file directly in one."""
    gc.collect()  # what is no longer used, but lies in a cycle, keeps its maps until then
    for holder, folder in list(_folders.items()):
        if folder in (path, path.parent):
            holder._release_maps()
            del _folders[holder]

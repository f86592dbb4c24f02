"""Files from the Hugging Face hub, kept in the cache that `transformers` uses too.

One request tells which commit a branch is at, and which files that commit has. Files are then fetched by commit, so
that those of two revisions are never mixed. If the request fails, the commit that the cache last saw is used.
"""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from maslov.checkpoints.hub_errors import hub_failure
from maslov.core.atomic_files import new_file
from maslov.core.errors import InputError, argument

COMMIT = re.compile("[0-9a-f]{40}")
SHORT_WAIT = 3  # seconds for the hub to answer, where the cache can stand in
LONG_WAIT = 30  # where it cannot

log = logging.getLogger("maslov")


@dataclass
class Snapshot:
    """One commit of a repo. Its folder in the cache holds the files that have been fetched so far."""

    repo: str
    revision: str  # the branch, tag or commit that was asked for
    commit: str
    listing: list[str] | None = None  # its files, once the hub has told them
    hub_failed: bool = False  # the hub has been asked in vain

    @property
    def folder(self) -> Path:
        return _cache_of(self.repo) / "snapshots" / self.commit

    def files(self) -> list[str]:
        """The names of the commit's files. Where the hub cannot be asked, those that are in the cache."""
        self._try_listing()
        if self.listing is not None:
            return self.listing
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        return sorted(path.relative_to(self.folder).as_posix() for path in paths)

    def fetch(self, names: list[str]) -> None:
        """Bring those of `names` that the commit has into `folder`."""
        from huggingface_hub import hf_hub_download

        try:
            for name in self._unsettled(names):
                if self.listing is None:
                    _, self.listing = _ask(self.repo, self.commit, LONG_WAIT)
                if name in self.listing:
                    hf_hub_download(self.repo, name, revision=self.commit)
                else:
                    _note_in_cache(self._absence_marker(name), "")
        except Exception as error:  # each HTTP client, and a full disk, fails in its own way
            failure = hub_failure(error, self.repo, self.revision)
            raise InputError(f"{failure.cause}; {failure.remedy}{self._other_commit_with(names)}") from error

        # The cache follows the branch only once files have come, so a refusal leaves it at the commit that it has.
        if _cached_commit(self.repo, self.revision) != self.commit:
            _note_in_cache(_cache_of(self.repo) / "refs" / self.revision, self.commit)

    def fetch_optional(self, names: list[str]) -> list[str]:
        """As `fetch`, but go on if the hub cannot be asked. Gives the names that may then be missing."""
        unsettled = self._unsettled(names)
        if unsettled:
            self._try_listing()
            if self.listing is None:
                return unsettled
        self.fetch(names)
        return []

    def _try_listing(self) -> None:
        if self.listing is not None or self.hub_failed:
            return
        try:
            _, self.listing = _ask(self.repo, self.commit, SHORT_WAIT)
        except Exception:  # whatever the cause, the cache stands in
            self.hub_failed = True

    def _unsettled(self, names: list[str]) -> list[str]:
        """The names that are neither in the cache nor known there to be absent from the commit."""
        uncached = [name for name in names if not (self.folder / name).is_file()]
        return [name for name in uncached if not self._absence_marker(name).exists()]

    def _absence_marker(self, name: str) -> Path:
        return _cache_of(self.repo) / ".no_exist" / self.commit / name

    def _other_commit_with(self, names: list[str]) -> str:
        """A second remedy, where the cache has one of these files from another commit."""
        for folder in sorted(self.folder.parent.glob("*")):
            if folder != self.folder and any((folder / name).is_file() for name in names):
                return f", or give {argument('revision', folder.name)}, which is in the cache"
        return ""


def find(repo: str, revision: str | None) -> Snapshot:
    """The commit that a revision of a repo is at now. No file is fetched."""
    from huggingface_hub import errors

    revision = revision or "main"
    cached = _cached_commit(repo, revision)
    if cached == revision:  # a commit never changes
        return Snapshot(repo, revision, cached)

    try:
        commit, listing = _ask(repo, revision, SHORT_WAIT if cached else LONG_WAIT)
    except Exception as error:  # each HTTP client fails in its own way
        failure = hub_failure(error, repo, revision)
        if cached is None or isinstance(error, errors.RevisionNotFoundError):
            raise InputError(f"{failure.cause}; {failure.remedy}") from error
        if not isinstance(error, errors.OfflineModeIsEnabled):
            log.info("Using the cached commit %.7s, since %s.", cached, failure.cause)
        return Snapshot(repo, revision, cached, hub_failed=True)

    if cached not in (None, commit):
        log.info(
            "%s has a new commit, %.7s. To go on with a survey or a plan from the one before, give %s.",
            repo,
            commit,
            argument("revision", cached),
        )
    return Snapshot(repo, revision, commit, listing)


def _ask(repo: str, revision: str, seconds: float) -> tuple[str, list[str]]:
    """The revision's commit and the names of its files, from one request that is not retried."""
    from huggingface_hub import HfApi

    answer = HfApi().model_info(repo, revision=revision, timeout=seconds)
    commit = answer.sha or ""
    if not COMMIT.fullmatch(commit) or answer.siblings is None:
        raise ValueError("the answer lists no commit or no files")
    return commit, [file.rfilename for file in answer.siblings]


def _cache_of(repo: str) -> Path:
    from huggingface_hub import constants, errors, file_download

    try:
        name = file_download.repo_folder_name(repo_id=repo, repo_type="model")
    except errors.HFValidationError as error:
        raise InputError(f"the model {repo!r} is neither a folder nor a hub id; check the path") from error
    return Path(constants.HF_HUB_CACHE).expanduser() / name


def _cached_commit(repo: str, revision: str) -> str | None:
    """The commit that the cache has for a revision."""
    cache = _cache_of(repo)
    commit = revision
    with suppress(OSError, ValueError):  # it is no branch or tag that the cache knows
        commit = (cache / "refs" / revision).read_text().strip()
    if COMMIT.fullmatch(commit) and (cache / "snapshots" / commit).is_dir():
        return commit
    return None


def _note_in_cache(path: Path, text: str) -> None:
    with suppress(OSError, InputError):  # a shared cache may be read-only, and still serves
        path.parent.mkdir(parents=True, exist_ok=True)
        with new_file(path) as stream:
            stream.write(text.encode())

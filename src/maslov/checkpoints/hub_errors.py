"""Why the hub did not give what was asked, and what to do about it."""

import errno
from http import HTTPStatus
from typing import Any, NamedTuple

from maslov.core.errors import argument, first_line

# The cache's disk is full, or its folder cannot be written.
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)


class HubFailure(NamedTuple):
    cause: str
    remedy: str


def hub_failure(error: BaseException, repo: str, revision: str) -> HubFailure:
    """Put an error from `huggingface_hub` into words."""
    from huggingface_hub import constants, errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:  # it wraps the real failure
        error = error.__cause__

    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubFailure(
            f"the model {repo} is no folder here, is not all in the cache, and HF_HUB_OFFLINE is set", "unset it"
        )
    if isinstance(error, errors.GatedRepoError):
        return HubFailure(f"the model {repo} is gated", "accept its terms on huggingface.co, then run: hf auth login")
    if isinstance(error, errors.RevisionNotFoundError):
        return HubFailure(f"the model {repo} has no revision {revision!r}", f"check {argument('revision')}")
    if isinstance(error, errors.RepositoryNotFoundError):
        return HubFailure(
            f"the model {repo} is no folder here and is unknown to the hub",
            "check the name, or for a private model run: hf auth login",
        )
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(error, repo)
    if isinstance(error, OSError) and error.errno in DISK_FAULTS:
        return HubFailure(
            f"the model {repo} cannot be written to {constants.HF_HUB_CACHE} ({error.strerror})",
            "make room there, or set HF_HUB_CACHE to another folder",
        )
    return HubFailure(
        f"the hub cannot be reached for {repo} ({first_line(error)})",
        "check the connection, or the path if you meant a local folder",
    )


def _refusal(error: Any, repo: str) -> HubFailure:
    """The hub, or a proxy before it, answered with an error status."""
    status = error.response.status_code
    reason = " ".join((error.server_message or error.response.reason_phrase).split())
    answer = f"{status}: {reason:.200}"
    if status == HTTPStatus.UNAUTHORIZED:
        return HubFailure(
            f"the hub rejects your token for {repo} ({answer})", "renew or unset HF_TOKEN, or run: hf auth login"
        )
    if status == HTTPStatus.FORBIDDEN:
        return HubFailure(
            f"the hub denies access to {repo} ({answer})", "check that your token may read it, and any proxy's rules"
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return HubFailure(
            f"the hub's rate limit holds back {repo} ({answer})",
            "wait a few minutes, or for a higher limit run: hf auth login",
        )
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return HubFailure(f"the hub is out of order for {repo} ({answer})", "try again later")
    return HubFailure(f"the hub refuses {repo} ({answer})", "check the name, and HF_ENDPOINT if it is set")

"""Checkpoints from the Hugging Face hub. What is already in its cache is used without the network."""

from pathlib import Path

from maslov.core.errors import InputError, argument, first_line

SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "tokenizer.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
OLDER_TOKENIZER_FILES = ["vocab.json", "merges.txt"]  # needed only where there is no tokenizer.json
# Fetched after the others, so that a download that broke off is not taken for whole.
LAST_FILE = "tokenizer_config.json"


def snapshot(repo: str, revision: str | None) -> Path:
    """The folder, named after its commit, that holds the repo's config and tokenizer. No weights are fetched."""
    cached = _cached_snapshot(repo, revision)
    if cached is not None:
        return cached
    folder = download(repo, revision, SMALL_FILES)
    commit = folder.name
    if not (folder / "tokenizer.json").exists():
        download(repo, commit, OLDER_TOKENIZER_FILES)
    return download(repo, commit, [LAST_FILE])


def _cached_snapshot(repo: str, revision: str | None) -> Path | None:
    """The snapshot, if all of it is in the cache."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config_path = try_to_load_from_cache(repo, "config.json", revision=revision)
    except HFValidationError as error:
        raise InputError(f"the model {repo!r} is neither a folder nor a hub id; check the path") from error
    if not isinstance(config_path, str):  # None, or a marker for a file that the repo is known to lack
        return None
    folder = Path(config_path).parent
    has_vocabulary = (folder / "tokenizer.json").exists() or (folder / "merges.txt").exists()
    if has_vocabulary and (folder / LAST_FILE).exists():
        return folder
    return None


def download(repo: str, revision: str | None, names: list[str]) -> Path:
    """Fetch those of `names` that the repo has, and give the folder that holds them."""
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=names))
    except errors.GatedRepoError as error:
        raise InputError(
            f"the model {repo} is gated; accept its terms on huggingface.co, then run: hf auth login"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"the model {repo} has no revision {revision!r}; check {argument('revision')}") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"the model {repo} is no folder here and is unknown to the hub; "
            "check the name, or for a private model run: hf auth login"
        ) from error
    except Exception as error:  # each HTTP client, and a full cache, fails in its own way
        raise InputError(
            f"cannot fetch the model {repo} ({first_line(error.__cause__ or error)}); "
            "check the name and the connection, or give a local folder"
        ) from error

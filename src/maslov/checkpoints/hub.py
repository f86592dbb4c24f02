"""Checkpoints from the Hugging Face hub. What is already in its cache is used without the network."""

from pathlib import Path

from maslov.core.errors import InputError, first_line

SMALL_FILES = [
    *("config.json", "generation_config.json", "adapter_config.json"),
    *("tokenizer.json", "added_tokens.json", "special_tokens_map.json", "chat_template.jinja"),
]
OLDER_TOKENIZER = ["vocab.json", "merges.txt"]
LAST = "tokenizer_config.json"  # fetched after the others, so that a download that broke off is not taken for whole


def snapshot(repo: str, revision: str | None) -> Path:
    """The folder, named after its commit, that holds the repo's config and tokenizer."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(repo, "config.json", revision=revision)
    except HFValidationError as error:
        raise InputError(f"the model {repo!r} is neither a folder nor a hub id; check the path") from error
    if isinstance(config, str):
        folder = Path(config).parent
        if (folder / LAST).exists() and any((folder / name).exists() for name in ("tokenizer.json", "merges.txt")):
            return folder
    folder = download(repo, revision, SMALL_FILES)
    if not (folder / "tokenizer.json").exists():
        download(repo, folder.name, OLDER_TOKENIZER)
    return download(repo, folder.name, [LAST])


def download(repo: str, revision: str | None, names: list[str]) -> Path:
    """Fetch those of `names` that the repo has."""
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=names))
    except errors.GatedRepoError as error:
        raise InputError(
            f"the model {repo} is gated; accept its terms on huggingface.co, then run: hf auth login"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"the model {repo} has no revision {revision!r}; check --revision") from error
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

"""A checkpoint's files, in a folder or on the hub, read as tensors under their own names."""

import importlib.util
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from maslov.checkpoints import hub
from maslov.checkpoints.tensors import Tensors, read_pickled, read_safetensors
from maslov.core.errors import InputError, argument, missing_extra
from maslov.core.json_files import read_object, typed
from maslov.text.tokenizer import Tokenizer
from maslov.text.tokenizer_files import TEMPLATE_FILES, read_tokenizer

# The weights are in one of these files, or in shards that NAME.index.json lists.
SAFETENSORS = "model.safetensors"
PICKLED = "pytorch_model.bin"
ADAPTER_CONFIG = "adapter_config.json"

# All that is read before the weights, in the order in which it is fetched.
SMALL_FILES = [
    "config.json",
    ADAPTER_CONFIG,
    "added_tokens.json",
    "special_tokens_map.json",
    *TEMPLATE_FILES.values(),
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
]
OLDER_TOKENIZER_FILES = ["vocab.json", "merges.txt"]  # needed only where there is no tokenizer.json
# Most checkpoints have these, and one that is read without them may give other ids or end a text elsewhere.
USUAL_FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]

log = logging.getLogger("maslov")


class ShardIndex(msgspec.Struct):
    """The index of a checkpoint whose weights are spread over several files."""

    weight_map: dict[str, str]  # the file that holds each weight


@dataclass(frozen=True)
class Checkpoint:
    """A folder as transformers saves it. One from the hub fetches its weights only when they are asked for."""

    folder: Path
    snapshot: hub.Snapshot | None = None  # if the folder is in the hub's cache

    @classmethod
    def find(cls, name: str, revision: str | None) -> "Checkpoint":
        """The checkpoint in the folder `name`, or else the one with that id on the hub. It may be an adapter."""
        path = Path(name).expanduser()
        if path.is_file():
            raise InputError(f"the model {name} is a file; give the folder that holds config.json")
        checkpoint = cls(path) if path.is_dir() else cls.from_hub(name, revision)
        if checkpoint.is_adapter:
            return checkpoint
        if checkpoint._has(ADAPTER_CONFIG):
            log.warning(
                "%s has %s beside whole weights. The adapter is not applied, which is right only if it was merged. "
                "If it was not, move its files to a folder of their own, and give that as %s.",
                name,
                ADAPTER_CONFIG,
                argument("adapter"),
            )
        if not checkpoint._has("config.json"):
            gguf_files = [file for file in checkpoint._file_names() if file.lower().endswith(".gguf")]
            if gguf_files:
                raise InputError(
                    f"the model {name} has no config.json; name one of its GGUF files, such as {name}/{min(gguf_files)}"
                )
            raise InputError(f"the model {name} has no config.json; give a checkpoint or a maslov bundle")
        return checkpoint

    @classmethod
    def from_hub(cls, repo: str, revision: str | None) -> "Checkpoint":
        snapshot = hub.find(repo, revision)
        checkpoint = cls(snapshot.folder, snapshot)
        unsure_of = snapshot.fetch_optional(SMALL_FILES)
        if "config.json" in unsure_of:
            snapshot.fetch(SMALL_FILES)  # nothing works without it, so wait for the hub, or say why it fails
            unsure_of = []
        if not checkpoint._has("tokenizer.json"):
            snapshot.fetch_optional(OLDER_TOKENIZER_FILES)

        missed = [name for name in unsure_of if name in USUAL_FILES]
        if missed:
            log.warning(
                "The cache of %s lacks %s, which the hub may have. Load it once while the hub can be reached.",
                repo,
                " and ".join(missed),
            )
        return checkpoint

    @property
    def is_adapter(self) -> bool:
        """Merging an adapter often leaves its files beside the merged weights, and that is a checkpoint."""
        if not self._has(ADAPTER_CONFIG):
            return False
        has_whole_weights = any(file.startswith((SAFETENSORS, PICKLED)) for file in self._file_names())
        return not has_whole_weights or not self._has("config.json")

    @property
    def repo(self) -> str | None:
        """The hub id."""
        return self.snapshot.repo if self.snapshot else None

    @property
    def commit(self) -> str | None:
        """The hub's commit."""
        return self.snapshot.commit if self.snapshot else None

    @property
    def location(self) -> str:
        """The hub id or absolute path that finds this checkpoint again."""
        return self.repo or str(self.folder.resolve())

    def config(self) -> dict[str, Any]:
        """config.json, but with the tokens that end a text from generation_config.json, as `generate` takes them."""
        config = read_object(self.folder / "config.json")
        if self._has("generation_config.json"):
            end_ids = read_object(self.folder / "generation_config.json").get("eos_token_id")
            if end_ids is not None:
                config["eos_token_id"] = end_ids
        return config

    def tokenizer(self, rows: int) -> Tokenizer:
        """The tokenizer, for an embedding of so many rows."""
        return read_tokenizer(self.folder, self.config(), rows)

    def tensors(self, as_stored: bool = False) -> Tensors:
        """The weights, under their saved names."""
        tensors: Tensors = {}
        for file in self.weight_files():
            read = read_safetensors if file.suffix == ".safetensors" else read_pickled
            tensors.update(read(file, as_stored))
        return tensors

    def weight_files(self) -> list[Path]:
        """The safetensors files where there are any, and otherwise PyTorch's pickles. They are fetched if need be."""
        has_torch = importlib.util.find_spec("torch") is not None
        has_safetensors = any(self.folder.glob(f"{SAFETENSORS}*"))
        has_pickles = any(self.folder.glob(f"{PICKLED}*"))

        # Pickles that are here and can be read need no network, so the hub is not asked for safetensors.
        pickles_will_do = has_pickles and has_torch
        if has_safetensors or not pickles_will_do:
            files = self._file_or_shards(SAFETENSORS)
            if files:
                return files

        if not has_torch and (self.repo or has_pickles):
            raise missing_extra(f"this model has no {SAFETENSORS}, and reading {PICKLED}", "PyTorch", "torch")
        files = self._file_or_shards(PICKLED)
        if not files:
            raise InputError(f"{self.repo or self.folder} has no {SAFETENSORS} or {PICKLED}; add the weights")
        return files

    def _file_or_shards(self, single_file: str) -> list[Path]:
        """The file of that name, or else its shards, fetched if need be. Empty where the checkpoint has neither."""
        index = f"{single_file}.index.json"
        if not self._has(single_file) and not self._has(index):
            self.fetch([single_file, index])
        if self._has(single_file):
            return [self.folder / single_file]
        if not self._has(index):
            return []

        shards = _shard_names(self.folder / index)
        self.fetch(shards)
        return [self.folder / shard for shard in shards]

    def _file_names(self) -> list[str]:
        """On the hub, also those that have not been fetched."""
        return self.snapshot.files() if self.snapshot else [path.name for path in self.folder.iterdir()]

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def fetch(self, names: list[str]) -> None:
        """Bring those of these files that the hub has into the folder."""
        if self.snapshot:
            self.snapshot.fetch(names)


def _shard_names(index_path: Path) -> list[str]:
    index = typed(read_object(index_path), ShardIndex, index_path)
    shards = sorted(set(index.weight_map.values()))
    for shard in shards:
        if Path(shard).name != shard or shard == "..":
            raise InputError(f"{index_path} names {shard!r}, which is outside its folder; mend the index")
    return shards

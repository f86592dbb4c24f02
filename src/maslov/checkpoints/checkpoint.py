"""A checkpoint's files, in a folder or on the hub, read as tensors under their own names."""

import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maslov.checkpoints import hub
from maslov.checkpoints.tensors import Tensors, read_pickled, read_safetensors
from maslov.core.errors import InputError, missing_extra
from maslov.core.json_files import read_object, reading_fields
from maslov.text.chat import chat_settings
from maslov.text.tokenizer import Tokenizer
from maslov.text.tokenizer_files import read_tokenizer

SAFETENSORS, PICKLED = "model.safetensors", "pytorch_model.bin"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    repo: str | None = None

    @classmethod
    def find(cls, name: str, revision: str | None) -> "Checkpoint":
        folder = Path(name).expanduser()
        if folder.is_file():
            kind = "a GGUF file, which is not supported" if folder.suffix.lower() == ".gguf" else "a file"
            raise InputError(f"the model {name} is {kind}; give the folder that holds config.json")
        found = cls(folder) if folder.is_dir() else cls(hub.snapshot(name, revision), name)
        if (found.folder / "adapter_config.json").is_file():
            raise InputError(f"the model {name} is an adapter; merge it into its base model, and give that folder")
        if not (found.folder / "config.json").is_file():
            raise InputError(f"the model {name} has no config.json; give a checkpoint or a maslov bundle")
        return found

    @property
    def commit(self) -> str | None:
        return self.folder.name if self.repo else None

    def config(self) -> dict[str, Any]:
        """With the tokens that end a text, which `generate` takes from a file of its own."""
        config, generation = read_object(self.folder / "config.json"), self.folder / "generation_config.json"
        ends = read_object(generation).get("eos_token_id") if generation.is_file() else None
        return config if ends is None else config | {"eos_token_id": ends}

    def tokenizer(self, rows: int) -> Tokenizer:
        return read_tokenizer(self.folder, self.config(), rows)

    def tensors(self) -> Tensors:
        has_torch = importlib.util.find_spec("torch") is not None
        held = {whole: any(self.folder.glob(f"{whole}*")) for whole in (SAFETENSORS, PICKLED)}
        ask = held[SAFETENSORS] or not (has_torch and held[PICKLED])  # what is here needs no network
        if ask and (files := self._weight_files(SAFETENSORS)):
            return {name: read for file in files for name, read in read_safetensors(file).items()}
        if not has_torch and (self.repo or held[PICKLED]):
            raise missing_extra(f"this model has no {SAFETENSORS}, and reading {PICKLED}", "PyTorch", "torch")
        if files := self._weight_files(PICKLED):
            return {name: read for file in files for name, read in read_pickled(file).items()}
        raise InputError(f"{self.repo or self.folder} has no {SAFETENSORS} or {PICKLED}; add the weights")

    def _weight_files(self, whole: str) -> list[Path]:
        index = self.folder / f"{whole}.index.json"
        if not index.is_file() and not (self.folder / whole).is_file():
            self._fetch([whole, index.name])
        if (self.folder / whole).is_file():
            return [self.folder / whole]
        if not index.is_file():
            return []
        with reading_fields(index):
            shards = sorted(set(read_object(index)["weight_map"].values()))
            if outside := [shard for shard in shards if Path(shard).name != shard or shard == ".."]:
                raise InputError(f"{index} names {outside[0]!r}, which is outside its folder; mend the index")
        if absent := [shard for shard in shards if not (self.folder / shard).is_file()]:
            self._fetch(absent)
        return [self.folder / shard for shard in shards]

    def _fetch(self, names: list[str]) -> None:
        if self.repo:  # by commit, so that the weights are never another revision's
            hub.download(self.repo, self.commit, names)


def live_tokenizer(tokenizer: Any, rows: int) -> Tokenizer:
    """From a `transformers` tokenizer, or one of `tokenizers`."""
    if tokenizer is None:
        return Tokenizer(None, rows)
    engine = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(engine, "to_str"):
        raise InputError(f"{type(tokenizer).__name__} is not a fast tokenizer; load it with AutoTokenizer")
    config = {
        **getattr(tokenizer, "special_tokens_map", {}),
        "chat_template": getattr(tokenizer, "chat_template", None),
    }
    return Tokenizer(engine.to_str(), rows, chat_settings(config))


def live_config(model: Any) -> dict[str, Any]:
    if not hasattr(model, "config") or not hasattr(model, "state_dict"):
        raise InputError(f"cannot load a {type(model).__name__}; give a name, a folder or a transformers model")
    return json.loads(model.config.to_json_string(use_diff=False))

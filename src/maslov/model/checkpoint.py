"""A checkpoint's files, in a folder or on the hub, read as tensors under their own names."""

import importlib.util
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maslov.errors import InputError, first_line, missing_extra
from maslov.files.reading import read_object, read_text, reading_fields
from maslov.model import hub
from maslov.text.chat import chat_settings
from maslov.text.tokenizer import Tokenizer

Tensors = dict[str, Callable[[], np.ndarray]]  # read on demand, so that only a few are held twice

SAFETENSORS, PICKLED = "model.safetensors", "pytorch_model.bin"
FLOAT_TYPES = ("F64", "F32", "F16", "BF16")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    repo: str | None = None

    @classmethod
    def find(cls, name: str, revision: str | None) -> "Checkpoint":
        folder = Path(name).expanduser()
        if folder.is_file():
            raise InputError(f"the model {name} is a file; give the folder that holds config.json")
        found = cls(folder) if folder.is_dir() else cls(hub.snapshot(name, revision), name)
        if not (found.folder / "config.json").is_file():
            raise InputError(f"the model {name} has no config.json; give a checkpoint or a maslov bundle")
        return found

    @property
    def commit(self) -> str | None:
        return self.folder.name if self.repo else None

    def config(self) -> dict[str, Any]:
        return read_object(self.folder / "config.json")

    def tokenizer(self, rows: int) -> Tokenizer:
        config: dict[str, Any] = {}
        for name in ("special_tokens_map.json", "tokenizer_config.json"):
            if (self.folder / name).is_file():
                config |= {key: value for key, value in read_object(self.folder / name).items() if value}
        if (template := self.folder / "chat_template.jinja").is_file():
            config["chat_template"] = read_text(template)
        definition = self.folder / "tokenizer.json"
        with reading_fields(self.folder / "tokenizer_config.json"):
            settings = chat_settings(config)
        return Tokenizer(read_text(definition) if definition.is_file() else None, rows, settings)

    def tensors(self) -> Tensors:
        if files := self._weight_files(SAFETENSORS):
            return {name: read for file in files for name, read in _safetensors(file).items()}
        if importlib.util.find_spec("torch") is None and (self.repo or any(self.folder.glob("*.bin"))):
            raise missing_extra(f"this model has no {SAFETENSORS}, and reading {PICKLED}", "PyTorch", "torch")
        if files := self._weight_files(PICKLED):
            return {name: read for file in files for name, read in _pickled(file).items()}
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
            if outside := [shard for shard in shards if Path(shard).name != shard]:
                raise InputError(f"{index} names {outside[0]!r}, which is outside its folder; mend the index")
        if absent := [shard for shard in shards if not (self.folder / shard).is_file()]:
            self._fetch(absent)
        return [self.folder / shard for shard in shards]

    def _fetch(self, names: list[str]) -> None:
        if self.repo:  # by commit, so that the weights are never another revision's
            hub.download(self.repo, self.commit, names)


def _safetensors(file: Path) -> Tensors:
    from safetensors import SafetensorError, safe_open

    def read(name: str, dtype: str) -> np.ndarray:
        if dtype not in FLOAT_TYPES:
            raise InputError(f"the weight {name} is stored as {dtype}; use an unquantised checkpoint")
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401  (teaches NumPy the type)
        # Opened for each tensor: while the file stays mapped, all that was read counts as memory.
        with safe_open(file, "np") as opened:
            return opened.get_tensor(name).astype(np.float32, copy=False)

    try:
        with safe_open(file, "np") as opened:
            names = opened.keys()
            return {name: partial(read, name, opened.get_slice(name).get_dtype()) for name in names}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing, cut off or damaged ({first_line(error)}); fetch it again") from error


def _pickled(file: Path) -> Tensors:
    import torch

    try:
        return torch_tensors(torch.load(file, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling fails in many ways
        raise InputError(f"{file} is damaged or holds more than plain weights; save it as safetensors") from error


def torch_tensors(state: dict[str, Any]) -> Tensors:
    """Copies, so that a live model may be trained on without changing what maslov holds."""

    def read(name: str) -> np.ndarray:
        tensor = state[name]
        if not tensor.is_floating_point() or tensor.is_meta:
            raise InputError(f"the weight {name} is quantised or not in memory; load the plain model whole")
        return tensor.detach().cpu().float().numpy().copy()

    return {name: partial(read, name) for name in state}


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

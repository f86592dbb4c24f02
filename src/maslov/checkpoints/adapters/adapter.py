"""An adapter's files, in a folder or on the hub."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from maslov.checkpoints.adapters.settings import Settings, read_settings
from maslov.checkpoints.checkpoint import ADAPTER_CONFIG, OLDER_TOKENIZER_FILES, Checkpoint
from maslov.checkpoints.gguf.names import names_gguf
from maslov.checkpoints.tensors import Tensors, read_pickled, read_safetensors
from maslov.core.errors import InputError, missing_extra
from maslov.core.json_files import read_object

SAFETENSORS = "adapter_model.safetensors"
PICKLED = "adapter_model.bin"
AT_REVISION = "@"  # as in owner/repo@v2. No hub id has this character.


@dataclass(frozen=True, eq=False)
class Adapter:
    name: str  # as the user gave it
    settings: Settings
    tensors: Tensors
    files: Checkpoint | None = None  # None for a live one

    @property
    def location(self) -> str | None:
        """The name that finds these very files again, from any folder."""
        if self.files is None:
            return None
        return f"{self.files.repo}{AT_REVISION}{self.files.commit}" if self.files.repo else self.files.location

    @property
    def tokenizer_folder(self) -> Path | None:
        """Where its own tokenizer is, if it has one."""
        if self.files is None:
            return None
        for names in (["tokenizer.json"], OLDER_TOKENIZER_FILES):
            if all((self.files.folder / name).is_file() for name in names):
                return self.files.folder
        return None

    def does_not_fit(self, base_name: str, cause: str) -> InputError:
        its_own = self.settings.base_model_name_or_path
        remedy = f"give the base that it was trained on, {its_own:.200}" if its_own else "give its own base"
        return InputError(f"the adapter {self.name} does not fit {base_name}: {cause}; {remedy}")

    def damaged(self, cause: str) -> InputError:
        return InputError(f"the adapter {self.name} {cause}; fetch or save it again")


def find_adapter(name: str) -> Adapter:
    """The adapter in the folder `name`, or else the one with that id on the hub, which may end in @REVISION."""
    path = Path(name).expanduser()
    if not name:
        raise InputError("the adapter's name is empty; give a folder or a hub id")
    if names_gguf(name):
        raise InputError(f"the adapter {name} is a GGUF file; give the folder that peft saved, which it was made from")
    if path.is_file():
        raise InputError(f"the adapter {name} is a file; give the folder that holds {ADAPTER_CONFIG}")
    if path.is_dir():
        return read_adapter(name, Checkpoint(path))
    if path.is_absolute() or name.startswith(".") or name.partition(AT_REVISION)[0].count("/") > 1:
        raise InputError(f"the adapter {name} is neither a folder nor a hub id; check the path")
    repo, _, revision = name.partition(AT_REVISION)
    return read_adapter(name, Checkpoint.from_hub(repo, revision or None))


def read_adapter(name: str, files: Checkpoint) -> Adapter:
    """Its settings are checked before its weights are downloaded."""
    if not (files.folder / ADAPTER_CONFIG).is_file():
        raise InputError(f"the adapter {name} has no {ADAPTER_CONFIG}; give a folder that peft saved")
    settings = read_settings(read_object(files.folder / ADAPTER_CONFIG), name)
    return Adapter(name, settings, _tensors(name, files), files)


def _tensors(name: str, files: Checkpoint) -> Tensors:
    files.fetch([SAFETENSORS])
    if (files.folder / SAFETENSORS).is_file():
        return read_safetensors(files.folder / SAFETENSORS)
    files.fetch([PICKLED])
    if not (files.folder / PICKLED).is_file():
        raise InputError(f"the adapter {name} has no {SAFETENSORS} or {PICKLED}; add the weights")
    if importlib.util.find_spec("torch") is None:
        raise missing_extra(f"this adapter has no {SAFETENSORS}, and reading {PICKLED}", "PyTorch", "torch")
    return read_pickled(files.folder / PICKLED)

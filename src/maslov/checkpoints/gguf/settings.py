"""A file's settings, as they are read. One that nothing has read by the end is refused, so that none is ignored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from maslov.checkpoints.gguf.header import damaged
from maslov.core.errors import InputError

Value = TypeVar("Value", int, float, bool, str)


class Settings:
    """The settings whose keys begin with one prefix, such as `llama.`, under the rest of their keys."""

    def __init__(self, path: Path, all_settings: Mapping[str, Any], prefix: str) -> None:
        self.path = path
        self._prefix = prefix
        self._values = {key.removeprefix(prefix): all_settings[key] for key in all_settings if key.startswith(prefix)}
        self._unread = set(self._values)

    def optional(self, key: str, kind: type[Value]) -> Value | None:
        if key not in self._values:
            return None
        self._unread.discard(key)
        value = self._values[key]
        if kind in (int, float) and isinstance(value, list) and len(set(value)) == 1:  # the same for every layer
            value = value[0]
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise self.unsupported(key)
        return value

    def get(self, key: str, default: Value) -> Value:
        value = self.optional(key, type(default))
        return default if value is None else value

    def required(self, key: str, kind: type[Value]) -> Value:
        value = self.optional(key, kind)
        if value is None:
            raise damaged(self.path, f"it lacks {self._prefix}{key}")
        return value

    def size(self, key: str, default: int | None = None) -> int:
        """A whole number above 0."""
        size = self.required(key, int) if default is None else self.get(key, default)
        if size < 1:
            raise damaged(self.path, f"{self._prefix}{key} is {size}")
        return size

    def is_list(self, key: str) -> bool:
        return isinstance(self._values.get(key), list)

    def items(self, key: str, *kinds: type, length: int | None = None) -> list[Any] | None:
        """A list of items of one of these kinds, or None if there is no such setting."""
        if key not in self._values:
            return None
        self._unread.discard(key)
        items = self._values[key]
        if not isinstance(items, list) or (items and type(items[0]) not in kinds):
            raise damaged(self.path, f"{self._prefix}{key} is not a list of {kinds[0].__name__}")
        if length is not None and len(items) != length:
            raise damaged(self.path, f"{self._prefix}{key} has {len(items):,} items, where {length:,} are needed")
        return items

    def allow(self, neutral_values: Mapping[str, object]) -> None:
        """Accept each of these settings where it has the value at which it does nothing."""
        for key, neutral in neutral_values.items():
            if self._values.get(key) == neutral:
                self._unread.discard(key)

    def finish(self, harmless: tuple[str, ...]) -> None:
        """Refuse any unread setting, unless its key begins as one that changes no token and no logit."""
        for key in sorted(self._unread):
            if not key.startswith(harmless):
                raise self.unsupported(key)

    def unsupported(self, key: str) -> InputError:
        return InputError(
            f"{self.path} sets {self._prefix + key!r:.80} to {self._values[key]!r:.40}, which maslov does not "
            "implement; use the checkpoint that it was made from"
        )

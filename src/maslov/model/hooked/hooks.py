"""Hooks on single calls of modules, which last for one pass."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

Tensor = Any
Module = Any

Before = Callable[[list[Tensor]], Tensor | None]  # sees a call's tensors, and may replace the first
After = Callable[[Tensor], Tensor | None]  # sees the first tensor that a call gives, and may replace it

# The hooks of the pass that this thread is running. The model's owner may be using it on another thread.
_running = threading.local()


@dataclass(frozen=True)
class Call:
    """One call of a module. Some models call one module in several layers."""

    module: Module
    turn: int = 0  # how often the module was called earlier in the pass


Held = dict[Call, list[Tensor]]  # what some calls read or gave, kept until their block ends


class PassOver(Exception):
    """Raised by a hook to end the pass, when nothing more is needed of it."""


class Hooks:
    """What to do before and after some calls. Several listeners at one place run in the order in which they came."""

    def __init__(self) -> None:
        self._before: dict[Call, list[Before]] = defaultdict(list)
        self._after: dict[Call, list[After]] = defaultdict(list)
        self._calls_so_far: Counter[Module] = Counter()

    def before(self, call: Call, listener: Before) -> None:
        self._before[call].append(listener)

    def after(self, call: Call, listener: After) -> None:
        self._after[call].append(listener)

    def hold_inputs(self, call: Call, held: Held) -> None:
        """Put the tensors that the call reads in `held`."""
        self.before(call, lambda tensors: held.update({call: tensors}))

    def hold_output(self, call: Call, held: Held) -> None:
        """Put the first tensor that the call gives in `held`, as a list of one."""
        self.after(call, lambda output: held.update({call: [output]}))

    def stop_before(self, call: Call) -> None:
        def stop(tensors: list[Tensor]) -> None:
            raise PassOver

        self.before(call, stop)

    def modules(self) -> set[Module]:
        """Those that need a hook."""
        return {call.module for call in (*self._before, *self._after)}

    def entering(self, call: Call, tensors: list[Tensor]) -> Tensor | None:
        """The tensor that the call gets in place of its first, if any."""
        replacement = None
        for listener in self._before.get(call, ()):
            result = listener(tensors if replacement is None else [replacement, *tensors[1:]])
            replacement = replacement if result is None else result
        return replacement

    def leaving(self, call: Call, output: Tensor | None) -> Tensor | None:
        """The tensor that the call gives in place of its first, if any."""
        replacement = None
        for listener in self._after.get(call, ()):
            result = listener(output if replacement is None else replacement)
            replacement = replacement if result is None else result
        return replacement

    @contextmanager
    def installed(self) -> Iterator[None]:
        """The modules have these hooks within this, and are as they were after it."""
        outer_hooks = getattr(_running, "hooks", None)
        with ExitStack() as handles:
            for module in self.modules():
                handles.enter_context(module.register_forward_pre_hook(self._on_entry, with_kwargs=True))
                handles.enter_context(module.register_forward_hook(self._on_exit))
            handles.callback(setattr, _running, "hooks", outer_hooks)
            _running.hooks = self
            yield

    def _on_entry(self, module: Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if getattr(_running, "hooks", None) is not self:
            return None
        call = Call(module, self._calls_so_far[module])
        self._calls_so_far[module] += 1
        values = [*arguments, *keywords.values()]
        replacement = self.entering(call, _tensors_among(values))
        if replacement is None:
            return None
        values = _with_first_tensor(values, replacement)
        return tuple(values[: len(arguments)]), dict(zip(keywords, values[len(arguments) :]))

    def _on_exit(self, module: Module, arguments: tuple[Any, ...], output: Any) -> Any:
        if getattr(_running, "hooks", None) is not self:
            return None
        call = Call(module, self._calls_so_far[module] - 1)
        is_several = type(output) in (tuple, list)
        values = list(output) if is_several else [output]
        replacement = self.leaving(call, next(iter(_tensors_among(values)), None))
        if replacement is None or not is_several:
            return replacement
        return type(output)(_with_first_tensor(values, replacement))


def _tensors_among(values: list[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _with_first_tensor(values: list[Any], replacement: Tensor) -> list[Any]:
    first = next(place for place, value in enumerate(values) if isinstance(value, torch.Tensor))
    return [*values[:first], replacement, *values[first + 1 :]]

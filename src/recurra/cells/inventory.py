"""All that a user's module computes with: its tensors, and the settings that a trace would bake in."""

from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor
from torch.nn import Module

_BOOKKEEPING = frozenset(vars(Module())) - {"training"}
_PLAIN = (bool, int, float, str, type(None))
_DEPTH = 3


class Inventory:
    """`tensors` lists parameters, then buffers, then any held in plain attributes, each once."""

    def __init__(self, root: Module) -> None:
        self.has_hooks = False
        self._parameters: list[Tensor | None] = []
        self._buffers: list[Tensor | None] = []
        self.loose: list[Tensor] = []
        self.settings = self._module(root, set())
        found = (*self._parameters, *self._buffers, *self.loose)
        self.tensors = list({id(tensor): tensor for tensor in found if tensor is not None}.values())

    def _module(self, module: Module | None, seen: set[int]) -> Any:
        if module is None or id(module) in seen:
            return None
        seen.add(id(module))
        own = vars(module)
        if own["_forward_hooks"] or own["_forward_pre_hooks"] or own["_backward_hooks"] or own["_backward_pre_hooks"]:
            self.has_hooks = True
        self._parameters += own["_parameters"].values()
        self._buffers += own["_buffers"].values()
        settings = [self._setting(value, _DEPTH) for name, value in own.items() if name not in _BOOKKEEPING]
        kind = type(module)
        if not kind.__module__.startswith("torch.nn."):
            settings += [self._setting(value, _DEPTH) for name, value in vars(kind).items() if name[:2] != "__"]
        return kind, *settings, *[self._module(child, seen) for child in own["_modules"].values()]

    def _setting(self, value: Any, depth: int) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, Tensor):
            self.loose.append(value)
            return Tensor
        if depth == 0 or isinstance(value, (ModuleType, type, Module)):
            return type(value)
        if isinstance(value, FunctionType):
            return value.__code__, *(self._outside(item, depth - 1) for item in _free_values(value))
        if isinstance(value, (list, tuple, dict)) or hasattr(value, "__dict__") and not callable(value):
            items = (
                value
                if isinstance(value, (list, tuple))
                else (value if isinstance(value, dict) else vars(value)).values()
            )
            return tuple(self._setting(item, depth - 1) for item in items)
        return getattr(value, "__name__", None) or repr(value).partition(" at 0x")[0]

    def _outside(self, value: Any, depth: int) -> Any:
        # A global or closed-over tensor is not the cell's: a trace keeps that very tensor.
        return id(value) if isinstance(value, Tensor) else self._setting(value, depth)


def _free_values(function: FunctionType) -> list[Any]:
    if (function.__module__ or "").startswith("torch."):
        return []
    scope = function.__globals__
    return [scope[name] for name in function.__code__.co_names if name in scope] + [
        cell.cell_contents for cell in function.__closure__ or ()
    ]

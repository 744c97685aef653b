"""All that a user's module computes with: its tensors, and the settings that a trace would bake in."""

import dis
import random
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

_BOOKKEEPING = frozenset(vars(Module())) - {"training"}
_PLAIN = (bool, int, float, str, type(None))
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_LIBRARIES = ("builtins", "math", "numpy", "recurra", "torch", "typing")
_DEPTH = 4


class Inventory:
    """`tensors` lists parameters, then buffers, then any held in plain attributes, each once.

    `obstacle` names something that no trace can follow, if there is one.
    """

    def __init__(self, root: Module) -> None:
        self.obstacle = ""
        self._parameters: list[Tensor | None] = []
        self._buffers: list[Tensor | None] = []
        self._seen: set[int] = set()
        self.loose: list[Tensor] = []
        self.settings = self._module(root)
        found = (*self._parameters, *self._buffers, *self.loose)
        self.tensors = list({id(tensor): tensor for tensor in found if tensor is not None}.values())

    def _module(self, module: Module | None) -> Any:
        if module is None or id(module) in self._seen:
            return None
        self._seen.add(id(module))
        own = vars(module)
        if own["_forward_hooks"] or own["_forward_pre_hooks"] or own["_backward_hooks"] or own["_backward_pre_hooks"]:
            self.obstacle = "a module hook, which must run at every step"
        self._parameters += own["_parameters"].values()
        self._buffers += own["_buffers"].values()
        settings = [self._setting(value, _DEPTH, True) for name, value in own.items() if name not in _BOOKKEEPING]
        return self._class(type(module), _DEPTH), *settings, *[self._module(each) for each in own["_modules"].values()]

    def _class(self, kind: type, depth: int) -> Any:
        bases = _own_classes(kind)
        if not bases or id(kind) in self._seen:
            return kind
        self._seen.add(id(kind))
        values = [value for base in bases for name, value in vars(base).items() if name[:2] != "__"]
        return kind, *[self._setting(value, depth, False) for value in values]

    def _function(self, function: FunctionType, depth: int) -> Any:
        if _is_library(function.__module__):
            return function.__code__
        global_names, names = _names_in(function.__code__)
        values = [function.__globals__.get(name) for name in global_names]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
        scopes = [vars(value) for value in values if isinstance(value, ModuleType) and not _is_library(value.__name__)]
        values += [scope.get(name) for scope in scopes for name in names]  # as in `config.rate`
        return function.__code__, *[self._setting(value, depth - 1, False) for value in values]

    def _setting(self, value: Any, depth: int, is_owned: bool) -> Any:
        """What is not owned, such as a global, is shared with the copy that is traced."""
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, Tensor):
            if is_owned:
                self.loose.append(value)
                return Tensor
            # A trace keeps this storage alive, so its address stands for it.
            return torch._C._has_storage(value) and value.data_ptr(), value.shape, value.requires_grad
        if isinstance(value, _GENERATORS):
            self.obstacle = "random numbers from Python or NumPy"
        if depth <= 0 or isinstance(value, (ModuleType, Module, *_GENERATORS)):
            return type(value)
        if isinstance(value, type):
            return self._class(value, depth - 1)
        if isinstance(value, (staticmethod, classmethod, property)):
            return self._setting(value.fget if isinstance(value, property) else value.__func__, depth, False)
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, (list, tuple)):
            return tuple(self._setting(item, depth - 1, is_owned) for item in value)
        if isinstance(value, dict) or hasattr(value, "__dict__") and not callable(value):
            return self._setting(list((value if isinstance(value, dict) else vars(value)).values()), depth, is_owned)
        return getattr(value, "__name__", None) or repr(value).partition(" at 0x")[0]


@cache
def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


@cache
def _own_classes(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if not _is_library(base.__module__)]


@cache
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that the code and the functions inside it read, and all the names that they use."""
    global_names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    names = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            global_names += _names_in(inner)[0]
            names += _names_in(inner)[1]
    return list(dict.fromkeys(global_names)), names

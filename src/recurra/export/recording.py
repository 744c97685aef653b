"""Watches torch run a function, and lists its operations."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.cells.rewrites import REWRITES
from recurra.errors import InputError

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
active_recorder: ContextVar["Recorder"] = ContextVar("active_recorder")


class UnexportableError(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The model cannot be exported to ONNX: it uses {cause}.")


@dataclass(eq=False)
class Slot:
    """A tensor as it was at one moment."""

    tensor: Tensor
    is_stale: bool = False  # its memory has since been written through another view


class Call(NamedTuple):
    """`operation` is an ATen name, or else the rule that prints this call. Slots stand for the tensors."""

    operation: str | Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Slot]


class Recording(NamedTuple):
    inputs: dict[str, Slot]
    calls: list[Call]
    outputs: dict[str, Slot]


def record(run: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, Tensor], whole: Container[str]) -> Recording:
    """Operations are taken apart where they can be, but for those named in `whole`."""
    recorder = Recorder(whole)
    slots = {name: recorder.slot(tensor) for name, tensor in inputs.items()}
    token = active_recorder.set(recorder)
    try:
        with torch.inference_mode(), recorder:  # without autograd, calls such as `linear` arrive whole
            outputs = run(**inputs)
    finally:
        active_recorder.reset(token)
    return Recording(slots, recorder.calls, {name: recorder.slot(tensor) for name, tensor in outputs.items()})


class Recorder(TorchDispatchMode):
    def __init__(self, whole: Container[str]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._whole, self._is_paused = whole, False
        self._slots: dict[int, tuple[Tensor, Slot]] = {}  # the tensor is held so that its id stays its own
        self._by_memory: defaultdict[int, list[Slot]] = defaultdict(list)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping Dynamo imports it, which takes over a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.removesuffix("_")
        if self._is_paused:
            return func(*args, **kwargs)
        if name not in self._whole and torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE):
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        if torch.Tag.data_dependent_output in func.tags:
            raise UnexportableError("a branch on a tensor's value")
        if (torch.Tag.inplace_view in func.tags and name != "detach") or "out" in kwargs:
            raise UnexportableError(f"`{name}` in place")
        if name == "unsafe_split":  # torch's cells write to these parts, and do not read the whole again
            return self.call(name, lambda: [part.clone() for part in func(*args, **kwargs)], args, kwargs)
        writes = func._schema.is_mutable and name != "detach"
        rewrite = REWRITES.get(name) or (torch.Tag.pointwise in func.tags and decomposition_table.get(func))
        if rewrite and name not in self._whole and not writes:
            with self:
                return inspect.unwrap(rewrite)(*args, **kwargs)
        return self.call(name, lambda: func(*args, **kwargs), args, kwargs, writes)

    def call(self, operation: Any, compute: Callable[[], Any], args: Any, kwargs: Any, writes: bool = False) -> Any:
        """Note one call, whose result `compute` gives. If it `writes`, it does so to its first argument."""
        slots, named_slots = tree_map_only(Tensor, self.slot, (args, kwargs))
        with self._paused():
            if writes and args[0].numel():
                for slot in self._by_memory.pop(_memory_of(args[0]), ()):
                    slot.tensor, slot.is_stale = slot.tensor.clone(), True
            result = compute()
        results = [self._new_slot(leaf) for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        self.calls.append(Call(operation, slots, named_slots, results))
        return result

    def slot(self, tensor: Tensor) -> Slot:
        slot = self._slots[id(tensor)][1] if id(tensor) in self._slots else self._new_slot(tensor)
        if slot.is_stale:
            raise UnexportableError("a write to a slice of a tensor (join the parts with `torch.cat`)")
        return slot

    def _new_slot(self, tensor: Tensor) -> Slot:
        slot = Slot(tensor)
        self._slots[id(tensor)] = tensor, slot
        self._by_memory[_memory_of(tensor)].append(slot)
        return slot

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False


def _memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()

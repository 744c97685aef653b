"""A user's `forward(x, state) -> state` module as a cell."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from torch import Tensor
from torch.nn import Module

from recurra.cells.cell import Cell, State, Step
from recurra.cells.inventory import Inventory
from recurra.cells.program import UnfusableError

MAX_VARIANTS = 16
_memos: WeakKeyDictionary[Module, dict[Hashable, dict[Hashable, Any]]] = WeakKeyDictionary()
_by_id: WeakValueDictionary[int, Module] = WeakValueDictionary()


class ModuleCell(Cell):
    """Made afresh for each call, so that it sees the module as it then is."""

    is_foreign = True

    def __init__(self, module: Module, widths: Sequence[int], state_type: Any, shows_all: bool = False) -> None:
        """`state_type` is Tensor, tuple or a NamedTuple."""
        self.module, self.state_type, self.shows_all = module, state_type, shows_all
        self.state_widths = self.carried_widths = tuple(widths)
        self.output_widths = self.state_widths[: None if shows_all else 1]
        self.output_names = tuple(f"state{index}" for index in range(len(self.output_widths)))
        self.output_width = sum(self.output_widths)
        self._inventory: Inventory | None = None

    @property
    def inventory(self) -> Inventory:
        if self._inventory is None:
            self._inventory = Inventory(self.module)
        return self._inventory

    def step(self, x: Tensor, state: State, module: Module | None = None) -> tuple[State, State]:
        result = (self.module if module is None else module)(x, pack_state(state, self.state_type))
        new_state = (result,) if isinstance(result, Tensor) else tuple(result)
        if [getattr(entry, "shape", None) for entry in new_state] != [entry.shape for entry in state]:
            given, returned = ([tuple(getattr(entry, "shape", ())) for entry in side] for side in (state, new_state))
            raise RuntimeError(
                f"A cell must return a state like the one it is given: it got {given} and returned {returned}."
            )
        return new_state[: len(self.output_widths)], new_state

    def bind(self, weights: Sequence[Tensor]) -> Step:
        """A copy of the module runs, so the module itself is never touched, even for a moment."""
        if self.inventory.obstacle:
            raise UnfusableError(self.inventory.obstacle)
        stand_ins = {id(tensor): weight for tensor, weight in zip(self.inventory.tensors, weights, strict=True)}
        twin = copy.deepcopy(self.module, stand_ins)

        def step(x: Tensor, state: State) -> tuple[State, State]:
            before = _snapshot(twin)
            result = self.step(x, state, twin)
            if _snapshot(twin) != before:
                raise UnfusableError("an attribute that its forward changes")
            return result

        return step

    def memo(self) -> dict[Hashable, Any]:
        _by_id[id(self.module)] = self.module
        variants = _memos.setdefault(self.module, {})
        key = (self.inventory.settings, self.inventory.obstacle, self.state_widths, self.state_type, self.shows_all)
        if key not in variants and len(variants) >= MAX_VARIANTS:
            raise UnfusableError("a Python value that keeps changing (keep it in a buffer)")
        return variants.setdefault(key, {})

    def token(self) -> list[int]:
        return [id(self.module), int(self.state_type is Tensor), int(self.shows_all), *self.state_widths]

    @staticmethod
    def from_token(token: Sequence[int]) -> "ModuleCell":
        identity, is_tensor, shows_all, *widths = token
        return ModuleCell(_by_id[identity], widths, Tensor if is_tensor else tuple, bool(shows_all))


def _snapshot(module: Module) -> tuple[Any, ...]:
    inventory = Inventory(module)
    return inventory.settings, [(id(tensor), tensor.data_ptr()) for tensor in inventory.tensors]


def pack_state(entries: Sequence[Tensor], state_type: Any) -> Any:
    if state_type is Tensor:
        return entries[0]
    return tuple(entries) if state_type is tuple else state_type(*entries)

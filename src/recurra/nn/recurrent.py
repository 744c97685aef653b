"""A user's own cell as a layer."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from recurra.cells.cell import Step
from recurra.cells.module import ModuleCell, pack_state
from recurra.cells.state_shape import find_state_shape
from recurra.nn.arguments import Arguments, Input, Lengths
from recurra.nn.layer import Level, ScanLayer, check_options


class Recurrent(ScanLayer):
    """Runs `cell(x, state) -> state` over time. The state is a tensor, or a tuple whose first entry is the output.

    A list of cells is a stack; so is one cell with `num_layers`, if it can read its own output. Further layers and
    the reverse direction are copies of the cell, on which `reset_parameters` is called wherever a module has it.
    Each state entry is (batch, width), or (layers × directions, batch, width) when there are several.
    """

    def __init__(
        self,
        cell: Module | Sequence[Module],
        batch_first: bool = False,
        *,
        num_layers: int | None = None,
        bidirectional: bool = False,
        dropout: float = 0.0,
        stateful: bool = False,
    ) -> None:
        super().__init__()
        cells = list(cell) if isinstance(cell, (Sequence, ModuleList)) else [cell]
        if not cells or not all(isinstance(each, Module) for each in cells):
            raise TypeError(f"Recurrent takes a torch Module, or a list of them; got {cell!r}.")
        if num_layers is not None and (num_layers < 1 or len(cells) not in (1, num_layers)):
            raise ValueError(f"num_layers={num_layers} does not fit the {len(cells)} cell(s) given.")
        cells += [_fresh_copy(cells[0]) for _ in range((num_layers or 0) - len(cells))]
        self.cells = ModuleList(cells)
        self.reverse_cells = ModuleList(map(_fresh_copy, cells) if bidirectional else ())
        self.batch_first, self.bidirectional, self.num_layers = batch_first, bidirectional, len(cells)
        self.dropout, self.stateful = dropout, stateful
        self._state_shapes: dict[int, tuple[tuple[int, ...], bool]] = {}  # by the input's width
        check_options(self, dropout=dropout)

    @property
    def cell(self) -> Module:
        """The first cell."""
        return self.cells[0]

    def forward(
        self, input: Input, state: Any = None, lengths: Lengths = None, resets: Input | None = None
    ) -> tuple[Any, Any]:
        return self._run(input, state, lengths, resets)

    def extra_repr(self) -> str:
        options = ("batch_first", "bidirectional", "dropout", "stateful")
        return ", ".join(f"{name}={getattr(self, name)}" for name in options if getattr(self, name))

    def _state_shape(self, input_width: int) -> tuple[tuple[int, ...], bool]:
        if input_width not in self._state_shapes:
            self._state_shapes[input_width] = find_state_shape(self.cell, input_width)
        return self._state_shapes[input_width]

    def _levels(self, x: Tensor, hx: Any, shows_all: bool) -> list[Level]:
        is_compiling = torch.compiler.is_dynamo_compiling()
        state_type: Any
        if hx is not None:
            state_type = Tensor if isinstance(hx, Tensor) else type(hx) if hasattr(hx, "_fields") else tuple
            widths = tuple(int(entry.shape[-1]) for entry in ((hx,) if state_type is Tensor else hx))
        else:
            if is_compiling:
                from recurra.kernels.compiled_op import call_once

                widths, is_tensor = call_once(find_state_shape, self.cell, int(x.shape[-1]))
            else:
                widths, is_tensor = self._state_shape(int(x.shape[-1]))
            state_type = Tensor if is_tensor else tuple
        levels = []
        for modules in zip(self.cells, self.reverse_cells, strict=True) if self.bidirectional else zip(self.cells):
            cells = [ModuleCell(module, widths, state_type, shows_all) for module in modules]
            if is_compiling:
                levels.append(Level(cells, [[*module.parameters(), *module.buffers()] for module in modules]))
            else:
                levels.append(Level(cells, [cell.inventory.tensors for cell in cells]))
        return levels

    def _state_in(self, arguments: Arguments, hx: Any, cell: ModuleCell) -> list[Tensor]:
        count = self.num_layers * (1 + self.bidirectional)
        leading = (count,) if count > 1 else ()
        entries = (hx,) if isinstance(hx, Tensor) else hx
        return [arguments.state_in(entry, (*leading, entry.shape[-1]), "state") for entry in entries]

    def _state_out(self, entries: list[Tensor], cell: ModuleCell) -> Any:
        is_single = self.num_layers == 1 and not self.bidirectional
        return pack_state([entry.squeeze(0) if is_single else entry for entry in entries], cell.state_type)

    def _steps(self, level: Any) -> list[Step]:
        return [cell.step for cell in level.cells]

    def _can_be_an_operator(self, level: Any, input_width: int) -> bool:
        from recurra.kernels.compiled_op import can_fuse

        return all(
            cell.state_type in (Tensor, tuple)
            and can_fuse(cell.module, int(input_width), cell.state_type is Tensor, *cell.state_widths)
            for cell in level.cells
        )


def _fresh_copy(cell: Module) -> Module:
    twin = copy.deepcopy(cell)
    for module in reversed(list(twin.modules())):  # parents last, so that their own choices stand
        if callable(reset := getattr(module, "reset_parameters", None)):
            reset()
    return twin

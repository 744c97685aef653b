"""Inference one step at a time."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils._pytree import tree_leaves

from recurra.cells.inventory import Inventory
from recurra.kernels.backend import ON_CPU, compiled_scans
from recurra.kernels.cpu.stepper import Stepper
from recurra.kernels.cpu.target import current_target


class Stream:
    """Steps a snapshot of a layer, in evaluation mode and on the CPU, from a zero state. One thread at a time."""

    def __init__(self, layer: Any, batch_size: int, threads: int) -> None:
        if layer.bidirectional:
            raise ValueError("A bidirectional layer cannot stream: its output depends on steps that are still to come.")
        if batch_size < 1 or threads < 1:
            raise ValueError(f"batch_size and threads must be at least 1, got {batch_size} and {threads}.")
        self.batch_size, self._threads = batch_size, threads
        self._layer = frozen_copy(layer)
        self._layer.batch_first, self._layer.stateful = False, True
        self._layer.reset_state()
        self._dtype = next((weight.dtype for weight in self._layer.parameters()), torch.float32)
        self._shape: tuple[int, ...] = ()
        self._steppers: list[Stepper] = []
        self._states: list[np.ndarray] = []
        if input_size := getattr(layer, "input_size", None):
            self._start((batch_size, input_size))

    def step(self, x: ArrayLike) -> np.ndarray:
        """(batch, input) -> (batch, output)"""
        values = np.asarray(x)
        if values.shape != self._shape:
            self._start(values.shape)
        if not self._steppers:
            with torch.no_grad():
                return self._layer(torch.tensor(values[None], dtype=self._dtype))[0][0].to(self._result_dtype).numpy()
        self._input[...] = values
        for stepper in self._steppers:
            stepper.step()
        return self._output.copy()

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Zero the state, of every sequence or of those that `rows` indexes."""
        carried = [entry for entry in tree_leaves(self._layer._carried) if entry is not None]
        for state in (*self._states, *carried):
            state[..., slice(None) if rows is None else np.asarray(rows), :] = 0

    def __reduce__(self) -> Any:
        raise TypeError("A stream cannot be copied or pickled; make another from its layer.")

    @torch.no_grad()
    def _start(self, shape: tuple[int, ...]) -> None:
        if self._shape or len(shape) != 2 or shape[0] != self.batch_size:
            raise ValueError(f"Expected one step of shape {self._shape or (self.batch_size, 'input')}, got {shape}.")
        x = torch.zeros(1, *shape, dtype=self._dtype, device="cpu")
        self._result_dtype = torch.promote_types(self._dtype, torch.float32)
        self._layer(x)  # hooks, such as weight norm's, bring the weights up to date
        self._layer.reset_state()
        if self._layer.backend(x) is ON_CPU:
            self._input = x[0].numpy()
            for (cell,), (weights,) in self._layer._levels(x, None, False):
                (scan,) = compiled_scans([cell], x.shape[-1], [weights], None, current_target())
                output = x.new_zeros(1, self.batch_size, cell.output_width)
                state = [x.new_zeros(1, self.batch_size, width) for width in cell.state_widths]
                self._steppers.append(Stepper(scan, weights, x, output, state, self._threads))
                self._states += [entry.numpy() for entry in state]
                x = output
            self._output = x[0].numpy()
        self._shape = shape


def frozen_copy(module: torch.nn.Module) -> Any:
    """On the CPU and in evaluation mode."""
    # Tensors computed from parameters, as weight norm leaves behind, cannot be deep-copied as they are.
    computed = {id(tensor): tensor.detach().clone() for tensor in Inventory(module).tensors if not tensor.is_leaf}
    return copy.deepcopy(module, computed).cpu().eval().requires_grad_(False)

"""What the stock layers and `Recurrent` share: the walk up the stack, carried state, and the questions users ask."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from recurra.cells.cell import Cell, State, Step
from recurra.cells.program import UnfusableError
from recurra.kernels.backend import (
    ON_GPU,
    Backend,
    choose_backend,
    compiled_scans,
    gradients_wanted,
    target_for,
    without_kernel,
    working_dtype,
)
from recurra.kernels.batch import in_cuda_graph
from recurra.kernels.fused import fused_scan, whole_or_eager
from recurra.kernels.layer import Layer
from recurra.kernels.reference import reference_scan
from recurra.nn.arguments import Arguments, Input, Lengths
from recurra.nn.stream import Stream

_CALLER = 7  # frames from a warning up to the line that called the layer


class Level(NamedTuple):
    """One layer of the stack, with a cell and its weights for each direction."""

    cells: Sequence[Cell]
    weights: Sequence[Sequence[Tensor]]


class ScanLayer(torch.nn.Module):
    batch_first: bool
    bidirectional: bool
    dropout: float
    num_layers: int
    stateful = False
    _carried: Any = None
    _warned_of: tuple[str, ...] = ()

    def set_state(self, state: Any) -> None:
        """Start a stateful layer's next call from `state`, which is shaped like the state that a call returns."""
        if not self.stateful:
            raise RuntimeError("Only a layer made with stateful=True keeps a state; otherwise pass it to each call.")
        self._carried = tree_map_only(Tensor, lambda entry: entry.detach().clone(), state)

    def reset_state(self) -> None:
        """Start a stateful layer's next call from zeros."""
        self._carried = None

    def activations(
        self, input: Input, hx: Any = None, *, lengths: Lengths = None, resets: Input | None = None
    ) -> dict[str, Tensor]:
        """Every state and gate at every step, each (layers × directions, *the input's leading axes, width).

        They are differentiable. A stateful layer starts from its carried state and does not advance it.
        """
        arguments, state, levels = self._prepare(input, hx, lengths, resets, shows_all=True)
        outputs, _ = self._climb(arguments, state, levels, self._choose(arguments, state, levels), shows_all=True)
        cell = levels[0].cells[0]
        stacked = torch.stack([part for output in outputs for part in output.split(cell.output_width, -1)])
        stacked = stacked if arguments.is_batched else stacked.squeeze(2)
        return dict(zip(cell.output_names, stacked.split(list(cell.output_widths), -1), strict=True))

    def backend(self, input: Input, hx: Any = None, *, lengths: Lengths = None, resets: Input | None = None) -> Backend:
        """Which back end this call would take, and why."""
        with torch.random.fork_rng(devices=[]):
            arguments, state, levels = self._prepare(input, hx, lengths, resets)
        backend = self._choose(arguments, state, levels)
        if backend.name == "fused":
            x = arguments.x
            target = target_for(x.new_empty(0, dtype=working_dtype(x)))
            for level in levels:
                wanted = gradients_wanted(x, state or (), [weight for own in level.weights for weight in own])
                try:
                    compiled_scans(level.cells, x.shape[-1], level.weights, wanted, target)
                except UnfusableError as error:
                    return without_kernel(str(error))
                x = torch.empty(len(level.cells) * level.cells[0].output_width, requires_grad=wanted is not None)
        return backend

    def stream(self, batch_size: int = 1, *, threads: int = 1) -> Stream:
        """Inference one step at a time, on a snapshot of the weights."""
        return Stream(self, batch_size, threads)

    # What a subclass supplies.

    def _levels(self, x: Tensor, hx: Any, shows_all: bool) -> list[Level]:
        raise NotImplementedError

    def _state_in(self, arguments: Arguments, hx: Any, cell: Any) -> list[Tensor]:
        """The caller's state as entries of (layers × directions, batch, width)."""
        raise NotImplementedError

    def _state_out(self, entries: list[Tensor], cell: Any) -> Any:
        raise NotImplementedError

    def _steps(self, level: Level) -> list[Step]:
        return [cell.bind(own) for cell, own in zip(level.cells, level.weights, strict=True)]

    def _fixed_state(self, x: Tensor, batch_size: int) -> list[Tensor]:
        return []

    def _can_be_an_operator(self, level: Level, input_width: int) -> bool:
        return True

    def _torch_can_run(self, arguments: Arguments) -> bool:
        return False

    def _run_on_torch(self, arguments: Arguments, state: list[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        raise NotImplementedError

    # A call.

    @whole_or_eager
    def _run(self, input: Input, hx: Any, lengths: Lengths, resets: Input | None) -> tuple[Any, Any]:
        arguments, state, levels = self._prepare(input, hx, lengths, resets)
        if self.stateful and in_cuda_graph(arguments.x):
            raise RuntimeError("A CUDA graph cannot advance a stateful layer. Pass the state in and out instead.")
        backend = self._choose(arguments, state, levels)
        if backend.name == "torch":
            output, final = self._run_on_torch(arguments, state)
        else:
            (output,), final = self._climb(arguments, state, levels, backend)
        new_state = self._state_out([arguments.state_out(entry) for entry in final], levels[0].cells[0])
        if self.stateful:
            self.set_state(new_state)
        return arguments.output(output), new_state

    def _prepare(
        self, input: Input, hx: Any, lengths: Lengths, resets: Input | None, shows_all: bool = False
    ) -> tuple[Arguments, list[Tensor] | None, list[Level]]:
        arguments = Arguments(type(self).__name__, input, self.batch_first, lengths, resets)
        is_carried = hx is None and self._carried is not None
        hx = self._carried if is_carried else hx
        levels = self._levels(arguments.x, hx, shows_all)
        try:
            state = None if hx is None else self._state_in(arguments, hx, levels[0].cells[0])
        except RuntimeError as error:
            if is_carried:
                raise RuntimeError(f"{error}. That state is the last call's: call reset_state() to drop it.") from None
            raise
        if torch.is_autocast_enabled("cpu") and arguments.x.is_cpu:
            # The recurrence stays in the weights' precision: rounding the state at every step adds up.
            dtype = next((weight.dtype for weight in levels[0].weights[0]), torch.float32)
            arguments.x, state = arguments.x.to(dtype), state and [entry.to(dtype) for entry in state]
        return arguments, state, levels

    def _choose(self, arguments: Arguments, state: list[Tensor] | None, levels: list[Level]) -> Backend:
        tensors = [arguments.x, *(state or ())]
        for tensor in tensors:
            if not tensor.is_floating_point():
                raise ValueError(f"The input and the state must be floating point, got {tensor.dtype}.")
        for level in levels:
            for own in level.weights:
                tensors += own
        return choose_backend(
            tensors, arguments.batch, levels[0].cells[0].carried_widths[-1], lambda: self._torch_can_run(arguments)
        )

    def _climb(
        self,
        arguments: Arguments,
        state: list[Tensor] | None,
        levels: list[Level],
        backend: Backend,
        shows_all: bool = False,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The top layer's output, or with `shows_all` every layer's, and the final state."""
        x, batch, outputs, finals = arguments.x, arguments.batch, [], []
        if backend is ON_GPU:
            x = x.to(working_dtype(x))
        for index, level in enumerate(levels):
            cell, directions = level.cells[0], len(level.cells)
            if index and self.training and self.dropout:
                # In time-major order, which draws the masks that torch.nn would.
                x = torch.dropout(x.transpose(0, batch.step_axis).contiguous(), self.dropout, True)
                x = x.transpose(0, batch.step_axis)
            initial: list[Tensor | None] = [None] * len(cell.carried_widths)
            if state is not None:
                initial = [
                    entry if len(levels) == 1 else entry[index * directions : (index + 1) * directions]
                    for entry in state
                ]
            x, final = self._scan_level(level, arguments, x, initial + self._fixed_state(x, batch.size), backend)
            finals.append(final)
            if shows_all:
                outputs.append(x)
                x = torch.cat([part[..., : cell.output_widths[0]] for part in x.split(cell.output_width, -1)], -1)
        return outputs or [x], list(finals[0]) if len(finals) == 1 else [
            torch.cat(each) for each in zip(*finals, strict=True)
        ]

    def _scan_level(
        self, level: Level, arguments: Arguments, x: Tensor, initial: list[Tensor | None], backend: Backend
    ) -> tuple[Tensor, State]:
        weights, slowness = [weight for own in level.weights for weight in own], ""
        if backend.name == "fused" and torch.compiler.is_compiling():
            from recurra.kernels.compiled_op import operator_scan

            if self._can_be_an_operator(level, x.shape[-1]):
                return operator_scan(level.cells, arguments.batch, x, initial, weights)
        elif backend.name == "fused":
            wanted = gradients_wanted(x, initial, weights)
            try:
                scans = compiled_scans(level.cells, x.shape[-1], level.weights, wanted, target_for(x, backend))
            except UnfusableError as error:
                slowness = without_kernel(str(error)).reason
            else:
                return fused_scan(Layer(level.cells, scans, arguments.batch), x, initial, weights)
        result = reference_scan(level.cells, self._steps(level), arguments.batch, x, initial)
        if slowness and slowness not in self._warned_of:
            self._warned_of += (slowness,)
            warnings.warn(f"This cell runs a step at a time, which is slower: {slowness}.", stacklevel=_CALLER)
        return result


def check_options(layer: ScanLayer, **probabilities: float) -> None:
    if layer.stateful and layer.bidirectional:
        raise ValueError(
            "A bidirectional layer cannot be stateful: its backward direction would have to start in the future."
        )
    for name, value in probabilities.items():
        if isinstance(value, bool) or not 0 <= value <= 1:
            raise ValueError(f"{name} must be a probability from 0 to 1, got {value!r}.")

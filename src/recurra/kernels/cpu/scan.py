"""A step program's scans on torch tensors."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from recurra.cells.graph import width_of
from recurra.cells.program import StepProgram, Window
from recurra.kernels.batch import Batch
from recurra.kernels.cpu import directions, memory
from recurra.kernels.cpu.routine import Routine
from recurra.kernels.cpu.schedule import schedule
from recurra.kernels.cpu.split import measure
from recurra.kernels.cpu.stages import Port
from recurra.kernels.cpu.target import Target

_ABSENT = (0, 0, 0, 0)


def _sequence_port(tensor: Tensor | None, batch: Batch, column: int = 0, adds: bool = False) -> tuple[int, ...]:
    if tensor is None:
        return _ABSENT
    strides, size = tensor.stride(), tensor.element_size()
    return tensor.data_ptr() + column * size, strides[batch.step_axis] * size, strides[batch.sequence_axis] * size, adds


def _state_ports(states: Sequence[Tensor | None], direction: int) -> list[int]:
    words: list[int] = []
    for state in states:  # (directions, batch, width)
        if state is None:
            words += _ABSENT
        else:
            strides = state.stride()
            words += (state.data_ptr() + 4 * direction * strides[0], 0, 4 * strides[1], 0)
    return words


def _is_all_of(window: Window, shape: tuple[int, ...] | None) -> bool:
    strides = tuple(math.prod(window.shape[axis + 1 :]) for axis in range(len(window.shape)))
    return shape is not None and math.prod(window.shape) == math.prod(shape) and window.strides == strides


class CpuScan:
    """Tensors are float32 with adjacent columns. Each direction has its own columns of the output."""

    run_forward, run_backward = staticmethod(directions.run_forward), staticmethod(directions.run_backward)

    def __init__(self, program: StepProgram, target: Target) -> None:
        self.program = program
        self.output_width = width_of(program.output)
        self._sum_shapes = {total.source: total.shape for total in program.batch_sums}
        # Most gradients are a whole batch sum. Those are made in their final shape, and need no view.
        self._whole_grads = [
            grad and _is_all_of(grad, self._sum_shapes.get(grad.source)) for grad in program.weight_grads
        ]
        for grad, is_whole in zip(program.weight_grads, self._whole_grads, strict=True):
            if grad and is_whole:
                self._sum_shapes[grad.source] = grad.shape
        forward, backward = schedule(program, target.lanes)
        sources = len(program.weight_grads) + len(program.constants)
        work = measure(forward)
        carried = len(program.new_state)
        self.forward_routine = Routine(
            target, forward, work, Port.STATES + len(program.state_widths) + carried, sources, ()
        )
        if backward is not None:
            sizes = [math.prod(total.shape) for total in program.batch_sums]
            self._backward_routine = Routine(target, backward, work, Port.STATES + 2 * carried, sources, sizes)

    def forward(
        self,
        batch: Batch,
        direction: int,
        sources: list[Any],
        x: Tensor,
        output: Tensor,
        initial: Sequence[Tensor | None],
        final: Sequence[Tensor],
    ) -> Tensor | None:
        """Fill `output` and `final`, and return the tape if there is to be a backward pass."""
        stride = self.forward_routine.program.tape_stride
        tape = memory.empty((batch.layout.rows + 1) * stride) if stride else None  # tiles may read a vector past a row
        ports = self.forward_ports(batch, direction, x, output, (*initial, *final))
        self.forward_routine.run(batch, direction, tape, ports, sources)
        return tape

    def forward_ports(
        self, batch: Batch, direction: int, x: Tensor, output: Tensor, states: Sequence[Tensor | None]
    ) -> list[int]:
        return [
            *_sequence_port(batch.resets, batch),
            *_sequence_port(x, batch),
            *_sequence_port(output, batch, direction * self.output_width),
            *_ABSENT,
            *_state_ports(states, direction),
        ]

    def backward(
        self,
        batch: Batch,
        direction: int,
        sources: list[Any],
        tape: Tensor | None,
        x: Tensor,
        output_grad: Tensor | None,
        input_grad: Tensor | None,
        state_grads: Sequence[Tensor | None],
    ) -> list[Tensor | None]:
        """`state_grads` are those of the final state, then those of the initial one to fill. Returns the weights'."""
        program = self.program
        ports = [
            *_sequence_port(batch.resets, batch),
            *_sequence_port(x, batch),
            *_sequence_port(output_grad, batch, direction * self.output_width),
            *_sequence_port(input_grad, batch, adds=direction > 0),
            *_state_ports(state_grads, direction),
        ]
        sums = [memory.empty(*shape) for shape in self._sum_shapes.values()]
        self._backward_routine.run(batch, direction, tape, ports, sources + sums)
        for source, total in zip(self._sum_shapes, sums, strict=True):
            sources[source] = total
        for operation in program.after_backward:
            operation.run(sources)
        grads = zip(program.weight_grads, self._whole_grads, strict=True)
        return [
            sources[grad.source] if grad and is_whole else grad.of(sources) if grad else None
            for grad, is_whole in grads
        ]

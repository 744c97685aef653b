"""A step program's scans on a GPU's tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor, float32

from recurra.cells.cell import Cell
from recurra.cells.program import StepProgram
from recurra.kernels.gpu.kernel import Call, run_first_that_fits
from recurra.kernels.gpu.plan import Plan, plan_passes
from recurra.kernels.gpu.printer import Printed
from recurra.kernels.gpu.refine import refined
from recurra.kernels.gpu.resident import resident_kernels
from recurra.kernels.gpu.rows import Rows
from recurra.kernels.gpu.sequences import Sequences
from recurra.kernels.gpu.spread import spread_kernel
from recurra.kernels.layer import Layer


class Pass(NamedTuple):
    plan: Plan
    kernels: list[Printed]  # the fastest first


class GpuScan:
    """Input, output and matmul operands are in `dtype`. The state, the tape and all sums are in float32."""

    def __init__(self, program: StepProgram, device: torch.device, dtype: torch.dtype) -> None:
        self.program = refined(program).on(device)
        pairs = zip(program.constants, self.program.constants, strict=True)
        self._constants = [(own, own.clone(), copy) for own, copy in pairs if own is not None and copy is not None]
        self.passes = [
            Pass(plan, [*resident_kernels(plan, dtype is not float32), spread_kernel(plan)])
            for plan in plan_passes(self.program)
            if plan
        ]

    def rows(self, is_backward: bool, weights: Sequence[Tensor], tables: dict[str, Tensor], present: Any) -> Rows:
        for constant, as_copied, copy in self._constants:  # a cell may read a global tensor, which its owner may edit
            if not torch.equal(constant, as_copied):
                with torch.inference_mode():  # in which the copies may have been made
                    copy.copy_(as_copied.copy_(constant))
        if self.program.before_scan or self.program.after_backward:  # these were traced in float32
            weights = [weight.float() if weight.is_floating_point() else weight for weight in weights]
        return Rows(self.passes[is_backward].plan, self.program.sources(weights), tables, present)

    @staticmethod
    def run_forward(
        layer: Layer, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor | None]]:
        cells, scans, batch = layer
        if batch.layout is None:
            batch.layout = Sequences(batch, x.device)
        output = _new_table(layer, x, (*x.shape[:-1], len(scans) * cells[0].output_width), x.dtype)
        with torch._C._DisableAutocast():
            directions = [
                scan.rows(False, own, tables, None)
                for scan, own, tables in zip(scans, layer.by_direction(weights), _ports(layer, x, output), strict=True)
            ]
            final = _run_pass(layer, False, directions, initial)
        tapes = [rows.tables.get("tape") for rows in directions]
        return output, [entry.to(x.dtype, copy=True, memory_format=torch.contiguous_format) for entry in final], tapes

    @staticmethod
    def run_backward(
        layer: Layer,
        x: Tensor,
        weights: Sequence[Tensor],
        tapes: Sequence[Tensor | None],
        grads: Sequence[Tensor | None],
        wanted: Sequence[bool],
    ) -> list[Tensor | None]:
        cells, scans, batch = layer
        output_grad, *final_grads = grads
        if output_grad is None:
            output_grad = x.new_zeros(*x.shape[:-1], len(scans) * cells[0].output_width)
        input_grad, weight_grads = None, []
        with torch._C._DisableAutocast():
            ports = _ports(layer, x, output_grad)
            directions = [
                scan.rows(True, own, tables if tape is None else tables | {"tape": tape}, batch.layout.real_rows())
                for scan, own, tables, tape in zip(scans, layer.by_direction(weights), ports, tapes, strict=True)
            ]
            initial_grads = _run_pass(layer, True, directions, final_grads)
            for scan, rows in zip(scans, directions, strict=True):
                if wanted[0]:
                    part = rows.without_padding(scan.program.input_grad)
                    input_grad = part if input_grad is None else input_grad + part
                weight_grads += _weight_gradients(scan.program, rows)
        results = [None if input_grad is None else input_grad.reshape(x.shape).to(x.dtype).contiguous()]
        results += [
            grad.contiguous() if is_wanted else None for grad, is_wanted in zip(initial_grads, wanted[1:], strict=False)
        ]
        return results + [None] * (len(cells[0].state_widths) - len(initial_grads)) + weight_grads


def _new_table(layer: Layer, like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """The kernels write no row of the padding."""
    return (like.new_zeros if layer.batch.layout.is_padded else like.new_empty)(shape, dtype=dtype)


def _ports(layer: Layer, x: Tensor, output: Tensor) -> list[dict[str, Tensor]]:
    """The caller's tensors as tables. Each direction has its own columns of the output."""
    x, output = x.contiguous().flatten(0, -2), output.contiguous().flatten(0, -2)
    return [{"x": x, "output": own} for own in output.split(layer.cells[0].output_width, 1)]


def _run_pass(layer: Layer, is_backward: bool, directions: list[Rows], state: Sequence[Tensor | None]) -> list[Tensor]:
    """Fill each direction's tables, and return the carried state as the pass leaves it."""
    x = directions[0].tables["x"]
    for rows in directions:
        rows.tables |= {table: rows.value(node) for table, node in rows.plan.early.items()}
        for table in {place.table for place in rows.plan.kept.values()}:
            dtype = x.dtype if table == "operands" else float32
            rows.tables[table] = _new_table(layer, x, (len(x), rows.plan.widths[table]), dtype)
        rows.kept = rows.plan.kept
    call = Call(layer.batch, 0, len(directions) * layer.cells[0].output_width, _precision(layer.cells[0], x.dtype))
    kernels = [scan.passes[is_backward].kernels for scan in layer.scans]
    if kernels[0] == kernels[-1]:
        return run_first_that_fits(kernels[0], call, directions, state)
    finals = [
        run_first_that_fits(
            kernels[at],
            call._replace(first_direction=at),
            [directions[at]],
            [None if entry is None else entry[at : at + 1] for entry in state],
        )
        for at in range(len(directions))
    ]
    return [torch.cat(entries) for entries in zip(*finals, strict=True)]


def _precision(cell: Cell, dtype: torch.dtype) -> str:
    """Each cell follows the switch that it would without us: cuDNN's for a stock cell, and matmul's for any other."""
    switch: Any = torch.backends.cuda.matmul if cell.is_foreign else torch.backends.cudnn.rnn
    is_interpreted = triton.knobs.runtime.interpret
    return "tf32" if dtype is float32 and switch.fp32_precision == "tf32" and not is_interpreted else "ieee"


def _weight_gradients(program: StepProgram, rows: Rows) -> list[Tensor | None]:
    sources = list(rows.sources)
    for total in program.batch_sums:
        sources[total.source] = rows.batch_sum(total)
    for operation in program.after_backward:
        operation.run(sources)
    return [grad.of(sources) if grad else None for grad in program.weight_grads]

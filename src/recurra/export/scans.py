"""One level of a recurrent layer in ONNX: the RNN, GRU or LSTM operator where it fits, and otherwise Scan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.cells.cell import Cell
from recurra.cells.module import ModuleCell
from recurra.cells.program import UnfusableError
from recurra.cells.stock import StockCell
from recurra.cells.trace import trace
from recurra.export.builder import Builder, declared
from recurra.export.recording import active_recorder
from recurra.export.steps import RowPrinter
from recurra.export.translation import translate
from recurra.export.values import Printer, Value
from recurra.kernels.backend import Backend
from recurra.nn.arguments import Arguments
from recurra.nn.layer import Level, ScanLayer

# The operator, and torch's gates in its order.
_NATIVE = {
    "LSTM": ("LSTM", [0, 3, 1, 2]),
    "GRU": ("GRU", [1, 0, 2]),
    "RNN_TANH": ("RNN", [0]),
    "RNN_RELU": ("RNN", [0]),
}


@contextmanager
def scans_recorded_whole(module: torch.nn.Module) -> Iterator[None]:
    """Each level of the module's layers becomes one call of a recording. The rest of a layer is recorded as it runs."""
    layers = [layer for layer in module.modules() if isinstance(layer, ScanLayer)]
    for layer in layers:
        vars(layer).update(_choose=lambda *_: Backend("reference", "an export"), _scan_level=_record_level)
    try:
        yield
    finally:
        for layer in layers:
            del layer._choose, layer._scan_level


def _record_level(level: Level, arguments: Arguments, x: Tensor, initial: list[Tensor | None], *_: Any) -> Any:
    batch, directions, cell = arguments.batch, len(level.cells), level.cells[0]

    def shaped_like_the_results() -> tuple[Tensor, tuple[Tensor, ...]]:
        finals = tuple(x.new_zeros(directions, batch.size, width) for width in cell.state_widths)
        return x.new_zeros(*x.shape[:2], directions * cell.output_width), finals

    rule = partial(_print_level, level, batch.batch_first)
    return active_recorder.get().call(rule, shaped_like_the_results, (x, batch.lengths, initial), {})


def _print_level(
    level: Level, batch_first: bool, p: Printer, out: Value, x: Value, lengths: Value | None, initial: list[Any]
) -> list[str]:
    """The output, and each state entry as (directions, batch, width)."""
    cell, batch_size = level.cells[0], x.shape[0 if batch_first else 1]
    states = [
        p(given) if given else p.filled((len(level.cells), batch_size, width), 0, torch.float32)
        for given, width in zip(initial, cell.state_widths, strict=True)
    ]
    steps = p.op("Transpose", p(x), perm=[1, 0, 2]) if batch_first else p(x)
    if isinstance(cell, StockCell) and not cell.form.layer_norm and not cell.form.proj_size:
        output, *finals = _native(p.builder, cell, level.weights, steps, lengths and p(lengths), states)
        output = p.op("Transpose", output, perm=[2, 0, 1, 3] if batch_first else [0, 2, 1, 3])
        return [p.op("Reshape", output, p.ints(0, 0, out.fixed_size(2))), *finals]
    output, *finals = _scans(p.builder, level, steps, x.fixed_size(2), lengths and p(lengths, torch.int64), states)
    return [p.op("Transpose", output, perm=[1, 0, 2]) if batch_first else output, *finals]


def _native(b: Builder, cell: StockCell, weights: Sequence[Any], x: str, lengths: Any, states: list[str]) -> list[str]:
    """The output is (steps, directions, batch, width)."""
    form, directions = cell.form, len(weights)
    operator, order = _NATIVE[form.mode]

    def stacked(*names: str) -> str:
        gates = [[own[cell.weight_names.index(name)].chunk(len(order)) for name in names] for own in weights]
        rows = [torch.cat([weight[gate] for weight in own for gate in order]) for own in gates]
        return b.constant(torch.stack(rows).detach().numpy())

    options: dict[str, Any] = {
        "hidden_size": form.hidden_size,
        "direction": ("forward", "bidirectional")[directions - 1],
    }
    if operator == "GRU":
        options["linear_before_reset"] = int(form.reset_after)
    if operator == "RNN":
        options["activations"] = ["Tanh" if form.mode == "RNN_TANH" else "Relu"] * directions
    inputs = [x, stacked("weight_ih"), stacked("weight_hh"), stacked("bias_ih", "bias_hh") if form.bias else ""]
    inputs += [b.cast(lengths, np.int32) if lengths else "", *states]
    output, *finals = b.ops(operator, 1 + len(states), *inputs, **options)
    if lengths:  # the operators give an empty sequence a state of zeros
        has_steps = b.op("Unsqueeze", b.cast(lengths, bool), b.ints(1))
        finals = [b.op("Where", has_steps, *pair) for pair in zip(finals, states, strict=True)]
    return [output, *finals]


def _scans(b: Builder, level: Level, x: str, width: int, lengths: Any, states: list[str]) -> list[str]:
    """A Scan for each direction. The output is (steps, batch, directions * width)."""
    present = None
    if lengths:
        places = b.op("Unsqueeze", b.range(b.op("Shape", x, end=1)), b.ints(1, 2))
        present = b.op("Less", places, b.op("Unsqueeze", lengths, b.ints(1)))  # (steps, batch, 1)
    outputs, finals = [], []
    for direction, (cell, weights) in enumerate(zip(level.cells, level.weights, strict=True)):
        body = Builder(b)
        before = [body.name("state") for _ in states]
        scanned, output, after = _step(b, body, cell, weights, x, width, before)
        inputs = [declared(name, np.float32) for name in (*before, *(inside for _, inside in scanned))]
        if present:
            scanned.append((present, running := body.name("running")))
            inputs.append(declared(running, bool))
            output = body.op("Where", running, output, body.constant(0, np.float32))
            after = [body.op("Where", running, *pair) for pair in zip(after, before, strict=True)]
        results = [(name, declared(body.name("result"), np.float32)) for name in (*after, output)]
        *final, output = b.ops(
            "Scan",
            len(results),
            *(b.op("Gather", state, b.constant(direction, np.int64)) for state in states),
            *(outside for outside, _ in scanned),
            body=body.graph(body.name("cell"), inputs, results),
            num_scan_inputs=len(scanned),
            scan_input_directions=[direction] * len(scanned),
            scan_output_directions=[direction],
        )
        outputs.append(output)
        finals.append([b.op("Unsqueeze", entry, b.ints(0)) for entry in final])
    return [b.concat(outputs, 2), *(b.concat(entries, 0) for entries in zip(*finals, strict=True))]


def _step(
    outer: Builder, body: Builder, cell: Cell, weights: Sequence[Tensor], x: str, width: int, state: list[str]
) -> tuple[list[tuple[str, str]], str, list[str]]:
    """Prints one step. Returns what is scanned (its names outside and inside), the output, and the new state."""
    x_now = body.name("x")
    try:
        program = trace(cell, width, weights, None)
    except UnfusableError:
        assert isinstance(cell, ModuleCell)
        new_state = _unfused_step(body, cell, dict(zip((x_now, *state), (width, *cell.state_widths), strict=True)))
        return [(x, x_now)], new_state[0], new_state
    sources = program.sources(weights)
    inputs = {f"state{index}": name for index, name in enumerate(state)}
    printer = RowPrinter(body, sources, inputs, outer=RowPrinter(outer, sources, {"x": x}))
    output, *new_state = map(printer.row, (program.output, *program.new_state))
    return printer.scanned or [(x, x_now)], output, new_state  # a Scan needs an input to count its steps


def _unfused_step(body: Builder, cell: ModuleCell, widths: dict[str, int]) -> list[str]:
    """A cell that no kernel covers may still keep to operations that have rules. `widths` has x, then the state."""

    def run(**inputs: Tensor) -> dict[str, Tensor]:
        x, *state = inputs.values()
        return {str(index): entry for index, entry in enumerate(cell.step(x, tuple(state))[1])}

    def example(batch: int) -> dict[str, Tensor]:
        return {name: torch.zeros(batch, width, dtype=torch.float32) for name, width in widths.items()}

    return [str(value.name) for value in translate(body, run, example, ["batch"]).outputs.values()]

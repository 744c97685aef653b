"""`export_layer`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.export.file import write_export
from recurra.export.kind import check_export_path
from recurra.export.session import require
from recurra.files import PathLike
from recurra.nn import Recurrent, accelerate
from recurra.nn.layer import ScanLayer
from recurra.nn.stock import StockLayer


def export_layer(
    layer: torch.nn.Module, path: PathLike, *, input_size: int | None = None, lengths: bool = False, state: bool = True
) -> None:
    """Write a recurrent layer, ours or torch.nn's, as ONNX in float32, for any batch size and length.

    The inputs are `x`, `lengths` if asked for, and `state0`, `state1`, ... unless `state` is false. The outputs are
    `output` and `new_state0`, ... All are shaped as for the layer. `input_size` is for a cell that does not state one.
    """
    check_export_path(path)
    require("onnx", "onnxruntime")
    from recurra.export.graphs import Function, States, checked_graph, detached_copy, ragged_lengths

    if not isinstance(layer, torch.nn.RNNBase | Recurrent):
        raise InputError(f"export_layer takes an RNN, LSTM, GRU or Recurrent, not a {type(layer).__name__}.")
    twin: Any = accelerate(detached_copy(layer))
    if type(twin).forward not in (StockLayer.forward, Recurrent.forward):  # one trace cannot tell what it does
        raise InputError(
            f"{type(layer).__name__} is a subclass, which may compute anything. "
            "Load its weights into a plain layer, and export that."
        )
    width = input_size or getattr(getattr(twin, "cell", twin), "input_size", None)
    if width is None:
        raise InputError("The cell has no `input_size`, so export_layer needs input_size=.")
    states = States(twin.float()(torch.zeros(1, 1, width, dtype=torch.float32))[1])

    def run(layer: ScanLayer, x: Tensor, lengths: Tensor | None = None, **given: Tensor) -> dict[str, Tensor]:
        output, final = layer(x, states.nested(given) if state else None, lengths=lengths)
        return {"output": output, **states.named(final)}

    def example(rng: np.random.Generator, batch: int, steps: int) -> dict[str, Any]:
        inputs: dict[str, Any] = {"x": rng.random((batch, steps, width), np.float32) - 0.5}
        if not twin.batch_first:
            inputs["x"] = inputs["x"].swapaxes(0, 1).copy()
        if lengths:
            inputs["lengths"] = ragged_lengths(rng, batch, steps)
        return inputs | (states.example(rng, batch) if state else {})

    write_export(path, checked_graph("layer", Function(twin, run, example, ("batch", "steps"))), {"task": "layer"})

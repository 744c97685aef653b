"""The spectral radius of a layer's recurrent weights."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import GRUCell, LSTMCell, Module, RNNBase, RNNCell

from recurra.errors import InputError
from recurra.nn.arguments import Input, Lengths
from recurra.reports.layers.twin import Call, Run, check_recurrent, part_names, plain_copy, twin_of

WHOLE_STEP = "whole step"
_STOCK_STEPS = (RNNCell.forward, GRUCell.forward, LSTMCell.forward)
_GATES = {1: ("hidden",), 3: ("reset", "update", "candidate"), 4: ("input", "forget", "candidate", "output")}


@torch.inference_mode(False)
@torch.enable_grad()
def spectral_radius(
    layer: Module, input: Input | None = None, hx: Any = None, *, lengths: Lengths = None
) -> dict[str, dict[str, float]]:
    """For each layer and direction, the largest eigenvalue, in size, of each gate's recurrent weights.

    Which of a user's own cell's weights are recurrent is not known. Its one entry, "whole step", is the radius of the
    step's Jacobian with respect to the state, halfway through the longest sequence of `input`.
    """
    check_recurrent(layer)
    twin: Any = twin_of(plain_copy(layer, input))
    if isinstance(layer, RNNBase):
        suffixes = [suffix for level in twin._suffixes() for suffix in level]
        radii = [_by_gate(getattr(twin, f"weight_hh{end}"), getattr(twin, f"weight_hr{end}", None)) for end in suffixes]
    elif all(type(cell).forward in _STOCK_STEPS for cell in twin.cells):
        levels = zip(twin.cells, twin.reverse_cells, strict=True) if twin.bidirectional else zip(twin.cells)
        cells = [cell for level in levels for cell in level]
        for cell in cells:  # hooks, such as weight norm's, bring the weights up to date
            cell(torch.zeros(1, cell.input_size, dtype=torch.float64))
        radii = [_by_gate(cell.weight_hh) for cell in cells]
    elif input is None:
        raise InputError("The spectral radius of a cell of your own depends on its input. Pass one.")
    else:
        run = Run(layer, input, hx, lengths)
        row, length, steps = int(run.lengths.argmax()), int(run.lengths.max()), run.x.shape[1]
        # A reverse direction's calls begin in the padding.
        middles = [length // 2, steps - length + length // 2][: 1 + twin.bidirectional] * twin.num_layers
        radii = [{WHOLE_STEP: _radius(_jacobian(own[at], row))} for own, at in zip(run.calls, middles, strict=True)]
    return dict(zip(part_names(layer), radii, strict=True))


def _by_gate(weights: Tensor, projection: Tensor | None = None) -> dict[str, float]:
    blocks = weights.split(weights.shape[1] if projection is None else projection.shape[1])
    squares = [block if projection is None else projection @ block for block in blocks]
    return dict(zip(_GATES[len(blocks)], map(_radius, squares), strict=True))


def _jacobian(call: Call, row: int) -> Tensor:
    """(state width, state width), in one backward pass: each copy of the row gives one row of the matrix."""
    size = sum(entry.shape[1] for entry in call.state)
    state = tuple(entry[row].detach().repeat(size, 1).requires_grad_() for entry in call.state)
    new_state = torch.cat(call.step(call.x[row].detach().repeat(size, 1), state)[1], 1)
    if not new_state.requires_grad:
        return torch.zeros(1, 1)
    return torch.cat(torch.autograd.grad(new_state.diagonal().sum(), state, materialize_grads=True), 1)


def _radius(matrix: Tensor) -> float:
    """NaN for weights that are not finite, which LAPACK must not be given."""
    return float(torch.linalg.eigvals(matrix).abs().max()) if matrix.isfinite().all() else math.nan

"""A copy of a recurrent layer to experiment on, run a step at a time in float64.

Over a hundred steps a gradient often shrinks by more than float32 can hold, and the fused kernels flush what is
nearly that small to zero. The copy has neither limit, and whatever is done to it leaves the user's layer alone.
"""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, RNNBase
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.cells.cell import State, Step
from recurra.cells.inventory import Inventory
from recurra.errors import InputError
from recurra.kernels.backend import Backend
from recurra.nn import GRU, LSTM, RNN, Recurrent
from recurra.nn.arguments import Input, Lengths
from recurra.nn.layer import ScanLayer
from recurra.nn.stream import frozen_copy

_STEP_BY_STEP = Backend("reference", "each step is watched")
_KINDS = (RNN, GRU, LSTM, Recurrent, torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM)


def is_recurrent(module: object) -> bool:
    return isinstance(module, RNNBase | Recurrent)


def check_recurrent(layer: object) -> None:
    if not is_recurrent(layer):
        raise InputError(
            f"Expected an RNN, GRU, LSTM or nn.Recurrent, not {type(layer).__name__}. "
            "Pass a model's recurrent layer, or wrap a cell in nn.Recurrent."
        )


def part_names(layer: Any) -> list[str]:
    """A name for each layer and direction, in the order of a state's first axis."""
    layers = [f"layer {number + 1}" for number in range(layer.num_layers)]
    if not layer.bidirectional:
        return layers
    return [f"{name}, {way}" if len(layers) > 1 else way for name in layers for way in ("forward", "backward")]


class Call(NamedTuple):
    """One step that was taken, with its input and the state that it was handed."""

    step: Step
    x: Tensor
    state: State


class Run:
    """A twin of `layer`, run on one batch. `x` is (batch, steps, width) and `lengths` (batch,).

    `outputs` has the top layer's output or, with `shows_all`, every layer's states and gates, each shaped
    (layers × directions, batch, steps, width). `calls` lists the steps of each layer and direction, as they were taken.
    """

    calls: list[list[Call]]

    def __init__(self, layer: Module, input: Input, hx: Any, lengths: Lengths, shows_all: bool = False) -> None:
        check_recurrent(layer)
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise InputError("A PackedSequence has its own lengths; do not pass lengths= with it.")
            x, lengths = pad_packed_sequence(input, batch_first=True)
        elif not isinstance(input, Tensor) or input.dim() not in (2, 3) or not input.is_floating_point():
            raise InputError("The input must be what the layer itself is given: floats with 2 or 3 axes, or packed.")
        elif input.dim() == 2:
            x, hx = input[None], tree_map_only(Tensor, lambda entry: entry.unsqueeze(-2), hx)
        else:
            x = input if layer.batch_first else input.transpose(0, 1)
        self.lengths = torch.atleast_1d(torch.as_tensor([x.shape[1]] * len(x) if lengths is None else lengths)).cpu()
        if not self.lengths.any():
            raise InputError("The input has no steps.")
        layer = plain_copy(layer, input)
        self.twin = twin_of(layer)
        self.x, self.hx = tree_map_only(Tensor, _copied, (x, hx))
        try:
            self._scan(shows_all)
        except RuntimeError as error:
            if "double" not in str(error).lower():
                raise
            self.twin = twin_of(layer, torch.float32)  # the cell computes with float32 tensors that it does not hold
            self.x, self.hx = tree_map_only(Tensor, Tensor.float, (self.x, self.hx))
            self._scan(shows_all)

    def _scan(self, shows_all: bool) -> None:
        twin: Any = self.twin
        arguments, state, levels = twin._prepare(self.x, self.hx, self.lengths, None, shows_all)
        self.calls = [[] for _ in part_names(twin)]
        logs = iter(self.calls)
        steps = {id(level): [_watched(step, next(logs)) for step in twin._steps(level)] for level in levels}
        twin._steps = lambda level: steps[id(level)]
        outputs, _ = twin._climb(arguments, state, levels, _STEP_BY_STEP, shows_all)
        cell = levels[0].cells[0]
        stacked = torch.stack([part for output in outputs for part in output.split(cell.output_width, -1)])
        self.outputs = dict(zip(cell.output_names, stacked.split(list(cell.output_widths), -1), strict=True))


def _watched(step: Step, calls: list[Call]) -> Step:
    def watched(x: Tensor, state: State) -> tuple[State, State]:
        # Each entry becomes a variable of its own. Else an LSTM's c would also be credited with the h made from it.
        state = tuple(entry.clone().requires_grad_() for entry in state)
        calls.append(Call(step, x, state))
        return step(x, state)

    return watched


def plain_copy(layer: Module, input: Any) -> Any:
    """On the CPU and in evaluation mode, with the weights that a call would use.

    A hook or a subclass's `forward` may derive the weights, as pruning does. It must not change the output otherwise.
    """
    own = frozen_copy(layer)
    own.stateful, own._carried = False, None
    plain: Any = next(kind for kind in _KINDS if isinstance(own, kind))
    is_plain = type(own).forward is plain.forward and not own._forward_pre_hooks and not own._forward_hooks
    if is_plain or (input is None and plain is Recurrent):
        return own
    x = next(own.parameters()).new_ones(2, 2, own.input_size) if input is None else input
    try:
        found = tree_leaves(own(x.cpu()))[0]
        torch.testing.assert_close(found, tree_leaves(plain.forward(own, x.cpu()))[0], equal_nan=True)
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"This {type(layer).__name__} has a hook or a forward method that changes its input or output, or fails on"
            " this input. Load its weights into a plain layer, and pass that with the input that the recurrence reads."
        ) from error
    return own


def twin_of(layer: Any, dtype: torch.dtype = torch.float64) -> ScanLayer:
    """A `plain_copy` as a layer of ours, batch first."""
    twin: Any
    if isinstance(layer, RNNBase):
        twin = _stock_twin(layer)
    else:
        twin = copy.deepcopy(layer, {id(tensor): _copied(tensor, dtype) for tensor in Inventory(layer).tensors})
    twin.batch_first = True
    return twin.eval()


def _stock_twin(layer: RNNBase) -> ScanLayer:
    """Built anew, since the layer may be torch.nn's, or hold parametrized weights."""
    kind, options = {
        "LSTM": (LSTM, {"proj_size": layer.proj_size}),
        "GRU": (GRU, {"reset_after": getattr(layer, "reset_after", True)}),
    }.get(layer.mode, (RNN, {"nonlinearity": layer.mode.removeprefix("RNN_").lower()}))
    twin = kind(
        layer.input_size,
        layer.hidden_size,
        layer.num_layers,
        bias=layer.bias,
        bidirectional=layer.bidirectional,
        layer_norm=getattr(layer, "_layer_norm", False),
        device="meta",
        **options,
    )
    twin.load_state_dict({name: _copied(getattr(layer, name)) for name in twin.state_dict()}, assign=True)
    return twin.requires_grad_(False)


def _copied(tensor: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    return tensor.detach().to("cpu", dtype if tensor.is_floating_point() else None, copy=True)

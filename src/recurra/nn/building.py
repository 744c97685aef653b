"""Getting our layers into a model: by swapping torch.nn's, or from a task's `cell` option."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from torch.nn import Module
from torch.nn.utils import parametrize

from recurra.cells.state_shape import find_state_shape
from recurra.errors import InputError
from recurra.nn.layer import ScanLayer
from recurra.nn.recurrent import Recurrent
from recurra.nn.stock import GRU, LSTM, RNN

Model = TypeVar("Model", bound=Module)
_BY_NAME: dict[str, Any] = {"rnn": RNN, "gru": GRU, "lstm": LSTM}
_BY_TORCH_CLASS = {layer.torch_class: layer for layer in _BY_NAME.values()}


def accelerate(model: Model) -> Model:
    """Make each torch.nn RNN, LSTM and GRU in `model` one of ours, in place, and return the model.

    The layers stay the same objects, so parameters, optimisers and hooks carry on. Subclasses are left alone.
    """
    for module in model.modules():
        if ours := _BY_TORCH_CLASS.get(parametrize.type_before_parametrizations(module)):
            if parametrize.is_parametrized(module):  # its class is a throwaway that holds the parametrized weights
                ours = type(type(module).__name__, (ours,), dict(vars(type(module))))
            module.__class__ = ours
    return model


def recurrent_stack(
    cell: str | Module | Callable[[int, int], Module],
    input_size: int,
    hidden_size: int,
    num_layers: int = 1,
    *,
    bidirectional: bool = False,
    dropout: float = 0.0,
    batch_first: bool = True,
) -> ScanLayer:
    """A layer from "rnn", "gru", "lstm", a function or class (input_size, hidden_size) -> cell, or a cell to copy."""
    options: dict[str, Any] = {"bidirectional": bidirectional, "dropout": dropout if num_layers > 1 else 0.0}
    if isinstance(cell, str):
        if cell not in _BY_NAME:
            raise InputError(f"cell is {cell!r}; it must be one of {', '.join(_BY_NAME)}, or a cell of your own.")
        return _BY_NAME[cell](input_size, hidden_size, num_layers, batch_first=batch_first, **options)
    widths = [input_size] + [hidden_size * (1 + bidirectional)] * (num_layers - 1)
    try:
        cells = [copy.deepcopy(cell) if isinstance(cell, Module) else cell(width, hidden_size) for width in widths]
    except TypeError as error:
        raise InputError(f"Calling cell(input_size, hidden_size) failed: {error}") from error
    for each, width in zip(cells, widths, strict=True):
        try:
            fits = find_state_shape(each, width)[0][0] == hidden_size and getattr(each, "input_size", width) == width
        except RuntimeError:
            fits = False
        if not fits:
            raise InputError(
                f"The cell must take {width} inputs and give {hidden_size} outputs here. Pass its class, or a "
                "function (input_size, hidden_size) -> cell, so that it can be built to size."
            )
    return Recurrent(cells, batch_first, **options)

"""Finds what state a user's cell takes, for calls that pass none."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from recurra.cells.inventory import Inventory
from recurra.cells.trace import traceable

_MAX_STATES = 6
_ROWS = _MAX_STATES + 1  # so that `h, c = state` fails on a tensor instead of taking its rows


def find_state_shape(cell: Module, input_width: int) -> tuple[tuple[int, ...], bool]:
    """The state's widths, and whether it is a bare tensor. A tuple as `state_size` settles it; else we try some."""
    declared = getattr(cell, "state_size", None)
    if isinstance(declared, (tuple, list)):
        return tuple(declared), False
    tensors = Inventory(cell).tensors
    # Meta tensors would be free, but their first use imports much of torch's compiler.
    twin = copy.deepcopy(cell, {id(tensor): traceable(tensor) for tensor in tensors}).eval()
    x = torch.zeros(_ROWS, input_width, dtype=torch.float32, device="cpu")
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        for widths, is_tensor in _guesses(cell, tensors, input_width):
            with suppress(Exception):
                state = tuple(x.new_zeros(_ROWS, width) for width in widths)
                shape = _shape_of(twin(x, state[0] if is_tensor else state or None))
                if shape == (widths, is_tensor) or not widths:
                    return shape
    raise RuntimeError(
        f"{type(cell).__name__} did not run on {input_width} input features with any state that was tried. Check the "
        "input's last axis; then pass a state, or give the cell a `state_size` (its width, or a tuple of widths)."
    )


def _shape_of(state: Any) -> tuple[tuple[int, ...], bool]:
    entries = [state] if isinstance(state, Tensor) else state
    return tuple(entry.view(_ROWS, entry.shape[1]).shape[1] for entry in entries), isinstance(state, Tensor)


def _guesses(cell: Module, tensors: list[Tensor], input_width: int) -> Iterator[tuple[tuple[int, ...], bool]]:
    yield (), False  # None, which torch's own cells take
    named = [getattr(cell, name, 0) for name in ("state_size", "hidden_size")]
    sizes = [size for size in named if isinstance(size, int)]
    sizes += [*(size for tensor in tensors for size in tensor.shape), input_width]
    sizes += [size - input_width for size in sizes] + [size // n for size in sizes for n in (2, 3, 4) if size % n == 0]
    widths = [size for size in dict.fromkeys([*sizes, 1]) if size > 0]
    for width in widths:
        yield (width,), True
        yield from (((width,) * count, False) for count in range(1, _MAX_STATES + 1))
    for first in widths:
        for other in widths:
            if first != other:
                yield from (((first,) + (other,) * count, False) for count in (1, 2, 3))
                yield (first, first, other), False

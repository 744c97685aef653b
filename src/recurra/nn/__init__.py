"""Recurrent layers: torch.nn's three, fused, and `Recurrent` for any other cell."""

from typing import Any

import torch

from recurra.cells.extra import IndRNNCell, LeakyRNNCell, PeepholeLSTMCell, SLSTMCell
from recurra.kernels.backend import Backend
from recurra.kernels.cpu.memory import release_memory
from recurra.nn.building import accelerate, recurrent_stack
from recurra.nn.recurrent import Recurrent
from recurra.nn.stock import GRU, LSTM, RNN
from recurra.nn.stream import Stream

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Backend",
    "IndRNNCell",
    "LeakyRNNCell",
    "PeepholeLSTMCell",
    "Recurrent",
    "SLSTMCell",
    "Stream",
    "accelerate",
    "recurrent_stack",
    "release_memory",
]


def __getattr__(name: str) -> Any:
    """The rest of torch.nn, so that `from recurra import nn` is the only line that changes."""
    if name.startswith("_"):
        raise AttributeError(f"module 'recurra.nn' has no attribute {name!r}")
    return getattr(torch.nn, name)

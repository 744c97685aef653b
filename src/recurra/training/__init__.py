"""The training loop that every task shares."""

from recurra.training.checkpoint import Checkpoint
from recurra.training.graphs import to_bucket
from recurra.training.history import Check, History
from recurra.training.loop import train
from recurra.training.plan import Budget, Objective, Optimization
from recurra.training.processes import ALONE, Processes
from recurra.training.seeds import seeded
from recurra.training.step import on_device

__all__ = [
    "ALONE",
    "Budget",
    "Check",
    "Checkpoint",
    "History",
    "Objective",
    "Optimization",
    "Processes",
    "on_device",
    "seeded",
    "to_bucket",
    "train",
]

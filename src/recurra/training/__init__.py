"""The training loop that every task shares."""

from recurra.training.history import Check, History
from recurra.training.loop import train
from recurra.training.plan import Budget, Objective, Optimization
from recurra.training.seeds import seeded

__all__ = ["Budget", "Check", "History", "Objective", "Optimization", "seeded", "train"]

"""The options that every task takes. Where the default is None, the task chooses from the data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recurra import limits
from recurra.options import option


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkOptions:
    """Network"""

    cell: str | Callable[..., Any] = option("gru", "The recurrent cell.", choices=("rnn", "gru", "lstm"))
    hidden_size: int | None = option(None, "Width of the recurrent state.", at_least=1, at_most=limits.WIDTH)
    num_layers: int | None = option(None, "Number of recurrent layers.", at_least=1, at_most=limits.LAYERS)
    dropout: float | None = option(None, "Share of units dropped in training.", at_least=0, below=1)

    def _check_together(self) -> None:
        area = int(self.hidden_size or 1) ** 2 * int(self.num_layers or 1)
        limits.refuse_over(area, limits.LAYER_AREA, "hidden_size squared, times num_layers, is {}")


@dataclass(kw_only=True, eq=False, repr=False)
class OptimizerOptions:
    """Optimiser"""

    optimizer: str | None = option(None, "The update rule.", choices=("adam", "adamw", "sgd"))
    learning_rate: float | None = option(None, "Peak learning rate.", above=0)
    schedule: str | None = option(None, "How the learning rate moves.", choices=("one_cycle", "linear", "constant"))
    weight_decay: float | None = option(None, "Strength of weight decay.", at_least=0)
    clip_norm: float | None = option(None, "Largest norm of the gradient; 0 for no limit.", at_least=0)
    clip_value: float | None = option(None, "Largest entry of the gradient, in place of its norm.", above=0)


@dataclass(kw_only=True, eq=False, repr=False)
class TrainingOptions:
    """Training"""

    epochs: int | None = option(None, "Passes over the data.", at_least=1, at_most=limits.EPOCHS)
    time_limit: float | None = option(None, "Seconds that the whole schedule fits itself into.", above=0)
    patience: int | None = option(None, "Stop after this many checks bring no gain on held-out data.", at_least=1)
    batch_size: int | None = option(None, "Sequences in a step.", at_least=1, at_most=limits.BATCH_SIZE)
    seed: int = option(0, "The same seed and threads give the same model.", at_least=0)
    device: str | Any = option("auto", "auto, cpu, cuda or cuda:N.")
    verbose: bool = option(True, "Show a progress bar on a terminal.")


@dataclass(kw_only=True, eq=False, repr=False)
class RunOptions:
    """Checkpoints"""

    checkpoint: Path | None = option(
        None, "Keep a checkpoint here until the model is saved. Default: MODEL.checkpoint.", commands=("train",)
    )
    resume: bool = option(False, "Go on from the checkpoint, if there is one.", commands=("train",))
    # These two have no flag.
    warm_start: bool = False  # whether `fit` fine-tunes a fitted model
    distributed: bool = True  # whether torchrun's processes train one model together


@dataclass(kw_only=True, eq=False, repr=False)
class TaskOptions(RunOptions, OptimizerOptions, TrainingOptions, NetworkOptions):
    pass

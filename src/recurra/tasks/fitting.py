"""A task's way into the training loop: its clock, checkpoint and processes, and the model that it may start from."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self
from uuid import uuid4

import torch
from torch import nn

from recurra.errors import InputError
from recurra.files import PathLike, remove_drafts
from recurra.launch import local_rank
from recurra.options import check_options
from recurra.settings import backend_setting, uses_gpu_paths
from recurra.tasks.identity import comparable, digest
from recurra.tasks.options import OptimizerOptions, RunOptions, TaskOptions
from recurra.training import ALONE, Budget, Check, Checkpoint, History, Objective, Optimization, seeded, train
from recurra.training.processes import join

# Options that say where and how a fit runs, not what it learns.
PER_RUN = ("device", *(option.name for option in fields(RunOptions)))
# These may differ on resuming. The digest of the data covers what the last two name.
_NOT_COMPARED = (*PER_RUN, "verbose", "vectors", "stop_words")


class Fitting(TaskOptions):
    """During a fit, `_start` is the fitted model that `warm_start` goes on from, or None. It must not be altered."""

    # Options that shape the network or its inputs, which fine-tuning therefore cannot change.
    _FIXED: ClassVar[tuple[str, ...]] = ("cell", "hidden_size", "num_layers")
    _FINE_TUNING_RATE: ClassVar[float] = 0.3  # of the learning rate that a fresh model would get

    history_: History
    notes_: list[str]
    _fitted = False
    _start: Any
    _checkpoint: Checkpoint
    _kept_at: Path | None = None  # the checkpoint that holds this fit until it is saved
    _shared_fit: str | None = None  # a name for a fit that several processes made together

    def _state(self) -> tuple[dict[str, Any], Mapping[str, Any]]:
        """What `fit` learnt: a description that JSON can hold, and named tensors or arrays."""
        raise NotImplementedError

    def _gathered(self) -> dict:
        """What the task's `on_check` callbacks add to. Checkpoints keep it."""
        return {}

    def _device(self) -> torch.device:
        automatic = "cuda" if uses_gpu_paths() and torch.cuda.is_available() else "cpu"
        try:
            device = torch.device(automatic if self.device == "auto" else self.device)
        except (RuntimeError, TypeError):
            device = None
        if device is None or device.type not in ("cpu", "cuda"):
            raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", local_rank())
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"There is no GPU {device} here; PyTorch sees {torch.cuda.device_count()}.")
        return device

    def _given(self, *names: str) -> dict[str, Any]:
        """Those of the named options that the user has set."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _mark_fitted(self) -> None:
        self._fitted, self._fixed = True, {name: copy.copy(getattr(self, name)) for name in self._FIXED}

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Surrounds the body of `fit`. If that fails, the model stays as it was."""
        before, processes = dict(vars(self)), join() if self.distributed else ALONE
        try:
            with processes.together():
                check_options(self)
                self._start = self._model_to_start_from()
                self._checkpoint = checkpoint = Checkpoint(self.checkpoint, self.resume, processes)
                self._kept_at = checkpoint.path and checkpoint.path.absolute()
                self._shared_fit = None if processes is ALONE else processes.first(uuid4().hex)
                self.notes_, self.history_ = [], History()
                self._mark_fitted()  # a fit may use its own model, to score held-out data
                if self._start:
                    self._fixed = self._start._fixed
                with seeded(self.seed, self._device()):
                    yield
        except BaseException:
            self.__dict__ = before
            raise
        self._is_kept_whole = checkpoint.is_current
        del self._start, self._checkpoint
        if self.device == "auto" and torch.cuda.is_available() and not uses_gpu_paths():
            self.notes_.append("This trained on the CPU. Training on a GPU is untested; device=cuda tries it.")
        if self.history_.interrupted:
            self.notes_.append("Training was interrupted; this is the best model up to then.")
        if skipped := sum(check.skipped for check in self.history_.checks):
            self.notes_.append(f"{skipped:,} training steps were left out because their loss was not finite.")

    def _model_to_start_from(self) -> Self | None:
        if not (self.warm_start and self._fitted):
            return None
        for name, was in self._fixed.items():
            if (now := comparable(getattr(self, name))) is not None and not self._is_as_fitted(name):
                made_with = "the default" if was is None else f"{comparable(was)!r:.60}"
                raise InputError(
                    f"Fine-tuning cannot set {name} to {now!r:.60}: the model was made with {made_with}."
                    f" Leave the option {'unset' if was is None else 'as it was'}, or train a new model."
                )
        return copy.copy(self)

    def _is_as_fitted(self, option: str) -> bool:
        return comparable(getattr(self, option)) == comparable(self._fixed[option])

    def _learns_from(self, *data: Any) -> None:
        """Name all the data of this fit, before training. A checkpoint, or another process, must have had the same."""
        checkpoint = self._checkpoint
        if checkpoint.wanted or checkpoint.processes.count > 1:
            names = (option.name for option in fields(self) if option.name not in _NOT_COMPARED)
            options = {name: comparable(getattr(self, name)) for name in names}
            checkpoint.open(
                digest((data, self._start and self._start._state())), {"task": type(self).__name__} | options
            )

    def _seconds_left(self) -> float | None:
        """A choice that depends on it must go through `_checkpoint.settle`, unless it only limits a run's time."""
        if self.time_limit is None:
            return None
        return max(self.time_limit + self.history_.startup_seconds - self._checkpoint.seconds(), 0.0)

    def _train(
        self,
        network: nn.Module,
        objective: Objective,
        optimization: Optimization,
        budget: Budget,
        *,
        time_share: float = 1.0,
        as_given: bool = False,
        on_check: Callable[[Check], None] | None = None,
    ) -> History:
        """Run the loop with the user's options laid over the task's choices, and add the run to `history_`.

        The run takes at most `time_share` of the time left. `as_given` keeps the task's epochs and learning rate.
        """
        chosen = self._given("epochs", "patience", *(option.name for option in fields(OptimizerOptions)))
        if self._start and self.learning_rate is None:
            optimization = replace(optimization, learning_rate=self._FINE_TUNING_RATE * optimization.learning_rate)
        if as_given:
            chosen = {name: value for name, value in chosen.items() if name not in ("epochs", "learning_rate")}
        if self.optimizer in ("adam", "sgd"):  # a task's decay suits AdamW; added to the gradient it would swamp it
            chosen.setdefault("weight_decay", 0.0)
        if self.clip_value is not None:
            chosen.setdefault("clip_norm", None)
        if (seconds_left := self._seconds_left()) is not None:
            budget = replace(budget, time_limit=time_share * seconds_left)
        budget = replace(budget, **{name: chosen[name] for name in ("epochs", "patience") if name in chosen})
        optimization = replace(
            optimization, **{f.name: chosen[f.name] for f in fields(OptimizerOptions) if f.name in chosen}
        )
        if not isinstance(self.cell, str) and backend_setting() != "fused":
            objective = replace(objective, for_graph=None)  # the cell may run as Python, which a replay would skip
        run = train(
            network,
            objective,
            optimization,
            budget,
            seed=self.seed + len(self.history_.checks),  # a later run must not repeat the first one's batches
            verbose=self.verbose,
            on_check=on_check,
            gathered=self._gathered() if on_check else None,
            checkpoint=self._checkpoint,
        )
        self.history_ = self.history_.followed_by(run) if self.history_.checks else run
        return self.history_

    def _write_model(self, path: PathLike, write: Callable[[], None]) -> None:
        """Call `write` once on each machine, and then delete the checkpoint, which has done its job."""
        target, checkpoint = Path(path).expanduser().resolve(), self._kept_at

        def write_cleanly() -> None:
            if checkpoint:
                remove_drafts(target)
            write()

        (join() if self._shared_fit else ALONE).write_once(f"{self._shared_fit} {target}", write_cleanly)
        if checkpoint and checkpoint.resolve() != target and checkpoint.is_file():
            checkpoint.unlink()
        self._kept_at = None

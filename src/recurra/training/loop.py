"""The one training loop."""

import math
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from itertools import count, islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn

from recurra.errors import InputError
from recurra.training.checkpoint import Checkpoint
from recurra.training.checkpoint_file import pack, unpack
from recurra.training.history import Check, History
from recurra.training.optimizer import Optimizer
from recurra.training.plan import Budget, Objective, Optimization
from recurra.training.progress import ProgressBar
from recurra.training.seeds import seeded
from recurra.training.state import RunState
from recurra.training.step import Step, training_step
from recurra.training.trace import extended

_SEEDS_APART = 1_000_003  # each process drops other units


def train(
    network: nn.Module,
    objective: Objective,
    optimization: Optimization,
    budget: Budget,
    *,
    seed: int = 0,
    verbose: bool = True,
    on_check: Callable[[Check], None] | None = None,
    gathered: dict | None = None,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Train `network` in place, and leave it in evaluation mode with the best weights seen.

    The best weights are those with the lowest validation score or, with no validation, the latest sound ones.
    Ctrl-C ends training early and keeps them. `checkpoint` saves and resumes the run, with what `on_check` has put
    into `gathered`, and names the processes that share it.
    """
    checkpoint = checkpoint or Checkpoint()
    run = _Run(network, objective, optimization, budget, on_check, {} if gathered is None else gathered, checkpoint)
    if saved := checkpoint.next_run():
        run.restore(saved)
    is_finished = saved is not None and "at" not in saved
    if not is_finished:
        run.to_the_end(seed, verbose, saved)
    run.restore_best()
    if run.history.interrupted:
        checkpoint.stop()
    checkpoint.finish(run.result() | {"gathered": deepcopy(run.gathered)}, is_new=not is_finished)
    return run.history


class _Run(RunState):
    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        optimization: Optimization,
        budget: Budget,
        on_check: Callable[[Check], None] | None,
        gathered: dict,
        checkpoint: Checkpoint,
    ) -> None:
        optimizer = Optimizer(network, optimization, objective.rate_scales)
        super().__init__(network, optimizer, History(metric=objective.metric), gathered, objective.carried)
        self.objective, self.optimization, self.budget = objective, optimization, budget
        self.on_check, self.checkpoint, self.processes = on_check, checkpoint, checkpoint.processes
        self.time_limit = budget.time_limit
        self.started = perf_counter()

    def to_the_end(self, seed: int, verbose: bool, saved: dict[str, Any] | None) -> None:
        processes = self.processes
        with (
            processes.stepping(),
            training_step(self.network, self.objective, self.optimizer, processes) as step,
            seeded(seed + _SEEDS_APART * processes.rank, self.optimizer.device),
            torch.enable_grad(),
            ProgressBar(verbose and processes.rank == 0) as bar,
        ):
            try:
                self.history.stopped = self.epochs(step, seed, bar, saved)
            except KeyboardInterrupt:
                if self.at.step == 0:
                    raise
                self.history.stopped = "interrupted"
            self.check(bar)

    def epochs(self, step: Step, seed: int, bar: ProgressBar, saved: dict[str, Any] | None) -> str:
        """Take steps until there is a reason to stop, and return that reason."""
        at, budget, first_step = self.at, self.budget, self.at.step + 1
        seconds_before = 0.0
        self.network.train()
        self.network.zero_grad()
        for epoch in islice(count(), at.whole_epochs, budget.epochs):
            batches = islice(self.objective.batches(np.random.default_rng([seed, epoch])), budget.steps_per_epoch)
            at.whole_epochs = epoch
            if saved:
                deque(islice(batches, at.steps_in_epoch), maxlen=0)  # drawn again, to find the place
                self.restore_own(unpack(saved["own"][self.processes.rank].numpy().tobytes()))
                self.time_limit, seconds_before, saved = saved["time_limit"], saved["seconds"], None
                self.started -= seconds_before
            else:
                at.steps_in_epoch = 0
            for batch in batches:
                at.rate = self.optimization.rate_at(at.progress)
                self.optimizer.set_rate(at.rate)
                self.recent.append(step(batch))
                at.step += 1
                at.steps_in_epoch += 1
                if at.step == first_step:
                    self.history.startup_seconds += self.seconds() - seconds_before
                    self.started = perf_counter() - seconds_before
                if reason := self.after_step(bar):
                    return reason
            if at.steps_in_epoch == 0:
                raise InputError("There is nothing to train on.")
            if reason := self.check(bar):
                return reason
        return "epochs"

    def after_step(self, bar: ProgressBar) -> str | None:
        """Move the schedule on, then check and save if that is due. Returns a reason to stop."""
        at, processes = self.at, self.processes
        share_of_time, is_overdue, must_save, interrupted = processes.poll(
            self.share_of_time(), self.check_is_overdue(), self.checkpoint.is_due(), processes.interrupted
        )
        if interrupted:
            return "interrupted"
        if share_of_time >= 1:
            return "time limit"
        at.progress = max(at.progress, self.epoch() / (self.budget.epochs or math.inf), share_of_time)
        bar.show_step(at.progress, self.seconds(), self.recent[-1][0])
        due = self.budget.is_check(at.steps_in_epoch) or (at.progress == share_of_time and is_overdue)
        if due and (reason := self.check(bar)):
            return reason
        if must_save:
            self.checkpoint.write(self.snapshot)
        return None

    def snapshot(self) -> dict[str, Any]:
        own = [
            torch.frombuffer(bytearray(part), dtype=torch.uint8)
            for part in self.processes.gather(pack(self.own_part()))
        ]
        return self.shared_part() | {"own": own, "seconds": self.seconds(), "time_limit": self.time_limit}

    def epoch(self) -> float:
        return self.at.whole_epochs + self.at.steps_in_epoch / self.budget.steps_per_epoch

    def seconds(self) -> float:
        return perf_counter() - self.started

    def share_of_time(self) -> float:
        """How much of the time limit is spent, once room is left for the last check."""
        if self.time_limit is None:
            return 0.0
        return self.seconds() / max(self.time_limit - self.at.check_seconds, self.time_limit / 2, 1e-9)

    def check_is_overdue(self) -> bool:
        """A run that follows the clock may never finish an epoch, so it also checks now and then, if that is cheap."""
        if not self.time_limit:
            return False
        return self.seconds() - self.history.seconds > max(self.time_limit / 4, 20 * self.at.check_seconds)

    def check(self, bar: ProgressBar) -> str | None:
        """Record the steps since the last check and keep the weights if they are the best. Returns a reason to stop."""
        if not self.recent:
            return None
        at, began = self.at, perf_counter()
        losses, norms = (torch.stack(values).double().cpu().numpy() for values in zip(*self.recent, strict=True))
        sound = np.isfinite(losses + norms)
        score = self.processes.first(self.validate())
        check = Check(
            step=at.step,
            epoch=self.epoch(),
            seconds=self.seconds(),
            train_loss=float(losses[sound].mean()) if sound.any() else None,
            valid_loss=score if score is not None and math.isfinite(score) else None,
            learning_rate=at.rate,
            gradient_norm=float(norms[sound].mean()) if sound.any() else None,
            clipped=float(np.mean(norms > (self.optimization.clip_norm or math.inf))),
            skipped=int(np.sum(~sound)),
        )
        self.recent = []
        self.history.checks.append(check)
        self.history.trace = extended(self.history.trace, at.step, losses, norms, self.optimization.clip_norm)
        improved = bool(sound.mean() > 0.5) if score is None else math.isfinite(score) and score < at.best_score
        if improved and sound.any() and self.keep_weights():
            at.best_score = math.inf if score is None else score
            self.history.best_step, at.fruitless_checks = at.step, 0
        else:
            at.fruitless_checks += 1
        bar.show_validation(self.objective.metric, check.valid_loss)
        if self.on_check:
            self.on_check(check)
        at.check_seconds = perf_counter() - began
        if at.fruitless_checks >= (self.budget.patience or math.inf):
            return "patience"
        return "diverged" if len(sound) >= 10 and not sound.any() else None

    def validate(self) -> float | None:
        if self.objective.validate is None:
            return None
        self.network.eval()
        with torch.no_grad():
            score = float(self.objective.validate())
        self.network.train()
        return score

    def keep_weights(self) -> bool:
        """Copy the weights aside if they are finite."""
        if not all(weight.isfinite().all() for weight in self.optimizer.weights):
            return False
        self.best_weights = {name: tensor.clone() for name, tensor in self.weights().items()}
        return True

    def restore_best(self) -> None:
        if self.best_weights is None:
            raise InputError("Training diverged: the loss was not finite. Try a lower learning_rate.")
        self.network.load_state_dict(self.best_weights, strict=False)
        self.network.zero_grad()
        self.network.eval()

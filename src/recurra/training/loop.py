"""The one training loop."""

import math
from collections.abc import Callable
from itertools import count, islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recurra.errors import InputError
from recurra.training.history import Check, History
from recurra.training.optimizer import Optimizer
from recurra.training.plan import Budget, Objective, Optimization
from recurra.training.progress import ProgressBar
from recurra.training.seeds import seeded
from recurra.training.trace import extended


def train(
    network: nn.Module,
    objective: Objective,
    optimization: Optimization,
    budget: Budget,
    *,
    seed: int = 0,
    verbose: bool = True,
    on_check: Callable[[Check], None] | None = None,
) -> History:
    """Train `network` in place, and leave it in evaluation mode with the best weights seen.

    The best weights are those with the lowest validation score or, with no validation, the latest sound ones.
    Ctrl-C ends training early and keeps them.
    """
    run = _Run(network, objective, optimization, budget, on_check)
    with seeded(seed, run.optimizer.device), torch.enable_grad(), ProgressBar(verbose) as bar:
        try:
            run.history.stopped = run.epochs(seed, bar)
        except KeyboardInterrupt:
            if run.step == 0:
                raise
            run.history.stopped = "interrupted"
        run.check(bar)
    run.restore_best()
    return run.history


class _Run:
    """The whole state of a run but for the weights and the optimiser's moments."""

    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        optimization: Optimization,
        budget: Budget,
        on_check: Callable[[Check], None] | None,
    ) -> None:
        self.network, self.objective, self.optimization, self.budget = network, objective, optimization, budget
        self.on_check = on_check
        self.optimizer = Optimizer(network, optimization, objective.rate_scales)
        self.history = History(metric=objective.metric)
        self.step = 0
        self.epoch = 0.0
        self.rate = 0.0
        self.recent: list[tuple[Tensor, Tensor]] = []  # loss and gradient norm of each step since the last check
        self.best_weights: dict[str, Tensor] | None = None
        self.best_score = math.inf
        self.fruitless_checks = 0
        self.check_seconds = 0.0
        self.started = perf_counter()

    def epochs(self, seed: int, bar: ProgressBar) -> str:
        """Take steps until there is a reason to stop, and return that reason."""
        budget, progress = self.budget, 0.0
        self.network.train()
        self.network.zero_grad()
        for epoch in islice(count(), budget.epochs):
            batches = islice(self.objective.batches(np.random.default_rng([seed, epoch])), budget.steps_per_epoch)
            steps_in_epoch = 0
            for steps_in_epoch, batch in enumerate(batches, 1):
                self.rate = self.optimization.rate_at(progress)
                self.optimizer.set_rate(self.rate)
                self.recent.append(self.learn_from(batch))
                self.step += 1
                self.epoch = epoch + steps_in_epoch / budget.steps_per_epoch
                if self.step == 1:
                    self.history.startup_seconds, self.started = self.seconds(), perf_counter()
                share_of_time = self.share_of_time()
                if share_of_time >= 1:
                    return "time limit"
                progress = max(self.epoch / (budget.epochs or math.inf), share_of_time)
                bar.show_step(progress, self.seconds(), self.recent[-1][0])
                due = budget.is_check(steps_in_epoch) or (progress == share_of_time and self.check_is_overdue())
                if due and (reason := self.check(bar)):
                    return reason
            if steps_in_epoch == 0:
                raise InputError("There is nothing to train on.")
            if reason := self.check(bar):
                return reason
        return "epochs"

    def learn_from(self, batch: Any) -> tuple[Tensor, Tensor]:
        """One whole step, free of any wait for the device. Returns the loss and the gradient's norm."""
        loss = self.objective.loss(batch)
        loss.backward()
        loss = loss.detach()
        return loss, self.optimizer.step(loss)

    def seconds(self) -> float:
        return perf_counter() - self.started

    def share_of_time(self) -> float:
        """How much of the time limit is spent, once room is left for the last check."""
        limit = self.budget.time_limit
        if limit is None:
            return 0.0
        return self.seconds() / max(limit - self.check_seconds, limit / 2, 1e-9)

    def check_is_overdue(self) -> bool:
        """A run that follows the clock may never finish an epoch, so it also checks now and then, if that is cheap."""
        wait = max((self.budget.time_limit or math.inf) / 4, 20 * self.check_seconds)
        return self.seconds() - self.history.seconds > wait

    def check(self, bar: ProgressBar) -> str | None:
        """Record the steps since the last check and keep the weights if they are the best. Returns a reason to stop."""
        if not self.recent:
            return None
        began = perf_counter()
        losses, norms = (torch.stack(values).double().cpu().numpy() for values in zip(*self.recent, strict=True))
        sound = np.isfinite(losses + norms)
        score = self.validate()
        check = Check(
            step=self.step,
            epoch=self.epoch,
            seconds=self.seconds(),
            train_loss=float(losses[sound].mean()) if sound.any() else None,
            valid_loss=score if score is not None and math.isfinite(score) else None,
            learning_rate=self.rate,
            gradient_norm=float(norms[sound].mean()) if sound.any() else None,
            clipped=float(np.mean(norms > (self.optimization.clip_norm or math.inf))),
            skipped=int(np.sum(~sound)),
        )
        self.recent = []
        self.history.checks.append(check)
        self.history.trace = extended(self.history.trace, self.step, losses, norms, self.optimization.clip_norm)
        improved = bool(sound.mean() > 0.5) if score is None else math.isfinite(score) and score < self.best_score
        if improved and sound.any() and self.keep_weights():
            self.best_score = math.inf if score is None else score
            self.history.best_step, self.fruitless_checks = self.step, 0
        else:
            self.fruitless_checks += 1
        bar.show_validation(self.objective.metric, check.valid_loss)
        if self.on_check:
            self.on_check(check)
        self.check_seconds = perf_counter() - began
        if self.fruitless_checks >= (self.budget.patience or math.inf):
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
        """Copy the weights aside if they are finite. Frozen parameters, which may be large, need no copy."""
        if not all(weight.isfinite().all() for weight in self.optimizer.weights):
            return False
        self.best_weights = {
            name: tensor.detach().clone()
            for name, tensor in self.network.state_dict(keep_vars=True).items()
            if tensor.requires_grad or not isinstance(tensor, nn.Parameter)
        }
        return True

    def restore_best(self) -> None:
        if self.best_weights is None:
            raise InputError("Training diverged: the loss was not finite. Try a lower learning_rate.")
        self.network.load_state_dict(self.best_weights, strict=False)
        self.network.zero_grad()
        self.network.eval()

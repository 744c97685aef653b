"""The record of a training run."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from recurra.training.trace import Stretch


@dataclass(frozen=True)
class Check:
    """One look at the network. Training figures are means over the steps since the previous check."""

    step: int
    epoch: float
    seconds: float
    train_loss: float | None  # None where it was not finite
    valid_loss: float | None
    learning_rate: float
    gradient_norm: float | None
    clipped: float  # the share of steps whose gradient's norm was cut
    skipped: int = 0  # steps left out for a loss or gradient that was not finite


@dataclass
class History:
    checks: list[Check] = field(default_factory=list)
    best_step: int = 0
    metric: str = "loss"
    stopped: str = "epochs"  # or "time limit", "patience", "diverged", "interrupted"
    startup_seconds: float = 0.0  # the first step, which may compile kernels and counts against no limit
    trace: list[Stretch] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)  # the steps after which another run began

    @property
    def best(self) -> Check:
        """The check whose weights were kept."""
        return next(check for check in self.checks if check.step == self.best_step)

    @property
    def steps(self) -> int:
        return self.checks[-1].step if self.checks else 0

    @property
    def seconds(self) -> float:
        return self.checks[-1].seconds if self.checks else 0.0

    @property
    def interrupted(self) -> bool:
        return self.stopped == "interrupted"

    def followed_by(self, later: "History") -> "History":
        end = self.checks[-1]
        shifted = [
            replace(
                check, step=end.step + check.step, epoch=end.epoch + check.epoch, seconds=end.seconds + check.seconds
            )
            for check in later.checks
        ]
        return History(
            checks=self.checks + shifted,
            best_step=end.step + later.best_step,
            metric=self.metric,
            stopped=self.stopped if later.stopped == "epochs" else later.stopped,
            startup_seconds=self.startup_seconds + later.startup_seconds,
            trace=self.trace + [stretch._replace(step=end.step + stretch.step) for stretch in later.trace],
            restarts=[*self.restarts, end.step],
        )

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        checks, trace = [Check(**check) for check in state["checks"]], [Stretch(*row) for row in state.get("trace", ())]
        return cls(**{**state, "checks": checks, "trace": trace})

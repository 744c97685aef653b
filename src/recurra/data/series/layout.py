"""What a model must remember of a table to read another like it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from recurra.data.series.calendar import Calendar


@dataclass(frozen=True)
class Columns:
    """The covariates of one role, in the order of their arrays."""

    numbers: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categorical


@dataclass(frozen=True)
class Layout:
    targets: tuple[str, ...]
    time: tuple[str, ...]  # empty where the order of the rows is the time
    series: tuple[str, ...]
    calendar: Calendar
    past: Columns = Columns()
    future: Columns = Columns()
    static: Columns = Columns()
    categories: dict[str, list[str]] = field(default_factory=dict)
    time_spelling: str = ""
    decimal: str | None = None

    def describe_time(self) -> str:
        if not self.time:
            return "Time is the order of the rows."
        return f"Time is {', '.join(self.time)}, running {self.calendar.describe()}."

    def to_state(self) -> dict[str, Any]:
        return {**asdict(self), "calendar": self.calendar.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        parts: dict[str, Any] = {name: tuple(state[name]) for name in ("targets", "time", "series")}
        for role in ("past", "future", "static"):
            parts[role] = Columns(tuple(state[role]["numbers"]), tuple(state[role]["categorical"]))
        return cls(**{**state, **parts, "calendar": Calendar.from_state(state["calendar"])})

"""What kind of number a target is, and the scale on which it is modelled."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from recurra.errors import InputError
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.spans import Span, mean_change, ratio

Kind = Literal["real", "non-negative", "count", "yes/no"]

_LOG_ALLOWANCE = 0.01  # in nats a row: where the two scales fit alike, the log makes series comparable


@dataclass(frozen=True)
class Target:
    kind: Kind
    power: int  # of the error in the loss: 1 forecasts the median, 2 the mean
    log_unit: float | None = None  # values far above it are modelled by their log; None keeps the scale linear
    centre: float = 0.0  # this and the next two are on the model's scale
    spread: float = 1.0
    typical_change: float = 1.0

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values if self.log_unit is None else to_log_scale(values, self.log_unit)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return values if self.log_unit is None else from_log_scale(values, self.log_unit)

    def measured(self, encoded: np.ndarray, train: Span, lag: int) -> "Target":
        """This target with the statistics of its training rows."""
        known = encoded[train.rows()[1]]
        known = known[~np.isnan(known)]
        centre, spread = float(known.mean()), float(known.std())
        if np.ptp(known) == 0:
            spread = max(abs(centre), 1.0) * 1e-3
        changes = mean_change(encoded, train, lag, self.power)
        typical = float(np.median(changes[changes > 0])) if (changes > 0).any() else spread
        return replace(self, centre=centre, spread=spread, typical_change=typical)

    def describe(self, name: str) -> list[str]:
        if self.kind == "yes/no":
            return [f"{name} is yes or no, so its forecast is the probability of yes."]
        traits = ["is never negative"] * (self.kind != "real") + ["is modelled on a log scale"] * bool(self.log_unit)
        traits += ["is forecast by its mean, not its median"] * (self.power == 2)
        return [f"{name} {' and '.join(traits)}."] if traits else []


def to_log_scale(values: Any, unit: Any, xp: Any = np) -> Any:
    """Unlike the log itself, arcsinh takes the zero or negative value that a later table may hold."""
    return xp.arcsinh(values / unit)


def from_log_scale(values: Any, unit: Any, xp: Any = np) -> Any:
    return xp.sinh(values.clip(-200, 200)) * unit


def choose_target(name: str, values: np.ndarray, train: Span, options: ForecastOptions) -> Target:
    """`values` is one target's column. All of it sets the kind; training rows alone set the scale."""
    series, rows = train.rows()
    known = values[rows]
    series, known = series[~np.isnan(known)], known[~np.isnan(known)]
    if len(known) < 3:
        raise InputError(f"{name} has {len(known)} values in the rows that train the model; it needs at least 3.")
    kind = kind_of(values[~np.isnan(values)])
    if options.scaling == "log" and kind in ("real", "yes/no"):
        raise InputError(
            f"A log scale does not suit {name}, which is {'negative at times' * (kind == 'real') or kind}."
        )
    mostly_zero = kind != "real" and np.mean(known == 0) > 0.5  # the median would be zero throughout
    by_mean = options.loss == "mse" or (options.loss == "auto" and (mostly_zero or options.recipe == "textbook"))
    linear = Target(kind, power=2 if by_mean or kind == "yes/no" else 1)
    if kind in ("real", "yes/no") or options.scaling == "linear" or not known.any():
        return linear
    log = replace(linear, log_unit=_log_unit(known, kind))
    if options.scaling == "log":
        return log
    if by_mean:  # the mean of a log is not the log of the mean
        return linear
    # Laplace likelihood of the changes, with a scale for each series and the transform's Jacobian.
    counts = np.bincount(series, minlength=len(train.start))
    slope = ratio(np.bincount(series, np.log(np.hypot(known, log.log_unit or 0)), len(counts)), counts)
    shrinkage = ratio(mean_change(log.encode(values), train, 1), mean_change(values, train, 1))
    usable = shrinkage > 0
    cost = np.average(np.log(shrinkage[usable]) + slope[usable], weights=counts[usable]) if usable.any() else np.inf
    return log if cost < _LOG_ALLOWANCE else linear


def kind_of(known: np.ndarray) -> Kind:
    if known.min() < 0:
        return "real"
    if (known != known.round()).any():
        return "non-negative"
    return "yes/no" if (known.min(), known.max()) == (0, 1) else "count"


def _log_unit(known: np.ndarray, kind: Kind) -> float:
    if known.min() > 0:
        return float(known.min()) / 10
    return max(float(np.median(known[known > 0])) / 20, 2.0 if kind == "count" else 0.0)

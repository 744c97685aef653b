"""The options of a Forecaster. Where the default is None or "auto", the data decides."""

from collections.abc import Sequence
from dataclasses import dataclass

from recurra import limits
from recurra.data.options import SeriesOptions
from recurra.options import option
from recurra.tasks.options import TaskOptions


@dataclass(kw_only=True, eq=False, repr=False)
class ForecastOptions(SeriesOptions, TaskOptions):
    """Forecast"""

    horizon: int = option(1, "Steps to forecast.", at_least=1, at_most=limits.HORIZON)
    quantiles: float | Sequence[float] = option(
        (0.1, 0.9), "Quantile to forecast. Repeat for several.", above=0, below=1, most_values=limits.QUANTILES
    )
    seasons: int | Sequence[int] | None = option(
        None,
        "Length of a season in steps; repeat for several, or give 1 for none.",
        at_least=1,
        at_most=limits.SEASON,
        most_values=limits.SEASONS,
    )
    lookback: int | None = option(None, "Rows of history that a forecast reads.", at_least=2, at_most=limits.LOOKBACK)
    scaling: str = option("auto", "Scale on which the target is modelled.", choices=("auto", "linear", "log"))
    loss: str = option("auto", "mae forecasts the median, mse the mean.", choices=("auto", "mae", "mse"))
    calendar: bool = option(True, "Give the network the time of day, week and year.")
    recipe: str = option(
        "auto", "textbook is the plain sliding window with one output a window.", choices=("auto", "textbook")
    )

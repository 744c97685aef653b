"""A forecaster's graph: from a window in the table's own units to a forecast in them."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from recurra.data.options import SeriesOptions
from recurra.export.graphs import Function
from recurra.tasks.exporting import Contents
from recurra.tasks.forecast.covariates import Scaler
from recurra.tasks.forecast.exported import Feeder
from recurra.tasks.forecast.forecaster import Forecaster
from recurra.tasks.forecast.model import parts_of
from recurra.tasks.forecast.network import BaseNetwork
from recurra.tasks.forecast.observed import Columns, Windows
from recurra.tasks.forecast.spans import Origins, Span
from recurra.tasks.forecast.units import Units
from recurra.tasks.forecast.windows import anchored
from recurra.tasks.identity import storable


def contents(forecaster: Forecaster) -> Contents:
    model, recent, settings = forecaster._model, forecaster._recent, forecaster.settings_
    feeder = Feeder(settings, model.effects, [choice.naive_season for choice in model.choices])
    source, (series, rows) = feeder.source(recent), Span.history(recent).rows()

    def run(network: BaseNetwork, **inputs: Tensor) -> dict[str, Tensor]:
        units = Units(settings, model.choices, inputs["target"])
        parts = parts_of(network, _scaled(inputs, units, own_past=recent.past.numbers.shape[1]))
        forecast, quantiles = units.forecast(parts, inputs["naive"], inputs["last"])
        return {"forecast": forecast, "quantiles": quantiles}

    def example(rng: np.random.Generator, batch: int) -> dict[str, np.ndarray]:
        drawn = rng.integers(len(rows), size=batch)
        return feeder.inputs(source, Origins(series[drawn], rows[drawn], np.arange(batch) % len(settings.targets)))

    is_rounded = any(target.kind in ("count", "yes/no") for target in settings.targets)
    reading = {option.name: storable(getattr(forecaster, option.name)) for option in fields(SeriesOptions)}
    return Contents(
        Function(model.network, run, example, ["batch"], slack={"quantiles": float(is_rounded)}),
        {f"recent.{name}": array for name, array in recent.to_state()[1].items()},
        reading,
    )


def _scaled(inputs: dict[str, Tensor], units: Units, own_past: int) -> Windows:
    """The past covariates after the first `own_past` are the targets."""
    s = units.settings
    past = list(inputs["past"].unbind(2))
    if linked := past[own_past:]:
        past[own_past:] = Units(s, units.choices, torch.arange(len(linked))).encode(torch.stack(linked)).unbind()

    def columns(role: str, numbers: list[Tensor], scalers: list[Scaler]) -> Columns:
        scaled = [scaler(column, torch) for scaler, column in zip(scalers, numbers, strict=True)]
        return Columns((torch.stack(scaled, -1) if scaled else inputs[role]).float(), inputs[f"{role}_codes"])

    windows = Windows(
        target=inputs["target"],
        anchor=units.encode(inputs["last"]),
        values=units.encode(inputs["history"]),
        effect=inputs.get("effect"),
        past=columns("past", past, s.past),
        future=columns("future", list(inputs["future"].unbind(2)), s.future),
        calendar=inputs["calendar"],
        static=columns("static", list(inputs["static"].unbind(1)), s.static),
    )
    return anchored(windows, torch.tensor([target.centre for target in s.targets], dtype=torch.float64))

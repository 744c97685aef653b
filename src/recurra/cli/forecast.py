"""The commands' side of forecasting, and its summary for the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from recurra.cli import output, training
from recurra.cli.registry import ForecastFlags
from recurra.data.series import read_panel
from recurra.errors import InputError
from recurra.launch import is_writer
from recurra.reports import figures
from recurra.reports.blocks import TextTable
from recurra.reports.wording import training_sentence

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.tasks.forecast.forecaster import Forecaster

_SHOWN_STEPS = 5
_SPARK_WIDTH = 48


def forecast(
    model: Forecaster, table: Path, valid: Path | None, flags: ForecastFlags, out: Path | None, save: Path | None
) -> None:
    if flags.report and is_writer():
        from recurra.reports.page import check_page_path

        check_page_path(flags.report)
    if model.future or flags.future_table:  # learn of absent future rows before training, not after
        read_panel(table, model, model.horizon, future=flags.future_table).require_future()
    model.fit(table, valid=valid)
    if not is_writer():
        return
    if save:
        training.save(model, save)
    result = model.predict(future=flags.future_table)
    output.write(output.to_csv(result), out)
    if flags.report:
        from recurra.reports.forecast import forecast_report

        forecast_report(model, flags.report, forecast=result, source=table.name)
    output.console.print(Group(_outlook(result), summary(model)))
    written = {"forecast": out, "report": flags.report, "model": save}
    if places := [f"the {what} to {path}" for what, path in written.items() if path]:
        output.say(f"\nWrote {', '.join(places)}.")


def train(model: Forecaster, data: list[Path], valid: Path | None, flags: ForecastFlags, notes: list[str]) -> None:
    if len(data) != 1:
        raise InputError(f"A forecaster trains on one table, not {len(data)}. Stack them, with a --series column.")
    model.fit(data[0], valid=valid)


def predict(model: Forecaster, data: Path | None, flags: ForecastFlags, notes: list[str]) -> str:
    result = model.predict(data, future=flags.future_table)
    notes += result.attrs.get("notes", ())
    return output.to_csv(result)


def evaluate(
    model: Forecaster, data: Path, flags: ForecastFlags, notes: list[str]
) -> tuple[dict[str, Any], RenderableType]:
    evaluation = model.evaluate(data, start=flags.start, stride=flags.stride)
    notes += evaluation.notes
    return evaluation.to_dict(), _scores("Error", evaluation)


def inspected(model: Forecaster, data: Path, flags: ForecastFlags, notes: list[str]) -> dict[str, Any]:
    return {"data": data}


def summary(model: Forecaster) -> RenderableType:
    parts = [_scores("Error on held-out rows", model.holdout_)] if model.holdout_ else []
    parts += [Text(output.printable(model.verdict_)), _heading("Training"), training_sentence(model.history_)]
    losses = [check.valid_loss for check in model.history_.checks if check.valid_loss is not None]
    if len(losses) > 1:
        parts.append(
            f"Validation {model.history_.metric}  {_sparkline(losses)}  first {losses[0]:.4g}, best {min(losses):.4g}"
        )
    return Group(*parts, _heading("Notes"), output.notes(model.notes_))


def _outlook(result: pd.DataFrame) -> RenderableType:
    """The first series' forecast: its shape, and a few of its steps."""
    label, line = next(figures.lines_of(result, 1))
    first = figures.select(result, line)
    steps = np.unique(np.linspace(0, len(first) - 1, _SHOWN_STEPS).round().astype(int))
    shape = f"{output.printable(label)}  {_sparkline(first['forecast'].tolist()) if len(first) > 1 else ''}"
    return Group(
        _heading(f"Forecast of {figures.title(result)}"), shape, _table(figures.forecast_table(first.iloc[steps]))
    )


def _scores(heading: str, evaluation: Any) -> RenderableType:
    return Group(
        _heading(f"{heading}, {figures.scored_period(evaluation)}"), _table(figures.score_table(evaluation.overall))
    )


def _heading(text: str) -> Text:
    return Text("\n" + output.printable(text), style="bold")


def _table(content: TextTable) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for place, heading in enumerate(content.headings):
        table.add_column(heading, justify="left" if place < content.labels else "right", overflow="fold")
    for row in content.rows:
        table.add_row(*map(output.printable, row))
    return table


def _sparkline(values: Sequence[float]) -> str:
    bars = "▁▂▃▄▅▆▇█" if output.console.encoding.startswith("utf") else "_.-=+*#"
    means = np.array([part.mean() for part in np.array_split(np.array(values), min(len(values), _SPARK_WIDTH))])
    levels = (means - means.min()) / (np.ptp(means) or 1) * (len(bars) - 1)
    return "".join(bars[round(level)] for level in levels)

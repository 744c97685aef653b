"""Learning curves, gradient norms and clipping."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from recurra.reports.blocks import Aside, Chart, Charts, Section
from recurra.reports.charts import BLUE, GREY, ORANGE, chart, count_along, log_scale
from recurra.reports.wording import number, percent, training_sentence
from recurra.training import Check, History
from recurra.training.trace import Stretch, thinned

Row = TypeVar("Row", Check, Stretch)


def learning_section(model: Any, restart: str) -> Section:
    """`restart` says what a second run of training was."""
    history = model.history_
    if not (trace := _stretches(history)):
        return Section("Training", [training_sentence(history)])
    norm = np.average([stretch.gradient_norm for stretch in trace], weights=[stretch.steps for stretch in trace])
    limit = f" to {model.clip_norm:g}" if model.clip_norm else ""
    share = clipped_share(history)
    clipped = f"was clipped{limit} on {percent(share)} of the steps" if share else "was never clipped"
    by_value = f" Its entries were clipped to ±{model.clip_value:g}, which is not counted." if model.clip_value else ""
    drawn = [*learning_charts(history), _norm_chart("Gradient norm, before clipping", history)]
    return Section(
        "Training",
        [
            f"{training_sentence(history)} The gradient's norm averaged {number(norm, 3)} and {clipped}.{by_value}",
            Charts([*drawn, _clipping_chart("Share of steps clipped", history) if share else None]),
            learning_remark(history, restart),
        ],
    )


def learning_charts(history: History) -> list[Chart]:
    if not _stretches(history):
        return []
    is_scored = any(check.valid_loss is not None for check in history.checks)
    if is_scored and history.metric != "loss":
        return [
            _curves("Training loss", history, True, False),
            _curves(f"Validation {history.metric}", history, False, True),
        ]
    return [_curves("Learning curve", history, True, is_scored)]


def learning_remark(history: History, restart: str) -> Aside:
    return Aside(
        "Training figures are means over the steps since the point before. The training loss is what was minimised, "
        "with any dropout or sampling, so it is not a score."
        + f" After a dotted line comes {restart}."
        * bool(history.restarts)
    )


def clipped_share(history: History) -> float:
    steps = np.diff([0, *(check.step for check in history.checks)])
    return float(steps @ [check.clipped for check in history.checks] / max(history.steps, 1))


def _stretches(history: History) -> list[Stretch]:
    """A model saved without a trace has its checks."""
    if history.trace:  # each run has its own stretches, and a short run's would look noisier
        return [stretch for run in _runs(history, history.trace) for stretch in thinned(run, history.steps)]
    steps = np.diff([0, *(check.step for check in history.checks)]).tolist()
    return [
        Stretch(check.step, count, check.train_loss, check.gradient_norm, check.clipped)
        for check, count in zip(history.checks, steps, strict=True)
        if check.train_loss is not None and check.gradient_norm is not None
    ]


def _runs(history: History, rows: Sequence[Row]) -> list[list[Row]]:
    edges = pairwise([0, *history.restarts, history.steps])
    return list(filter(None, ([row for row in rows if start < row.step <= end] for start, end in edges)))


def _draw(axes: Axes, history: History, rows: Sequence[Row], field: str, colour: str, label: str = "") -> None:
    """A line for each run, since one run's loss is not the next one's."""
    for place, run in enumerate(_runs(history, rows)):
        steps, values = [row.step for row in run], [getattr(row, field) for row in run]
        axes.plot(steps, values, color=colour, marker="." if len(rows) <= 30 else "", label="" if place else label)
    for step in history.restarts:
        axes.axvline(step, color=GREY, linestyle=":", linewidth=1)
    axes.set_xlim(0, 1.03 * history.steps)
    count_along(axes, "training steps")


@chart
def _curves(axes: Axes, history: History, training: bool, validation: bool) -> None:
    if training:
        _draw(axes, history, _stretches(history), "loss", GREY if validation else BLUE, "training" * validation)
    if validation:
        scored = [check for check in history.checks if check.valid_loss is not None]
        _draw(axes, history, scored, "valid_loss", BLUE, "validation")
        best = [min((check.valid_loss, check.step) for check in run) for run in _runs(history, scored)]
        scores, steps = zip(*best, strict=True)
        axes.plot(steps, scores, "o", color=BLUE, fillstyle="none", markersize=9, label="best")
    axes.margins(y=0.08)


@chart
def _norm_chart(axes: Axes, history: History) -> None:
    trace = _stretches(history)
    _draw(axes, history, trace, "gradient_norm", BLUE)
    norms = [stretch.gradient_norm for stretch in trace]
    if 0 < 20 * min(norms) < max(norms):
        log_scale(axes)
    else:
        axes.set_ylim(0, 1.08 * max(norms) or 1)


@chart
def _clipping_chart(axes: Axes, history: History) -> None:
    _draw(axes, history, _stretches(history), "clipped", ORANGE)
    axes.set_ylim(-0.02, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))

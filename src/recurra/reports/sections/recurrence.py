"""Gradient flow, spectral radius and heat maps, for each recurrent layer of a model."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import imsave
from torch import Tensor
from torch.nn import Module

from recurra.phrases import counted
from recurra.reports.blocks import Aside, Block, Folded, Picture, Section, Strips, TextTable
from recurra.reports.charts import GREY, PALETTE, chart, count_along, log_scale
from recurra.reports.layers.flow import FADED, GradientFlow, gradient_flow
from recurra.reports.layers.heat import colour_scale, heat_maps
from recurra.reports.layers.radius import WHOLE_STEP, spectral_radius
from recurra.reports.wording import visible

SHOWN_STEPS, _SHOWN_UNITS = 40, 48
_DRAWN_RANGE = 1e12  # either way from 1


class Reading(NamedTuple):
    """A layer and what it was given. `unit` is what one of its steps reads."""

    name: str
    layer: Module
    input: Any
    hx: Any
    lengths: Tensor | None
    unit: str = "step"


class Memory(NamedTuple):
    """The flow through one direction of a layer."""

    name: str
    unit: str
    flow: GradientFlow
    is_reverse: bool

    @property
    def length(self) -> str:
        noun, space, rest = self.unit.partition(" ")
        if (length := self.flow.memory_length) is None:
            return f"{self.reach:,}+ {noun}s{space}{rest}"
        return f"{counted(length, noun)}{space}{rest}" if length else f"under 1 {self.unit}"

    @property
    def reach(self) -> int:
        return len(self.flow.norms) - 1 if self.flow.memory_length is None else self.flow.memory_length


def memories_of(readings: Sequence[Reading]) -> list[Memory]:
    memories = []
    for name, layer, input, hx, lengths, unit in readings:
        flow = gradient_flow(layer, input, hx, lengths=lengths)
        memories.append(Memory(f"{name}, forward" if flow.reverse else name, unit, flow, False))
        memories += [Memory(f"{name}, backward", unit, flow.reverse, True)] if flow.reverse else []
    return memories


def flow_section(readings: Sequence[Reading], memories: Sequence[Memory], measured_on: str, caveat: str) -> Section:
    rows = [[own.name, own.length + ", explodes" * own.flow.explodes] for own in memories]
    blocks = [
        "A gradient of norm 1 is sent back from each layer's last output, and measured at its whole state at every "
        f"earlier step. {measured_on}",
        _flow_chart("Gradient norm against steps back", memories, wide=True),
        TextTable(["layer", "memory length"], rows, 1),
        Aside(
            f"The memory length is the furthest step back that {FADED:.0%} of the gradient reaches. "
            + "A + means that it reaches the start of the input. "
            * any(own.flow.memory_length is None for own in memories)
            + caveat
        ),
        *_radius_blocks(readings),
    ]
    return Section("Gradient flow", blocks)


def heat_section(readings: Sequence[tuple[Reading, Sequence[str]]], shown: str, from_end: bool) -> Section:
    """Each reading comes with a label for each step of its first sequence."""
    folded: list[Block] = []
    for (name, layer, input, hx, lengths, _), labels in readings:
        parts = heat_maps(layer, input, hx, lengths=lengths).values
        steps = slice(-SHOWN_STEPS, None) if from_end else slice(SHOWN_STEPS)
        names = list(map(visible, labels[steps]))
        for part, values in parts.items():
            units = _slowest_first(next(iter(values.values())))
            pictures = [
                _picture(key, own[steps, units if own.shape[1] == len(units) else slice(None)])
                for key, own in values.items()
            ]
            folded.append(Folded(_named(name, part, len(parts)), [Strips(names, pictures)], is_open=not folded))
    long = any(len(labels) > SHOWN_STEPS for _, labels in readings)
    remark = (
        "Time runs down the page, and each column is a unit, from the slowest to change to the fastest. "
        f"Of a wider layer, {_SHOWN_UNITS} units are drawn, spread evenly over that order."
    )
    cut = f" The {'last' if from_end else 'first'} {SHOWN_STEPS} steps are drawn." * long
    return Section("States and gates", [shown + cut, *folded, Aside(remark)])


def _radius_blocks(readings: Sequence[Reading]) -> list[Block]:
    radii: dict[str, dict[str, float]] = {}
    for name, layer, input, hx, lengths, _ in readings:
        parts = spectral_radius(layer, input, hx, lengths=lengths)
        radii |= {_named(name, part, len(parts)): own for part, own in parts.items()}
    gates = list(dict.fromkeys(gate for own in radii.values() for gate in own))
    rows = [[name, *(f"{own[gate]:.2f}" if gate in own else "" for gate in gates)] for name, own in radii.items()]
    remarks = [
        "This is the size of the largest eigenvalue. In a plain RNN, gradients tend to fade below 1 and can explode "
        "well above it.",
        "With gates, a large radius is no fault: the gradient mostly travels by the path that they hold open."
        * ("candidate" in gates),
        "For a cell of your own, it is that of one whole step's Jacobian, halfway through the longest input."
        * (WHOLE_STEP in gates),
    ]
    table = TextTable(["layer", *gates], rows, 1)
    return [Folded("Spectral radius of the recurrent weights", [table, Aside(" ".join(remarks))], is_open=True)]


def _named(name: str, part: str, parts: int) -> str:
    return f"{name}, {part}" if parts > 1 else name


def _slowest_first(values: np.ndarray) -> np.ndarray:
    """The order of the units in (steps, units), by how much each moves in a step for its size."""
    with np.errstate(all="ignore"):
        return np.argsort(np.abs(np.diff(values, axis=0)).sum(0) / np.abs(values).sum(0), kind="stable")


def _picture(name: str, values: np.ndarray) -> Picture:
    colours, low, high = colour_scale(name, values)

    def png(array: np.ndarray) -> str:
        file = io.BytesIO()
        imsave(file, array, low, high, colours, "png", "upper", 100, metadata={"Software": None})  # type: ignore[dict-item]
        return base64.b64encode(file.getvalue()).decode()

    units = np.unique(np.linspace(0, values.shape[1] - 1, _SHOWN_UNITS).round().astype(int))
    return Picture(name, png(values[:, units]), png(np.linspace(low, high, 16)[None]), f"{low:g}", f"{high:g}")


@chart
def _flow_chart(axes: Axes, memories: Sequence[Memory]) -> None:
    colours = np.cumsum([not own.is_reverse for own in memories]) - 1
    ends = []
    for own, colour in zip(memories, colours, strict=True):
        norms = own.flow.norms.clip(1e-3 / _DRAWN_RANGE, 1e3 * _DRAWN_RANGE)
        style, marker = "--" if own.is_reverse else "-", "." if len(norms) <= 30 else ""
        axes.plot(norms, style, color=PALETTE[colour % len(PALETTE)], marker=marker, label=own.name)
        ends.append(min(np.flatnonzero(norms > 1 / _DRAWN_RANGE)[-1] + 1, len(norms) - 1))
    axes.axhline(FADED, color=GREY, linestyle=":", linewidth=1, label=f"{FADED:.0%}")
    low, high = axes.dataLim.intervaly
    axes.set(xlim=(0, 1.02 * max(ends)), ylim=(max(low, 1 / _DRAWN_RANGE) / 2, 2 * min(high, _DRAWN_RANGE)))
    log_scale(axes)
    count_along(axes, "steps back in time")

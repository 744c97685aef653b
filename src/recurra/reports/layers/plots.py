"""Matplotlib plots of one layer's measurements."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recurra.reports.layers.flow import GradientFlow
from recurra.reports.layers.heat import HeatMaps, colour_scale

_LARGEST_DRAWN = 1e200  # beyond this, the ticks of a log axis overflow


def plot_flow(flow: GradientFlow, axes: Axes | None, label: str) -> Axes:
    axes = axes or Figure((6, 3.6), layout="constrained").subplots()
    colour = None
    ways = ("forward", "backward") if flow.reverse else ("",)
    for way, norms, style in zip(ways, flow.by_direction, ("-", "--"), strict=False):
        drawn = np.where((norms > 1 / _LARGEST_DRAWN) & (norms < _LARGEST_DRAWN), norms, np.nan)
        name = ", ".join(filter(None, (label, way)))
        (line,) = axes.plot(drawn, style, color=colour, marker="." if len(norms) < 12 else "", label=name)
        colour = line.get_color()
    axes.set(xlabel="steps back in time", ylabel="gradient norm", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if label or flow.reverse:
        for text in axes.legend(frameon=False).get_texts():
            text.set_parse_math(False)
    return axes


def plot_heat_maps(maps: HeatMaps) -> Figure:
    rows, columns = len(maps.values), len(next(iter(maps.values.values())))
    figure = Figure((1 + 2.6 * columns, 0.4 + 2.2 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True)
    for row, (part, own) in zip(grid, maps.values.items(), strict=True):
        for axes, (name, values) in zip(row, own.items(), strict=True):
            colours, low, high = colour_scale(name, values)
            figure.colorbar(axes.imshow(values.T, colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest"))
            axes.set(title=name, xlabel="step" * axes.get_subplotspec().is_last_row(), yticks=[])
        row[0].set_ylabel(f"units of {part}" if "layer" in part else f"{part} units")
    return figure

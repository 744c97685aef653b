"""Charts as inline SVG. Matplotlib lays out none of the user's text: captions and legends are left to the browser."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from recurra.reports.blocks import Chart, Key

BLUE, INK, GREY, ORANGE, GREEN = "#1f63c6", "#30343b", "#8a909a", "#d9822b", "#3d9970"
PALETTE = (BLUE, ORANGE, GREEN, "#b8437a", "#7457c9", "#2aa5b8", "#8c6239", INK)
_WIDE, _HALF = (9.0, 2.6), (4.5, 2.4)  # inches
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recurra",  # the same model gives the same page
    "font.size": 9,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9bec7",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "axes.xmargin": 0.02,
    "grid.color": "#e9ebef",
    "lines.linewidth": 1.4,
}


def chart(draw: Callable[..., None]) -> Callable[..., Chart]:
    """Turn `draw(axes, *data)` into `chart(caption, *data, wide=False)`. What has a label goes in the legend."""

    @wraps(draw)
    def drawn(caption: str, *data: Any, wide: bool = False) -> Chart:
        with mpl.rc_context():
            mpl.rcdefaults()  # a user's dark style, or TeX, is not for this page
            mpl.rcParams.update(_STYLE)
            axes = Figure().add_axes((0, 0, 1, 1))
            draw(axes, *data)
            drawings = [_svg(axes, *size) for size in ([_WIDE, _HALF] if wide else [_HALF])]
            return Chart(
                caption, drawings, [_key(*entry) for entry in zip(*axes.get_legend_handles_labels(), strict=True)]
            )

    return drawn


def count_along(axes: Axes, label: str) -> None:
    """An x axis of whole numbers."""
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def log_scale(axes: Axes) -> None:
    """A log y axis, once all is drawn. Its labels are plain: Matplotlib's own load a typesetter."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8))
    axes.yaxis.set_major_formatter(FuncFormatter(_short))
    axes.yaxis.set_minor_locator(NullLocator())


def _short(tick: float, _: int) -> str:
    digit, power = f"{tick:.0e}".split("e")
    return f"{tick:g}" if abs(int(power)) <= 3 else f"{digit}e{int(power)}"


def _svg(axes: Axes, width: float, height: float) -> Markup:
    figure: Any = axes.figure
    figure.set_size_inches(width, height)
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    left = 0.16 + 0.082 * max([4, *map(len, ticks)]) + 0.2 * bool(axes.get_ylabel())
    axes.set_position((left / width, 0.45 / height, 1 - (left + 0.2) / width, 1 - 0.62 / height))
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])


def _key(artist: Any, label: str) -> Key:
    if isinstance(artist, Line2D):
        return Key(
            label, to_hex(artist.get_color()), {"-": "line", "None": "ring"}.get(str(artist.get_linestyle()), "dashed")
        )
    return Key(label, to_hex(artist.get_facecolor()[0]), "area")

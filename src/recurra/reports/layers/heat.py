"""Heat maps: every state and gate of a layer, at each step of one sequence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import Module

from recurra.errors import InputError
from recurra.nn.arguments import Input, Lengths
from recurra.reports.layers.twin import Run, part_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGMOID_GATES = ("input", "forget", "output", "reset", "update")


@dataclass(frozen=True)
class HeatMaps:
    """`values["layer 1"]["forget"]` is (steps, units). A user's cell has the entries state0, state1 and so on."""

    values: dict[str, dict[str, np.ndarray]]

    def plot(self) -> "Figure":
        """A row of maps for each layer and direction. Save it with `.savefig(path)`."""
        from recurra.reports.layers.plots import plot_heat_maps

        return plot_heat_maps(self)


@torch.no_grad()
def heat_maps(layer: Module, input: Input, hx: Any = None, *, lengths: Lengths = None, sequence: int = 0) -> HeatMaps:
    """The states and gates along one `sequence` of the batch. The layer is any that `gradient_flow` takes."""
    run = Run(layer, input, hx, lengths, shows_all=True)
    if not (0 <= sequence < len(run.lengths) and run.lengths[sequence]):
        raise InputError(f"sequence must be a row of the batch of {len(run.lengths):,} that has steps, not {sequence}.")
    own = {name: values[:, sequence, : run.lengths[sequence]].float().numpy() for name, values in run.outputs.items()}
    return HeatMaps({part: {name: own[name][index] for name in own} for index, part in enumerate(part_names(layer))})


def colour_scale(name: str, values: np.ndarray) -> tuple[str, float, float]:
    """A Matplotlib colour map and its two ends. A state is not scaled by its few largest values."""
    if name in _SIGMOID_GATES:
        return "Greens", 0.0, 1.0
    sizes = np.abs(values[np.isfinite(values)])
    limit = float(f"{np.quantile(sizes[sizes > 0], 0.98):.1g}") if sizes.any() else 1.0
    return "RdBu_r", -limit, limit

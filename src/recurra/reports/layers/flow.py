"""Gradient flow: how much of the gradient at a layer's last output reaches its state at each earlier step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from recurra.errors import InputError
from recurra.nn.arguments import Input, Lengths
from recurra.reports.layers.twin import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FADED = 0.01  # of the gradient at the output
_EXPLODED = 100.0


@dataclass(frozen=True)
class GradientFlow:
    """`by_direction[d, k]` is the norm of the gradient with respect to the state `k` steps before the last output.

    Entry 0 is the gradient at that output itself, and the last entry that at the initial state.
    """

    by_direction: np.ndarray  # (directions, steps + 1)

    @property
    def norms(self) -> np.ndarray:
        """(steps + 1,), of the forward direction."""
        return self.by_direction[0]

    @property
    def reverse(self) -> "GradientFlow | None":
        """The same for a bidirectional layer's other direction, whose last output is at the first step."""
        return GradientFlow(self.by_direction[1:]) if len(self.by_direction) > 1 else None

    @property
    def memory_length(self) -> int | None:
        """The most steps back at which 1% of the gradient is left; None if that much reaches the input's start."""
        reach = int(np.flatnonzero((self.norms >= FADED * self.norms[0]) & (self.norms > 0)).max(initial=0))
        return None if reach == len(self.norms) - 1 else reach

    @property
    def explodes(self) -> bool:
        """Whether the gradient grows a hundredfold on its way back."""
        return bool(self.norms.max() > _EXPLODED * self.norms[0])

    def plot(self, axes: "Axes | None" = None, label: str = "") -> "Axes":
        """Draw the norms on a log scale. Without `axes`, on a new figure: save it with `.figure.savefig(path)`."""
        from recurra.reports.layers.plots import plot_flow

        return plot_flow(self, axes, label)


@torch.inference_mode(False)
@torch.enable_grad()
def gradient_flow(
    layer: Module,
    input: Input,
    hx: Any = None,
    *,
    lengths: Lengths = None,
    loss: Callable[[Tensor], Tensor] | None = None,
) -> GradientFlow:
    """Send a gradient back from each sequence's last output, and measure it at the whole state of every step.

    `layer` is recurra's or torch.nn's RNN, GRU or LSTM, or an `nn.Recurrent`. It is left as it was.
    `loss` makes one number of the last outputs, (batch, directions × width). By default the gradient of each
    direction is a random unit vector.
    Norms take in every layer and state entry, and are the root mean square over the sequences that are long enough.
    """
    run = Run(layer, input, hx, lengths)
    (outputs,) = run.outputs.values()
    if outputs.isnan().any():
        raise InputError("The layer's output on this input holds NaN, so there is no gradient to follow.")
    rows = run.lengths.nonzero()[:, 0]
    sizes, steps, directions = run.lengths[rows], run.x.shape[1], len(outputs)
    lasts = [output[rows, 0 if direction else sizes - 1] for direction, output in enumerate(outputs)]
    sending = map(_unit_vectors, lasts) if loss is None else _gradients_of(loss, lasts, input.data)
    by_direction = []
    for direction, (last, sent) in enumerate(zip(lasts, sending, strict=True)):
        calls = zip(*run.calls[direction::directions], strict=True)
        states = [entry for step in calls for call in step for entry in call.state]
        gradients = torch.autograd.grad((last * sent).sum(), states, retain_graph=True, materialize_grads=True)
        per_call = _norms(torch.cat(gradients, 1)[rows].unflatten(1, (steps, -1)))  # (rows, steps)
        # Going forward, a short sequence's last step comes early. The way back starts in the padding.
        taken = (steps if direction else sizes[:, None]) - torch.arange(1, int(sizes.max()) + 1)
        reached = torch.arange(taken.shape[-1]) < sizes[:, None]
        back = per_call.gather(1, taken.clamp(min=0).expand_as(reached)).where(reached, 0)
        counts = torch.cat([torch.tensor([len(rows)]), reached.sum(0)])
        by_direction.append(_norms(torch.cat([_norms(sent)[:, None], back], 1).T) / counts.double().sqrt())
    return GradientFlow(torch.stack(by_direction).numpy())


def _unit_vectors(like: Tensor) -> Tensor:
    vectors = torch.randn(like.shape, generator=torch.Generator().manual_seed(0), dtype=like.dtype)
    return vectors / vectors.norm(dim=1, keepdim=True)


def _gradients_of(loss: Callable[[Tensor], Tensor], lasts: list[Tensor], like: Tensor) -> tuple[Tensor, ...]:
    """The loss may go through the user's own head, so it gets the outputs as the layer itself would give them."""
    given = torch.cat(lasts, 1).detach().to(like).requires_grad_()
    return torch.autograd.grad(loss(given), given)[0].to(lasts[0]).chunk(len(lasts), 1)


def _norms(vectors: Tensor) -> Tensor:
    """Along the last axis, scaled first: the square of 1e-200 is zero even in float64. An overflow gives inf."""
    vectors = vectors.double()
    largest = vectors.abs().amax(-1).clamp(min=torch.finfo(torch.float64).tiny)
    return ((vectors / largest[..., None]).norm(dim=-1) * largest).nan_to_num(torch.inf, torch.inf)

"""From a recurrent layer's output at every step to one vector for each sequence."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

KINDS = ("mean", "max", "last", "attention", "sum")


class Pooling(nn.Module):
    """Pools over the steps within each length, in one or several ways side by side. An empty sequence gives zeros.

    "last" is each direction's final state. "sum" is divided by the root of the length, so that many weak signs add up
    while a long sequence's noise does not.
    """

    def __init__(self, kinds: str | Sequence[str], input_size: int, *, bidirectional: bool = False) -> None:
        super().__init__()
        self.kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        if not self.kinds or not set(self.kinds) <= set(KINDS):
            raise ValueError(f"Pooling takes one or more of {', '.join(KINDS)}, not {kinds!r}")
        self.bidirectional = bidirectional
        self.output_size = len(self.kinds) * input_size
        if "attention" in self.kinds:
            self.score = nn.Sequential(nn.Linear(input_size, input_size), nn.Tanh(), nn.Linear(input_size, 1, False))

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """states (batch, steps, width) and lengths (batch,) give (batch, output_size). Padding must be finite."""
        lengths = lengths.to(states.device)[:, None]
        inside = (torch.arange(states.shape[1], device=states.device) < lengths).to(states.dtype)  # (batch, steps)
        pooled = [self._pool(kind, states, inside, lengths.clamp_min(1)) for kind in self.kinds]
        return torch.cat(pooled, dim=1) * inside[:, :1]

    def _pool(self, kind: str, states: Tensor, inside: Tensor, lengths: Tensor) -> Tensor:
        excluded = (1 - inside) * (torch.finfo(states.dtype).min / 2)
        if kind == "max":
            # On states laid out as channels last, this is several times faster than `max` over the middle axis.
            planes = (states + excluded[..., None])[:, None].permute(0, 3, 1, 2)  # (batch, width, 1, steps)
            return nn.functional.adaptive_max_pool2d(planes, 1).flatten(1)
        if kind == "last":
            steps = (lengths - 1).repeat(1, states.shape[2])
            if self.bidirectional:
                steps = steps * (torch.arange(states.shape[2], device=states.device) < states.shape[2] // 2)
            return states.gather(1, steps[:, None])[:, 0]
        if kind == "attention":
            weights = (self.score(states)[..., 0] + excluded).softmax(dim=1)
        else:
            weights = inside / (lengths if kind == "mean" else lengths.to(states.dtype).sqrt())
        return (weights[:, None] @ states)[:, 0]

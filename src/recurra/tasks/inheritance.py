"""Handing a fitted network's weights on to one with more words, tags or classes."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn


def places(items: Sequence[Hashable], earlier: Sequence[Hashable]) -> np.ndarray:
    """Each item's index among the earlier ones, or -1."""
    indices = {item: index for index, item in enumerate(earlier)}
    return np.array([indices.get(item, -1) for item in items], np.int64)


def rearranged(earlier: Tensor, places: np.ndarray, fill: Tensor | float = 0.0, axis: int = 0) -> Tensor:
    """The slices of `earlier` at `places` along an axis, with `fill` for -1."""
    earlier = earlier.detach().movedim(axis, 0)
    new = torch.zeros_like(earlier[:1]) + (fill.detach() if isinstance(fill, Tensor) else fill)
    return torch.cat([earlier, new.to(earlier.dtype)])[torch.from_numpy(places)].movedim(0, axis).contiguous()


def lengthened(earlier: Tensor, length: int, fill: Tensor | float = 0.0) -> Tensor:
    """With rows of `fill` added at the end."""
    rows = np.arange(length)
    return rearranged(earlier, np.where(rows < len(earlier), rows, -1), fill)


def inherit(network: nn.Module, earlier: nn.Module, changed: Mapping[str, Tensor]) -> None:
    """Copy the earlier network's weights and buffers, but take those named in `changed` from there."""
    network.load_state_dict({**earlier.state_dict(), **changed})

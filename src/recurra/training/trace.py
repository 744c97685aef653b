"""Loss and gradient norm through a run, in finer detail than its checks and in bounded space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_MOST_STRETCHES = 128


class Stretch(NamedTuple):
    """Means over `steps` training steps that end at `step`. Steps that were not finite are left out."""

    step: int
    steps: int
    loss: float
    gradient_norm: float  # before clipping
    clipped: float


def extended(
    trace: Sequence[Stretch], step: int, losses: np.ndarray, norms: np.ndarray, clip_norm: float | None
) -> list[Stretch]:
    """The trace with the steps up to `step` added. Stretches double in length whenever there are too many."""
    steps = np.arange(step - len(losses), step) + 1
    added = np.column_stack([steps, np.ones(len(steps)), losses, norms, norms > (clip_norm or np.inf)])
    return thinned(np.vstack([*trace, added[np.isfinite(losses + norms)]]), step)


def thinned(stretches: ArrayLike, steps: int) -> list[Stretch]:
    """Stretches joined to the length that suits a run of so many steps."""
    if not len(rows := np.asarray(stretches)):
        return []
    length = 1 << ((steps - 1) // _MOST_STRETCHES).bit_length()
    starts = np.unique((rows[:, 0] - 1) // length, return_index=True)[1]
    ends, counts = np.maximum.reduceat(rows[:, 0], starts), np.add.reduceat(rows[:, 1], starts)
    means = np.add.reduceat(rows[:, 2:] * rows[:, 1:2], starts) / counts[:, None]
    return [Stretch(int(end), int(count), *own) for end, count, own in zip(ends, counts, means.tolist(), strict=True)]

"""Building a network from a file's sizes, without trusting them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from recurra.tasks.saved.schema import require

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SPARE_NUMBERS = 1 << 24  # for what a network makes and does not save


class Allowance(TorchFunctionMode):
    """Within it, this thread may make about as many numbers as the file's arrays hold. Every weight is among those."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self._left = 2 * sum(array.size for array in arrays.values()) + _SPARE_NUMBERS

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FACTORIES:
            self._left -= math.prod(args[0] if args and isinstance(args[0], tuple | list) else args)
            require(self._left >= 0, "sizes")
        return func(*args, **(kwargs or {}))

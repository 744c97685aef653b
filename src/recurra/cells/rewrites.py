"""Operations written as simpler ones, where torch's own decomposition would hide a matmul or a row sum."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.cells.program import UnfusableError


def _addmm(bias: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.add(left @ right * alpha, bias, alpha=beta)


def _single_bmm(left: Tensor, right: Tensor) -> Tensor:
    """What einsum makes of a plain matmul."""
    if len(left) > 1:
        raise UnfusableError("several matrices")
    return (left[0] @ right[0])[None]


def _mean(x: Tensor, dims: list[int] | None = None, keepdim: bool = False, **_: Any) -> Tensor:
    total = x.sum(dims, keepdim)
    return total * (total.numel() / x.numel())


def _var(x: Tensor, dims: list[int] | None = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dims, keepdim=True)).square().sum(dims, keepdim)
    return squares / (x.numel() / squares.numel() - (1 if correction is None else correction))


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    dims = list(range(-len(shape), 0))
    mean = x.mean(dims, keepdim=True)
    scale = ((x - mean).square().mean(dims, keepdim=True) + eps).rsqrt()
    normal = (x - mean) * scale
    normal = normal if weight is None else normal * weight
    return normal if bias is None else normal + bias, mean, scale


def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    small = (-x.abs()).exp()
    return x.clamp(max=0) - small.log1p(), small


REWRITES: dict[str, Callable[..., Any]] = {
    "addmm": _addmm,
    "mean": _mean,
    "var": _var,
    "std": lambda *args, **options: _var(*args, **options).sqrt(),
    "native_layer_norm": _layer_norm,
    "log_sigmoid_forward": _log_sigmoid,
    "log_sigmoid_backward": lambda grad, x, _: grad * torch.sigmoid(-x),
    "softshrink_backward": lambda grad, x, limit: grad * (x.abs() > limit),
    "mv": lambda matrix, vector: (matrix @ vector[:, None])[:, 0],
    "bmm": _single_bmm,
    "lerp": lambda start, end, weight: start + weight * (end - start),
}

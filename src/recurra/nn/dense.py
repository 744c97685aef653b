"""Large linear layers on oneDNN, which is over twice as fast as `torch.mm`'s MKL on AMD processors."""

from typing import Any

import torch
from torch import Tensor

_LEAST_MULTIPLICATIONS = 1 << 23  # oneDNN compiles a kernel for each new shape, which a small product never repays


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` for x (rows, depth) and weight (width, depth), with no gradient."""
    if _suits_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    return torch.nn.functional.linear(x, weight, bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    if not _suits_onednn(x, weight):
        return torch.nn.functional.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


def linear_gradients(upstream: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `product` for x, the weight and the bias."""
    return product(upstream, weight.T), product(x.T, upstream.T).T.contiguous(), upstream.sum(0)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    is_large = x.dim() > 1 and x.numel() * len(weight) >= _LEAST_MULTIPLICATIONS
    has_onednn = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    is_recorded = torch._C._len_torch_dispatch_stack() > 0  # an export needs standard operators
    return is_large and has_onednn and not is_recorded and x.is_cpu and x.dtype == weight.dtype == torch.float32


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        for_x, for_weight, for_bias = linear_gradients(upstream.contiguous(), *ctx.saved_tensors)
        return for_x, for_weight, for_bias if ctx.needs_input_grad[2] else None

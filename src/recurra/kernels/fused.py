"""One layer on the fused kernels, as an autograd function."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from recurra.cells.cell import State
from recurra.kernels.layer import Layer
from recurra.kernels.reference import reference_scan

Function = TypeVar("Function", bound=Callable[..., Any])


def reference_backward(
    layer: Layer, inputs: Sequence[Any], grads: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    """The same gradients by the reference scan, for when they must be differentiable or batched themselves."""
    keeps_graph, states = torch.is_grad_enabled(), len(layer.cells[0].state_widths)
    with torch.enable_grad():
        # Aliases keep a weight that is passed twice from being counted twice.
        inputs = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        x, *rest = [
            tensor.float() if tensor is not None and tensor.is_floating_point() else tensor for tensor in inputs
        ]
        initial, weights = rest[:states], layer.by_direction(rest[states:])
        steps = [cell.bind(own) for cell, own in zip(layer.cells, weights, strict=True)]
        output, final = reference_scan(layer.cells, steps, layer.batch, x, initial)
    pairs = [
        pair for pair in zip((output, *final), grads, strict=True) if pair[1] is not None and pair[0].requires_grad
    ]
    leaves = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    roots, seeds = [root for root, _ in pairs], [seed for _, seed in pairs]
    found = iter(torch.autograd.grad(roots, leaves, seeds, create_graph=keeps_graph, allow_unused=True))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def whole_or_eager(function: Function) -> Function:
    """Dynamo may take this function into a graph. Where it cannot, it must not try again on each call inside."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


class _FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        states = len(layer.cells[0].state_widths)
        output, final, tapes = layer.scans[0].run_forward(layer, x, rest[:states], rest[states:])
        ctx.layer = layer
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(layer.batch.resets, *tapes, x, *rest)  # resets only so that an edit is noticed
        return output, *final

    @staticmethod
    @whole_or_eager
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        layer, saved, wanted = ctx.layer, ctx.saved_tensors, ctx.needs_input_grad[1:]
        tapes, inputs = saved[1 : 1 + len(layer.scans)], saved[1 + len(layer.scans) :]
        if torch.is_grad_enabled() or not all(grad is None or torch._C._has_storage(grad) for grad in grads):
            return None, *reference_backward(layer, inputs, grads, wanted)
        return None, *layer.scans[0].run_backward(
            layer, inputs[0], inputs[1 + len(layer.cells[0].state_widths) :], tapes, grads, wanted
        )


# Function.apply first looks for torch.func transforms, and `choose_backend` has ruled those out.
_apply = super(torch.autograd.Function, _FusedScan).apply


def fused_scan(
    layer: Layer, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> tuple[Tensor, State]:
    if layer.scans[0].program.state_grads:
        output, *final = _apply(layer, x, *initial, *weights)
    else:
        output, final, _ = layer.scans[0].run_forward(layer, x, initial, weights)
    return output, tuple(final)

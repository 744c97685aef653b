"""Comparisons that the tests of cells, kernels and layers share."""

import os
from contextlib import contextmanager
from unittest import mock

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves


@contextmanager
def backend(name):
    with mock.patch.dict(os.environ, RECURRA_BACKEND=name):
        yield


def tensors_of(result):
    leaves = tree_leaves(result, is_leaf=lambda item: isinstance(item, PackedSequence))
    return [leaf.data if isinstance(leaf, PackedSequence) else leaf for leaf in leaves]


def values_and_gradients(run, leaves):
    """All that `run` returns, then the leaves' gradients under a fixed random gradient on each result."""
    torch.manual_seed(1)
    results = tensors_of(run())
    generator = torch.Generator().manual_seed(2)
    loss = sum((result * torch.randn(result.shape, generator=generator).to(result)).sum() for result in results)
    gradients = torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)
    return [result.detach() for result in results] + list(gradients)


def assert_agree(ours, expected, tolerance=1e-4):
    """Each tensor agrees to `tolerance` of its own largest value (or of 0.01, where rounding is all there is)."""
    ours, expected = tensors_of(ours), tensors_of(expected)
    assert [tensor.shape for tensor in ours] == [tensor.shape for tensor in expected]
    for index, (got, wanted) in enumerate(zip(ours, expected, strict=True)):
        if wanted.numel():
            error, scale = (got.double() - wanted.double()).abs().max(), wanted.abs().max().clamp(min=0.01)
            assert error <= tolerance * scale, f"tensor {index} is off by {error:.2e} on a scale of {scale:.2e}"


def assert_fused_matches_reference(layer, x, state=None, **options):
    leaves = [
        leaf
        for leaf in tensors_of([x, state or () if isinstance(state, tuple | None) else state])
        if leaf.requires_grad
    ]
    leaves += [weight for weight in layer.parameters() if weight.requires_grad]
    with backend("reference"):
        expected = values_and_gradients(lambda: layer(x, state, **options), leaves)
    with backend("fused"):
        assert_agree(values_and_gradients(lambda: layer(x, state, **options), leaves), expected)
        with torch.no_grad():
            torch.manual_seed(1)
            inferred = tensors_of(layer(x, state, **options))
    assert_agree(inferred, expected[: len(inferred)])


def step_loop(cell, x, state):
    """What a user would write without us."""
    outputs = []
    for x_now in x:
        state = cell(x_now, state)
        outputs.append(state if isinstance(state, torch.Tensor) else state[0])
    return torch.stack(outputs), state

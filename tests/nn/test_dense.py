import pytest
import torch

from recurra.nn.dense import linear


@pytest.mark.parametrize("steps", [1, 130])
@pytest.mark.parametrize("has_bias", [False, True])
def test_linear_is_torchs(steps, has_bias):
    torch.manual_seed(0)
    shapes = [(3, steps, 67), (401, 67), (401,)][: 2 + has_bias]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    upstream = torch.randn(401, steps, 3).permute(2, 1, 0)
    ours, theirs = linear(*inputs), torch.nn.functional.linear(*inputs)
    torch.testing.assert_close(
        (ours, torch.autograd.grad(ours, inputs, upstream)),
        (theirs, torch.autograd.grad(theirs, inputs, upstream)),
        atol=1e-4,
        rtol=1e-5,
    )

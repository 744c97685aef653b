import numpy as np
import pytest
import torch

from recurra.tasks.lm.sampled_softmax import SampledLoss, Strata


@pytest.mark.parametrize("size", [2, 30, 199])
def test_strata_share_out_the_vocabulary(size):
    counts = np.random.default_rng(0).permutation(1_000 // np.arange(1, 201) - 5)
    strata = Strata(counts, size)
    assert strata.sizes.min() >= 1
    assert np.bincount(strata.of_token).tolist() == strata.sizes.tolist()
    assert strata.of_token[strata.draw(np.random.default_rng(0))].tolist() == list(range(size))
    assert size == 2 or strata.sizes[strata.of_token[counts.argmax()]] == 1


def test_loss_and_gradients_are_those_of_cross_entropy():
    torch.manual_seed(0)
    inputs = vectors, weight, bias, true = [torch.randn(s, requires_grad=True) for s in [(9, 4), (6, 4), (6,), (9,)]]
    strata = torch.randint(6, (9,))
    ours = 3 * SampledLoss.apply(*inputs, strata)
    logits = (vectors @ weight.T + bias).scatter(1, strata[:, None], true[:, None])
    plain = 3 * torch.nn.functional.cross_entropy(logits, strata)
    torch.testing.assert_close((ours, torch.autograd.grad(ours, inputs)), (plain, torch.autograd.grad(plain, inputs)))

import pytest
import torch

from recurra.nn.dropout import dropout


@pytest.mark.parametrize("share", [0.0, 0.1, 0.5, 0.9])
def test_each_of_the_eight_entries_of_a_draw_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_001, 8), share)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 8, abs=0.012)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)


def test_the_gradient_follows_the_mask_and_the_seed_fixes_it():
    x = torch.ones(7, 3, requires_grad=True)
    torch.manual_seed(1)
    dropout(x.T, 0.5).sum().backward()
    torch.manual_seed(1)
    assert torch.equal(x.grad.T, dropout(x.T, 0.5))

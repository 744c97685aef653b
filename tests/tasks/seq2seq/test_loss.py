import pytest
import torch

from recurra.data.text.vocabulary import PAD
from recurra.tasks.seq2seq.loss import smoothed_cross_entropy


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_loss_and_gradient_match_torch(smoothing, dtype, tolerance):
    torch.manual_seed(0)
    logits = (3 * torch.randn(6, 37)).to(dtype).float().requires_grad_()
    wanted = torch.tensor([5, PAD, 36, 3, 3, PAD])
    ours = smoothed_cross_entropy(logits.to(dtype).clone(), wanted, smoothing)
    theirs = torch.nn.functional.cross_entropy(
        logits, wanted, ignore_index=PAD, reduction="sum", label_smoothing=smoothing
    )
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=0)
    gradients = [torch.autograd.grad(0.7 * loss, logits)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=tolerance)

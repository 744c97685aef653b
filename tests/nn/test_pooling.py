import pytest
import torch

from recurra.nn.pooling import KINDS, Pooling


def plain(pooling, kind, states):
    if kind == "attention":
        return (pooling.score(states).softmax(dim=0) * states).sum(0)
    last = torch.cat([states[-1, :3], states[0, 3:]])
    return {"mean": states.mean(0), "max": states.amax(0), "sum": states.sum(0) / len(states) ** 0.5, "last": last}[
        kind
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_padded_batch_gives_each_sequences_own_result_and_gradient(kind):
    torch.manual_seed(0)
    pooling, lengths = Pooling(kind, 6, bidirectional=True), [5, 1, 0, 3]
    states, upstream = (torch.randn(4, 5, 6) - 2).requires_grad_(), torch.randn(4, 6)
    pooled = pooling(states, torch.tensor(lengths))
    alone = [plain(pooling, kind, row[:n]) if n else torch.zeros(6) for row, n in zip(states, lengths, strict=True)]
    torch.testing.assert_close(pooled, torch.stack(alone))
    torch.testing.assert_close(*(torch.autograd.grad(out, states, upstream) for out in (pooled, torch.stack(alone))))


def test_kinds_stand_side_by_side():
    states = torch.tensor([[[1.0], [3.0], [9.0]]])
    assert Pooling(["mean", "last"], 1)(states, torch.tensor([2])).tolist() == [[2, 3]]
    with pytest.raises(ValueError, match="one or more of"):
        Pooling("median", 1)

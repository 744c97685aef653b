from itertools import pairwise, product

import pytest
import torch

from recurra.nn.crf import CRF

TAGS, LENGTHS = 3, torch.tensor([4, 1, 0, 2])


def every_path(crf, scores):
    moves = crf.transitions.masked_fill(~crf.allowed, -torch.inf)
    return {
        path: scores[range(len(path)), path].sum() + sum(moves[move] for move in pairwise([TAGS, *path, TAGS]))
        for path in product(range(TAGS), repeat=len(scores))
    }


@pytest.mark.parametrize("spread", [1, 50])
def test_loss_gradients_and_best_path_match_enumeration(spread):
    torch.manual_seed(0)
    allowed = torch.ones(TAGS + 1, TAGS + 1, dtype=torch.bool)
    allowed[0, 2] = allowed[TAGS, 2] = allowed[1, TAGS] = False
    crf = CRF(TAGS, allowed).double()
    torch.nn.init.normal_(crf.transitions)
    scores = (spread * torch.randn(4, 4, TAGS, dtype=torch.float64)).requires_grad_()
    gold = torch.tensor([[1, 2, 2, 0], [0, 9, 9, 9], [9, 9, 9, 9], [1, 2, 9, 9]])
    expected, decoded = 0, crf.decode(scores, LENGTHS)
    for row in LENGTHS.nonzero()[:, 0]:
        length = LENGTHS[row]
        paths = every_path(crf, scores[row, :length])
        expected += torch.stack(list(paths.values())).logsumexp(0) - paths[tuple(gold[row, :length].tolist())]
        assert tuple(decoded[row, :length].tolist()) == max(paths, key=paths.get)
    loss = crf(scores, gold, LENGTHS)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * out, [scores, crf.transitions]) for out in (loss, expected)))


def test_a_long_sequence_does_not_underflow():
    loss = CRF(TAGS)(torch.zeros(1, 5000, TAGS), torch.zeros(1, 5000, dtype=torch.long), torch.tensor([5000]))
    assert loss.item() == pytest.approx(5000 * torch.tensor(3.0).log().item())


def test_bad_shapes_are_refused_before_the_loops_run():
    crf, scores, tags = CRF(TAGS), torch.zeros(1, 2, TAGS), torch.zeros(1, 2, dtype=torch.long)
    for arguments in [
        (scores, tags, [3]),
        (scores, tags + 3, [2]),
        (scores[..., :2], tags, [2]),
        (scores, tags.T, [2]),
    ]:
        with pytest.raises(ValueError, match="must"):
            crf(*arguments[:2], torch.tensor(arguments[2]))

import pytest
import torch

from recurra.nn.attention import Attention


def test_matches_torch_multihead_attention_and_ignores_padding():
    torch.manual_seed(0)
    ours, theirs = Attention(12, 3), torch.nn.MultiheadAttention(12, 3, bias=False, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight]).detach()
    theirs.out_proj.weight.data = ours.output.weight.detach()
    queries, states, lengths = torch.randn(3, 4, 12), torch.randn(3, 7, 12), torch.tensor([7, 1, 4])
    padding = torch.arange(7) >= lengths[:, None]
    expected, _ = theirs(queries, states, states, key_padding_mask=padding)
    torch.testing.assert_close(ours(queries, ours.remember(states + 99 * padding[..., None], lengths)), expected)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="cannot be split"):
        Attention(10, 4)

"""What torch.nn lacks: lengths, resets, carried state, dropouts, layer norm, Cho's GRU, activations, streams."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_checks import assert_agree, assert_fused_matches_reference, backend, values_and_gradients
from torch.nn.utils.rnn import pack_padded_sequence

from recurra import nn

BACKENDS = ["fused", "reference"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from([nn.RNN, nn.LSTM, nn.GRU]), st.sampled_from([5, 37]), st.integers(1, 70), st.data())
def test_any_mix_of_options_matches_the_reference(kind, hidden, batch, data):
    torch.manual_seed(0)
    options = {name: data.draw(st.booleans()) for name in ("bias", "bidirectional", "layer_norm", "batch_first")}
    options |= {name: data.draw(st.sampled_from([0, 0.3])) for name in ("recurrent_dropout", "weight_dropout")}
    options |= {"reset_after": data.draw(st.booleans())} if kind is nn.GRU else {}
    options |= {"proj_size": data.draw(st.sampled_from([0, 4]))} if kind is nn.LSTM else {}
    x = torch.randn((batch, 6, 4) if options["batch_first"] else (6, batch, 4), requires_grad=data.draw(st.booleans()))
    marks = {"lengths": torch.randint(7, (batch,)), "resets": torch.rand(x.shape[:2]) < 0.2}
    marks = {name: mark for name, mark in marks.items() if data.draw(st.booleans())}
    layer = kind(4, hidden, 2, **options)
    state = torch.utils._pytree.tree_map(lambda entry: torch.randn_like(entry).requires_grad_(), layer(x)[1])
    assert_fused_matches_reference(layer, x, state, **marks)


@pytest.mark.parametrize(
    ("name", "dtype"), [("fused", torch.float32), ("reference", torch.float32), ("auto", torch.float64)]
)
def test_each_sequence_of_a_ragged_batch_is_as_if_alone(name, dtype):
    layer, lengths = nn.GRU(3, 5, 2, bidirectional=True, dtype=dtype), [4, 0, 7, 1]
    x, h = torch.randn(7, 4, 3, dtype=dtype), torch.randn(4, 4, 5, dtype=dtype)
    for row, length in enumerate(lengths):
        x[length:, row] = torch.nan
    with backend(name):
        output, final, *gradients = values_and_gradients(
            lambda: layer(x, h, lengths=lengths), [x.requires_grad_(), *layer.parameters()]
        )
    assert all(gradient.isfinite().all() for gradient in gradients)
    for row, length in enumerate(lengths):
        assert not output[length:, row].any()
        assert not gradients[0][length:, row].any()
        alone = torch.nn.GRU.forward(layer, x[:length, row], h[:, row]) if length else (output[:0, row], h[:, row])
        assert_agree((output[:length, row], final[:, row]), alone)


@pytest.mark.parametrize("name", BACKENDS)
def test_resets_cut_a_sequence_in_both_directions(name):
    layer, x = nn.LSTM(3, 5, 2, bidirectional=True), torch.randn(9, 3)
    resets = torch.tensor([step in (2, 6) for step in range(9)])
    with backend(name):
        assert_agree(layer(x, resets=resets)[0], torch.cat([layer(part)[0] for part in x.split([2, 4, 3])]))


def test_resets_on_packed_input():
    lengths, resets = torch.tensor([3, 6, 5]), torch.rand(6, 3) < 0.3
    x, resets = (pack_padded_sequence(each, lengths, enforce_sorted=False) for each in (torch.randn(6, 3, 4), resets))
    assert_fused_matches_reference(nn.GRU(4, 5, bidirectional=True), x, resets=resets)


@pytest.mark.parametrize(
    "marks",
    [{"lengths": [5, 1]}, {"lengths": [-1, 1]}, {"lengths": [1]}, {"lengths": [1.5, 2]}, {"resets": torch.zeros(4, 2)},
     {"resets": torch.zeros(2, 4, dtype=torch.bool)}],
)  # fmt: skip
def test_bad_marks_are_refused(marks):
    with pytest.raises(ValueError, match=next(iter(marks))):
        nn.GRU(3, 5)(torch.zeros(4, 2, 3), **marks)


def test_a_stateful_layer_carries_its_state_but_not_its_graph():
    layer, x = nn.LSTM(3, 5, stateful=True), torch.randn(8, 2, 3)
    whole, state = layer(x)
    layer.reset_state()
    parts = []
    for part in x.split(3):
        parts.append(layer(part)[0])
        parts[-1].sum().backward()
    assert_agree(torch.cat(parts), whole)
    layer.set_state(state)
    assert_agree(layer(x), layer(x, state))
    with pytest.raises(RuntimeError, match="reset_state"):
        layer(x[:, :1])


def test_recurrent_dropout_keeps_one_mask_for_a_sequence():
    layer = nn.RNN(64, 64, nonlinearity="relu", bias=False, recurrent_dropout=0.5)
    torch.nn.init.eye_(layer.weight_ih_l0)
    torch.nn.init.eye_(layer.weight_hh_l0)
    x = torch.ones(4, 2, 64)
    output = layer(x)[0]
    assert output[-1].unique().tolist() == [1, 15]  # always dropped, or always doubled
    assert not torch.equal(output[-1, 0], output[-1, 1])
    assert layer.eval()(x)[0][-1].unique().tolist() == [4]


def test_weight_dropout_drops_recurrent_weights_in_training_only():
    layer, x = nn.GRU(3, 20, weight_dropout=0.5), torch.randn(5, 2, 3)
    layer(x)[0].sum().backward()
    assert 0.4 < (layer.weight_hh_l0.grad == 0).float().mean() < 0.6
    assert_agree(layer.eval()(x), torch.nn.GRU.forward(layer, x))


def test_chos_gru_resets_before_the_matmul():
    layer, x, h = nn.GRU(3, 5, reset_after=False), torch.randn(1, 3), torch.randn(1, 5)
    (x_r, x_z, x_n), w, b = (
        (x @ layer.weight_ih_l0.T + layer.bias_ih_l0).chunk(3, 1),
        layer.weight_hh_l0,
        layer.bias_hh_l0,
    )
    r, z = torch.sigmoid(x_r + h @ w[:5].T + b[:5]), torch.sigmoid(x_z + h @ w[5:10].T + b[5:10])
    assert_agree(layer(x, h)[0], z * h + (1 - z) * torch.tanh(x_n + (r * h) @ w[10:].T + b[10:]))


def test_layer_norm_ignores_the_scale_of_the_input():
    layer, x = nn.LSTM(6, 20, layer_norm=True), 10 * torch.randn(5, 2, 6)
    assert_agree(layer(x), layer(100 * x))
    assert layer.gain_c_l0.tolist() == [1] * 20


def test_activations_obey_the_lstm_equations():
    layer, x = nn.LSTM(3, 5, 2, bidirectional=True), torch.randn(6, 2, 3, requires_grad=True)
    seen, (output, (_, c)) = layer.activations(x), layer(x)
    assert_agree(torch.cat([*seen["hidden"][2:]], -1), output)
    assert_agree(seen["cell"][::2, -1], c[::2])
    assert_agree(seen["hidden"], seen["output"] * seen["cell"].tanh())
    assert_agree(
        seen["cell"][0, 1:], (seen["input"] * seen["candidate"])[0, 1:] + seen["forget"][0, 1:] * seen["cell"][0, :-1]
    )
    results = []
    for name in BACKENDS:
        with backend(name):
            results.append(values_and_gradients(lambda: layer.activations(x), [x, *layer.parameters()]))
    assert_agree(*results)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(
    "make",
    [lambda: nn.LSTM(3, 5, 2, dropout=0.5), lambda: nn.GRU(3, 300), lambda: nn.Recurrent(nn.SLSTMCell(3, 5))],
)
def test_a_stream_equals_the_whole_sequence(make, name):
    layer, x = make(), torch.randn(6, 2, 3)
    expected = layer.eval()(x)[0]
    with backend(name):
        stream = layer.train().stream(2, threads=2)
        torch.nn.init.zeros_(next(layer.parameters()))  # the stream has a snapshot
        for _ in range(2):
            assert_agree(torch.tensor(np.stack([stream.step(row) for row in x.double().numpy()])), expected)
            stream.reset()
        stream.step(x[0].numpy())
        stream.reset([1])
        assert_agree(
            torch.tensor(stream.step(np.stack([x[1, 0], x[0, 1]]))), torch.stack([expected[1, 0], expected[0, 1]])
        )
        with pytest.raises(ValueError, match="shape"):
            stream.step(np.zeros((1, 3)))


def test_a_bidirectional_layer_neither_streams_nor_carries_state():
    with pytest.raises(ValueError, match="bidirectional"):
        nn.GRU(3, 5, bidirectional=True).stream()
    with pytest.raises(ValueError, match="bidirectional"):
        nn.GRU(3, 5, bidirectional=True, stateful=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_stream_has_the_weights_that_hooks_compute():
    layer, x = torch.nn.utils.weight_norm(nn.GRU(3, 5), "weight_hh_l0"), torch.randn(3, 1, 3)
    layer.weight_hh_l0_g.data.mul_(3)
    stream = layer.stream()
    assert_agree(torch.tensor(np.stack([stream.step(row) for row in x.numpy()])), layer(x)[0])


def test_a_subclass_may_have_a_layer_norm_of_its_own():
    layer, x = nn.LSTM(3, 5), torch.randn(4, 2, 3)
    expected = layer(x)
    layer.layer_norm = nn.LayerNorm(5)
    assert isinstance(layer.layer_norm, nn.LayerNorm)
    assert_agree(layer(x), expected)

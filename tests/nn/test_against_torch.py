"""The stock layers give torch.nn's outputs, gradients, weights and errors."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_checks import assert_agree, backend, values_and_gradients
from torch.nn.utils.rnn import pack_padded_sequence

from recurra import nn

KINDS = ["RNN", "LSTM", "GRU"]
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def twins(kind, *args, **options):
    layers = []
    for home in (nn, torch.nn):
        torch.manual_seed(0)
        layers.append(getattr(home, kind)(*args, **options))
    return layers


@st.composite
def calls(draw, widest):
    kind, hidden = draw(st.sampled_from(KINDS)), draw(st.integers(1, widest))
    options = {name: draw(st.booleans()) for name in ("bias", "batch_first", "bidirectional")}
    options["num_layers"] = draw(st.integers(1, 3))
    if kind == "RNN":
        options["nonlinearity"] = draw(st.sampled_from(["tanh", "relu"]))
    if kind == "LSTM" and draw(st.booleans()):
        options["proj_size"] = draw(st.integers(0, hidden - 1))
    sizes = draw(st.tuples(st.integers(1, widest), st.integers(1, 20), st.integers(1, 40)))
    form = draw(st.sampled_from(["dense", "unbatched", "sorted", "unsorted"]))
    return kind, hidden, options, sizes, form, draw(st.booleans())


def check_call(kind, hidden, options, sizes, form, has_state):
    (batch, steps, width), layers = sizes, twins(kind, sizes[2], hidden, **options)
    leading = (steps,) if form == "unbatched" else (batch, steps) if options["batch_first"] else (steps, batch)
    x = torch.randn(*leading, width, requires_grad=True)
    lengths = torch.randint(1, steps + 1, (batch,))
    lengths = lengths.sort(descending=True).values if form == "sorted" else lengths
    rows = (options["num_layers"] * (1 + options["bidirectional"]), *([] if form == "unbatched" else [batch]))
    widths = [options.get("proj_size") or hidden, hidden][: (1 + (kind == "LSTM")) * has_state]
    state = [torch.randn(*rows, each, requires_grad=True) for each in widths]

    def run(layer):
        is_packed = form.endswith("sorted")
        given = pack_padded_sequence(x, lengths, options["batch_first"], form == "sorted") if is_packed else x
        return layer(given, (tuple(state) if kind == "LSTM" else state[0]) if state else None)

    with backend("fused"):
        ours, expected = (values_and_gradients(lambda: run(each), [x, *state, *each.parameters()]) for each in layers)  # noqa: B023
        assert_agree(ours, expected)
        with torch.no_grad():
            assert_agree(*map(run, layers))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(calls(70))
def test_outputs_and_gradients(call):
    check_call(*call)


@pytest.mark.full
@settings(max_examples=600, derandomize=True, deadline=None)
@given(calls(300))
def test_outputs_and_gradients_at_length(call):
    check_call(*call)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_torchs(kind):
    ours, theirs = twins(kind, 3, 5, 2, bidirectional=True)
    assert isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())


def test_positional_arguments():
    ours, theirs = twins("RNN", 3, 5, 2, "relu", False, True, 0.5, True)
    assert (repr(ours), ours.nonlinearity) == (repr(theirs), "relu")


@pytest.mark.parametrize("batch_first", [False, True])
def test_dropout_draws_torchs_masks(batch_first):
    layers, x = twins("GRU", 3, 5, 3, dropout=0.4, batch_first=batch_first), torch.randn(6, 4, 3)
    assert_agree(*(values_and_gradients(lambda: each(x), list(each.parameters())) for each in layers))  # noqa: B023


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("x", "h"),
    [
        (torch.zeros(3), None),
        (torch.zeros(2, 2, 2, 3), None),
        (torch.zeros(4, 2, 7), None),
        (torch.zeros(0, 2, 3), None),
        (torch.zeros(4, 2, 3, dtype=torch.float64), None),
        (torch.zeros(4, 2, 3, dtype=torch.int64), None),
        (torch.zeros(4, 2, 3), torch.zeros(1, 3, 5)),
        (torch.zeros(4, 2, 3), torch.zeros(2, 2, 5)),
        (torch.zeros(4, 2, 3), torch.zeros(2, 5)),
        (torch.zeros(4, 3), torch.zeros(1, 1, 5)),
    ],
)
def test_errors_are_torchs(kind, x, h):
    errors = []
    for layer in twins(kind, 3, 5):
        with pytest.raises((RuntimeError, ValueError)) as caught:
            layer(x, (h, h) if kind == "LSTM" and h is not None else h)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_batch(kind):
    layers, x = twins(kind, 3, 5), torch.zeros(4, 0, 3, requires_grad=True)
    assert_agree(*(values_and_gradients(lambda: each(x), [x, *each.parameters()]) for each in layers))  # noqa: B023


def test_accelerate_keeps_the_parameters_and_the_results():
    model = torch.nn.ModuleDict({"a": torch.nn.LSTM(3, 5), "b": torch.nn.Sequential(torch.nn.GRU(3, 5))})
    torch.nn.utils.parametrizations.weight_norm(model["a"], "weight_hh_l0")
    x, parameters = torch.randn(4, 2, 3), list(model.parameters())
    expected = model["a"](x), model["b"](x)
    assert nn.accelerate(model) is model
    assert [id(each) for each in model.parameters()] == [id(each) for each in parameters]
    assert model["a"].backend(x).name == model["b"][0].backend(x).name == "fused"
    assert_agree((model["a"](x), model["b"](x)), expected)
    torch.nn.utils.parametrize.remove_parametrizations(model["a"], "weight_hh_l0")
    assert type(model["a"]) is nn.LSTM
    assert_agree(copy.deepcopy(model)["a"](x), expected[0])


def test_the_rest_of_torch_nn_is_there():
    assert nn.Linear is torch.nn.Linear
    assert nn.utils.rnn.pack_padded_sequence is pack_padded_sequence

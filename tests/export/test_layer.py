"""Exported layers, run on ONNX Runtime alone."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import recurra
from recurra import InputError, nn
from recurra.export import scans

LAYERS = {
    "tanh": (lambda: nn.RNN(3, 5, 2, bidirectional=True), "RNN"),
    "relu": (lambda: nn.RNN(3, 5, nonlinearity="relu", bias=False, batch_first=True), "RNN"),
    "gru": (lambda: nn.GRU(3, 5, bidirectional=True, batch_first=True), "GRU"),
    "cho": (lambda: nn.GRU(3, 5, 2, reset_after=False, bidirectional=True), "GRU"),
    "lstm": (lambda: nn.LSTM(3, 5, 2, bidirectional=True, dropout=0.5, recurrent_dropout=0.5), "LSTM"),
    "projected": (lambda: nn.LSTM(3, 5, 2, proj_size=2, bidirectional=True), "Scan"),
    "layer norm": (lambda: nn.GRU(3, 5, layer_norm=True, batch_first=True), "Scan"),
    "own": (lambda: nn.Recurrent(nn.SLSTMCell(3, 5), bidirectional=True), "Scan"),
    "own stack": (lambda: nn.Recurrent([nn.IndRNNCell(3, 5), torch.nn.GRUCell(5, 5)], batch_first=True), "Scan"),
}


class Formula(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.state_size = formula, 4
        self.linear, self.unit = torch.nn.Linear(7, 4), torch.nn.Parameter(torch.randn(4))

    def forward(self, x, h):
        return self.formula(self, self.linear(torch.cat([x, h], 1)), h).tanh()


def run(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, {name: np.asarray(value) for name, value in inputs.items()})


def assert_same(found, expected):
    for array, tensor in zip(found, tree_leaves(expected), strict=True):
        np.testing.assert_allclose(array, tensor.detach(), atol=2e-5)


@pytest.mark.parametrize("lengths", [[31, 0, 7, 1], [0, 0], [3], None], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_its_operator_and_any_shape(name, lengths, tmp_path):
    torch.manual_seed(0)
    (make, operator), path, batch = LAYERS[name], tmp_path / "layer.onnx", len(lengths or "any")
    recurra.export_layer(layer := make(), path, lengths=lengths is not None)
    assert layer.training
    assert {node.op_type for node in onnx.load(path).graph.node} & {"RNN", "GRU", "LSTM", "Scan"} == {operator}
    onnx.checker.check_model(path, full_check=True)

    x = torch.randn(batch, 31, 3)
    for row, length in enumerate(lengths or ()):
        x[row, length:] = torch.nan
    x = x if layer.batch_first else x.transpose(0, 1)
    state = tree_map(torch.rand_like, layer.eval()(x)[1])
    inputs = {f"state{index}": entry for index, entry in enumerate(tree_leaves(state))}
    assert_same(run(path, x=x, **inputs, **({"lengths": lengths} if lengths else {})), layer(x, state, lengths))


def test_steps_with_the_state_passed_on_equal_one_pass(tmp_path):
    layer, x = nn.LSTM(3, 5, 2, stateful=True), torch.randn(6, 1, 3)
    layer(torch.randn(2, 4, 3))
    recurra.export_layer(layer, tmp_path / "layer.onnx")
    layer.reset_state()
    h = c = np.zeros((2, 1, 5), np.float32)
    for step, expected in zip(x, layer(x)[0], strict=True):
        output, h, c = run(tmp_path / "layer.onnx", x=step[None], state0=h, state1=c)
        assert_same(output, expected)


def test_a_float64_layer_of_torchs_exports_without_state_and_stays_as_it_was(tmp_path):
    layer, x = torch.nn.GRU(3, 5).double(), torch.randn(4, 2, 3)
    recurra.export_layer(layer, tmp_path / "layer.onnx", state=False)
    assert type(layer) is torch.nn.GRU
    assert_same(run(tmp_path / "layer.onnx", x=x), layer(x.double()))


FORMULAS = {
    "activations": lambda m, a, h: nn.functional.gelu(a) + nn.functional.softplus(a) * nn.functional.elu(h),
    "conditions": lambda m, a, h: torch.where((a > 0) & (h != 0), a.sin(), h.floor()) + a.sign() * m.unit.sigmoid(),
    "reductions": lambda m, a, h: a.softmax(1) + nn.functional.normalize(a + h),
    "parts": lambda m, a, h: torch.cat([h[:, 1:2], torch.ones_like(a[:, :1]), a[:, 2:]], 1),
    "no input": lambda m, a, h: h * m.unit + 1,
    "shut gates": lambda m, a, h: (a - 20).sigmoid() / ((a - 20).sigmoid() + (h - 20).sigmoid()),
    "unfused sum": lambda m, a, h: a.cumsum(1),
    "unfused norm": lambda m, a, h: nn.functional.silu(nn.functional.layer_norm(a.cumsum(1), [4])),
    "unfused products": lambda m, a, h: (a.view(-1, 2, 2) @ h.view(len(h), 2, 2)).flatten(1).cumsum(1) + a,
}


@pytest.mark.filterwarnings("ignore:This cell runs a step at a time")
@pytest.mark.parametrize("name", FORMULAS)
def test_a_cell_of_your_own(name, tmp_path):
    torch.manual_seed(0)
    layer, x = nn.Recurrent(Formula(FORMULAS[name])), torch.randn(8, 10, 3)
    recurra.export_layer(layer, tmp_path / "layer.onnx", input_size=3, state=False)
    assert_same(run(tmp_path / "layer.onnx", x=x), layer(x))


class SummedGRUCell(torch.nn.GRUCell):
    def forward(self, x, h):
        return super().forward(x, h).cumsum(1).tanh()


@pytest.mark.filterwarnings("ignore:This cell runs a step at a time")
def test_an_unfused_cell_may_call_torchs(tmp_path):
    layer, x = nn.Recurrent(SummedGRUCell(3, 4)), torch.randn(8, 10, 3)
    recurra.export_layer(layer, tmp_path / "layer.onnx", state=False)
    assert_same(run(tmp_path / "layer.onnx", x=x), layer(x))


def test_a_layer_that_magnifies_rounding_passes_its_check(tmp_path):
    torch.manual_seed(0)
    layer, x = nn.RNN(3, 64), torch.randn(2, 3, 3)
    layer.weight_hh_l0.data *= 20
    recurra.export_layer(layer, tmp_path / "layer.onnx", state=False)
    assert_same(run(tmp_path / "layer.onnx", x=x), layer(x))


def test_torchs_default_dtype_does_not_matter(tmp_path):
    layer, x = nn.GRU(3, 5, layer_norm=True), torch.randn(4, 2, 3)
    torch.set_default_dtype(torch.float64)
    try:
        recurra.export_layer(layer, tmp_path / "layer.onnx", state=False)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(run(tmp_path / "layer.onnx", x=x), layer(x))


def written_in_part(m, a, h):
    a[:, 1] = h.cumsum(1)[:, 0]
    return a


@pytest.mark.filterwarnings("ignore:This cell runs a step at a time")
@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (lambda m, a, h: a.sort(1).values, "`sort`"),
        (lambda m, a, h: a / len(a), "changes with the batch"),
        (lambda m, a, h: a if a.sum() > 0 else -a, "a branch"),
        (lambda m, a, h: a * a.cummax(1).indices, "the indices"),
        (written_in_part, "a write to a slice"),
        (lambda m, a, h: a.cumsum(1) + a[:100].sum(0), "only a large input"),
    ],
)
def test_what_cannot_be_exported_is_named(formula, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        recurra.export_layer(nn.Recurrent(Formula(formula)), tmp_path / "layer.onnx", input_size=3)
    assert not list(tmp_path.iterdir())


def test_a_graph_that_fails_its_check_replaces_nothing(tmp_path, monkeypatch):
    (path := tmp_path / "layer.onnx").write_text("earlier")
    monkeypatch.setitem(scans._NATIVE, "LSTM", ("LSTM", [0, 1, 2, 3]))
    with pytest.raises(InputError, match="Nothing was written"):
        recurra.export_layer(nn.LSTM(3, 5), path)
    assert path.read_text() == "earlier"


def test_wrong_arguments_are_named(tmp_path):
    class Truncating(nn.LSTM):
        def forward(self, x, *args, **options):
            return super().forward(x[-100:], *args, **options)

    with pytest.raises(InputError, match="Truncating is a subclass"):
        recurra.export_layer(Truncating(3, 5), tmp_path / "layer.onnx")
    with pytest.raises(InputError, match="not a Linear"):
        recurra.export_layer(torch.nn.Linear(2, 2), tmp_path / "layer.onnx")
    with pytest.raises(InputError, match="input_size="):
        recurra.export_layer(nn.Recurrent(Formula(None)), tmp_path / "layer.onnx")

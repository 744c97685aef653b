"""Ordinary modules run fused and equal their own step loops; the rest fall back, with one warning."""

import random
import warnings
from typing import NamedTuple

import numpy as np
import pytest
import torch
from layer_checks import assert_agree, assert_fused_matches_reference, backend, step_loop, values_and_gradients
from torch import nn as tnn
from torch.nn import functional as F
from user_cells import CELLS, FORMULAS, HIDDEN, INPUT, Composed, Formula, Tutorial, check_against_step_loop

from recurra import nn


@pytest.mark.parametrize("name", FORMULAS)
def test_an_operation_is_fused(name):
    with backend("fused"):
        check_against_step_loop(Formula(FORMULAS[name]))


@pytest.mark.parametrize("kind", CELLS)
def test_a_whole_cell_is_fused_and_its_state_is_found(kind):
    torch.manual_seed(0)
    with backend("fused"):
        check_against_step_loop(kind(INPUT, HIDDEN))


@pytest.mark.parametrize("seed", [*range(40), *(pytest.param(n, marks=pytest.mark.full) for n in range(40, 400))])
def test_a_randomly_composed_cell(seed):
    with backend("fused"):
        check_against_step_loop(Composed(seed))


def test_stacks_and_both_directions():
    layer = nn.Recurrent([Tutorial(INPUT, 6), Tutorial(12, 6)], batch_first=True, bidirectional=True, dropout=0.2)
    x = torch.randn(3, 5, INPUT, requires_grad=True)
    assert layer(x)[1][0].shape == (4, 3, 6)
    assert not torch.equal(layer.cell.i.weight, layer.reverse_cells[0].i.weight)
    assert_fused_matches_reference(layer, x, lengths=[5, 0, 2], resets=torch.rand(3, 5) < 0.3)


def test_activations_are_every_state():
    layer, x = nn.Recurrent(Tutorial(INPUT, 6)), torch.randn(5, 3, INPUT)
    assert_agree(layer.activations(x)["state1"][0, 2], layer(x[:3])[1][1])


def test_a_named_state_keeps_its_type():
    class Pair(NamedTuple):
        h: torch.Tensor
        c: torch.Tensor

    class Named(Tutorial):
        def forward(self, x, state):
            return Pair(*super().forward(x, (state.h, state.c)))

    with backend("fused"):
        assert isinstance(nn.Recurrent(Named(2, 6))(torch.randn(5, 3, 2), Pair(*torch.zeros(2, 3, 6)))[1], Pair)


def counting(m, a, h):
    m.steps = getattr(m, "steps", 0) + 1
    return a * min(m.steps, 1)


def projecting(m, a, h):
    m.unit.data = m.unit.data.clamp(-1, 1)
    return a * m.unit


GENERATOR = np.random.default_rng(0)
UNFUSABLE = {
    "cumsum": lambda m, a, h: a.cumsum(1),
    "sort": lambda m, a, h: a.sort(1).values,
    "dropout": lambda m, a, h: F.dropout(a, 0.5),
    "batch": lambda m, a, h: a - a.mean(0),
    "batch size": lambda m, a, h: a / len(a),
    "branch": lambda m, a, h: a if a[:, 0].sum(0, keepdim=True).detach() > 0 else -a,
    "attribute": counting,
    "changes": projecting,
    "complex": lambda m, a, h: a * torch.polar(m.unit.abs(), m.unit).real,
    "from call to call": lambda m, a, h: a * (m.unit / len(a)),
    "NumPy": lambda m, a, h: a * (GENERATOR.random() < 2),
    "random numbers": lambda m, a, h: a * (random.random() < 2),
}


@pytest.mark.parametrize("cause", UNFUSABLE)
def test_what_cannot_be_fused_is_right_and_named_once(cause):
    layer, x = nn.Recurrent(Formula(UNFUSABLE[cause])), torch.randn(5, 3, INPUT)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            leaves = list(layer.parameters())
            expected = values_and_gradients(lambda: step_loop(layer.cell, x, torch.zeros(3, HIDDEN)), leaves)
            assert_agree(values_and_gradients(lambda: layer(x), leaves), expected)
    (warning,) = caught
    assert {"branch": "batch"}.get(cause, cause) in str(warning.message)
    assert warning.filename == __file__
    assert layer.backend(x).name == "reference"


@pytest.mark.filterwarnings("ignore:This cell runs")
def test_a_cell_may_hold_a_fused_layer():
    cell = Formula(lambda m, a, h: m.inner(a[None])[0][0])
    cell.inner = nn.GRU(HIDDEN, HIDDEN)
    check_against_step_loop(cell)


def test_weights_computed_in_the_cell_stay_float32_under_autocast():
    layer, x = nn.Recurrent(Formula(FORMULAS["a low-rank weight"])), torch.randn(5, 3, INPUT)
    expected = layer(x)
    with torch.autocast("cpu"):
        assert_agree(layer(x), expected)


def test_a_hook_runs_at_every_step():
    cell, calls = tnn.GRUCell(INPUT, 6), []
    layer, x, h = nn.Recurrent(cell), torch.randn(5, 3, INPUT), torch.zeros(3, 6)
    layer(x, h)
    cell.register_forward_hook(lambda *_: calls.append(1))
    with pytest.warns(UserWarning, match="hook"):
        layer(x, h)
    assert len(calls) == 5


GAIN = 1.0


def test_changed_settings_take_effect(monkeypatch):
    cell = Formula(lambda m, a, h: a * m.rate * GAIN * (2 if m.training else 1) + m.plain)
    cell.rate = 1.0
    layer, x = nn.Recurrent(cell), torch.randn(5, 3, INPUT)
    changes = [lambda: None, cell.eval, lambda: monkeypatch.setitem(globals(), "GAIN", 0.3)]
    changes += [lambda: setattr(cell, "rate", 0.5), lambda: setattr(cell, "plain", torch.randn(HIDDEN))]
    for change in changes:
        change()
        with backend("fused"):
            assert_agree(layer(x), step_loop(cell, x, torch.zeros(3, HIDDEN)))


def test_a_wrong_state_is_an_error():
    layer, x = nn.Recurrent(tnn.LSTMCell(INPUT, 6)), torch.randn(5, 3, INPUT)
    for shape in [(2, 6), (3, 7), (1, 3, 6)]:
        with pytest.raises(RuntimeError):
            layer(x, (torch.zeros(shape), torch.zeros(shape)))
    with pytest.raises(RuntimeError, match="input"):
        layer(x[..., :2])


def test_a_parameter_behind_a_closure_gets_its_gradient():
    cell = Formula(lambda m, a, h: a * cell.unit)
    with pytest.warns(UserWarning, match="trainable"):
        check_against_step_loop(cell)


class Settings:
    rate = 1.0


class Configured(Tutorial):
    def forward(self, x, state):
        return tuple(entry * Settings.rate * OFFSET for entry in super().forward(x, state))


class Inherited(Configured):
    state_size = HIDDEN


OFFSET = torch.tensor(1.0)


def test_only_the_globals_that_a_cell_reads_make_it_trace_again(monkeypatch):
    layer, x = nn.Recurrent(Inherited(INPUT, HIDDEN)), torch.randn(5, 3, INPUT)
    for index in range(20):
        monkeypatch.setitem(globals(), "i", index)  # the name of one of the cell's Linears
        if index < 3:
            monkeypatch.setattr(Settings, "rate", 1 + index / 2)
        elif index < 8:
            monkeypatch.setitem(globals(), "OFFSET", torch.tensor(1 / index))
        with backend("fused"):
            assert_agree(layer(x), step_loop(layer.cell, x, tuple(torch.zeros(2, 3, HIDDEN))))


def test_padding_never_reaches_a_cell_that_takes_logs():
    class Logged(tnn.GRUCell):
        def forward(self, x, h):
            return super().forward(x.log(), h)

    x = (torch.rand(5, 3, INPUT) + 0.1).requires_grad_()
    assert_fused_matches_reference(nn.Recurrent(Logged(INPUT, 6)), x, lengths=[2, 0, 5])

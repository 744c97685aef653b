import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils import prune
from torch.nn.utils.parametrizations import spectral_norm
from torch.nn.utils.rnn import pack_padded_sequence

import recurra
from recurra import nn


def total(output):
    return output.sum()


def by_hand(cells, x, widths):
    """A stack of cells over one sequence (steps, width), with retain_grad on each state that a step is handed."""
    cells = [copy.deepcopy(cell).double() for cell in cells]
    states = [[torch.zeros(1, w, dtype=torch.float64, requires_grad=True) for w in widths] for _ in cells]
    handed = []
    for row in x.double():
        states = [[entry * 1 for entry in state] for state in states]
        handed.append([entry for state in states for entry in state])
        for entry in handed[-1]:
            entry.retain_grad()
        below = row[None]
        for index, cell in enumerate(cells):
            new = cell(below, tuple(states[index]) if len(widths) > 1 else states[index][0])
            states[index] = list(new) if len(widths) > 1 else [new]
            below = states[index][0]
    below.sum().backward()
    back = [torch.cat([entry.grad for entry in step], 1).norm().item() for step in reversed(handed)]
    return np.array([widths[0] ** 0.5, *back])


def cells_of(layer, suffixes):
    kind = {"LSTM": nn.LSTMCell, "GRU": nn.GRUCell, "RNN_TANH": nn.RNNCell}[layer.mode]
    cells = [kind(getattr(layer, f"weight_ih{suffix}").shape[1], layer.hidden_size) for suffix in suffixes]
    for cell, suffix in zip(cells, suffixes, strict=True):
        cell.load_state_dict({name: getattr(layer, name + suffix) for name in cell.state_dict()})
    return cells


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("home", [nn, torch.nn])
@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_stack_matches_a_hand_loop_far_below_float32s_range(home, name):
    layer, x = getattr(home, name)(3, 5, 2, dropout=0.5), torch.randn(400, 3)
    expected = by_hand(cells_of(layer, ["_l0", "_l1"]), x, [5] * (1 + (name == "LSTM")))
    assert 0 < expected[-1] < 1e-46
    kept = expected > 1e-150  # the hand loop squares its gradients
    np.testing.assert_allclose(recurra.gradient_flow(layer, x, loss=total).norms[kept], expected[kept], rtol=1e-8)


def test_a_users_cells_match_a_hand_loop():
    cells, x = [nn.SLSTMCell(3, 4), nn.SLSTMCell(4, 4)], torch.randn(30, 3)
    flow = recurra.gradient_flow(nn.Recurrent(cells), x, loss=total)
    np.testing.assert_allclose(flow.norms, by_hand(cells, x, [4] * 4), rtol=1e-8)


@pytest.mark.parametrize("form", ["padded", "batch first", "packed"])
def test_ragged_sequences_line_up_at_their_ends_in_both_directions(form):
    layer = torch.nn.LSTM(3, 4, bidirectional=True, batch_first=form == "batch first")
    x, lengths = torch.randn(12, 3, 3), [4, 9, 1]
    x[9:] = torch.nan
    if form == "packed":
        flow = recurra.gradient_flow(layer, pack_padded_sequence(x, lengths, enforce_sorted=False), loss=total)
    else:
        flow = recurra.gradient_flow(layer, x.transpose(0, layer.batch_first * 1), lengths=lengths, loss=total)
    for found, suffix in ((flow, "_l0"), (flow.reverse, "_l0_reverse")):
        alone = np.full((3, 10), np.nan)
        for row, length in enumerate(lengths):
            own = x[:length, row] if suffix == "_l0" else x[:length, row].flip(0)
            alone[row, : length + 1] = by_hand(cells_of(layer, [suffix]), own, [4, 4])
        np.testing.assert_allclose(found.norms, np.sqrt(np.nanmean(alone**2, 0)), rtol=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2, layer_norm=True, bias=False),
        lambda: nn.GRU(3, 4, 2, bidirectional=True, reset_after=False),
        lambda: torch.nn.RNN(3, 4, 2, bidirectional=True, nonlinearity="relu"),
    ],
)
def test_the_last_norm_is_the_layers_own_gradient_at_its_initial_state(make):
    layer, x = make().double(), torch.randn(7, 1, 3).double()
    state = [torch.randn(4, 1, width).double().requires_grad_() for width in ([2, 4] if layer.proj_size else [4])]
    hx = tuple(state) if layer.proj_size else state[0]
    flow = recurra.gradient_flow(layer, x, hx, loss=total)
    for direction, last in enumerate((-1, 0)):
        gradients = torch.autograd.grad(layer(x, hx)[0][last].chunk(2, 1)[direction].sum(), state)
        expected = torch.cat([gradient[direction::2].flatten() for gradient in gradients]).norm()
        assert flow.by_direction[direction, -1] == pytest.approx(expected.item(), rel=1e-9)


@pytest.mark.parametrize(("factor", "memory"), [(0.5, 6), (0.9, 43), (1.0, None), (3.0, None), (0.0, 0)])
def test_a_known_decay_gives_its_memory_length_and_radius(factor, memory):
    layer = nn.RNN(1, 4, bias=False)
    layer.weight_hh_l0.data = factor * torch.eye(4).roll(1, 0)
    flow = recurra.gradient_flow(layer, torch.zeros(700, 2, 1))
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(flow.norms[:600], np.float64(np.float32(factor)) ** np.arange(600), rtol=1e-9)
    assert (flow.memory_length, flow.explodes) == (memory, factor > 1)
    assert recurra.spectral_radius(layer) == {"layer 1": {"hidden": pytest.approx(factor)}}
    assert flow.plot(label="$x^$").get_yscale() == "log"
    flow.plot(label="$x^$").figure.draw_without_rendering()


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(3, 4, stateful=True),
        lambda: spectral_norm(torch.nn.GRU(3, 4), "weight_hh_l0"),
        lambda: nn.Recurrent(nn.IndRNNCell(3, 4), stateful=True),
    ],
)
def test_the_layer_is_left_as_it_was(make, monkeypatch):
    layer, x = make(), torch.randn(5, 2, 3)
    layer(x)
    carried, weights = copy.deepcopy(getattr(layer, "_carried", None)), copy.deepcopy(layer.state_dict())
    random_state = torch.get_rng_state()
    monkeypatch.setenv("RECURRA_BACKEND", "fused")
    with torch.inference_mode():
        for look in (recurra.gradient_flow, recurra.spectral_radius, recurra.heat_maps):
            look(layer, x[:, :1] + 1)
    assert all(module.training for module in layer.modules())
    assert all(weight.grad is None and weight.requires_grad for weight in layer.parameters())
    torch.testing.assert_close((layer.state_dict(), getattr(layer, "_carried", None)), (weights, carried))
    assert torch.equal(torch.get_rng_state(), random_state)


def test_the_loss_may_use_a_float32_head_and_the_cell_a_float32_constant():
    class Cell(nn.Module):
        state_size = 3

        def forward(self, x, h):
            return x + h @ (0.5 * torch.eye(3))

    head = nn.Linear(3, 1)
    flow = recurra.gradient_flow(nn.Recurrent(Cell()), torch.randn(4, 3), loss=lambda last: head(last).sum())
    np.testing.assert_allclose(flow.norms, head.weight.norm().item() * 0.5 ** np.arange(5), rtol=1e-6)
    assert head.weight.grad is None


def test_the_loss_gets_both_directions_together():
    layer, head, x = nn.GRU(3, 4, bidirectional=True), nn.Linear(8, 1), torch.randn(5, 3)
    flow = recurra.gradient_flow(layer, x, loss=lambda last: head(last).sum())
    np.testing.assert_allclose(flow.by_direction[:, 0], head.weight.detach().view(2, 4).norm(dim=1), rtol=1e-6)


def test_a_loss_with_no_gradient_has_no_memory():
    assert recurra.gradient_flow(nn.GRU(3, 4), torch.randn(5, 3), loss=lambda last: 0 * last.sum()).memory_length == 0


def test_weights_that_a_hook_derives_are_brought_up_to_date():
    layer, x = prune.identity(torch.nn.RNN(1, 4, bias=False), "weight_hh_l0"), torch.zeros(5, 1)
    layer.weight_hh_l0_orig.data = 0.5 * torch.eye(4)
    np.testing.assert_allclose(recurra.gradient_flow(layer, x).norms, 0.5 ** np.arange(6))
    assert recurra.spectral_radius(layer) == {"layer 1": {"hidden": pytest.approx(0.5)}}


class Doubling(torch.nn.GRU):
    def forward(self, x):
        return super().forward(2 * x)


@pytest.mark.parametrize(
    ("layer", "x", "message"),
    [
        (nn.LSTMCell(3, 4), torch.zeros(2, 3), "wrap a cell in nn.Recurrent"),
        (nn.GRU(3, 4), torch.zeros(2, 3).long(), "floats"),
        (nn.GRU(3, 4), torch.zeros(0, 2, 3), "no steps"),
        (Doubling(3, 4), torch.ones(2, 3), "changes its input or output"),
        (nn.GRU(3, 4), torch.full((2, 3), torch.nan), "NaN"),
    ],
)
def test_bad_input_is_named(layer, x, message):
    with pytest.raises(recurra.InputError, match=message):
        recurra.gradient_flow(layer, x)


def test_the_example_shows_vanishing_and_exploding_gradients(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", "-o", str(tmp_path / "chart.png")])
    runpy.run_path(Path(__file__).parents[3] / "examples" / "vanishing_gradients.py")
    memory = {line[:24].strip(): line[24:40].strip() for line in capsys.readouterr().out.splitlines()}
    assert int(memory["RNN"].split()[0]) < 10
    assert (memory["LSTM, gate bias 3"], memory["RNN, radius 4"]) == ("over 100 steps", "explodes")

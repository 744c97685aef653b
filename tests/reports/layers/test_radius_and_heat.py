import numpy as np
import pytest
import torch

import recurra
from recurra import nn


def radius(matrix):
    return pytest.approx(np.abs(np.linalg.eigvals(matrix.detach().double().numpy())).max())


def test_each_gate_has_its_own_radius():
    lstm = torch.nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2)
    radii = recurra.spectral_radius(lstm)
    assert list(radii) == ["layer 1, forward", "layer 1, backward", "layer 2, forward", "layer 2, backward"]
    assert radii["layer 2, backward"]["forget"] == radius(lstm.weight_hh_l1_reverse[5:10] @ lstm.weight_hr_l1_reverse)
    scan = nn.Recurrent(nn.GRUCell(3, 4), bidirectional=True)
    assert recurra.spectral_radius(scan)["backward"]["update"] == radius(scan.reverse_cells[0].weight_hh[4:8])


def test_a_users_cell_gets_the_radius_of_its_step():
    scan = nn.Recurrent(nn.LeakyRNNCell(3, 4, negative_slope=1.0), bidirectional=True)  # linear
    radii = recurra.spectral_radius(scan, torch.randn(6, 2, 3), lengths=[1, 3])
    assert radii["backward"] == {"whole step": radius(scan.reverse_cells[0].gates.weight[:, 3:])}
    with pytest.raises(recurra.InputError, match="Pass one"):
        recurra.spectral_radius(scan)


def test_a_stock_cell_with_another_step_is_a_users_cell():
    class Halving(nn.RNNCell):
        def forward(self, x, h):
            return h / 2 + 0 * super().forward(x, h)

    assert recurra.spectral_radius(nn.Recurrent(Halving(3, 4)), torch.randn(6, 3)) == {"layer 1": {"whole step": 0.5}}


def test_heat_maps_of_torchs_layer_hold_its_outputs_and_the_gates_that_made_them():
    lstm, x = torch.nn.LSTM(3, 4, 2, bidirectional=True), torch.randn(6, 2, 3)
    maps = recurra.heat_maps(lstm, x, lengths=[6, 4], sequence=1)
    top = maps.values["layer 2, backward"]
    np.testing.assert_allclose(top["hidden"], lstm(x[:4, 1])[0][:, 4:].detach(), atol=1e-6)
    np.testing.assert_allclose(top["hidden"], top["output"] * np.tanh(top["cell"]), atol=1e-6)
    assert sum(len(axes.images) for axes in maps.plot().axes) == 4 * 6
    with pytest.raises(recurra.InputError, match="row of the batch"):
        recurra.heat_maps(lstm, x, sequence=2)

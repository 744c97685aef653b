"""The equations of RNN, LSTM and GRU, with torch.nn's weights."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear

from recurra.cells.cell import Cell, State, Step


class Form(NamedTuple):
    """Which variant of the equations a layer runs."""

    mode: str  # torch.nn's RNN_TANH, RNN_RELU, LSTM or GRU
    hidden_size: int
    proj_size: int = 0
    bias: bool = True
    layer_norm: bool = False
    reset_after: bool = True
    masked: bool = False  # the last state entry is a dropout mask for the recurrent matmul's input
    shows_all: bool = False  # every state and gate is an output


@dataclass
class Weights:
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None
    gain_ih: Tensor | None = None
    gain_hh: Tensor | None = None
    gain_c: Tensor | None = None

    def from_input(self, x: Tensor) -> Tensor:
        return _project(x, self.weight_ih, self.gain_ih, self.bias_ih)

    def from_state(self, h: Tensor, gates: slice | None = None) -> Tensor:
        if gates is None:
            return _project(h, self.weight_hh, self.gain_hh, self.bias_hh)
        gain, bias = (None if vector is None else vector[gates] for vector in (self.gain_hh, self.bias_hh))
        return _project(h, self.weight_hh[gates], gain, bias)


def _project(x: Tensor, weight: Tensor, gain: Tensor | None, bias: Tensor | None) -> Tensor:
    return linear(x, weight, bias) if gain is None else layer_norm(linear(x, weight), gain.shape, gain, bias)


# Each takes x (batch, input), `seen` (the last output as the matmul sees it, after dropout) and the state,
# and returns the new state followed by the gates.


def tanh_rnn(w: Weights, x: Tensor, seen: Tensor, h: Tensor) -> State:
    return (torch.tanh(w.from_input(x) + w.from_state(seen)),)


def relu_rnn(w: Weights, x: Tensor, seen: Tensor, h: Tensor) -> State:
    return (torch.relu(w.from_input(x) + w.from_state(seen)),)


def lstm(w: Weights, x: Tensor, seen: Tensor, h: Tensor, c: Tensor) -> State:
    i, f, g, o = (w.from_input(x) + w.from_state(seen)).chunk(4, dim=1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    c = f * c + i * g
    h = o * torch.tanh(c if w.gain_c is None else layer_norm(c, w.gain_c.shape, w.gain_c))
    return h if w.weight_hr is None else linear(h, w.weight_hr), c, i, f, g, o


def gru(w: Weights, x: Tensor, seen: Tensor, h: Tensor) -> State:
    x_r, x_z, x_n = w.from_input(x).chunk(3, dim=1)
    h_r, h_z, h_n = w.from_state(seen).chunk(3, dim=1)
    r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
    n = torch.tanh(x_n + r * h_n)
    return n + z * (h - n), r, z, n


def cho_gru(w: Weights, x: Tensor, seen: Tensor, h: Tensor) -> State:
    x_r, x_z, x_n = w.from_input(x).chunk(3, dim=1)
    h_r, h_z = w.from_state(seen, slice(2 * h.shape[1])).chunk(2, dim=1)
    r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
    n = torch.tanh(x_n + w.from_state(r * seen, slice(2 * h.shape[1], None)))
    return n + z * (h - n), r, z, n


_EQUATIONS = {"RNN_TANH": tanh_rnn, "RNN_RELU": relu_rnn, "LSTM": lstm, "GRU": gru}
_NAMES = {
    "LSTM": ("hidden", "cell", "input", "forget", "candidate", "output"),
    "GRU": ("hidden", "reset", "update", "candidate"),
}


class StockCell(Cell):
    is_foreign = False

    def __init__(self, form: Form) -> None:
        self.form = form
        self._memo: dict[Hashable, Any] = {}
        hidden, output = form.hidden_size, form.proj_size or form.hidden_size
        self.weight_names = ["weight_ih", "weight_hh"]
        self.weight_names += ["bias_ih", "bias_hh"] * form.bias + ["weight_hr"] * (form.proj_size > 0)
        self.weight_names += (["gain_ih", "gain_hh"] + ["gain_c"] * (form.mode == "LSTM")) * form.layer_norm
        self.output_names = _NAMES.get(form.mode, ("hidden",))[: None if form.shows_all else 1]
        self.output_widths = (output,) + (hidden,) * (len(self.output_names) - 1)
        self.output_width = sum(self.output_widths)
        self.carried_widths = (output, hidden) if form.mode == "LSTM" else (output,)
        self.state_widths = self.carried_widths + (output,) * form.masked

    def bind(self, weights: Sequence[Tensor]) -> Step:
        named = Weights(**dict(zip(self.weight_names, weights, strict=True)))
        equations = _EQUATIONS[self.form.mode] if self.form.reset_after else cho_gru
        carried = len(self.carried_widths)

        def step(x: Tensor, state: State) -> tuple[State, State]:
            seen = state[0] * state[-1] if self.form.masked else state[0]
            results = equations(named, x, seen, *state[:carried])  # type: ignore[operator]
            return results[: len(self.output_names)], results[:carried]

        return step

    def memo(self) -> dict[Hashable, Any]:
        return self._memo

    def token(self) -> list[int]:
        return [list(_EQUATIONS).index(self.form.mode), *(int(option) for option in self.form[1:])]

    @staticmethod
    def from_token(token: Sequence[int]) -> "StockCell":
        mode, hidden_size, proj_size, *switches = token
        return stock_cell(Form(list(_EQUATIONS)[mode], hidden_size, proj_size, *map(bool, switches)))


stock_cell = cache(StockCell)

"""Users' cells, forward and backward: beside their own step loops, and beside the built-in layers."""

from functools import partial

import torch
from timing import medians, print_header, print_row, print_summary

from recurra import nn


class TutorialLSTM(torch.nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.i, self.f, self.g, self.o = (torch.nn.Linear(hidden_size + input_size, hidden_size) for _ in range(4))

    def forward(self, x, state):
        h, c = state
        both = torch.cat([h, x], dim=1)
        c = torch.sigmoid(self.f(both)) * c + torch.sigmoid(self.i(both)) * torch.tanh(self.g(both))
        return torch.sigmoid(self.o(both)) * torch.tanh(c), c


class LayerNormLSTM(torch.nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.gates = torch.nn.Linear(hidden_size + input_size, 4 * hidden_size)
        self.gate_norm, self.cell_norm = torch.nn.LayerNorm(4 * hidden_size), torch.nn.LayerNorm(hidden_size)

    def forward(self, x, state):
        h, c = state
        i, f, g, o = self.gate_norm(self.gates(torch.cat([h, x], dim=1))).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * self.cell_norm(c).tanh(), c


BUILT_IN = {TutorialLSTM: nn.LSTM, torch.nn.LSTMCell: nn.LSTM, torch.nn.GRUCell: nn.GRU}
CELLS = [*BUILT_IN, LayerNormLSTM, nn.LeakyRNNCell, nn.PeepholeLSTMCell, nn.IndRNNCell, nn.SLSTMCell]


def step_loop(cell, state, x):
    outputs = []
    for x_now in x:
        state = cell(x_now, state)
        outputs.append(state if isinstance(state, torch.Tensor) else state[0])
    return torch.stack(outputs), state


def training(module, forward, x):
    output_grad = torch.randn_like(forward(x)[0])

    def train():
        module.zero_grad()
        x.grad = None
        forward(x)[0].backward(output_grad)

    return train


def main():
    ratios = []
    print_header("cell (batch 16, 100 steps, 32 → 48)", "ms", "step loop", "ratio")
    for kind in CELLS:
        layer, x = nn.Recurrent(kind(32, 48)), torch.randn(100, 16, 32, requires_grad=True)
        loop = partial(step_loop, layer.cell, torch.utils._pytree.tree_map(torch.zeros_like, layer(x)[1]))
        times = medians({"fused": training(layer, layer, x), "loop": training(layer, loop, x)})
        ratios.append(times["loop"] / times["fused"])
        print_row(kind.__name__, times["fused"] * 1e3, times["loop"] * 1e3, ratios[-1])
    print_summary("Against the step loop", ratios)
    print_header("cell", "batch × steps × input × hidden", "ms", "built in", "extra time")
    for kind, built_in in BUILT_IN.items():
        for batch, steps, width, hidden in ((16, 100, 32, 48), (64, 72, 7, 128), (20, 35, 200, 200)):
            x = torch.randn(steps, batch, width, requires_grad=True)
            layers = {"own": nn.Recurrent(kind(width, hidden)), "built in": built_in(width, hidden)}
            own, stock = medians({name: training(layer, layer, x) for name, layer in layers.items()}).values()
            print_row(
                kind.__name__, f"{batch}×{steps}×{width}×{hidden}", own * 1e3, stock * 1e3, f"{own / stock - 1:+.0%}"
            )


if __name__ == "__main__":
    main()

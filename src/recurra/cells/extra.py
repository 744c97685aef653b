"""Cells that torch.nn lacks, for `Recurrent`. Each is an ordinary module, and a pattern for your own."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _DenseCell(nn.Module):
    """`gates` maps cat([x, h]) to every gate's pre-activation."""

    def __init__(self, input_size: int, hidden_size: int, gates: int, states: int) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size
        self.state_size = hidden_size if states == 1 else (hidden_size,) * states
        self.gates = nn.Linear(input_size + hidden_size, gates * hidden_size)


class LeakyRNNCell(_DenseCell):
    """A plain RNN with a leaky ReLU."""

    def __init__(self, input_size: int, hidden_size: int, negative_slope: float = 0.01) -> None:
        super().__init__(input_size, hidden_size, gates=1, states=1)
        self.negative_slope = negative_slope

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        return F.leaky_relu(self.gates(torch.cat([x, h], 1)), self.negative_slope)


class PeepholeLSTMCell(_DenseCell):
    """An LSTM whose gates see the cell state (Gers and Schmidhuber, 2000)."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, gates=4, states=2)
        self.peep_i, self.peep_f, self.peep_o = (nn.Parameter(torch.zeros(hidden_size)) for _ in range(3))

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        h, c = state
        i, f, g, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        c = torch.sigmoid(f + self.peep_f * c) * c + torch.sigmoid(i + self.peep_i * c) * g.tanh()
        return torch.sigmoid(o + self.peep_o * c) * c.tanh(), c


class SLSTMCell(_DenseCell):
    """xLSTM's scalar cell with one head (Beck et al., 2024): exponential gates, a normaliser n and a stabiliser m."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, gates=4, states=4)

    def forward(self, x: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        h, c, n, m = state
        i, f, z, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        f = F.logsigmoid(f) + m
        m = torch.where(n == 0, i, torch.maximum(f, i))  # from a zero state, this keeps n at 1 or more
        i, f = torch.exp(i - m), torch.exp((f - m).clamp(max=0))
        c, n = f * c + i * z.tanh(), f * n + i
        return o.sigmoid() * c / n, c, n, m


class IndRNNCell(nn.Module):
    """Each unit sees only its own past (Li et al., 2018). The bound on that weight keeps long sequences finite."""

    def __init__(self, input_size: int, hidden_size: int, max_recurrence: float = 1.0) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.state_size = input_size, hidden_size, hidden_size
        self.max_recurrence = max_recurrence
        self.input = nn.Linear(input_size, hidden_size)
        self.recurrence = nn.Parameter(torch.rand(hidden_size) * max_recurrence)

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        return torch.relu(self.input(x) + self.recurrence.clamp(-self.max_recurrence, self.max_recurrence) * h)

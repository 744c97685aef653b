"""Cells as users write them, for the tests of each back end."""

import random

import torch
from layer_checks import assert_agree, step_loop, values_and_gradients
from torch import nn as tnn
from torch.nn import functional as F
from torch.utils._pytree import tree_map

from recurra import nn

INPUT, HIDDEN = 4, 18


def check_against_step_loop(cell):
    layer, x = nn.Recurrent(cell), torch.randn(5, 3, INPUT, requires_grad=True)
    state = tree_map(lambda entry: torch.rand_like(entry).requires_grad_(), layer(x)[1])
    leaves = [x, *([state] if isinstance(state, torch.Tensor) else state), *cell.parameters()]
    expected = values_and_gradients(lambda: step_loop(cell, x, state), leaves)
    assert_agree(values_and_gradients(lambda: layer(x, state), leaves), expected)
    with torch.no_grad():
        torch.manual_seed(1)
        assert_agree(layer(x, state)[0], expected[0])


class Formula(tnn.Module):
    """h -> tanh(formula(self, a, h)), where `a` is a linear function of x and h."""

    def __init__(self, formula):
        super().__init__()
        torch.manual_seed(0)
        self.formula = formula
        self.linear, self.square = tnn.Linear(INPUT + HIDDEN, HIDDEN), tnn.Linear(HIDDEN, HIDDEN)
        self.unit, self.scalar = tnn.Parameter(torch.randn(HIDDEN)), tnn.Parameter(torch.tensor(0.7))
        self.matrix, self.norm = tnn.Parameter(torch.randn(HIDDEN, HIDDEN) / 4), tnn.LayerNorm(HIDDEN)
        self.register_buffer("mask", torch.rand(HIDDEN, HIDDEN) < 0.5)
        self.plain = torch.randn(HIDDEN)

    def forward(self, x, h):
        return torch.tanh(self.formula(self, self.linear(torch.cat([h, x], -1)), h))


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x > 0).float()

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.saved_tensors[0].abs()) ** 2


def written_in_parts(m, a, h):
    out = torch.zeros(len(a), HIDDEN)
    out[:, :5], out[:, 5:] = a[:, -5:], h[:, :-5]
    out += a
    return out.mul_(0.5)


ACTIVATIONS = [
    *(torch.relu, torch.sigmoid, torch.exp, torch.expm1, torch.abs, torch.sin, torch.cos, torch.erf, torch.square),
    *(F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.gelu, F.silu, F.mish, F.softplus, F.softsign, F.logsigmoid),
    *(F.hardtanh, F.hardsigmoid, F.hardswish, F.tanhshrink, F.softshrink),
]
FORMULAS = {
    **{function.__name__: lambda m, a, h, function=function: function(3 * a) for function in ACTIVATIONS},
    "in-place relu": lambda m, a, h: F.relu(a, inplace=True),
    "tanh gelu": lambda m, a, h: F.gelu(a, approximate="tanh"),
    "prelu": lambda m, a, h: F.prelu(a, m.unit),
    "glu": lambda m, a, h: F.glu(torch.cat([a, h], 1)),
    "softmax": lambda m, a, h: a.softmax(-1) + h.log_softmax(1),
    "roots and logs": lambda m, a, h: (a * a + 1).sqrt() + (h.abs() + 1).log() + a.abs().log1p() - (a * a + 2).rsqrt(),
    "powers": lambda m, a, h: a**3 + (h * h + 1) ** -1.5 + 2 / (1 + a * a) - 2**a,
    "extremes": lambda m, a, h: torch.maximum(a, h) + torch.min(a, m.unit) + a.clamp(-0.2, 0.3) + h.clamp(min=0.1),
    "where": lambda m, a, h: torch.where((a > 0) & ~(h < 0.3), a, 0.5 * h) + torch.where(m.unit > 0, h, 1.0),
    "masks": lambda m, a, h: a.masked_fill(h > 0.5, 0.2) + (a > h).float() * h + a.sign(),
    "lerp and addcmul": lambda m, a, h: torch.lerp(h, a, a.sigmoid()) + torch.addcmul(a, h, m.unit, value=0.5),
    "per-unit and scalar parameters": lambda m, a, h: m.unit.sigmoid() * h + (1 - m.scalar) * a + m.plain,
    "bare and masked weights": lambda m, a, h: a @ m.matrix + h @ (m.matrix * m.mask).T + (m.matrix @ h.t()).t(),
    "a sliced weight": lambda m, a, h: a + h[:, 3:9] @ m.matrix[2:8] + F.linear(h, m.linear.weight[:, INPUT:]),
    "a low-rank weight": lambda m, a, h: a + h @ (m.matrix[:, :2] @ m.matrix[:2]),
    "a vector product": lambda m, a, h: a * torch.sigmoid(h @ m.unit)[:, None],
    "einsum": lambda m, a, h: a + torch.einsum("bi,oi->bo", h, m.matrix),
    "dependent matmuls": lambda m, a, h: m.square(torch.relu(m.square(a.sigmoid() * h))),
    "layer norm": lambda m, a, h: m.norm(a) + F.layer_norm(h, [HIDDEN]),
    "norms by hand": lambda m, a, h: (a - a.mean(1, keepdim=True)) / (a.std(1, keepdim=True) + 0.1),
    "rms and unit norms": lambda m, a, h: F.rms_norm(a, [HIDDEN], m.unit) + F.normalize(a + h),
    "split and cat": lambda m, a, h: torch.cat(a.split([5, 1, 12], 1)[::-1], 1) * h[:, 2:3],
    "stacked gates": lambda m, a, h: (torch.stack([a, h], 1) * a.view(-1, 1, HIDDEN)).sum(1),
    "unbound gates": lambda m, a, h: torch.cat(a.view(-1, 3, 6).unbind(1)[::-1], 1),
    "writes": written_in_parts,
    "constants": lambda m, a, h: (torch.ones_like(a) - h) * a + torch.tensor(0.5) + m.unit.expand_as(a),
    "detach": lambda m, a, h: a + h.detach() * m.unit,
    "a custom gradient": lambda m, a, h: Spike.apply(a) + h,
    "no state": lambda m, a, h: torch.ones_like(a) * m.unit,
}


class Tutorial(tnn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.i, self.f, self.g, self.o = (tnn.Linear(hidden_size + input_size, hidden_size) for _ in range(4))

    def forward(self, x, state):
        h, c = state
        both = torch.cat([h, x], dim=1)
        c = torch.sigmoid(self.f(both)) * c + torch.sigmoid(self.i(both)) * torch.tanh(self.g(both))
        return torch.sigmoid(self.o(both)) * torch.tanh(c), c


class Projected(Tutorial):
    def __init__(self, input_size, hidden_size):
        super().__init__(input_size - 11, hidden_size)
        self.project = tnn.Linear(hidden_size, hidden_size - 11)

    def forward(self, x, state):
        h, c = super().forward(x, state)
        return self.project(h), c


class Swapping(tnn.Linear):
    def forward(self, x, state):
        return state[1], state[2], state[0] + super().forward(x)


CELLS = [tnn.RNNCell, tnn.GRUCell, tnn.LSTMCell, Tutorial, Projected, Swapping]
CELLS += [nn.LeakyRNNCell, nn.PeepholeLSTMCell, nn.IndRNNCell, nn.SLSTMCell]


class Composed(tnn.Module):
    """A random chain of operations over a pool of values."""

    def __init__(self, seed):
        super().__init__()
        rng = random.Random(seed)
        torch.manual_seed(seed)
        self.state_size = tuple(rng.choice([1, 7, 20, 33]) for _ in range(rng.randint(1, 3)))
        widths, self.plan, self.parts = [INPUT, *self.state_size], [], tnn.ModuleList()
        for target in [None] * rng.randint(3, 12) + list(self.state_size):
            a = rng.randrange(len(widths))
            b = rng.choice([index for index, width in enumerate(widths) if width in (1, widths[a])])
            op = rng.choice(["linear", "linear", "cat", "slice", "norm", "unary", "binary", "binary", "mean"])
            op = op if target is None else "unary" if widths[a] == target else "linear"
            b = rng.randrange(len(widths)) if op == "cat" else b
            op = "unary" if op == "norm" and widths[a] < 7 else op
            start = rng.randrange(widths[a])
            sizes = {
                "linear": target or rng.choice([7, 20, 33]),
                "cat": widths[a] + widths[b],
                "slice": widths[a] - start,
            }
            widths.append(1 if op == "mean" else sizes.get(op, widths[a]))
            self.parts.append(
                tnn.Linear(widths[a], widths[-1]) if op == "linear" else tnn.LayerNorm(widths[a], eps=0.1)
            )
            self.plan.append((op, a, b, start, rng.randrange(4)))

    def forward(self, x, state):
        pool = [x, *state]
        for part, (op, a, b, start, choice) in zip(self.parts, self.plan, strict=True):
            a, b = pool[a], pool[b]
            if op in ("linear", "norm"):
                pool.append(part(a))
            elif op == "unary":
                pool.append((torch.tanh, torch.sigmoid, F.softplus, torch.neg)[choice](a))
            elif op == "binary":
                pool.append((torch.add, torch.sub, torch.mul, torch.maximum)[choice](a, b.tanh()))
            else:
                pool.append(torch.cat([a, b], 1) if op == "cat" else a[:, start:] if op == "slice" else a.mean(1, True))
        return tuple(pool[-len(state) :])

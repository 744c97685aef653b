"""The layer shapes that are timed, and the same model and input for each contender."""

import math
import random
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pack_padded_sequence

from recurra import nn

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


class Shape(NamedTuple):
    name: str
    batch: int
    steps: int
    input: int
    hidden: int
    layers: int = 1
    directions: int = 1
    packed: bool = False


SHAPES = [
    Shape("tiny-lm", 10, 5, 100, 100),
    Shape("weather", 32, 30, 3, 20),
    Shape("beijing", 64, 72, 7, 128, layers=2),
    Shape("imdb", 64, 256, 128, 64, directions=2),
    Shape("imdb-packed", 64, 256, 128, 64, directions=2, packed=True),
    Shape("ptb", 20, 35, 200, 200, layers=2),
    Shape("ptb-medium", 20, 35, 650, 650, layers=2),
    Shape("hydro", 256, 365, 32, 128),
    Shape("one-long", 1, 1000, 16, 64),
]


def random_shapes(count, seed):
    """Sizes are log-uniform. A draw of over 20 GFLOP for the LSTM's forward pass is skipped, to bound the time."""
    rng, shapes = random.Random(seed), []
    while len(shapes) < count:
        sizes = [
            round(math.exp(rng.uniform(math.log(a), math.log(b)))) for a, b in ((1, 512), (5, 400), (1, 512), (8, 1024))
        ]
        sizes += [rng.choice((1, 1, 2)), rng.choice((1, 1, 2))]
        shape = Shape("×".join(map(str, sizes)), *sizes)
        if forward_flops(shape, "LSTM", shape.batch * shape.steps) < 2e10:
            shapes.append(shape)
    return shapes


def forward_flops(shape, kind, rows):
    inputs = shape.input + (shape.layers - 1) * shape.directions * shape.hidden
    return 2 * rows * GATES[kind] * shape.hidden * shape.directions * (inputs + shape.layers * shape.hidden)


class Case:
    def __init__(self, shape, kind):
        torch.manual_seed(0)
        options = {"batch_first": True, "bidirectional": shape.directions == 2}
        self.layers = {
            name: getattr(home, kind)(shape.input, shape.hidden, shape.layers, **options)
            for name, home in (("torch", torch.nn), ("recurra", nn))
        }
        self.layers["recurra"].load_state_dict(self.layers["torch"].state_dict())
        self.lengths = torch.randint(shape.steps // 4 if shape.packed else shape.steps, shape.steps + 1, (shape.batch,))
        self.padded = self.input = self.x = torch.randn(shape.batch, shape.steps, shape.input)
        if shape.packed:  # once, outside the timing
            self.input = pack_padded_sequence(self.padded, self.lengths, batch_first=True, enforce_sorted=False)
            self.x = self.input.data
        self.x.requires_grad_()
        self.output_grad = torch.randn(*self.x.shape[:-1], shape.directions * shape.hidden)
        self.flops = forward_flops(shape, kind, int(self.lengths.sum()))

    def forward(self, name):
        output = self.layers[name](self.input)[0]
        return output if isinstance(output, torch.Tensor) else output.data

    def train(self, name):
        self.layers[name].zero_grad()
        self.x.grad = None
        self.forward(name).backward(self.output_grad)

    def infer(self, name):
        with torch.no_grad():
            return self.forward(name)

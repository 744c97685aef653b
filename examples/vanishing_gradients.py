"""Why LSTMs and GRUs were invented: how far back a gradient reaches in each, and when a plain RNN's explodes.

usage: python examples/vanishing_gradients.py [-o gradients.png]
"""

import argparse

import torch
from matplotlib.figure import Figure

import recurra
from recurra import nn

INPUTS, UNITS, STEPS = 16, 128, 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="gradients.png")
output = parser.parse_args().output

torch.manual_seed(0)
x = torch.randn(STEPS, 32, INPUTS)
figure = Figure(figsize=(12, 3.8), layout="constrained")
fresh, opened, scaled = figure.subplots(1, 3)


def show(layer, axes, label):
    flow = recurra.gradient_flow(layer, x)
    flow.plot(axes, label)
    memory = "explodes" if flow.explodes else f"{flow.memory_length or f'over {STEPS}'} steps"
    print(f"{label:<24}{memory:<16}{flow.norms[-1]:.0e} after {STEPS} steps")


layers = {"RNN": nn.RNN(INPUTS, UNITS), "GRU": nn.GRU(INPUTS, UNITS), "LSTM": nn.LSTM(INPUTS, UNITS)}
for name, layer in layers.items():
    show(layer, fresh, name)

# A new gate is half shut, so it halves the gradient at every step. A bias holds it open, as training can learn to.
# The second quarter of an LSTM's weights is its forget gate, and the second third of a GRU's its update gate.
show(layers["RNN"], opened, "RNN, which has no gate")
for name in ("GRU", "LSTM"):
    layers[name].bias_hh_l0.data[UNITS : 2 * UNITS] = 3
    show(layers[name], opened, f"{name}, gate bias 3")

rnn = layers["RNN"]
for radius in (0.5, 1, 2, 4):
    rnn.weight_hh_l0.data *= radius / recurra.spectral_radius(rnn)["layer 1"]["hidden"]
    show(rnn, scaled, f"RNN, radius {radius}")

fresh.set_title("As torch initialises them")
opened.set(title="With the gate held open", ylim=fresh.get_ylim())
scaled.set_title("By the spectral radius")
figure.savefig(output)
print(f"The chart is in {output}.")

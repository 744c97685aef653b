"""The textbook's small language model: a stateful tanh RNN that learns the first 1,000 tokens of a text by heart.

usage: python examples/small_rnn_language_model.py ptb.train.txt [-o perplexity.png]
"""

import argparse
import math
from pathlib import Path

import torch
from matplotlib.figure import Figure

from recurra import nn

WIDTH, STREAMS, TRUNCATION, EPOCHS = 100, 10, 5, 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path)
parser.add_argument("-o", "--output", default="perplexity.png")
arguments = parser.parse_args()

ids = {}
words = arguments.text.read_text(encoding="utf-8").replace("\n", " <eos> ").split()[:1_000]
tokens = torch.tensor([ids.setdefault(word, len(ids)) for word in words])
inputs, targets = tokens[:-1], tokens[1:]

torch.manual_seed(0)
embedding, output = nn.Embedding(len(ids), WIDTH), nn.Linear(WIDTH, len(ids))
rnn = nn.RNN(WIDTH, WIDTH, batch_first=True, stateful=True)  # each call starts from the last one's state
weights = [*embedding.parameters(), *rnn.parameters(), *output.parameters()]
for weight in weights:
    nn.init.normal_(weight, std=1 / math.sqrt(WIDTH) if weight.dim() == 2 else 0)
nn.init.normal_(embedding.weight, std=0.01)
optimizer = torch.optim.SGD(weights, lr=0.1)

places = torch.arange(STREAMS)[:, None] * (len(inputs) // STREAMS) + torch.arange(TRUNCATION)
perplexities = []
for _ in range(EPOCHS):
    losses = []
    for _ in range(len(inputs) // (STREAMS * TRUNCATION)):
        states, _ = rnn(embedding(inputs[places]))
        loss = nn.functional.cross_entropy(output(states).flatten(0, 1), targets[places].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        places = (places + TRUNCATION) % len(inputs)
    perplexities.append(math.exp(sum(losses) / len(losses)))

figure = Figure(figsize=(6, 3.5), layout="constrained")
axes = figure.subplots()
axes.plot(range(1, EPOCHS + 1), perplexities)
axes.set(xlabel="Epoch", ylabel="Training perplexity", xlim=(0, EPOCHS), ylim=(0, None))
axes.grid(alpha=0.3)
figure.savefig(arguments.output)
print(f"{len(ids)} words. Perplexity fell from {perplexities[0]:.0f} to {perplexities[-1]:.1f}.")
print(f"The curve is in {arguments.output}.")

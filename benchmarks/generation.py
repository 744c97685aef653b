"""Tokens a second from `LanguageModel.generate`, beside the same weights in a torch.nn step loop.

usage: python benchmarks/generation.py MODEL...
"""

import argparse
from functools import partial
from time import perf_counter

import torch

import recurra

TOKENS, ROUNDS = 1_000, 3


def torch_generator(model, as_cells):
    """A step loop on torch.nn.LSTM, or on LSTMCell, which has less to do for each call."""
    network, layers = model.network_, []
    for ours in network.layers:
        layer = (torch.nn.LSTMCell if as_cells else torch.nn.LSTM)(ours.input_size, ours.hidden_size)
        layer.load_state_dict(dict(zip(layer.state_dict(), ours.parameters(), strict=True)))
        layers.append(layer.eval())
    bias, tokens = (network.prior + network.bias).detach(), model.tokens_

    @torch.inference_mode()
    def generate():
        token, states, drawn = torch.tensor([tokens.index("\n")]), [None] * len(layers), []
        for _ in range(TOKENS):
            x = torch.nn.functional.embedding(token, network.embedding)
            for index, layer in enumerate(layers):
                result = layer(x, states[index])
                x, states[index] = result[0], result if as_cells else result[1]
            logits = torch.nn.functional.linear(network.projection(x), network.embedding, bias)
            token = torch.multinomial(logits[0].softmax(0), 1)
            drawn.append(tokens[token.item()])
        return " ".join(drawn)

    return generate


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="+", help="saved LSTM language models")
for path in parser.parse_args().models:
    model = recurra.load(path, device="cpu")
    ways = {
        "recurra": partial(model.generate, max_tokens=TOKENS),
        "torch.nn.LSTM": torch_generator(model, as_cells=False),
        "torch.nn.LSTMCell": torch_generator(model, as_cells=True),
    }
    print(path, model.network_.shape)
    speeds = {}
    for name, generate in ways.items():
        for _ in range(ROUNDS):
            started = perf_counter()
            generate()
            speeds[name] = max(speeds.get(name, 0), TOKENS / (perf_counter() - started))
        print(f"  {name:18} {speeds[name]:8,.0f} tokens a second; recurra is {speeds['recurra'] / speeds[name]:.1f}x")

"""Backpropagation through time for a tanh RNN, in NumPy, checked against `recurra.nn.RNN`.

The fused kernels have the same plan: only the product with the recurrent weight has to wait for the step before it.
Everything else is one large product over all steps.

usage: python examples/bptt_by_hand.py
"""

import numpy as np
import torch

from recurra import nn

STEPS, BATCH, INPUTS, HIDDEN = 5, 3, 4, 6


def forward(x, start, w_input, w_hidden, bias):
    """x (steps, batch, inputs) and the state before it (batch, hidden) -> every state (steps, batch, hidden)."""
    drive = x @ w_input.T + bias
    states, state = np.empty_like(drive), start
    for t in range(len(x)):
        states[t] = state = np.tanh(drive[t] + state @ w_hidden.T)
    return states


def backward(d_states, x, start, states, w_input, w_hidden):
    """The loss's gradient for each state -> its gradients for x, the two weights and the bias."""
    d_drive, d_later = np.empty_like(states), np.zeros_like(start)
    for t in reversed(range(len(x))):
        # A state reaches the loss directly and through the next step. The derivative of tanh is 1 - tanh².
        d_drive[t] = (d_states[t] + d_later) * (1 - states[t] ** 2)
        d_later = d_drive[t] @ w_hidden  # repeated at each step, this makes gradients vanish or explode
    # Truncation: d_later now belongs to the block before, and is dropped. Shared weights add up all steps.
    earlier = np.concatenate([start[None], states[:-1]])
    d_input, d_hidden = np.einsum("tbh,tbi->hi", d_drive, x), np.einsum("tbh,tbi->hi", d_drive, earlier)
    return d_drive @ w_input, d_input, d_hidden, d_drive.sum((0, 1))


torch.manual_seed(0)
layer = nn.RNN(INPUTS, HIDDEN, stateful=True)
w_input, w_hidden, bias_input, bias_hidden = (weight.detach().numpy() for weight in layer.parameters())

start = np.zeros((BATCH, HIDDEN), np.float32)
for block in range(1, 4):
    x, wanted = torch.randn(STEPS, BATCH, INPUTS), torch.randn(STEPS, BATCH, HIDDEN)

    states = forward(x.numpy(), start, w_input, w_hidden, bias_input + bias_hidden)
    by_hand = backward(states - wanted.numpy(), x.numpy(), start, states, w_input, w_hidden)
    start = states[-1]  # the state carries on into the next block

    loss = (layer(x.requires_grad_())[0] - wanted).square().sum() / 2
    by_layer = torch.autograd.grad(loss, [x, layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0])
    gap = max(np.abs(ours - theirs.numpy()).max() for ours, theirs in zip(by_hand, by_layer, strict=True))
    print(f"Block {block}: the gradients differ by at most {gap:.1e}")
    assert gap < 1e-4

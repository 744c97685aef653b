"""What a step of the training loop costs beyond the forward and backward pass, beside a torch.optim loop.

python benchmarks/training_loop.py
"""

from time import perf_counter

import torch
from torch import nn

from recurra.training import Budget, Objective, Optimization, train

STEPS = 2_000
network = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4)))
batch = torch.randn(8, 64)


def loss(_):
    return network(batch).square().mean()


def gradients_only():
    for step in range(STEPS):
        loss(step).backward()
        for weight in weights:
            weight.grad = None


def recurra():
    train(network, Objective(lambda rng: range(STEPS), loss), Optimization(), Budget(1, STEPS), verbose=False)


def torch_optim(fused=None):
    optimizer = torch.optim.AdamW(weights, fused=fused)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for step in range(STEPS):
        optimizer.zero_grad()
        loss(step).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()


def torch_optim_fused():
    torch_optim(fused=True)


def microseconds(job):
    for layer in network:
        layer.reset_parameters()
    started = perf_counter()
    job()
    return (perf_counter() - started) / STEPS * 1e6


if __name__ == "__main__":
    weights = list(network.parameters())
    jobs = (gradients_only, recurra, torch_optim_fused, torch_optim)
    best = {job.__name__: min(microseconds(job) for _ in range(3)) for job in jobs}
    for name, step in best.items():
        print(f"{name:18} {step:5.0f} us a step, {step - best['gradients_only']:5.0f} us over the gradients")

"""Seeding that leaves the caller's random numbers alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def generators_for(device: torch.device | None) -> list[torch.Generator]:
    if device is None or device.type != "cuda":
        return [torch.default_generator]
    torch.cuda.init()
    index = torch.cuda.current_device() if device.index is None else device.index
    return [torch.default_generator, torch.cuda.default_generators[index]]


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device`, and put back their states afterwards."""
    generators = generators_for(device)
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(int(seed))
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)

"""Whatever a file holds, reading it gives a result or an InputError."""

import pytest
from hypothesis import HealthCheck, given, settings


def rounds(quick, full):
    """Runs a test with a few examples, and under `make test-full` with many."""
    return pytest.mark.parametrize("rounds", [quick, pytest.param(full, marks=pytest.mark.full)])


def for_all(rounds, *strategies):
    """Calls the function that it decorates with the same `rounds` examples on every run."""
    seeded = settings(max_examples=rounds, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    return lambda check: seeded(given(*strategies)(check))()


def changed_bytes(content, rng):
    """The content with a few bytes changed, dropped, repeated or cut off."""
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        stop = start + rng.choice([1, 1, 2, 8, 100, len(content)])
        part = content[start:stop]
        content[start:stop] = rng.choice(
            [b"", 2 * part, rng.randbytes(len(part)), bytes([rng.randrange(128)]) + part[1:]]
        )
    return bytes(content)

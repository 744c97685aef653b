import numpy as np
import pytest

from recurra.tasks.lm.generation import draw
from recurra.tasks.lm.options import Sampling


@pytest.mark.parametrize("vocabulary", [8, 3_000])
@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        ({}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"top_k": 3}, [0, 4, 2, 3]),
        ({"top_p": 0.6}, [0, 4, 0, 3]),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_distribution(vocabulary, sampling, weights):
    places, logits = [0, vocabulary // 2, vocabulary // 2 + 1, vocabulary - 1], np.full(vocabulary, -np.inf, np.float32)
    logits[places] = np.log([1, 4, 2, 3])
    rng = np.random.default_rng(0)
    counts = np.bincount([draw(logits, Sampling(**sampling), rng) for _ in range(1_500)], minlength=vocabulary)
    assert np.count_nonzero(counts) == np.count_nonzero(weights)
    np.testing.assert_allclose(counts[places] / 1_500, np.divide(weights, sum(weights)), atol=0.04)

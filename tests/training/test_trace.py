import json

import numpy as np
import pytest

from recurra.training import Check, History
from recurra.training.trace import extended


@pytest.mark.parametrize("steps_per_check", [1, 37, 1_000])
def test_the_trace_is_bounded_and_does_not_depend_on_the_checks(steps_per_check):
    losses, norms = np.random.default_rng(0).uniform(0, 2, (2, 1_000))
    trace = []
    for start in range(0, 1_000, steps_per_check):
        part = slice(start, start + steps_per_check)
        trace = extended(trace, min(part.stop, 1_000), losses[part], norms[part], 1.0)
    means = [values.reshape(-1, 8).mean(1) for values in (losses, norms, norms > 1)]
    np.testing.assert_allclose(trace, np.column_stack([np.arange(8, 1_001, 8), np.full(125, 8), *means]))


def test_steps_that_are_not_finite_are_left_out():
    assert extended([], 1, np.array([np.nan]), np.array([1.0]), None) == []
    assert extended([], 2, np.array([1.0, 2.0]), np.array([np.inf, 3.0]), None) == [(2, 1, 2.0, 3.0, 0.0)]


def test_a_later_run_is_marked_and_survives_saving():
    run = History([Check(2, 1.0, 0.1, 1.0, None, 0.1, 1.0, 0.0)], trace=extended([], 2, np.ones(2), np.ones(2), None))
    both = History.from_state(json.loads(json.dumps(run.followed_by(run).to_state())))
    assert [stretch.step for stretch in both.trace] == [1, 2, 3, 4]
    assert both.restarts == [2]

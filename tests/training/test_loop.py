import copy
import subprocess
import sys
from itertools import count

import pytest
import torch
from torch import nn

from recurra import InputError
from recurra.training import Budget, Objective, Optimization, loop, seeded, train

X = torch.linspace(-1, 1, 96).reshape(32, 3).sin()
Y = 10 * X.sum(1, keepdim=True)


def make_network():
    with seeded(1):
        return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))


def regression(network, **changes):
    parts = {"batches": lambda rng: range(5), "loss": lambda batch: (network(X) - Y).square().mean()}
    return Objective(**{**parts, **changes})


def weights(network):
    return nn.utils.parameters_to_vector(network.parameters()).detach().clone()


@pytest.mark.parametrize("clip", [{"clip_norm": None}, {"clip_norm": 0.5}, {"clip_norm": None, "clip_value": 0.1}])
@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"optimizer": "adam"}, lambda p: torch.optim.Adam(p, 0.01, (0.9, 0.99), weight_decay=0.1)),
        ({"optimizer": "adamw"}, lambda p: torch.optim.AdamW(p, 0.01, (0.9, 0.99), weight_decay=0.1)),
        ({"optimizer": "sgd"}, lambda p: torch.optim.SGD(p, 0.01, weight_decay=0.1)),
        ({"optimizer": "sgd", "momentum": 0.9}, lambda p: torch.optim.SGD(p, 0.01, 0.9, weight_decay=0.1)),
    ],
)
def test_updates_match_torch_optim(settings, reference, clip):
    ours, theirs = make_network(), make_network()
    optimization = Optimization(learning_rate=0.01, weight_decay=0.1, schedule="constant", **settings, **clip)
    train(ours, regression(ours), optimization, Budget(2, 5))
    optimizer = reference(theirs.parameters())
    for _ in range(10):
        optimizer.zero_grad()
        regression(theirs).loss(None).backward()
        if clip["clip_norm"]:
            nn.utils.clip_grad_norm_(theirs.parameters(), clip["clip_norm"])
        if "clip_value" in clip:
            nn.utils.clip_grad_value_(theirs.parameters(), clip["clip_value"])
        optimizer.step()
    torch.testing.assert_close(weights(ours), weights(theirs))


def test_sparse_gradients_update_only_their_rows_as_dense_ones_would():
    sparse = nn.Embedding(6, 4, sparse=True)
    dense, before = copy.deepcopy(sparse), sparse.weight.detach().clone()
    dense.sparse = False
    for table in (sparse, dense):
        objective = regression(table, loss=lambda batch, table=table: table(torch.tensor([1, 4, 1])).square().sum())
        train(table, objective, Optimization(), Budget(2, 5))
    torch.testing.assert_close(sparse.weight, dense.weight)
    assert (sparse.weight != before).any(1).tolist() == [False, True, False, False, True, False]


def test_rate_scales_apply_by_prefix():
    network, before = make_network(), make_network()
    train(network, regression(network, rate_scales={"0.": 0.0}), Optimization(), Budget(1, 5))
    assert torch.equal(network[0].weight, before[0].weight)
    assert not torch.equal(network[2].weight, before[2].weight)


@pytest.mark.parametrize("schedule", ["one_cycle", "linear"])
def test_schedules_warm_up_and_decay(schedule):
    rate_at = Optimization(learning_rate=2.0, schedule=schedule).rate_at
    assert [rate_at(p) for p in (0, 0.1, 0.55, 1)] == pytest.approx([0.08, 2, 1, 0])


def test_early_stopping_restores_the_best_weights():
    network, scores, seen = make_network(), iter([3, 1, float("nan"), 2, 0]), []
    objective = regression(network, validate=lambda: next(scores))
    history = train(
        network, objective, Optimization(), Budget(9, 5, 2), on_check=lambda _: seen.append(weights(network))
    )
    assert (history.stopped, history.steps, history.best.step) == ("patience", 20, 10)
    assert torch.equal(weights(network), seen[1])
    assert not network.training


def test_checks_are_spread_over_an_epoch():
    network = make_network()
    history = train(network, regression(network), Optimization(), Budget(2, 5, checks_per_epoch=2))
    assert [check.step for check in history.checks] == [3, 5, 8, 10]


def test_a_seed_fixes_the_model_and_spares_the_global_generator():
    def fit(seed):
        network = nn.Sequential(make_network(), nn.Dropout())
        objective = regression(network, batches=lambda rng: rng.random(5), loss=lambda b: (network(X) - b).abs().mean())
        train(network, objective, Optimization(), Budget(2, 5), seed=seed)
        return weights(network)

    state = torch.get_rng_state()
    assert torch.equal(fit(1), fit(1))
    assert not torch.equal(fit(1), fit(2))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_step_that_is_not_finite_changes_nothing(bad, optimizer):
    def fit(factors):
        network = make_network()
        objective = regression(network, batches=lambda rng: factors, loss=lambda b: b * network(X).square().mean())
        optimization = Optimization(optimizer=optimizer, schedule="constant")
        return train(network, objective, optimization, Budget(1, len(factors))), weights(network)

    history, spoilt = fit([bad, 1, 1, bad, 1])
    assert torch.equal(spoilt, fit([1, 1, 1])[1])
    assert history.checks[0].skipped == 2
    with pytest.raises(InputError, match="diverged"):
        fit([bad] * 3)


def test_ctrl_c_keeps_the_best_model_so_far():
    network, scores, seen, calls = make_network(), iter([1, 2]), [], count()

    def batches(rng):
        for batch in range(5):
            if next(calls) == 7:
                raise KeyboardInterrupt
            yield batch

    objective = regression(network, batches=batches, validate=lambda: next(scores))
    history = train(network, objective, Optimization(), Budget(9, 5), on_check=lambda _: seen.append(weights(network)))
    assert history.interrupted
    assert history.steps == 7
    assert torch.equal(weights(network), seen[0])


def test_the_schedule_fits_itself_into_the_time_limit(monkeypatch):
    network, clock = make_network(), [0.0]
    monkeypatch.setattr(loop, "perf_counter", lambda: clock[0])

    def loss(batch):
        clock[0] += 1 if clock[0] else 1000  # the first step compiles
        return network(X).square().mean()

    objective = regression(network, loss=loss, batches=lambda rng: range(999))
    history = train(network, objective, Optimization(), Budget(3, 999, time_limit=40))
    assert [check.step for check in history.checks] == [12, 23, 34, 41]
    assert (history.stopped, history.steps, history.startup_seconds) == ("time limit", 41, 1000)
    assert history.checks[-1].learning_rate < 0.01 * Optimization().learning_rate


def test_training_is_quiet_in_a_pipe_and_loads_no_dynamo():
    script = """
import sys, torch
from recurra.training import *
net = torch.nn.Linear(2, 1)
train(net, Objective(lambda rng: range(3), lambda b: net(torch.ones(2)).sum()), Optimization(), Budget(1, 3))
assert "torch._dynamo" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout + result.stderr == b""

"""Tasks on a simulated GPU: nothing mixes devices, and a replayed step is the step."""

import numpy as np
import pytest
import torch
from simulated_gpu import Graphs, simulated_gpu
from small_tasks import OPTIONS, data_for, essence, model_for
from torch.utils._pytree import tree_leaves

import recurra
from recurra.nn import precision
from recurra.nn.stock import StockLayer
from recurra.training import graphs, loop, step, to_bucket

CASES = {task: (task, {}) for task in OPTIONS} | {
    "textbook": ("forecast", {"recipe": "textbook", "lookback": 6, "num_layers": 2, "dropout": 0.2}),
    "full softmax": ("lm", {"softmax_size": 100, "cell": "gru"}),
}


def fitted(case):
    task, options = CASES[case]
    return model_for(task, **options | {"epochs": 1}).fit(*data_for(task))


def answers(task, model):
    if task == "forecast":
        return model.backtest(data_for(task)[0], start="2024-05-20")["forecast"].to_numpy()
    texts = data_for(task)[0][:5]
    if task == "lm":
        return model.score(["Ada found Oslo"])
    return model.predict_proba(texts) if task == "classify" else model.predict(texts)


@pytest.fixture
def graphs_on(monkeypatch):
    monkeypatch.setenv("RECURRA_BACKEND", "gpu")
    monkeypatch.setattr(StockLayer, "_torch_can_run", lambda *_: False)  # one scan, captured or not


@pytest.mark.parametrize("case", CASES)
def test_replaying_gives_the_model_that_running_gives(case, graphs_on, monkeypatch):
    with simulated_gpu():
        replayed = essence(fitted(case))
        assert 0 < Graphs.captures < Graphs.replays
        monkeypatch.setattr(
            step, "GraphedStep", lambda run, objective, _: lambda batch: run(objective.for_graph(batch))
        )
        assert essence(fitted(case)) == replayed


@pytest.mark.parametrize("task", OPTIONS)
def test_a_model_from_a_gpu_predicts_the_same_on_a_cpu(task, tmp_path):
    with simulated_gpu():
        model = fitted(task)
        expected = answers(task, model)
        model.save(tmp_path / "model")
        assert Graphs.captures == 0
    found = answers(task, recurra.load(tmp_path / "model"))
    assert found == (expected if task in ("tag", "seq2seq") else pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("task", ["classify", "tag", "seq2seq"])
def test_buckets_are_few_and_leave_the_loss_as_it_is(task, monkeypatch):
    def compare(network, objective, *_):
        network.eval()
        for batch in objective.batches(np.random.default_rng(0)):
            padded = objective.for_graph(batch)
            shapes.add(tuple(leaf.shape[1:] for leaf in tree_leaves(padded)))
            assert objective.loss(padded).item() == pytest.approx(objective.loss(batch).item(), rel=1e-5)
        network.train()
        return training_step(network, objective, *_)

    shapes, training_step = set(), loop.training_step
    monkeypatch.setattr(loop, "training_step", compare)
    monkeypatch.setattr(torch, "rand", lambda *size, **_: torch.ones(*size))  # no word is dropped
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda: False)
    rng, (inputs, outputs) = np.random.default_rng(0), data_for(task)
    cuts = rng.integers(1, 8, len(inputs))
    if task == "tag":
        inputs, outputs = ([row[:cut] for row, cut in zip(side, cuts, strict=True)] for side in (inputs, outputs))
    else:
        inputs = [" ".join(text.split()[:cut]) for text, cut in zip(inputs, cuts, strict=True)]
    model_for(task, epochs=1, dropout=0.0, **{"track_pairs": ()} if task != "seq2seq" else {}).fit(inputs, outputs)
    assert 0 < len(shapes) <= 2


def test_a_bucket_is_a_power_of_two():
    assert [to_bucket(torch.ones(3, size), 1).shape[1] for size in (1, 16, 17, 300)] == [16, 16, 32, 512]
    assert to_bucket(torch.ones(17, 2, 33), 0, 2).sum() == 17 * 2 * 33


def test_shapes_beyond_the_limit_run_without_a_graph(graphs_on, monkeypatch):
    monkeypatch.setattr(graphs, "_MOST_GRAPHS", 1)  # which the first window, with no state yet, takes
    with simulated_gpu():
        assert fitted("lm").history_.steps > 2
        assert Graphs.captures == 0


@pytest.mark.parametrize(("setting", "device"), [("auto", "cpu"), ("gpu", "cuda"), ("fused", "cuda")])
def test_auto_takes_a_gpu_only_where_its_paths_are_on(setting, device, monkeypatch):
    monkeypatch.setenv("RECURRA_BACKEND", setting)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    assert recurra.Tagger()._device().type == device


def test_a_cell_that_may_run_as_python_is_not_captured(graphs_on):
    with simulated_gpu():
        model_for("lm", cell=torch.nn.GRUCell, epochs=1).fit(*data_for("lm"))
        assert Graphs.captures == 0

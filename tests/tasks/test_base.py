import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.base import clone

import recurra
from recurra import InputError
from recurra.options import option
from recurra.tasks.base import Task
from recurra.tasks.options import TaskOptions
from recurra.tasks.registry import TASKS
from recurra.training import Budget, History, Objective, Optimization


@dataclass(kw_only=True, eq=False, repr=False)
class MeanOptions(TaskOptions):
    levels: Sequence[float] = option((0.5,), "Unused.", above=0, below=1)


class Mean(MeanOptions, Task):
    def fit(self, value):
        with self._fitting():
            self.network = network = torch.nn.Linear(1, 1)
            objective = Objective(lambda rng: range(4), lambda batch: (network(torch.ones(1)) - value).square().sum())
            self._train(network, objective, Optimization(), Budget(2, 4))
            self._train(network, objective, Optimization(), Budget(1, 4), as_given=True)
            self.notes_.append("A note.")
        return self

    def _state(self):
        return {"width": np.int64(1)}, self.network.state_dict()

    def _restore(self, state, arrays):
        self.network = torch.nn.Linear(state["width"], 1)
        self.network.load_state_dict(arrays)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy_task", SimpleNamespace(Mean=Mean))
    monkeypatch.setitem(TASKS, "mean", ("toy_task", "Mean"))


@pytest.fixture
def path(tmp_path):
    Mean().fit(1.0).save(tmp_path / "m")
    return tmp_path / "m"


def test_scikit_learn_habits():
    model = clone(Mean(epochs=3).set_params(levels=[0.2]))
    assert repr(model) == "Mean(epochs=3, levels=[0.2])"
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        model.set_params(epoch=1)


def test_the_users_options_override_the_tasks():
    history = Mean(epochs=np.int64(5), learning_rate=0.5, schedule="constant").fit(1.0).history_
    assert [check.learning_rate for check in history.checks] == [0.5] * 5 + [Optimization().learning_rate]
    assert history.steps == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"time_limit": float("nan")}, "time_limit must be finite"),
        ({"cell": "LTSM"}, "one of rnn, gru, lstm"),
        ({"levels": [0.5, 1]}, "levels must be below 1"),
        ({"levels": "0.5"}, "levels must be a list"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "no GPU"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Mean(**options).fit(1.0)


def test_a_failed_fit_leaves_the_model_as_it_was(tmp_path):
    model = Mean()
    with pytest.raises(InputError, match="diverged"):
        model.fit(float("nan"))
    with pytest.raises(InputError, match="not fitted"):
        model.save(tmp_path / "m")
    network = model.fit(1.0).network
    with pytest.raises(InputError, match="diverged"):
        model.fit(float("nan"))
    assert model.network is network


def test_round_trip_spares_the_global_generator(tmp_path):
    state = torch.get_rng_state()
    model = Mean(levels=np.array([0.25]), hidden_size=np.int32(3)).fit(1.0)
    model.save(tmp_path / "m")
    loaded = recurra.load(tmp_path / "m")
    assert torch.equal(loaded.network.weight, model.network.weight)
    assert (loaded.levels, loaded.hidden_size, loaded.notes_) == ([0.25], 3, ["A note."])
    assert loaded.history_ == model.history_
    assert torch.equal(torch.get_rng_state(), state)


def test_a_users_cell_must_be_supplied_again(tmp_path):
    Mean(cell=torch.nn.GRUCell).fit(1.0).save(tmp_path / "m")
    with pytest.raises(InputError, match="cell of your own"):
        recurra.load(tmp_path / "m")
    assert recurra.load(tmp_path / "m", cell=torch.nn.GRUCell).cell is torch.nn.GRUCell


@pytest.mark.parametrize("kept", [40, 500, -1])
def test_a_truncated_file_is_called_so(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="truncated"):
        recurra.load(path)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "another tool"),
        ({"format": 99, "written_by": "9.0"}, "newer format.*9.0"),
        ({"format": 1, "task": "os.system"}, "lacks"),
        ({"format": 1, "task": "mean"}, "damaged"),
        ([], "damaged"),
    ],
)
def test_other_safetensors_files_are_told_apart(tmp_path, description, message):
    metadata = None if description is None else {"recurra": json.dumps(description)}
    safetensors.numpy.save_file({"w": np.zeros(1)}, tmp_path / "m", metadata)
    with pytest.raises(InputError, match=message):
        recurra.load(tmp_path / "m")


def test_a_pickle_is_not_a_model(tmp_path):
    torch.save({"w": torch.zeros(1)}, tmp_path / "m")
    with pytest.raises(InputError, match="not a Recurra model"):
        recurra.load(tmp_path / "m")


@pytest.mark.parametrize(("optimizer", "decay"), [(None, 0.5), ("adamw", 0.5), ("adam", 0), ("sgd", 0)])
def test_a_tasks_weight_decay_is_for_adamw_alone(monkeypatch, optimizer, decay):
    used, model = [], Mean(optimizer=optimizer)
    monkeypatch.setattr("recurra.tasks.fitting.train", lambda *args, **_: used.append(args[2]) or History())
    with model._fitting():
        model._train(None, None, Optimization(weight_decay=0.5), Budget(1, 1))
    assert used[0].weight_decay == decay

"""What each of two processes does under torchrun. It records the outcome of every case in FOLDER/RANK.json."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from small_tasks import OPTIONS, data_for, essence, model_for
from torch import nn

import recurra
from recurra.training import Budget, Checkpoint, Objective, Optimization, checkpoint, loop, seeded, train
from recurra.training.processes import join

FOLDER, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
recurra.training.processes._POLL_SECONDS = 0  # so that each signal takes effect at its own step


def toy(processes, spoil=lambda step: 1.0, budget=None):
    """Sparse rows that differ between the processes, an unused weight, and a loss that calls parts directly."""
    with seeded(processes.rank):
        parts = {"table": nn.Embedding(20, 3, sparse=True), "head": nn.Linear(3, 1), "idle": nn.Linear(1, 1)}
    network, steps = nn.ModuleDict(parts), []

    def batches(rng):
        return (torch.from_numpy(processes.share(rng.integers(20, size=6))) for _ in range(5))

    def loss(rows):
        steps.append(1)
        return spoil(len(steps)) * (network["head"](network["table"](rows))[:, 0] - rows).square().mean()

    run = Checkpoint(processes=processes)
    objective = Objective(batches, loss, sparse=[network["table"].weight])
    history = train(network, objective, Optimization(), budget or Budget(3, 5), checkpoint=run)
    weights = nn.utils.parameters_to_vector(network.parameters()).tolist()
    return {
        "weights": weights,
        "stopped": history.stopped,
        "steps": history.steps,
        "skipped": history.checks[0].skipped,
    }


def ctrl_c_in_one(step):
    if RANK == 1 and step == 7:
        signal.raise_signal(signal.SIGINT)
    return 1.0


def one_clock_runs_out():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop._Run, "share_of_time", lambda run: RANK * run.at.step / 8)
        return toy(join(), budget=Budget(3, 5, time_limit=100))


def shared_fit(task):
    """Each process names a checkpoint of its own, as if they shared no disk."""
    path, write, written = FOLDER / f"{task}{RANK}.checkpoint", checkpoint.write_state, []

    def until_killed(path, state):
        written.append(state)
        if len(written) == 3:
            write(path, state)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", lambda self: self.path is not None and len(written) < 3)
        patch.setattr(checkpoint, "write_state", until_killed)
        unbroken = model_for(task, checkpoint=path).fit(*data_for(task))
    resumed = model_for(task, checkpoint=path, resume=True).fit(*data_for(task))
    resumed.save(FOLDER / task)
    models = {"unbroken": unbroken, "resumed": resumed, "saved": recurra.load(FOLDER / task)}
    return {name: essence(model) for name, model in models.items()}


def refusal(texts, **options):
    try:
        model_for("lm", **options).fit(texts)
    except recurra.InputError as error:
        return str(error)


text = data_for("lm")[0]
outcomes = {
    "toy": toy(join()),
    "toy alone": toy(recurra.training.ALONE),
    "nan in one": toy(join(), lambda step: np.nan if RANK == 1 and step == 2 else 1.0),
    "ctrl-c in one": toy(join(), ctrl_c_in_one),
    "time limit in one": one_clock_runs_out(),
    "bad input in all": refusal(""),
    "bad input in one": refusal(["" if RANK else text]),
    "other data": refusal(text + " more" * RANK),
    "a model each": refusal(text + " more" * RANK, distributed=False),
    "diverged": refusal(text, learning_rate=1e30, optimizer="sgd", clip_norm=0, schedule="constant"),
    **{task: shared_fit(task) for task in OPTIONS},
}
(FOLDER / f"{RANK}.json").write_text(json.dumps(outcomes))

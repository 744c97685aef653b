import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from launching import finish, torchrun, two_machines
from small_tasks import OPTIONS, command_for, data_for, essence, model_for

import recurra
from recurra.training import Processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    status, said = finish(torchrun(Path(__file__).with_name("worker.py"), folder))
    assert status == 0, said
    return folder, said, *(json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))


@pytest.fixture
def machines(tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()
    return folders


def test_uneven_batches_are_shared_equally_and_whole():
    processes, shares = Processes(), []
    for processes.count, processes.rank in [(3, 0), (3, 1), (3, 2)]:
        shares.append([processes.share(np.arange(size)).tolist() for size in (1, 7)])
    assert shares == [[[0], [0, 3, 6]], [[0], [1, 4, 0]], [[0], [2, 5, 1]]]


def test_two_processes_take_the_steps_of_one(job):
    _, said, first, second = job
    assert first["toy"] == second["toy"]
    assert first["toy"]["weights"] == pytest.approx(first["toy alone"]["weights"], abs=1e-5)
    assert "Warning" not in said


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("nan in one", {"stopped": "epochs", "skipped": 1}),
        ("ctrl-c in one", {"stopped": "interrupted", "steps": 7}),
        ("time limit in one", {"stopped": "time limit", "steps": 8}),
    ],
)
def test_what_befalls_one_process_holds_for_all(job, case, expected):
    *_, first, second = job
    assert first[case] == second[case] == first[case] | expected


def test_bad_input_ends_the_fit_in_every_process(job):
    *_, first, second = job
    assert first["bad input in one"] == f"In process 1: {second['bad input in one']}"
    for own in (first, second):
        assert "no text" in own["bad input in all"]
        assert "process 1 began with other data" in own["other data"]
        assert "diverged" in own["diverged"]
        assert own["a model each"] is None


@pytest.mark.parametrize("task", OPTIONS)
def test_every_task_trains_and_resumes_as_one_model(job, task):
    folder, said, first, second = job
    assert first[task] == second[task]
    assert first[task]["unbroken"] == first[task]["resumed"] == first[task]["saved"]
    assert said.count("resumed at step 3\n") == len(OPTIONS)
    assert not list(folder.glob("*.checkpoint"))
    shared, alone = recurra.load(folder / task).history_, model_for(task).fit(*data_for(task)).history_
    assert shared.checks[0].step == alone.checks[0].step
    assert shared.checks[0].train_loss == pytest.approx(alone.checks[0].train_loss, rel=0.1)


def test_a_command_has_one_writer_and_one_voice(machines):
    arguments = [command_for("lm", folder) for folder in machines][0]
    (machines[0] / "models").mkdir()
    arguments[2:3] = ["data.txt", "-o", "models/m"]
    first, second = map(finish, two_machines(machines, "-m", "recurra", *arguments))
    assert (first[0], first[1].count("Saved the model"), second) == (0, 1, (0, ""))
    assert [file.name for file in (machines[0] / "models").iterdir()] == ["m"]
    assert [file.name for file in machines[1].iterdir()] == ["data.txt"]


@pytest.mark.full
def test_a_file_that_one_machine_lacks_ends_both_with_status_2(machines):
    command_for("lm", machines[0])
    for status, said in map(finish, two_machines(machines, "-m", "recurra", "train", "lm", "data.txt", "-o", "m")):
        assert (status, said.count("There is no file data.txt"), "Traceback" in said) == (2, 1, False)


def long_command(task, folder):
    epochs = {"forecast": 30, "classify": 60, "tag": 30, "lm": 30, "seq2seq": 40}[task]
    return ["-m", "recurra", *command_for(task, folder, epochs=epochs), "-o", folder / "m"]


def wait_for(path):
    deadline = time.monotonic() + 100
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.full
@pytest.mark.parametrize("task", OPTIONS)
def test_torchrun_resumes_after_one_process_is_killed(task, tmp_path):
    command = long_command(task, tmp_path)
    assert finish(torchrun(*command))[0] == 0
    unbroken = essence(recurra.load(tmp_path / "m"))
    survivor, victim = two_machines([tmp_path] * 2, *command)
    wait_for(tmp_path / "m.checkpoint")
    victim.kill()
    assert finish(survivor) == (1, "Error: Another training process has failed or cannot be reached.\n")
    assert finish(victim)[0] == -signal.SIGKILL
    status, said = finish(torchrun(*command, "--resume"))
    assert (status, said.count("resumed at step"), said.count("Saved the model")) == (0, 1, 1)
    assert essence(recurra.load(tmp_path / "m")) == unbroken


@pytest.mark.full
def test_ctrl_c_to_torchrun_saves_the_best_model_so_far(tmp_path):
    job = torchrun(*long_command("lm", tmp_path), "--epochs=10000")
    wait_for(tmp_path / "m.checkpoint")
    job.send_signal(signal.SIGINT)
    finish(job)
    assert recurra.load(tmp_path / "m").history_.interrupted

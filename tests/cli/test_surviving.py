import errno
import re
import signal
import sys
from pathlib import Path

import pytest
from launching import finish, start
from small_tasks import OPTIONS, command_for, essence

import recurra
from recurra.cli import run

# The command, with a checkpoint after every step, killed in a given write just before the file takes its name.
KILLED = """
import os, signal, sys
from recurra.cli import main
from recurra.training import Checkpoint

writes = iter(range(int(sys.argv.pop(1)) - 1, -1, -1))
Checkpoint.is_due = lambda self: True
os.fsync = lambda descriptor: next(writes) or os.kill(os.getpid(), signal.SIGKILL)
main()
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")


def names(folder):
    return sorted(file.name for file in folder.iterdir() if not file.name.startswith("data"))


def killed_in_write(number, command):
    status, said = finish(start("-c", KILLED, number, *command))
    assert status == -signal.SIGKILL, said
    return said


@posix_only
def test_a_killed_command_resumes_to_the_same_model(tmp_path):
    command = [*command_for("lm", tmp_path), "-o", tmp_path / "m"]
    unbroken = start("-m", "recurra", *command[:-1], tmp_path / "unbroken")
    killed_in_write(8, command)
    assert finish(unbroken)[0] == 0
    assert names(tmp_path)[1:] == ["m.checkpoint", "unbroken"]
    status, said = finish(start("-m", "recurra", *command, "--resume"))
    assert (status, said.splitlines()[0]) == (0, "resumed at step 7")
    assert names(tmp_path) == ["m", "unbroken"]
    assert essence(recurra.load(tmp_path / "m")) == essence(recurra.load(tmp_path / "unbroken"))


@posix_only
@pytest.mark.full
@pytest.mark.parametrize("task", OPTIONS)
def test_every_task_survives_a_kill_at_every_stage(task, tmp_path):
    command = [*command_for(task, tmp_path), "-o", tmp_path / "m", "--resume"]
    assert finish(start("-m", "recurra", *command))[0] == 0
    unbroken = recurra.load(tmp_path / "m")
    (tmp_path / "m").unlink()
    history, reached = unbroken.history_, 0
    killed_in_write(1, command)
    # Each run writes after each of its steps and once more at its end. The last write of all is the model's.
    for step, extra in [(3, 0), *((end, 1) for end in history.restarts), (history.steps, 1)]:
        said = killed_in_write(step - reached + extra + 1, command)
        assert re.match(rf"resumed at step {reached}\b", said)
        assert names(tmp_path)[1:] == ["m.checkpoint"]
        reached = step
    status, said = finish(start("-m", "recurra", *command))
    assert (status, said.splitlines()[0], names(tmp_path)) == (0, f"resumed at step {history.steps}", ["m"])
    assert essence(recurra.load(tmp_path / "m")) == essence(unbroken)


def no_space(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_save_keeps_the_earlier_model_and_the_training(tmp_path, monkeypatch, capsys):
    (model := tmp_path / "m").write_text("earlier")
    command = [*command_for("lm", tmp_path), "-o", str(model)]
    with monkeypatch.context() as patch:
        patch.setattr("recurra.tasks.base.write_model", no_space)
        assert run(command) == 1
    assert f"kept in {model}.checkpoint" in capsys.readouterr().err
    assert model.read_text() == "earlier"
    assert run([*command, "--resume"]) == 0
    assert f"resumed at step {recurra.load(model).history_.steps}\n" in capsys.readouterr().err


def test_with_no_room_even_for_a_checkpoint_the_model_goes_to_the_temporary_folder(tmp_path, monkeypatch, capsys):
    (spare := tmp_path / "spare").mkdir()
    replace = Path.replace
    monkeypatch.setattr("tempfile.tempdir", str(spare))
    monkeypatch.setattr(Path, "replace", lambda draft, to: (replace if to.parent == spare else no_space)(draft, to))
    assert run([*command_for("lm", tmp_path), "-o", str(tmp_path / "m")]) == 1
    [rescued] = spare.iterdir()
    assert f"The model is in {rescued}" in capsys.readouterr().err
    assert recurra.load(rescued).history_.stopped == "epochs"


@pytest.mark.parametrize("task", OPTIONS)
def test_from_fine_tunes_a_saved_model(task, tmp_path, capsys):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    assert run([*command_for(task, tmp_path, learning_rate=0.02), "-o", first]) == 0
    assert run([*command_for(task, tmp_path, later=True, epochs=1), "--from", first, "-o", second]) == 0
    assert "Fine-tuned" in capsys.readouterr().err
    tuned = recurra.load(second)
    assert (tuned.hidden_size, tuned.learning_rate, tuned.warm_start) == (8, None, False)
    other = "tag" if task == "lm" else "lm"
    assert run([*command_for(other, tmp_path, later=True), "--from", first, "-o", second]) == 2
    assert f"is a {task} model" in capsys.readouterr().err

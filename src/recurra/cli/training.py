"""What the commands that train share: the model to begin with, saving it, and acting as one under torchrun."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import recurra
from recurra.cli import output
from recurra.cli.flags import given_options
from recurra.cli.registry import COMMANDS
from recurra.errors import InputError
from recurra.launch import is_one_of_several, local_rank
from recurra.options import check_options
from recurra.tasks.options import OptimizerOptions, TrainingOptions
from recurra.tasks.registry import TASKS


@contextmanager
def as_one_process(arguments: list[str]) -> Iterator[None]:
    """Under torchrun the first process speaks for all, and bad input to any of them ends them all."""
    if not is_one_of_several() or arguments[:1] not in (["train"], ["forecast"]):
        yield
        return
    from recurra.training.processes import join

    processes = join()
    output.console.quiet = processes.rank > 0
    try:
        with processes.together():
            yield
    except BaseException as error:
        # An error that all share is told once on each machine.
        output.console.quiet = processes.all_know(error) and bool(local_rank())
        raise


def checkpoint_for(model_path: Path) -> Path | None:
    """There is none beside a pipe or a device."""
    path = model_path.expanduser()
    return None if path.exists() and not path.is_file() else path.with_name(f"{path.name}.checkpoint")


def model_to_train(task: str, given: dict[str, Any], start: Path | None) -> Any:
    group = COMMANDS[task].options
    options = given_options(group, given)
    check_options(group(**options))
    if start is None:
        module, class_name = TASKS[task]
        return getattr(import_module(module), class_name)(**options)
    model = recurra.load(start, device="cpu")
    if model._task_name() != task:
        raise InputError(f"{start} is a {model._task_name()} model, so it cannot start a {task} model.")
    # How long and how fast the model once trained says nothing about the new data.
    unset = {option.name: option.default for option in (*fields(TrainingOptions), *fields(OptimizerOptions))}
    return model.set_params(**(unset | options), warm_start=True)


def save(model: Any, path: Path) -> None:
    """Save the model or, if the disk fails, say where its training can still be found."""
    try:
        model.save(path)
    except OSError as error:
        raise OSError(f"Could not save {path}: {error.strerror or error}.\n{_rescue(model, path)}") from error


def _rescue(model: Any, path: Path) -> str:
    checkpoint = model._kept_at
    if checkpoint and model._is_kept_whole:
        return f"The training is kept in {checkpoint}: make room, and run the same command with --resume."
    try:
        with tempfile.NamedTemporaryFile(prefix="recurra-", suffix=path.suffix) as file:
            elsewhere = Path(file.name)
        model.save(elsewhere)
    except OSError:
        if checkpoint and checkpoint.is_file():
            return f"Part of the training is kept in {checkpoint}: make room, and run the same command with --resume."
        return "There was no room for it in the folder for temporary files either."
    return f"The model is in {elsewhere} instead."

"""`OnnxModel`. Nothing that it imports may load torch."""

from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Any

from recurra.errors import InputError
from recurra.export.file import Exported, damaged, read_export
from recurra.export.session import usable_cores
from recurra.files import PathLike
from recurra.tasks.registry import TASKS
from recurra.tasks.saved import blaming_the_file, check_state, task_of


class OnnxModel:
    """A file that `export_onnx` wrote, with the methods by which its task predicts and scores.

    It runs on ONNX Runtime, on `threads` threads (by default one a core). No code in the file is run.
    """

    task: str
    columns_: dict[str, Any]

    def __new__(cls, path: PathLike, threads: int | None = None) -> Any:
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
        exported = read_export(path, int(threads or usable_cores()))
        with blaming_the_file(partial(damaged, path)):
            if exported.description["task"] == "layer":
                raise InputError(f"{path} holds a bare layer. Run it with onnxruntime.InferenceSession.")
            task = task_of(path, exported.description)
            kind = getattr(import_module(f"recurra.tasks.{task}.exported"), f"Onnx{TASKS[task][1]}")
            check_state(task, state := exported.description["state"], exported.arrays)
            model = object.__new__(kind)
            model.task, model.columns_ = task, state.get("columns", {})
            model._restore(state, exported)
        return model

    def __init__(self, path: PathLike, threads: int | None = None) -> None:
        self._arguments = path, threads

    def __repr__(self) -> str:
        return f"OnnxModel({str(self._arguments[0])!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file again."""
        return OnnxModel, self._arguments

    def _task_name(self) -> str:
        return self.task

    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        raise NotImplementedError

"""Writing a fitted task as ONNX. Each task's `graph` module says what goes in, and its `exported` module reads that."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recurra.export.file import write_export
from recurra.export.kind import check_export_path
from recurra.export.session import require
from recurra.files import PathLike

if TYPE_CHECKING:
    from recurra.export.graphs import Function


class Contents(NamedTuple):
    graph: "Function"
    arrays: Mapping[str, np.ndarray] | None = None  # those that predicting needs outside the graph
    options: Mapping[str, Any] | None = None
    encoder: "Function | None" = None


def export_task(model: Any, path: PathLike) -> None:
    check_export_path(path)
    require("onnx", "onnxruntime")
    from recurra.export.graphs import checked_graph

    task = model._task_name()
    contents: Contents = import_module(f"recurra.tasks.{task}.graph").contents(model)
    description = {"task": task, "options": contents.options or {}, "state": model._state()[0]}
    encoder = checked_graph("encoder", contents.encoder) if contents.encoder else None
    write_export(path, checked_graph(task, contents.graph), description, contents.arrays, encoder)

"""Running a graph on ONNX Runtime."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from recurra.errors import InputError

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}


def require(*packages: str) -> Any:
    """Import packages of the onnx extra, and return the first."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime otherwise reports its use to its makers
    try:
        return [import_module(package) for package in packages][0]
    except ImportError as error:
        install = f"pip install {' '.join(packages)}"
        raise InputError(f"This needs the package {error.name}, from Recurra's onnx extra: {install}") from None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Session:
    def __init__(self, content: bytes, threads: int) -> None:
        runtime = require("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4  # faults arrive as exceptions too
        self._session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.threads = threads
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = {each.name: each for each in self._session.get_outputs()}

    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Arrays that the graph has no input for are ignored."""
        feeds = {name: np.ascontiguousarray(arrays[name], _TYPES[each.type]) for name, each in self.inputs.items()}
        try:
            return dict(zip(self.outputs, self._session.run(None, feeds), strict=True))
        except Exception as error:  # its errors have no common class
            raise InputError(f"ONNX Runtime could not run the graph: {error!s:.300}") from error

    def zero_state(self, batch: int) -> dict[str, np.ndarray]:
        shapes = {name: each.shape for name, each in self.inputs.items() if name.startswith("state")}
        return {name: np.zeros((*shape[:-2], batch, shape[-1]), np.float32) for name, shape in shapes.items()}


def next_state(outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A run's new state, as the next run's inputs."""
    return {name.removeprefix("new_"): array for name, array in outputs.items() if name.startswith("new_state")}

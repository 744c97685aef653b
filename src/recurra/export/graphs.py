"""From a function of a module to an ONNX graph that has been seen to agree with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from recurra import __version__
from recurra.errors import InputError
from recurra.export.builder import IR_VERSION, OPSET, Builder
from recurra.export.file import PRODUCER
from recurra.export.scans import scans_recorded_whole
from recurra.export.session import Session
from recurra.export.translation import translate
from recurra.nn.layer import ScanLayer
from recurra.nn.stream import frozen_copy

_CHECKED_SIZES = ((1, 1, 1, 1), (4, 4, 4, 4), (6, 23, 4, 9))  # none is a size that the graph is built with
_TOLERANCE = 2e-4  # of an output's largest entry
_JITTER = 1e-6  # of each weight: a few roundings


@dataclass(frozen=True)
class Function:
    """`run(module, **inputs)` gives named outputs, and `example(rng, **sizes)` gives inputs for it, as arrays.

    `axes` names the sizes that may vary. `slack` is how far an output that is rounded may differ.
    """

    module: torch.nn.Module
    run: Callable[..., Mapping[str, Tensor]]
    example: Callable[..., Mapping[str, np.ndarray]]
    axes: Sequence[str]
    slack: Mapping[str, float] = field(default_factory=dict)


def checked_graph(name: str, function: Function) -> bytes:
    """A serialised ONNX model. The module is left as it is."""
    module, rng = detached_copy(function.module), np.random.default_rng(0)
    run = partial(function.run, module)

    def example(**sizes: int) -> dict[str, Tensor]:
        return {name: torch.tensor(array) for name, array in function.example(rng, **sizes).items()}

    # These run first, so that whatever the module keeps from its first call is no part of a recording.
    cases = [example(**dict(zip(function.axes, sizes, strict=False))) for sizes in _CHECKED_SIZES]
    with torch.no_grad():
        expected = [run(**inputs) for inputs in cases]
    builder = Builder()
    with scans_recorded_whole(module):
        inputs, outputs = translate(builder, run, example, function.axes)
    graph = builder.graph(
        name,
        [value.declared(name) for name, value in inputs.items()],
        [(str(value.name), value.declared(name)) for name, value in outputs.items()],
    )
    content = _serialised(graph)
    try:
        session = Session(content, threads=1)
    except Exception as error:  # its errors have no common class
        raise InputError(f"Nothing was written: ONNX Runtime could not load the graph: {error!s:.300}") from error
    for case, wanted in zip(cases, expected, strict=True):
        found = session.run({name: tensor.numpy() for name, tensor in case.items()})
        for output, tensor in wanted.items():
            agrees, slack = partial(_agrees, found[output], tensor.numpy()), function.slack.get(output, 0.0)
            if not agrees(slack) and not agrees(slack + _largest(_jittered(function, case)[output] - tensor)):
                raise InputError(
                    f"Nothing was written: on ONNX Runtime, the exported graph's {output} differs from the model's."
                )
    return content


def detached_copy(module: torch.nn.Module) -> Any:
    """On the CPU, in evaluation mode, and carrying no state from call to call."""
    twin = frozen_copy(module)
    for layer in twin.modules():
        if isinstance(layer, ScanLayer):
            layer.stateful = False
            layer.reset_state()
    return twin


class States:
    """A nest of state tensors as a graph's inputs `state0`, `state1`, ... and its outputs `new_state0`, ..."""

    def __init__(self, like: Any) -> None:
        entries, self._nesting = tree_flatten(like)
        self._shapes = [entry.shape for entry in entries]

    def example(self, rng: np.random.Generator, *batch: int) -> dict[str, np.ndarray]:
        """`batch` takes the place of each entry's last axis but one. Some cells need a state that is positive."""
        shapes = ((*shape[:-2], *batch, shape[-1]) for shape in self._shapes)
        return {name: rng.random(shape, np.float32) for name, shape in zip(self._names(), shapes, strict=True)}

    def nested(self, inputs: Mapping[str, Tensor]) -> Any:
        return tree_unflatten([inputs[name] for name in self._names()], self._nesting)

    def named(self, state: Any, prefix: str = "new_") -> dict[str, Tensor]:
        return {prefix + name: entry for name, entry in zip(self._names(), tree_flatten(state)[0], strict=True)}

    def _names(self) -> Iterator[str]:
        return (f"state{index}" for index in range(len(self._shapes)))


def ragged_lengths(rng: np.random.Generator, batch: int, steps: int, least: int = 0) -> np.ndarray:
    """The longest and the shortest that there can be, then any."""
    return np.r_[steps, least, rng.integers(least, steps + 1, batch)][:batch].astype(np.int64)


def _serialised(graph: onnx.GraphProto) -> bytes:
    model = onnx.helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    return model.SerializeToString()


@torch.no_grad()
def _jittered(function: Function, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """The outputs with slightly other weights. A layer with large weights magnifies rounding at every step."""
    module, rng = detached_copy(function.module), np.random.default_rng(0)
    for weight in module.parameters():
        weight.mul_(torch.tensor(rng.normal(1, _JITTER, weight.shape)))
    return function.run(module, **inputs)


def _agrees(found: np.ndarray, expected: np.ndarray, slack: float) -> bool:
    tolerance = slack + _TOLERANCE * max(_largest(expected), 1e-3)
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True)


def _largest(values: Any) -> float:
    sizes = np.abs(np.asarray(values))
    return sizes[np.isfinite(sizes)].max(initial=0)

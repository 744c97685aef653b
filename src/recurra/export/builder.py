"""An ONNX graph under construction."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 18, 8


class Builder:
    """Values go by their names. The body of a Scan has a builder of its own, which shares the outer one's constants."""

    def __init__(self, outer: "Builder | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._is_body = outer is not None
        self._numbers: Any = outer._numbers if outer else count()
        self._constants: dict[Any, onnx.TensorProto] = outer._constants if outer else {}

    def name(self, stem: str) -> str:
        return f"{stem}.{next(self._numbers)}"

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(operator, 1, *inputs, **attributes)[0]

    def ops(self, operator: str, outputs: int, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.name(operator) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def constant(self, value: Any, dtype: Any = None) -> str:
        """Equal constants are stored once, so tied weights stay tied."""
        array = np.asarray(value, dtype, order="C")
        key = (array.dtype, array.shape, hashlib.sha256(array.data).digest())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.name("constant"))
        return self._constants[key].name

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=_element_type(dtype))

    def slice(self, value: str, axis: int, start: int, stop: int, step: int = 1) -> str:
        return self.op("Slice", value, *map(self.ints, (start, stop, axis, step)))

    def concat(self, values: Sequence[str], axis: int) -> str:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def range(self, stop: str) -> str:
        """`stop` has shape (1,)."""
        return self.op("Range", self.constant(0, np.int64), self.op("Squeeze", stop), self.constant(1, np.int64))

    def graph(
        self, name: str, inputs: Iterable[onnx.ValueInfoProto], outputs: Iterable[tuple[str, onnx.ValueInfoProto]]
    ) -> onnx.GraphProto:
        """`outputs` pairs each value with what it is to be called."""
        outputs = list(outputs)
        nodes = self.nodes + [helper.make_node("Identity", [value], [info.name]) for value, info in outputs]
        constants = [] if self._is_body else list(self._constants.values())
        return helper.make_graph(nodes, name, list(inputs), [info for _, info in outputs], constants)


def declared(name: str, dtype: Any, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

"""Watches torch run one step, forward and backward, and sorts each operation into row work or weight work."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.cells import pointwise, structural
from recurra.cells.program import UnfusableError, WeightOperation
from recurra.cells.rewrites import REWRITES
from recurra.cells.values import Values

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_ALONG_AN_AXIS = (
    "glu",
    "softmax",
    "norm",
)
_FILLS: dict[str, Any] = {"zeros": 0, "empty": 0, "empty_strided": 0, "ones": 1, "full": None, "scalar_tensor": None}
_UNTRACEABLE = {torch.Tag.nondeterministic_seeded, torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_NAMES = {"_local_scalar_dense": "a branch on a tensor's value (item or bool)", "bernoulli": "dropout (bernoulli)"}


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Recorder(TorchDispatchMode):
    def __init__(self, values: Values) -> None:
        super().__init__()
        self.values = values
        self.before_scan: list[WeightOperation] = []
        self.after_backward: list[WeightOperation] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping Dynamo imports it, which takes over a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(tensor.is_complex() for tensor in _tensors(args)):
            raise UnfusableError("complex numbers")
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE):
            with self:  # inside a rewrite, calls such as matmul and reshape arrive whole
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__.removesuffix("_")
        try:
            return self._record(func, name, args, kwargs)
        except UnfusableError as error:
            # The outermost operation is the one that the user wrote; the innermost fault says what is wrong with it.
            fault = error.__cause__ or error
            raise UnfusableError(_NAMES.get(name, f"`{name}` with {fault}" if fault.args else f"`{name}`")) from fault

    def _record(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        values, inputs = self.values, _tensors((args, kwargs))
        in_place = func._schema.is_mutable
        if _UNTRACEABLE & set(func.tags) or "out" in kwargs:
            raise UnfusableError
        if in_place and not values.is_writable(inputs[0]):
            raise UnfusableError("a weight or buffer as its target")
        result = func(*args, **kwargs)
        outputs = _tensors(result)
        if not outputs or not in_place and inputs and outputs[0].untyped_storage() is inputs[0].untyped_storage():
            return result  # a view that torch does not mark as one
        if (factory := name.removeprefix("new_").removesuffix("_like")) in _FILLS:
            fill = args[-1] if _FILLS[factory] is None else _FILLS[factory]
            if values.has_batch_axis(result):
                values.define(result, values.read(fill, result))
            else:
                values.add_fill(result, fill)
        elif not any(map(values.is_row, inputs)) and not values.has_batch_axis(outputs[0]):
            self._record_weight_operation(func, args, kwargs, outputs, any(map(values.is_summed, inputs)))
        elif name in pointwise.RULES:
            self._record_pointwise(name, result, in_place, args, kwargs)
        elif name in structural.RULES:
            return structural.RULES[name](values, result, *args, **kwargs)
        else:
            return self._record_rewritten(func, name, in_place, args, kwargs)
        return result

    def _record_weight_operation(self, func: Any, args: Any, kwargs: Any, outputs: list[Tensor], late: bool) -> None:
        args, kwargs = tree_map_only(Tensor, self.values.window, (args, kwargs))
        results = () if func._schema.is_mutable else tuple(map(self.values.add_computed_source, outputs))
        if late:
            self.values.summed_sources.update(results)
        operation = WeightOperation(func, args, kwargs, results, tuple(output.stride() for output in outputs))
        (self.after_backward if late else self.before_scan).append(operation)

    def _record_pointwise(self, name: str, result: Tensor, in_place: bool, args: Any, kwargs: Any) -> None:
        values = self.values
        if result.dtype not in (torch.float32, torch.bool):
            raise UnfusableError(f"{result.dtype} values")
        with self:  # a mask or a table of integers among the weights is converted once a scan
            args = [arg.float() if isinstance(arg, Tensor) and not values.is_row(arg) else arg for arg in args]
        rows = [None if arg is None else values.read(arg, result) for arg in args]
        row = pointwise.RULES[name](values.graph, *rows, **kwargs)
        if result.dtype == torch.bool:
            row = pointwise.truth(values.graph, row)
        (values.write if in_place else values.define)(result, row)

    def _record_rewritten(self, func: Any, name: str, in_place: bool, args: Any, kwargs: Any) -> Any:
        functional: Any = getattr(getattr(torch.ops.aten, name, None), func._overloadname, None) if in_place else func
        rewrite = REWRITES.get(name) or decomposition_table.get(functional)
        # torch would spell out other work along an axis, such as a cumulative sum, a column at a time.
        has_axis = any(argument.name.startswith("dim") for argument in func._schema.arguments)
        if rewrite is None or has_axis and name not in REWRITES and not any(word in name for word in _ALONG_AN_AXIS):
            raise UnfusableError
        with self:
            # torch's wrappers only promote types, and import SymPy to do it.
            result = inspect.unwrap(rewrite)(*args, **kwargs)
            return args[0].copy_(result) if in_place else result

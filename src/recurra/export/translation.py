"""A torch function to ONNX nodes. It runs at two sets of sizes, and whatever differs between them follows the sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.export import pointwise, structural
from recurra.export.builder import Builder
from recurra.export.recording import Call, Recording, Slot, UnexportableError, record
from recurra.export.values import Printer, Size, Sizes, Value, size_from

_RULES = pointwise.RULES | structural.RULES
_PRIMES = ((2, 3, 5, 7), (11, 13, 17, 19))


class Translation(NamedTuple):
    inputs: dict[str, Value]  # those that the outputs depend on
    outputs: dict[str, Value]


def translate(
    builder: Builder,
    run: Callable[..., Mapping[str, Tensor]],
    example: Callable[..., Mapping[str, Tensor]],
    axes: Sequence[str],
) -> Translation:
    """`example(**sizes)` gives arguments for `run`, by the names that they have in the graph."""
    sizes: Any = tuple(dict(zip(axes, primes, strict=False)) for primes in _PRIMES)
    first, second = (record(run, example(**each), _RULES) for each in sizes)
    values, varying = _compare(first, second, sizes)

    def value_of(slot: Slot) -> Value:
        return values.get(slot) or Value(slot.tensor, tuple(slot.tensor.shape))

    printer = Printer(builder, {name: values[slot] for name, slot in first.inputs.items()})
    calls, wanted = _needed(first, values)
    for call in calls:
        _print(printer, call, value_of, wanted, call.results[0] in varying)
    outputs = {name: value_of(slot) for name, slot in first.outputs.items()}
    outputs = {name: Value(value.tensor, value.shape, printer(value)) for name, value in outputs.items()}
    return Translation({name: value for name, value in printer.inputs.items() if name in printer.used}, outputs)


def _print(printer: Printer, call: Call, value_of: Callable[[Slot], Value], wanted: set[Slot], varies: bool) -> None:
    """Give the call's results their names."""
    rule = _RULES.get(call.operation) if isinstance(call.operation, str) else call.operation
    if rule is None:
        raise UnexportableError(f"`{call.operation}`, for which there is no rule")
    if varies and call.operation not in structural.BY_SHAPE:
        raise UnexportableError(f"`{call.operation}` with a number that changes with the batch")
    args, kwargs = tree_map_only(Slot, value_of, (call.args, call.kwargs))
    results = [value_of(slot) for slot in call.results]
    try:
        names = rule(printer, results[0], *args, **kwargs)
    except TypeError as error:
        raise UnexportableError(f"`{call.operation}` with arguments that its rule lacks") from error
    names = [names] if isinstance(names, str) else names
    if any(slot in wanted for slot in call.results[len(names) :]):
        raise UnexportableError(f"the indices from `{call.operation}`")
    for result, name in zip(results, names, strict=False):
        result.name = name


def _compare(first: Recording, second: Recording, sizes: tuple[Sizes, Sizes]) -> tuple[dict[Slot, Value], set[Slot]]:
    """The slots that are no constants, and the first result of each call whose numbers differ."""

    def value(one: Slot, other: Slot, name: str | None = None) -> Value:
        pairs = zip(one.tensor.shape, other.tensor.shape, strict=True)
        shape: tuple[int | Size | None, ...] = tuple(size_from(*pair, sizes) for pair in pairs)
        return Value(one.tensor, shape, name)

    if [_outline(call) for call in first.calls] != [_outline(call) for call in second.calls]:
        raise UnexportableError("operations that change with the batch or from call to call")
    values = {slot: value(slot, second.inputs[name], name) for name, slot in first.inputs.items()}
    varying = set()
    for one, other in zip(first.calls, second.calls, strict=True):
        if _numbers(one) != _numbers(other):
            varying.update(one.results[:1])
        elif not any(slot in values for slot in _slots(one)):
            continue
        values.update({mine: value(mine, theirs) for mine, theirs in zip(one.results, other.results, strict=True)})
    return values, varying


def _needed(recording: Recording, values: Mapping[Slot, Value]) -> tuple[list[Call], set[Slot]]:
    """The calls and the slots that the outputs depend on. An empty tensor depends on nothing."""
    wanted, needed = set(recording.outputs.values()), []
    for call in reversed(recording.calls):
        if any(slot in wanted and slot in values and slot.tensor.numel() for slot in call.results):
            needed.append(call)
            wanted.update(_slots(call))
    return needed[::-1], wanted


def _outline(call: Call) -> tuple[Any, int]:
    return call.operation if isinstance(call.operation, str) else None, len(call.results)


def _slots(call: Call) -> list[Slot]:
    return [leaf for leaf in tree_leaves((call.args, call.kwargs)) if isinstance(leaf, Slot)]


def _numbers(call: Call) -> list[str]:
    return [repr(leaf) for leaf in tree_leaves((call.args, call.kwargs)) if not isinstance(leaf, Slot)]

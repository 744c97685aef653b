"""ATen's pointwise operations in ONNX. A rule takes the printer, the call's result and the call's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from recurra.export.builder import Builder
from recurra.export.recording import UnexportableError
from recurra.export.values import Printer, Value, numpy_type

Operand = Value | float
Rule = Callable[..., Any]

# By the names that both ATen and a cell's step graph use.
FUNCTIONS = {
    **{name: name.capitalize() for name in ("neg", "abs", "sqrt", "exp", "log", "tanh", "erf", "sin")},
    **{name: name.capitalize() for name in ("cos", "floor", "round", "sign", "relu", "reciprocal", "pow")},
    **{"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "maximum": "Max", "minimum": "Min"},
}
COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal", "ne": "Equal"}
_LOGIC = {"and": "And", "or": "Or", "not": "Not"}


def _asinh(b: Builder, x: str) -> str:
    root = b.op("Sqrt", b.op("Add", b.op("Mul", x, x), b.constant(1.0)))
    return b.op("Mul", b.op("Sign", x), b.op("Log", b.op("Add", b.op("Abs", x), root)))


# ONNX lacks these, or ONNX Runtime does in float64. Spelt out, they need float64 to keep their small values.
IN_FLOAT64: dict[str, Callable[[Builder, str], str]] = {
    "log1p": lambda b, x: b.op("Log", b.op("Add", x, b.constant(1.0))),
    "expm1": lambda b, x: b.op("Sub", b.op("Exp", x), b.constant(1.0)),
    "sinh": lambda b, x: b.op("Div", b.op("Sub", b.op("Exp", x), b.op("Exp", b.op("Neg", x))), b.constant(2.0)),
    "asinh": _asinh,
}


def sigmoid(b: Builder, x: str) -> str:
    """ONNX Runtime's own is right only to 1e-7, so a cell's log or ratio of nearly shut gates would be far off."""
    return b.op("Reciprocal", b.op("Add", b.op("Exp", b.op("Neg", x)), b.constant(1, np.float32)))


def compare(builder: Builder, name: str, first: str, second: str) -> str:
    result = builder.op(COMPARISONS[name], first, second)
    return builder.op("Not", result) if name == "ne" else result


def _function(name: str, p: Printer, out: Value, *operands: Operand, **options: Any) -> str:
    if out.dtype == torch.bool:
        return _logic("And" if name in ("mul", "minimum") else "Or", p, out, *operands)
    names = [p(operand, out.dtype) for operand in operands]
    if (alpha := options.pop("alpha", 1)) != 1:
        names[1] = p.op("Mul", names[1], p(alpha, out.dtype))
    if any(options.values()):
        raise UnexportableError(f"`{name}` with {', '.join(options)}")
    return p.op(FUNCTIONS[name], *names)


def _in_float64(name: str, p: Printer, out: Value, x: Value) -> str:
    return p.builder.cast(IN_FLOAT64[name](p.builder, p(x, torch.float64)), numpy_type(out.dtype))


def _comparison(name: str, p: Printer, out: Value, first: Value, second: Operand) -> str:
    dtype = torch.result_type(first.tensor, second.tensor if isinstance(second, Value) else second)
    return compare(p.builder, name, p(first, dtype), p(second, dtype))


def _logic(operator: str, p: Printer, out: Value, *operands: Operand) -> str:
    if out.dtype != torch.bool:
        raise UnexportableError("arithmetic on bits")
    return p.op(operator, *(p(operand, torch.bool) for operand in operands))


def _where(p: Printer, out: Value, condition: Value, chosen: Operand, other: Operand) -> str:
    return p.op("Where", p(condition), p(chosen, out.dtype), p(other, out.dtype))


def _clamp(p: Printer, out: Value, x: Value, low: Operand | None = None, high: Operand | None = None) -> str:
    """Max and Min keep a NaN, which Clip is not bound to do."""
    name = p(x, out.dtype)
    for operator, bound in (("Max", low), ("Min", high)):
        name = name if bound is None else p.op(operator, name, p(bound, out.dtype))
    return name


def _nan_to_num(p: Printer, out: Value, x: Value, nan: float | None = None) -> str:
    limits = np.finfo(numpy_type(out.dtype))
    finite = p.op("Where", p.op("IsNaN", p(x)), p(nan or 0, out.dtype), p(x))
    return p.op("Clip", finite, *map(p.builder.constant, (limits.min, limits.max)))


def _copysign(p: Printer, out: Value, x: Value, sign: Value) -> str:
    is_negative = p.builder.cast(p.op("Less", p(sign), p(0, sign.dtype)), numpy_type(out.dtype))
    signs = p.op("Sub", p(1, out.dtype), p.op("Add", is_negative, is_negative))  # far faster than Sign or Where
    return p.op("Mul", p.op("Abs", p(x, out.dtype)), signs)


RULES: dict[str, Rule] = {
    **{name: partial(_function, name) for name in FUNCTIONS},
    **{name: partial(_in_float64, name) for name in ("expm1", "sinh", "asinh")},
    **{name: partial(_comparison, name) for name in COMPARISONS},
    **{f"{kind}_{name}": partial(_logic, op) for name, op in _LOGIC.items() for kind in ("logical", "bitwise")},
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda p, out, x, high: _clamp(p, out, x, None, high),
    "log1p": lambda p, out, x: p.op("Log", p.op("Add", p(x, out.dtype), p(1, out.dtype))),  # float64 is slow here
    "rsub": lambda p, out, x, other, alpha=1: _function("sub", p, out, other, x, alpha=alpha),
    "sigmoid": lambda p, out, x: sigmoid(p.builder, p(x, torch.float32)),
    "rsqrt": lambda p, out, x: p.op("Reciprocal", p.op("Sqrt", p(x, out.dtype))),
    "isnan": lambda p, out, x: p.op("IsNaN", p(x)),
    "where": _where,
    "masked_fill": lambda p, out, x, mask, value: _where(p, out, mask, value, x),
    "nan_to_num": _nan_to_num,
    "copysign": _copysign,
}

"""ATen's pointwise operations in terms of the few that back ends implement.

Whatever is not here, most activations and every `*_backward` among them, arrives through torch's decompositions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from recurra.cells.graph import Graph, Row, width_of
from recurra.cells.program import UnfusableError

PRIMITIVES = (
    *("mul", "neg", "abs", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos", "floor"),
    *("maximum", "minimum", "lt", "le", "gt", "ge", "eq", "ne", "where"),
)

Rule = Callable[..., Row]  # (graph, *rows of one width, **options)


def _primitive(op: str, graph: Graph, *rows: Row) -> Row:
    return graph.map(op, *rows)


def _number(graph: Graph, value: float, like: Row) -> Row:
    return graph.constant(value, width_of(like))


def _add_or_subtract(op: str, graph: Graph, a: Row, b: Row, alpha: Row | float = 1) -> Row:
    return graph.map(op, a, graph.map("mul", b, alpha if isinstance(alpha, tuple) else _number(graph, alpha, b)))


def _divide(graph: Graph, a: Row, b: Row, rounding_mode: str | None = None) -> Row:
    if rounding_mode is not None:
        raise UnfusableError("a rounded division")
    return graph.map("div", a, b)


def _reciprocal(graph: Graph, a: Row) -> Row:
    return graph.map("div", _number(graph, 1, a), a)


def _power(graph: Graph, base: Row, exponent: Row) -> Row:
    if len(exponent) > 1 or exponent[0].op != "constant":
        if any(node.op != "constant" or node.detail <= 0 for node in base):
            raise UnfusableError("a tensor as both base and exponent")
        return graph.map("exp", graph.map("mul", graph.map("log", base), exponent))
    power = exponent[0].detail
    if power < 0:
        return _reciprocal(graph, _power(graph, base, _number(graph, -power, base)))
    if power == 0:
        return _number(graph, 1, base)
    if power == 0.5:
        return graph.map("sqrt", base)
    if not power.is_integer():
        return graph.map("exp", graph.map("mul", graph.map("log", base), exponent))
    half = _power(graph, base, _number(graph, power // 2, base))
    square = graph.map("mul", half, half)
    return graph.map("mul", square, base) if power % 2 else square


def _clamp(graph: Graph, a: Row, low: Row | None = None, high: Row | None = None) -> Row:
    a = a if low is None else graph.map("maximum", a, low)
    return a if high is None else graph.map("minimum", a, high)


def truth(graph: Graph, a: Row) -> Row:
    return graph.map("ne", a, _number(graph, 0, a))


def _logical(op: str, graph: Graph, a: Row, b: Row) -> Row:
    return graph.map(op, truth(graph, a), truth(graph, b))


def _logical_not(graph: Graph, a: Row) -> Row:
    return graph.map("eq", a, _number(graph, 0, a))


def _sign(graph: Graph, a: Row) -> Row:
    zero = _number(graph, 0, a)
    return graph.map("sub", graph.map("gt", a, zero), graph.map("lt", a, zero))


def _same(graph: Graph, a: Row, **_options: Any) -> Row:
    return a


RULES: dict[str, Rule] = {
    **{op: partial(_primitive, op) for op in PRIMITIVES},
    **dict.fromkeys(("clone", "_to_copy", "conj_physical"), _same),
    **dict.fromkeys(("copy", "fill"), lambda graph, _, value, *_options: value),
    **dict.fromkeys(("logical_and", "bitwise_and"), partial(_logical, "mul")),
    **dict.fromkeys(("logical_or", "bitwise_or"), partial(_logical, "maximum")),
    **dict.fromkeys(("logical_not", "bitwise_not"), _logical_not),
    **dict.fromkeys(("sign", "sgn"), _sign),
    "add": partial(_add_or_subtract, "add"),
    "sub": partial(_add_or_subtract, "sub"),
    "rsub": lambda graph, a, b, *alpha, **options: _add_or_subtract("sub", graph, b, a, *alpha, **options),
    "div": _divide,
    "reciprocal": _reciprocal,
    "rsqrt": lambda graph, a: _reciprocal(graph, graph.map("sqrt", a)),
    "pow": _power,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": partial(_primitive, "minimum"),
    "isnan": lambda graph, a: graph.map("ne", a, a),
    "masked_fill": lambda graph, a, mask, value: graph.map("where", mask, value, a),
    "zero": lambda graph, a: _number(graph, 0, a),
}

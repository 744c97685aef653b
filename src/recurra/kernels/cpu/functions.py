"""The graph's pointwise functions on vectors, each within a few float32 roundings of the true value."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

from recurra.kernels.cpu.vector import Vector

_LN2_HIGH = 0.693359375  # few enough bits that its product with any exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds to an integer n and leaves n + 127, the exponent field of 2**n, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
# (exp(r) - 1 - r) / r**2, interpolated at five Chebyshev points of [-ln 2 / 2, ln 2 / 2]
_EXP_TERMS = (0.5, 0.16666577, 0.0416665547, 0.00836317307, 0.00139261761)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Lowest power first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """(n + _ROUNDER, p) where exp(x) = 2**n * (1 + p)."""
    shifted = x * math.log2(math.e) + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    return shifted, _polynomial(r, _EXP_TERMS) * (r * r) + r


def _power_of_two(shifted: Vector) -> Vector:
    return shifted.bitwise("shl", 23)


def exp(x: Vector) -> Vector:
    shifted, p = _split_exp(x.clamped(-104, 89))
    # Scaling in two halves overflows and underflows where the true value does.
    half = (shifted - _ROUNDER) * 0.5 + _ROUNDER
    return (p + 1) * _power_of_two(half) * _power_of_two(shifted - half + _ROUNDER)


def _bounded_expm1(x: Vector) -> Vector:
    shifted, p = _split_exp(x)
    scale = _power_of_two(shifted)
    return scale * p + (scale - 1)


def expm1(x: Vector) -> Vector:
    return _bounded_expm1(x.clamped(-20, 20)).replaced(x.compare(">", 20), exp(x))


def tanh(x: Vector) -> Vector:
    grown = _bounded_expm1((x + x).clamped(-20, 20))
    return grown / (grown + 2)


def sigmoid(x: Vector) -> Vector:
    shifted, p = _split_exp(-x.clamped(-88, 87))
    scale = _power_of_two(shifted)
    return 1 / (scale * p + (scale + 1))


def log(x: Vector) -> Vector:
    exponent = x.bitwise("lshr", 23).bitwise("or_", 0x4B000000) - (2**23 + 127)
    mantissa = x.bitwise("and_", 0x007FFFFF).bitwise("or_", 0x3F800000)
    is_high = mantissa.compare(">", math.sqrt(2))
    exponent, mantissa = exponent.replaced(is_high, exponent + 1), mantissa.replaced(is_high, mantissa * 0.5)
    s = (mantissa - 1) / (mantissa + 1)
    result = exponent * _LN2_LOW + s * _polynomial(s * s, [2 / k for k in range(1, 10, 2)]) + exponent * _LN2_HIGH
    result = x.replaced(x.compare("<", math.inf), result)
    return result.replaced(x.compare("==", 0), -math.inf).replaced(x.compare("<", 0), math.nan)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    result = log(rounded) * (x / (rounded - 1))  # the ratio undoes the rounding of 1 + x
    return result.replaced(rounded.compare("==", 1), x).replaced(x.compare("==", math.inf), x)


def erf(x: Vector) -> Vector:
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(10)]
    t = 1 / (x.apply("fabs") * 0.3275911 + 1)  # Abramowitz and Stegun, formula 7.1.26
    tail = t * _polynomial(t, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)) * exp(-(x * x))
    return (1 - tail).apply("copysign", x).replaced(x.apply("fabs").compare("<", 1), x * _polynomial(x * x, series))


def _floor(x: Vector) -> Vector:
    offset = x.like(2.0**23).apply("copysign", x)  # llvm.floor is a library call on older processors
    nearest = x.replaced(x.apply("fabs").compare("<", 2.0**23), (x + offset) - offset)
    return nearest.replaced(nearest.compare(">", x), nearest - 1)


def _sine(x: Vector, half_turns: float) -> Vector:
    """sin(x + pi * half_turns)"""
    turns = _floor(x * (1 / math.pi) + (half_turns + 0.5))
    r, parts = x, (3.140625, 9.67502593994140625e-4)
    for part in (*parts, math.pi - sum(parts)):
        r = r - (turns - half_turns) * part
    value = r * _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    return value.replaced((_floor(turns * 0.5) * 2).compare("!=", turns), -value)


def _extreme(relation: str, a: Vector, b: Vector) -> Vector:
    """NaN on either side gives NaN, as in torch."""
    return a.replaced(b.compare(relation, a), b).replaced(b.compare("!=", b), b)


def _condition(relation: str, a: Vector, b: Vector) -> Vector:
    return a.like(0).replaced(a.compare(relation, b), 1)


_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
FUNCTIONS: dict[str, Callable[..., Vector]] = {
    **{function.__name__: function for function in (exp, expm1, tanh, sigmoid, log, log1p, erf)},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: partial(_condition, relation) for name, relation in _RELATIONS.items()},
    "div": operator.truediv,
    "abs": lambda x: x.apply("fabs"),
    "sqrt": lambda x: x.apply("sqrt"),
    "floor": _floor,
    "sin": partial(_sine, half_turns=0),
    "cos": partial(_sine, half_turns=0.5),
    "maximum": partial(_extreme, ">"),
    "minimum": partial(_extreme, "<"),
    "where": lambda condition, a, b: b.replaced(condition.compare("!=", 0), a),
}

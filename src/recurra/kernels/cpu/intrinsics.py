"""What the Numba driver needs beyond plain Python: raw addresses, atomics, calls by address, the float mode."""

import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _HALF_WORD, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
word = types.int64
FLOAT_BYTES = 4
OPTIONS = {"error_model": "numpy", "_nrt": False}


def compiled(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile once, for this signature alone; Numba would otherwise specialise on each literal argument."""
    return numba.njit(result(*parameters), no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def _primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """An intrinsic from a function of (builder, *values)."""

    def define(emit: Callable[..., Any]) -> Any:
        signature = result(*parameters)

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        typers = [
            lambda _: (signature, generate),
            lambda _, a: (signature, generate),
            lambda _, a, b: (signature, generate),
            lambda _, a, b, c: (signature, generate),
        ]
        return intrinsic(typers[len(parameters)])

    return define


def record_table(fields: Any) -> tuple[Any, Any]:
    """The Numba type of a NamedTuple of words, and a function (address, index) -> that record, in place."""
    record = numba.from_dtype(np.dtype([(name, np.int64) for name in fields._fields], align=True))

    def emit(builder: Any, address: Any, index: Any) -> Any:
        address = builder.add(address, builder.mul(index, _WORD(record.size)))
        return builder.inttoptr(address, ir.ArrayType(_BYTE, record.size).as_pointer())

    return record, _primitive(record, word, word)(emit)


def _pointer_to(element: Any, llvm_type: ir.Type) -> Any:
    return _primitive(types.CPointer(element), word)(lambda builder, at: builder.inttoptr(at, llvm_type.as_pointer()))


words_at = _pointer_to(word, _WORD)
floats_at = _pointer_to(types.float32, ir.FloatType())
bytes_at = _pointer_to(types.uint8, _BYTE)


def _word_pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


@_primitive(types.void, word, word, word)
def copy_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    cgutils.raw_memcpy(builder, *(builder.inttoptr(at, _BYTE.as_pointer()) for at in (target, source)), count, 1)


@_primitive(types.void, word, word)
def zero_bytes(builder: Any, target: Any, count: Any) -> None:
    cgutils.memset(builder, builder.inttoptr(target, _BYTE.as_pointer()), count, 0)


@_primitive(word, word)
def acquire(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_word_pointer(builder, address), "acquire", 8)


@_primitive(types.void, word, word)
def release(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _word_pointer(builder, address), "release", 8)


@_primitive(word, word)
def take_ticket(builder: Any, address: Any) -> Any:
    return builder.atomic_rmw("add", _word_pointer(builder, address), _WORD(1), "acq_rel")


@_primitive(types.boolean, word, word, word)
def swap_if(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    return builder.extract_value(
        builder.cmpxchg(_word_pointer(builder, address), expected, value, "acq_rel", "acquire"), 1
    )


def _call_x86(builder: Any, name: str, *values: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}"), values)


@_primitive(types.void)
def pause(builder: Any) -> None:
    if _IS_X86:
        _call_x86(builder, "sse2.pause")


FLUSH_DENORMALS = 0x8040  # they are a hundred times slower on x86, and fading gradients are full of them


@_primitive(word)
def float_mode(builder: Any) -> Any:
    slot = cgutils.alloca_once_value(builder, _HALF_WORD(0))
    if _IS_X86:
        _call_x86(builder, "sse.stmxcsr", builder.bitcast(slot, _BYTE.as_pointer()))
    return builder.zext(builder.load(slot), _WORD)


@_primitive(types.void, word)
def set_float_mode(builder: Any, mode: Any) -> None:
    slot = cgutils.alloca_once_value(builder, builder.trunc(mode, _HALF_WORD))
    if _IS_X86:
        _call_x86(builder, "sse.ldmxcsr", builder.bitcast(slot, _BYTE.as_pointer()))


@intrinsic
def call_kernel(_context: Any, address: Any, arguments: Any) -> Any:
    """Call a printed kernel with a tuple of words."""
    signature = types.void(word, types.UniTuple(word, len(arguments)))

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * len(unpacked))
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)
        return context.get_dummy_value()

    return signature, generate


@compiled(types.void, word, word, word)
def add_floats(target: int, source: int, count: int) -> None:
    totals, terms = floats_at(target), floats_at(source)
    for index in range(count):
        totals[index] += terms[index]

"""Rows between the caller's tensors and the scan's tables. Lengths, direction and resets all live here.

A group's sequences are sorted longest first, so those still running at any step are its first few. A reversed scan
counts each sequence's steps from its own end, which makes it the same scan.
"""

from typing import Any

from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import (
    FLOAT_BYTES,
    add_floats,
    bytes_at,
    compiled,
    copy_bytes,
    record_table,
    word,
    words_at,
    zero_bytes,
)
from recurra.kernels.cpu.records import Op
from recurra.kernels.cpu.team import CallType, CursorType

PortType, port_at = record_table(records.PortView)
READ, WRITE, PAD, RESET = (int(op) for op in (Op.READ, Op.WRITE, Op.PAD, Op.RESET))


@compiled(types.UniTuple(word, 2), CallType, word)
def sequence_at(call: Any, rank: int) -> tuple[int, int]:
    """The batch index and length of the `rank`-th longest sequence."""
    if call.lengths == 0:
        return rank, call.steps
    sequence = words_at(call.order)[rank]
    return sequence, words_at(call.lengths)[sequence]


@compiled(word, CallType, CursorType, word)
def running(call: Any, cursor: Any, step: int) -> int:
    """How many of the group have a `step`."""
    low, high = 0, cursor.size
    if call.lengths == 0:
        return high
    while low < high:
        middle = (low + high) >> 1
        if sequence_at(call, cursor.first + middle * cursor.spacing)[1] > step:
            low = middle + 1
        else:
            high = middle
    return low


@compiled(types.void, CallType, CursorType, PortType, word, word, word, word, word, word)
def move(call: Any, cursor: Any, port: Any, op: int, table: int, stride: int, width: int, low: int, high: int) -> None:
    """Move rows `low` to `high` of the steps in hand. Outside the steps, `start` is -1 and each sequence has a row."""
    size, first_row = width * FLOAT_BYTES, 0
    if port.address == 0 and op != READ or op == PAD and (call.lengths == 0 or call.step_starts != 0 or port.adds):
        return
    for step in range(cursor.start, cursor.stop):
        count = running(call, cursor, step)
        for index in range(max(low - first_row, 0), min(high - first_row, count)):
            sequence, length = sequence_at(call, cursor.first + index * cursor.spacing)
            row = table + (first_row + index) * stride * FLOAT_BYTES
            outside = port.address + sequence * port.sequence_stride
            if op == PAD:
                for time in range(length, call.steps):
                    zero_bytes(outside + time * port.step_stride, size)
                continue
            if step >= 0:
                time = length - 1 - step if call.is_reversed else step
                if op == RESET and call.is_reversed:
                    # A reset marks a boundary before its step, which a reversed scan crosses after that step.
                    time += 1
                    if time == length:
                        continue
                outside += (words_at(call.step_starts)[time] if call.step_starts else time) * port.step_stride
            if op == WRITE:
                if port.adds:
                    add_floats(outside, row, width)
                else:
                    copy_bytes(outside, row, size)
            elif op == READ and port.address != 0:
                copy_bytes(row, outside, size)
            elif op == READ or bytes_at(outside)[0]:
                zero_bytes(row, size)
        first_row += count

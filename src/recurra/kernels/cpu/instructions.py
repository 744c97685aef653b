"""Executes one phase of a cell's instructions, on the rows in hand."""

from typing import Any

from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import (
    FLOAT_BYTES,
    call_kernel,
    compiled,
    record_table,
    word,
    words_at,
)
from recurra.kernels.cpu.matmul import kernels_at, matmul
from recurra.kernels.cpu.records import Op
from recurra.kernels.cpu.sequences import move, port_at
from recurra.kernels.cpu.stages import Arena
from recurra.kernels.cpu.team import (
    CallType,
    CursorType,
    next_part,
    portion,
)

_, program_at = record_table(records.Program)
InstructionType, instruction_at = record_table(records.Instruction)
SWEEP, MATMUL, OUTER = int(Op.SWEEP), int(Op.MATMUL), int(Op.OUTER)
TAPE, BLOCK, STEP = map(int, Arena)
_OUTER_DEPTH = 192  # rows summed in registers between visits to a weight's gradient


@compiled(types.UniTuple(word, 2), CallType, CursorType, word, word, word)
def locate(call: Any, cursor: Any, arena: int, row: int, column: int) -> tuple[int, int]:
    """The address of a column in the `row`-th row in hand, and the table's stride."""
    program = program_at(call.program, 0)
    if arena == TAPE:
        table, row, stride = call.tape, row + cursor.tape_row, program.tape_stride
    elif arena == BLOCK:
        table, row, stride = cursor.block, row + cursor.block_row, program.block_stride
    else:
        table, stride = cursor.step, program.step_stride
    return table + (row * stride + column) * FLOAT_BYTES, stride


@compiled(word, CallType, CursorType, InstructionType, word)
def sum_address(call: Any, cursor: Any, instruction: Any, share: int) -> int:
    """Where a share adds up an outer product. The first uses the result itself, the others their scratch."""
    if share == 0:
        return words_at(cursor.sums)[instruction.subject] + instruction.offset * FLOAT_BYTES
    program = program_at(call.program, 0)
    own_sums = program.packed_size + (share + 1) * call.share_size - program.sums_size
    return call.scratch + (own_sums + instruction.private_offset + instruction.offset) * FLOAT_BYTES


@compiled(types.void, CallType, CursorType, InstructionType, word, word)
def execute(call: Any, cursor: Any, instruction: Any, part: int, parts: int) -> None:
    """Do one part of an instruction: some columns of a matmul, some rows of anything else."""
    kernels = kernels_at(program_at(call.program, 0).kernels, 0)
    table, stride = locate(call, cursor, instruction.arena, 0, instruction.column)
    other, other_stride = locate(call, cursor, instruction.other_arena, 0, instruction.other_column)
    if instruction.op == MATMUL:
        lanes = kernels.lanes
        low, high = portion(instruction.width // lanes, part, parts)
        weights = (
            cursor.packed + (instruction.offset + low * instruction.stride) * FLOAT_BYTES,
            instruction.stride,
            lanes,
        )
        sizes = (cursor.rows, instruction.depth, (high - low) * lanes)
        result = (other + low * lanes * FLOAT_BYTES, other_stride, 0)
        matmul(kernels, sizes, (table, stride, 1), weights, result, (cursor.start + call.parity) & 1)
    elif instruction.op == OUTER:
        low, high = portion(instruction.depth, part, parts)
        total = sum_address(call, cursor, instruction, cursor.share) + low * instruction.stride * FLOAT_BYTES
        bands = max((cursor.rows + _OUTER_DEPTH - 1) // _OUTER_DEPTH, 1)
        for band in range(bands):
            top, bottom = portion(cursor.rows, band, bands)
            left = (table + (top * stride + low) * FLOAT_BYTES, 1, stride)
            right = (other + top * other_stride * FLOAT_BYTES, kernels.lanes, other_stride)
            result = (total, instruction.stride, cursor.has_summed + band)
            matmul(kernels, (high - low, bottom - top, instruction.width), left, right, result, 0)
    elif instruction.op == SWEEP:
        low, high = portion(cursor.rows, part, parts)
        tape, block = locate(call, cursor, TAPE, low, 0)[0], locate(call, cursor, BLOCK, low, 0)[0]
        call_kernel(
            instruction.subject, (tape, block, locate(call, cursor, STEP, low, 0)[0], cursor.sources, high - low)
        )
    else:
        low, high = portion(cursor.rows, part, parts)
        move(
            call,
            cursor,
            port_at(cursor.ports, instruction.subject),
            instruction.op,
            table,
            stride,
            instruction.width,
            low,
            high,
        )


@compiled(types.void, CallType, CursorType, word, word, word, word)
def run_phase(call: Any, cursor: Any, phase: int, start: int, stop: int, rows: int) -> None:
    program = program_at(call.program, 0)
    cursor.start, cursor.stop, cursor.rows = start, stop, rows
    first, last = words_at(program.phase_starts)[phase], words_at(program.phase_starts)[phase + 1]
    if not call.together:
        for index in range(first, last):
            execute(call, cursor, instruction_at(program.instructions, index), 0, 1)
        return
    while first < last:
        # Moves and sweeps divide the rows alike, so one need not wait for the other threads to finish the last.
        end = first + 1
        if instruction_at(program.instructions, first).op < MATMUL:
            while end < last and instruction_at(program.instructions, end).op < MATMUL:
                end += 1
        part = next_part(call, cursor, -1)
        while part >= 0:
            for index in range(first, end):
                execute(call, cursor, instruction_at(program.instructions, index), part, call.threads)
            part = next_part(call, cursor, part)
        first = end

"""The scan itself, in Numba: it walks a cell's instructions over groups of sequences, blocks of steps, and steps.

Nothing here depends on the cell, the sizes or the vector width, so it is compiled once for a machine.
"""

from typing import Any

import numba
from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import (
    FLOAT_BYTES,
    FLUSH_DENORMALS,
    OPTIONS,
    add_floats,
    call_kernel,
    compiled,
    float_mode,
    record_table,
    set_float_mode,
    take_ticket,
    word,
    words_at,
)
from recurra.kernels.cpu.matmul import kernels_at, matmul, pack, packing_at
from recurra.kernels.cpu.records import Op
from recurra.kernels.cpu.sequences import move, port_at, running, sequence_at
from recurra.kernels.cpu.team import (
    CURSOR_OFFSET,
    MEMBER_BYTES,
    CallType,
    CursorType,
    call_at,
    cursor_at,
    next_part,
    portion,
)
from recurra.kernels.stages import Arena, Phase

_, program_at = record_table(records.Program)
InstructionType, instruction_at = record_table(records.Instruction)
SWEEP, MATMUL, OUTER = int(Op.SWEEP), int(Op.MATMUL), int(Op.OUTER)
TAPE, BLOCK = int(Arena.TAPE), int(Arena.BLOCK)
START, BEFORE, STEP, AFTER, END = map(int, Phase)
_CALL_BYTES, _PORT_BYTES = 8 * len(records.Call._fields), 8 * len(records.PortView._fields)
_ARRIVALS_OFFSET = 8 * records.Call._fields.index("arrivals")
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


@compiled(types.void, CallType, CursorType, InstructionType, word, word)
def execute(call: Any, cursor: Any, todo: Any, part: int, parts: int) -> None:
    """Do one part of an instruction: some columns of a matmul, some rows of anything else."""
    kernels = kernels_at(program_at(call.program, 0).kernels, 0)
    table, stride = locate(call, cursor, todo.arena, 0, todo.column)
    other, other_stride = locate(call, cursor, todo.other_arena, 0, todo.other_column)
    if todo.op == MATMUL:
        lanes = kernels.lanes
        low, high = portion(todo.width // lanes, part, parts)
        weights = (call.scratch + (todo.offset + low * todo.stride) * FLOAT_BYTES, todo.stride, lanes)
        sizes = (cursor.rows, todo.depth, (high - low) * lanes)
        result = (other + low * lanes * FLOAT_BYTES, other_stride, 0)
        matmul(kernels, sizes, (table, stride, 1), weights, result, (cursor.start + call.parity) & 1)
    elif todo.op == OUTER:
        low, high = portion(todo.depth, part, parts)
        out = (
            words_at(cursor.sums)[todo.index]
            if cursor.share == 0
            else cursor.private_sums + todo.private_offset * FLOAT_BYTES
        )
        out += (todo.offset + low * todo.stride) * FLOAT_BYTES
        bands = max((cursor.rows + _OUTER_DEPTH - 1) // _OUTER_DEPTH, 1)
        for band in range(bands):
            top, bottom = portion(cursor.rows, band, bands)
            left = (table + (top * stride + low) * FLOAT_BYTES, 1, stride)
            right = (other + top * other_stride * FLOAT_BYTES, kernels.lanes, other_stride)
            result = (out, todo.stride, cursor.has_summed + band)
            matmul(kernels, (high - low, bottom - top, todo.width), left, right, result, 0)
    else:
        low, high = portion(cursor.rows, part, parts)
        if todo.op == SWEEP:
            tape, block = locate(call, cursor, TAPE, low, 0)[0], locate(call, cursor, BLOCK, low, 0)[0]
            call_kernel(
                todo.index, (tape, block, locate(call, cursor, BLOCK + 1, low, 0)[0], cursor.sources, high - low)
            )
        else:
            move(call, cursor, port_at(cursor.ports, todo.index), todo.op, table, stride, todo.width, low, high)


@compiled(types.void, CallType, CursorType, word, word, word, word)
def run_phase(call: Any, cursor: Any, phase: int, start: int, stop: int, rows: int) -> None:
    program = program_at(call.program, 0)
    cursor.start, cursor.stop, cursor.rows = start, stop, rows
    first, last = words_at(program.phase_starts)[phase], words_at(program.phase_starts)[phase + 1]
    while first < last:
        # Neighbours that both work row by row, or that are both matmuls, need no wait between them.
        todo, end = instruction_at(program.instructions, first), first + 1
        if call.together:
            while (
                end < last
                and todo.op != MATMUL
                and (instruction_at(program.instructions, end).op < MATMUL) == (todo.op < MATMUL)
            ):
                end += 1
            part = next_part(call, cursor, -1)
            while part >= 0:
                for index in range(first, end):
                    execute(call, cursor, instruction_at(program.instructions, index), part, call.threads)
                part = next_part(call, cursor, part)
        else:
            execute(call, cursor, todo, 0, 1)
        first = end


@compiled(types.void, CallType, CursorType, word, word)
def scan_group(call: Any, cursor: Any, tape_start: int, tape_stop: int) -> None:
    is_backward = program_at(call.program, 0).is_backward
    longest = sequence_at(call, cursor.first)[1]
    run_phase(call, cursor, START, -1, 0, cursor.count)
    done, done_rows = 0, 0
    while done < longest:
        steps, rows = 0, 0
        while done + steps < longest:
            more = running(call, cursor, longest - 1 - done - steps if is_backward else done + steps)
            if rows + more > call.block_rows:
                break
            steps, rows = steps + 1, rows + more
        start = longest - done - steps if is_backward else done
        tape_row = tape_stop - done_rows - rows if is_backward else tape_start + done_rows
        cursor.tape_row, cursor.block_row = tape_row, 0
        run_phase(call, cursor, BEFORE, start, start + steps, rows)
        passed = 0
        for index in range(steps):
            step = start + steps - 1 - index if is_backward else start + index
            count = running(call, cursor, step)
            cursor.block_row = rows - passed - count if is_backward else passed
            cursor.tape_row = tape_row + cursor.block_row
            run_phase(call, cursor, STEP, step, step + 1, count)
            passed += count
        cursor.tape_row, cursor.block_row = tape_row, 0
        run_phase(call, cursor, AFTER, start, start + steps, rows)
        cursor.has_summed = 1
        done, done_rows = done + steps, done_rows + rows
    run_phase(call, cursor, END, -1, 0, cursor.count)


@compiled(types.void, CallType, CursorType, word, word)
def scan_share(call: Any, cursor: Any, share: int, shares: int) -> None:
    """Scan a share of the batch. Sequences of unequal length are dealt out in turn, so that shares weigh the same."""
    program = program_at(call.program, 0)
    cursor.share, cursor.has_summed = share, 0
    cursor.private_sums = (
        call.scratch + (program.packed_size + (share + 1) * call.share_size - program.sums_size) * FLOAT_BYTES
    )
    cursor.step = call.scratch + (program.packed_size + share * call.share_size) * FLOAT_BYTES
    cursor.block = cursor.step + call.group_rows * program.step_stride * FLOAT_BYTES
    if call.lengths == 0:
        first, stop = portion(call.batch, share, shares)
        count, cursor.spacing, tape_row = stop - first, 1, first * call.steps
    else:
        first, count, cursor.spacing, tape_row = share, (call.batch - share + shares - 1) // shares, shares, 0
        for rank in range(call.batch):
            if rank % shares < share:
                tape_row += sequence_at(call, rank)[1]
    groups = (count + call.group_rows - 1) // call.group_rows
    for group in range(groups):
        low, high = portion(count, group, groups)
        cursor.first, cursor.count, tape_start = first + low * cursor.spacing, high - low, tape_row
        for index in range(cursor.count):
            tape_row += sequence_at(call, cursor.first + index * cursor.spacing)[1]
        scan_group(call, cursor, tape_start, tape_row)
    if not cursor.has_summed:
        run_phase(call, cursor, AFTER, 0, 0, 0)  # a sum over no rows still has to write its zeros


@compiled(types.void, CallType, CursorType, word)
def merge_sums(call: Any, cursor: Any, part: int) -> None:
    """Add the other shares' weight gradients to the first's, always in the same order."""
    program = program_at(call.program, 0)
    starts = words_at(program.phase_starts)
    for index in range(starts[AFTER], starts[AFTER + 1]):
        todo = instruction_at(program.instructions, index)
        if todo.op == OUTER:
            low, high = portion(todo.depth, part, call.threads)
            for share in range(1, call.threads):
                private = program.packed_size + (share + 1) * call.share_size - program.sums_size + todo.private_offset
                for row in range(low, high):
                    offset = (todo.offset + row * todo.stride) * FLOAT_BYTES
                    add_floats(
                        words_at(cursor.sums)[todo.index] + offset,
                        call.scratch + private * FLOAT_BYTES + offset,
                        todo.width,
                    )


def scan(address: int) -> None:
    """Each of the call's threads enters here; any beyond its count leave at once."""
    call = call_at(address, 0)
    member = take_ticket(address + _ARRIVALS_OFFSET)
    if member >= call.threads:
        return
    program = program_at(call.program, 0)
    ports = address + _CALL_BYTES
    sources = ports + program.port_count * _PORT_BYTES
    sums = sources + 8 * program.source_count
    members = sums + 8 * program.sum_count
    cursor = cursor_at(members + member * MEMBER_BYTES + CURSOR_OFFSET, 0)
    cursor.member, cursor.members, cursor.ports, cursor.sources, cursor.sums = member, members, ports, sources, sums
    mode = float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)

    part = next_part(call, cursor, -1) if call.needs_packing else -1
    while part >= 0:
        for index in range(program.packing_count):
            packing = packing_at(program.packings, index)
            pack(
                kernels_at(program.kernels, 0),
                packing,
                words_at(sources)[packing.source],
                call.scratch,
                part,
                call.threads,
            )
        part = next_part(call, cursor, part)
    if call.together:
        scan_share(call, cursor, 0, 1)
    else:
        part = next_part(call, cursor, -1)
        while part >= 0:
            scan_share(call, cursor, part, call.threads)
            part = next_part(call, cursor, part)
        part = next_part(call, cursor, -1) if program.sum_count else -1
        while part >= 0:
            merge_sums(call, cursor, part)
            part = next_part(call, cursor, part)
    set_float_mode(mode)


def print_driver() -> str:
    entry = numba.cfunc(types.void(word), **OPTIONS)(scan)
    return entry.inspect_llvm().replace(entry.native_name, "recurra_scan")

"""The scan itself, in Numba: it walks a cell's instructions over groups of sequences, blocks of steps, and steps.

Nothing here depends on the cell, the sizes or the vector width, so it is compiled once for a machine.
"""

from typing import Any

import numba
from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.instructions import OUTER, instruction_at, program_at, run_phase, sum_address
from recurra.kernels.cpu.intrinsics import (
    FLOAT_BYTES,
    FLUSH_DENORMALS,
    OPTIONS,
    add_floats,
    compiled,
    float_mode,
    set_float_mode,
    take_ticket,
    word,
    words_at,
)
from recurra.kernels.cpu.matmul import kernels_at, pack, packing_at
from recurra.kernels.cpu.sequences import running, sequence_at
from recurra.kernels.cpu.stages import Phase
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

START, BEFORE, STEP, AFTER, END = map(int, Phase)
_CALL_BYTES, _PORT_BYTES = 8 * len(records.Call._fields), 8 * len(records.PortView._fields)
_ARRIVALS_OFFSET = 8 * records.Call._fields.index("arrivals")


@compiled(types.void, CallType, CursorType, word, word)
def scan_group(call: Any, cursor: Any, tape_start: int, tape_stop: int) -> None:
    is_backward = program_at(call.program, 0).is_backward
    longest = sequence_at(call, cursor.first)[1]
    run_phase(call, cursor, START, -1, 0, cursor.size)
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
    run_phase(call, cursor, END, -1, 0, cursor.size)


@compiled(types.void, CallType, CursorType, word, word)
def pack_weights(call: Any, cursor: Any, part: int, parts: int) -> None:
    program = program_at(call.program, 0)
    for index in range(program.packing_count if call.needs_packing else 0):
        packing = packing_at(program.packings, index)
        source = words_at(cursor.sources)[packing.source]
        pack(kernels_at(program.kernels, 0), packing, source, cursor.packed, part, parts)


@compiled(types.void, CallType, CursorType, word, word)
def scan_share(call: Any, cursor: Any, share: int, shares: int) -> None:
    """Scan a share of the batch. Sequences of unequal length are dealt out in turn, so that shares weigh the same."""
    program = program_at(call.program, 0)
    cursor.share, cursor.has_summed = share, 0
    cursor.step = call.scratch + (program.packed_size + share * call.share_size) * FLOAT_BYTES
    if call.packs_apart:
        cursor.packed, cursor.step = cursor.step, cursor.step + program.packed_size * FLOAT_BYTES
        pack_weights(call, cursor, 0, 1)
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
        cursor.first, cursor.size, tape_start = first + low * cursor.spacing, high - low, tape_row
        for index in range(cursor.size):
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
        instruction = instruction_at(program.instructions, index)
        if instruction.op == OUTER:
            low, high = portion(instruction.depth, part, call.threads)
            total = sum_address(call, cursor, instruction, 0)
            for share in range(1, call.threads):
                own = sum_address(call, cursor, instruction, share)
                for row in range(low, high):
                    offset = row * instruction.stride * FLOAT_BYTES
                    add_floats(total + offset, own + offset, instruction.width)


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

    cursor.packed = call.scratch
    part = next_part(call, cursor, -1) if call.needs_packing and not call.packs_apart else -1
    while part >= 0:
        pack_weights(call, cursor, part, call.threads)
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

"""Threads that share work in rounds, without a barrier that could hang.

A round has one part for each thread. A thread does its own part, then waits for the others. A part that nobody has
begun is taken over, so the scan finishes, with the same result, however few threads really run.
"""

from typing import Any

from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import acquire, compiled, pause, record_table, release, swap_if, word

CallType, call_at = record_table(records.Call)
CursorType, cursor_at = record_table(records.Cursor)

MEMBER_BYTES = 8 * records.MEMBER_WORDS
_PROGRESS_OFFSET = 128
CURSOR_OFFSET = 256
_PATIENCE = 1000  # spins, some tens of microseconds


@compiled(word, CallType, CursorType, word)
def next_part(call: Any, cursor: Any, finished: int) -> int:
    """Begin a round (`finished` is -1) or report a part done. Returns a part to do, or -1 once all are done."""
    if finished < 0:
        cursor.round += 1
        if swap_if(cursor.members + cursor.member * MEMBER_BYTES, cursor.round - 1, cursor.round):
            return cursor.member
    else:
        release(cursor.members + finished * MEMBER_BYTES + _PROGRESS_OFFSET, cursor.round)
    spins = _PATIENCE if cursor.is_impatient else 0
    while True:
        is_done = True
        for part in range(call.threads):
            claim = cursor.members + part * MEMBER_BYTES
            if acquire(claim + _PROGRESS_OFFSET) < cursor.round:
                is_done = False
                if spins >= _PATIENCE:
                    # Having taken over once, expect to again, until a part turns out to be in hand.
                    cursor.is_impatient = acquire(claim) < cursor.round and swap_if(
                        claim, cursor.round - 1, cursor.round
                    )
                    if cursor.is_impatient:
                        return part
        if is_done:
            return -1
        spins += 1
        pause()


@compiled(types.UniTuple(word, 2), word, word, word)
def portion(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one of `parts` nearly equal portions."""
    if parts == 1:
        return 0, count
    return count * part // parts, count * (part + 1) // parts

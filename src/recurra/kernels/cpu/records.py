"""What Python hands to the compiled scan: tables of 64-bit integers. Strides count floats unless marked as bytes."""

from enum import IntEnum
from typing import NamedTuple


class Op(IntEnum):
    SWEEP = 0
    READ = 1
    WRITE = 2
    PAD = 3
    RESET = 4
    MATMUL = 5
    OUTER = 6


class Kernels(NamedTuple):
    """The shared matmul kernels of one processor."""

    lanes: int
    tile_rows: int
    tile_vectors: int  # address of the widest tile's vectors, by rows
    tiles: int  # address of the tiles' addresses, by rows * TILE_TABLE_STRIDE + vectors
    pack_rows: int
    pack_columns: int


TILE_TABLE_STRIDE = 16


class Instruction(NamedTuple):
    op: int
    arena: int = 0  # the place moved, or the left operand
    column: int = 0
    width: int = 0  # of the move or the result
    other_arena: int = 0  # a matmul's result, or an outer product's right operand
    other_column: int = 0
    depth: int = 0  # of the left operand
    subject: int = 0  # the port or batch sum; a sweep's address
    offset: int = 0  # into the packed weights or the batch sum
    stride: int = 0  # from panel to panel, or of the batch sum's rows
    private_offset: int = 0  # into a thread's own copy of the batch sums


class Packing(NamedTuple):
    source: int
    source_offset: int
    input_stride: int
    output_stride: int
    depth: int
    width: int
    offset: int
    panel_stride: int


class Program(NamedTuple):
    kernels: int
    instructions: int
    phase_starts: int  # address of each phase's first instruction number, and the count after them
    packings: int
    packing_count: int
    packed_size: int
    sums_size: int
    tape_stride: int
    block_stride: int
    step_stride: int
    is_backward: int
    port_count: int
    source_count: int
    sum_count: int


class Split(NamedTuple):
    """How a call's work is divided. Apart, each thread scans its own sequences; together, all share each stage."""

    threads: int
    together: int
    group_rows: int  # sequences scanned at a time
    block_rows: int  # rows of a block of steps, at most
    packs_apart: int  # each share packs the weights for itself, so that they never cross between cores
    share_size: int  # floats of scratch for each thread that works apart


class Call(NamedTuple):
    """Followed by the ports, the sources' addresses, the batch sums' addresses, and a zeroed Member for each thread."""

    program: int
    scratch: int
    tape: int
    needs_packing: int
    is_reversed: int
    batch: int
    steps: int
    lengths: int  # 0 where all sequences are whole
    order: int  # the sequences, longest first
    step_starts: int  # each step's first row in packed input; 0 for padded input
    threads: int
    together: int
    group_rows: int
    block_rows: int
    packs_apart: int
    share_size: int
    parity: int  # flipped by a caller that scans one step at a time
    arrivals: int


class PortView(NamedTuple):
    """Strides are in bytes. With no address, a port reads as zeros and is not written."""

    address: int = 0
    step_stride: int = 0
    sequence_stride: int = 0
    adds: int = 0


# Each thread has a cache-line pair for its claim, one for its progress, and the rest for its Cursor.
MEMBER_WORDS = 64


class Cursor(NamedTuple):
    """Where one thread is in the scan."""

    member: int
    members: int  # the address of the first
    round: int
    is_impatient: int
    ports: int
    sources: int
    sums: int
    share: int
    packed: int
    block: int
    step: int
    first: int  # the group is the sequences order[first + spacing * i] for i < size
    spacing: int
    size: int
    start: int  # the steps in hand, and their rows
    stop: int
    rows: int
    tape_row: int
    block_row: int
    has_summed: int

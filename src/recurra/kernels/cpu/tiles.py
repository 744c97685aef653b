"""Prints the matmul kernels that every cell shares: register tiles, and the packing of weights for them.

A packed weight is a series of panels. A panel is one vector of columns wide, and its rows follow one another.
"""

from llvmlite import ir

from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.vector import INT, POINTER, Code, Vector

MAX_TILE_VECTORS = 8


def tile_vectors(target: Target, rows: int) -> int:
    """How wide a tile may be when the whole matmul has only `rows` rows; it takes 8 sums to hide the FMA's latency."""
    return max(target.tile_vectors, MAX_TILE_VECTORS // rows)


def tile_shapes(target: Target) -> list[tuple[int, int]]:
    heights = range(1, target.tile_rows + 1)
    return [(rows, vectors) for rows in heights for vectors in range(1, tile_vectors(target, rows) + 1)]


def print_tiles(target: Target) -> str:
    module = ir.Module()
    for rows, vectors in tile_shapes(target):
        _print_tile(module, target.lanes, rows, vectors)
    _print_pack_rows(module, target.lanes)
    _print_pack_columns(module, target.lanes)
    return str(module)


def _print_tile(module: ir.Module, lanes: int, rows: int, vectors: int) -> None:
    """c[r, v] (+)= sum over k of a[r, k] * b[k, v], writing only `last_lanes` lanes of the last vector."""
    code = Code(module, f"tile{rows}x{vectors}", [POINTER, INT, INT, POINTER, INT, INT, POINTER, *[INT] * 4, POINTER])
    a, a_row, a_depth, b, b_vector, b_depth, c, c_row, depth, last_lanes, adds, ahead = code.args
    sums = {(r, v): code.variable(code.constant(0, lanes)) for r in range(rows) for v in range(vectors)}
    with code.loop(depth) as k:
        if rows > 2:  # a thinner tile is already waiting on the cache
            code.prefetch(code.at(ahead, k, b_depth))
        weights = [code.read(code.at(code.at(b, k, b_depth), v, b_vector), lanes) for v in range(vectors)]
        for r in range(rows):
            value = code.read(code.at(code.at(a, k, a_depth), r, a_row), 1).spread(lanes)
            for v in range(vectors):
                total, set_total = sums[r, v]
                set_total(total() + value * weights[v])

    def write_results(last_mask: ir.Value | None) -> None:
        with code.if_else(code.icmp_signed("!=", adds, INT(0))) as branches:
            for branch, is_added in zip(branches, (True, False), strict=True):
                with branch:
                    for (r, v), (total, _) in sums.items():
                        address = code.at(code.at(c, r, c_row), v * lanes)
                        mask = last_mask if v == vectors - 1 else None
                        code.write(address, total() + code.read(address, lanes, mask) if is_added else total(), mask)

    with code.if_else(code.icmp_signed("==", last_lanes, INT(lanes))) as (whole, partial):
        with whole:
            write_results(None)
        with partial:
            write_results(code.first_lanes(last_lanes, lanes))
    code.ret_void()


def _print_pack_rows(module: ir.Module, lanes: int) -> None:
    """One panel from a weight whose columns are adjacent in memory."""
    code = Code(module, "pack_rows", [POINTER, INT, POINTER, INT, INT])
    source, stride, panel, depth, columns = code.args
    with code.if_else(code.icmp_signed("==", columns, INT(lanes))) as branches:
        for branch, is_whole in zip(branches, (True, False), strict=True):
            with branch, code.loop(depth) as k:
                mask = None if is_whole else code.first_lanes(columns, lanes)
                code.write(code.at(panel, k, lanes), code.read(code.at(source, k, stride), lanes, mask))
    code.ret_void()


def _print_pack_columns(module: ir.Module, lanes: int) -> None:
    """One panel from a weight whose rows are adjacent, as in `linear`. It writes whole squares of lanes × lanes."""
    code = Code(module, "pack_columns", [POINTER, INT, POINTER, INT, INT])
    source, stride, panel, depth, columns = code.args
    last = code.sub(columns, INT(1))  # lanes past the last column repeat it
    starts = [code.at(source, code.intrinsic("llvm.smin.i64", INT, INT(lane), last), stride) for lane in range(lanes)]

    def pack_square(square: ir.Value, mask: ir.Value | None) -> None:
        vectors = _transposed([code.read(code.at(start, square, lanes), lanes, mask) for start in starts])
        for k, vector in enumerate(vectors):
            code.write(code.at(code.at(panel, square, lanes * lanes), k * lanes), vector)

    squares, rest = code.udiv(depth, INT(lanes)), code.urem(depth, INT(lanes))
    with code.loop(squares) as square:
        pack_square(square, None)
    with code.if_then(code.icmp_signed(">", rest, INT(0))):
        pack_square(squares, code.first_lanes(rest, lanes))
    code.ret_void()


def _transposed(vectors: list[Vector]) -> list[Vector]:
    """Swap the off-diagonal blocks of 1 lane, then of 2, 4..."""
    lanes, block = len(vectors), 1
    while block < lanes:
        upper = [lane if not lane & block else lanes + lane - block for lane in range(lanes)]
        lower = [lane + block for lane in upper]
        vectors = [
            vectors[row & ~block].shuffled(lower if row & block else upper, vectors[row | block])
            for row in range(lanes)
        ]
        block *= 2
    return vectors

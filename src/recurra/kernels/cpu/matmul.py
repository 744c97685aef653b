"""Matmuls from register tiles, and the packing of weights into panels."""

from typing import Any

from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import FLOAT_BYTES, call_kernel, compiled, record_table, word, words_at
from recurra.kernels.cpu.records import TILE_TABLE_STRIDE
from recurra.kernels.cpu.team import portion

KernelsType, kernels_at = record_table(records.Kernels)
PackingType, packing_at = record_table(records.Packing)
Triple = types.UniTuple(word, 3)

_OPERAND_FLOATS = 48 * 1024  # of the left operand at a time, to stay in the second-level cache
_PACKING_DEPTH = 32


@compiled(word, word, word)
def _next_piece(left: int, most: int) -> int:
    """The last pieces share what is left, so that none is too thin to keep the FMA units busy."""
    if left <= most:
        return left
    if left <= 2 * most:
        return (left + 1) >> 1
    return (left + 2) // 3 if left <= 3 * most else most


@compiled(types.void, KernelsType, Triple, Triple, Triple, Triple, word)
def matmul(kernels: Any, sizes: Any, left: Any, right: Any, result: Any, from_last: int) -> None:
    """`sizes` is (rows, depth, width). `left` is (address, row stride, depth stride), `right` (address, panel stride,
    depth stride) and `result` (address, row stride, whether to add to it).

    Taking the panels `from_last` at every other step begins with those that are still in the cache.
    """
    rows, depth, width = sizes
    (a, a_row, a_depth), (b, b_panel, b_depth), (c, c_row, adds) = left, right, result
    lanes, tile_rows, tiles = kernels.lanes, kernels.tile_rows, words_at(kernels.tiles)
    panels = (width + lanes - 1) // lanes
    widest = words_at(kernels.tile_vectors)[min(rows, tile_rows)]
    band_rows = max(_OPERAND_FLOATS // (depth * tile_rows + 1), 4) * tile_rows
    top = 0
    while top < rows:
        bottom = rows if 2 * (rows - top) < 3 * band_rows else top + band_rows
        done = 0
        while done < panels:
            vectors = _next_piece(panels - done, widest)
            panel = panels - done - vectors if from_last else done
            last_lanes = min(width - (panel + vectors - 1) * lanes, lanes)
            weights = b + panel * b_panel * FLOAT_BYTES
            row, fetched = top, 0
            while row < bottom:
                height = _next_piece(bottom - row, tile_rows)
                # Each tile prefetches one of the panels that come next.
                ahead = 0 if fetched >= widest else -1 - fetched if from_last else vectors + fetched
                arguments = (
                    a + row * a_row * FLOAT_BYTES, a_row, a_depth,
                    weights, b_panel, b_depth,
                    c + (row * c_row + panel * lanes) * FLOAT_BYTES, c_row,
                    depth, last_lanes, adds,
                    weights + ahead * b_panel * FLOAT_BYTES,
                )  # fmt: skip
                call_kernel(tiles[height * TILE_TABLE_STRIDE + vectors], arguments)
                row, fetched = row + height, fetched + 1
            done += vectors
        top = bottom


@compiled(types.void, KernelsType, PackingType, word, word, word, word)
def pack(kernels: Any, packing: Any, source: int, packed: int, part: int, parts: int) -> None:
    lanes = kernels.lanes
    first, last = portion((packing.width + lanes - 1) // lanes, part, parts)
    if packing.input_stride == 1:
        kernel, stride, band = kernels.pack_columns, packing.output_stride, packing.depth
    else:
        kernel, stride, band = kernels.pack_rows, packing.input_stride, _PACKING_DEPTH
    for index in range((packing.depth + band - 1) // band):
        top = index * band
        for panel in range(first, last):
            origin = packing.source_offset + top * packing.input_stride + panel * lanes * packing.output_stride
            target = packing.offset + panel * packing.panel_stride + top * lanes
            depth, columns = min(band, packing.depth - top), min(lanes, packing.width - panel * lanes)
            call_kernel(kernel, (source + origin * FLOAT_BYTES, stride, packed + target * FLOAT_BYTES, depth, columns))

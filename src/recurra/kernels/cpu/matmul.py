"""Matmuls from register tiles, and the packing of weights into panels."""

from typing import Any

from numba import types

from recurra.kernels.cpu import records
from recurra.kernels.cpu.intrinsics import FLOAT_BYTES, call_kernel, compiled, record_table, word, words_at
from recurra.kernels.cpu.records import TILE_TABLE_STRIDE
from recurra.kernels.cpu.team import portion

KernelsType, kernels_at = record_table(records.Kernels)
PackingType, packing_at = record_table(records.Packing)
Strided = types.UniTuple(word, 3)

_OPERAND_FLOATS = 48 * 1024  # of the left operand at a time, to stay in the second-level cache
_PACKING_DEPTH = 32


@compiled(types.void, KernelsType, Strided, Strided, word, word, word, word, word, word)
def matmul(
    kernels: Any, left: Any, right: Any, out: int, out_row: int, rows: int, depth: int, width: int, adds: int
) -> None:
    """out (rows, width) (+)= left (address, row stride, depth stride) @ right (address, panel stride, depth stride)."""
    a, a_row, a_depth = left
    b, b_panel, b_depth = right
    lanes, tile_rows, tiles = kernels.lanes, kernels.tile_rows, words_at(kernels.tiles)
    panels = (width + lanes - 1) // lanes
    widest = words_at(kernels.tile_vectors)[min(rows, tile_rows)]
    band_rows = max(_OPERAND_FLOATS // (depth * tile_rows + 1), 4) * tile_rows
    top = 0
    while top < rows:
        bottom = rows if 2 * (rows - top) < 3 * band_rows else top + band_rows
        panel = 0
        while panel < panels:
            # The last two tiles share what is left, so that neither is too thin to keep the FMA units busy.
            vectors = panels - panel
            vectors = widest if vectors >= 2 * widest else vectors if vectors <= widest else (vectors + 1) >> 1
            last_lanes = min(width - (panel + vectors - 1) * lanes, lanes)
            weights = b + panel * b_panel * FLOAT_BYTES
            row, ahead = top, vectors
            while row < bottom:
                height = bottom - row
                height = (
                    tile_rows
                    if height > 3 * tile_rows
                    else height
                    if height <= tile_rows
                    else (height + 1) >> 1
                    if height <= 2 * tile_rows
                    else (height + 2) // 3
                )
                arguments = (
                    a + row * a_row * FLOAT_BYTES, a_row, a_depth,
                    weights, b_panel, b_depth,
                    out + (row * out_row + panel * lanes) * FLOAT_BYTES, out_row,
                    depth, last_lanes, adds,
                    weights + (ahead if ahead < vectors + widest else 0) * b_panel * FLOAT_BYTES,
                )  # fmt: skip
                call_kernel(tiles[height * TILE_TABLE_STRIDE + vectors], arguments)
                row += height
                ahead += 1  # each tile fetches one of the next panels
            panel += vectors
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

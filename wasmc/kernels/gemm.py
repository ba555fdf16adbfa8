"""The template for matrix products and convolutions.

A task multiplies a block of rows by a few panels into a tile on the stack, and then runs the epilogue over
that tile. Rows are reached through a table of addresses, so a convolution needs no copy of its windows.
"""

from __future__ import annotations

from dataclasses import dataclass

from wasmc.base import dims
from wasmc.base.dims import Dim, Shape, Symbol
from wasmc.base.dtypes import DType
from wasmc.kernels.access import Sink, Source, any_index
from wasmc.kernels.microkernel import Microkernel, microkernel
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Load, Pointer, size
from wasmc.loop.indices import Index, flatten, unflatten
from wasmc.loop.target import Target


@dataclass(frozen=True)
class GemmSchedule:
    rows: int  # of a register tile
    unroll: int
    block_bytes: int = 192 << 10  # of the rows that stay in the second-level cache while all panels pass
    block_rows: int = 144
    block_panels: int = 4


def default_schedule(target: Target) -> GemmSchedule:
    if not target.vector_bytes:
        return GemmSchedule(rows=1, unroll=1)
    return GemmSchedule(rows=6 if target.relaxed else 5, unroll=4)


@dataclass(frozen=True)
class GemmShape:
    batch: Shape
    rows: Shape
    depth: Shape
    columns: Dim
    width: int  # of a panel


def gemm(
    b: Builder, shape: GemmShape, a: Source, panels: Pointer, sink: Sink, schedule: GemmSchedule
) -> None:
    """Each element of `a` must be a plain load, evenly spaced along the depth."""
    row_count, depth = dims.product(shape.rows), dims.product(shape.depth)
    panel_count = dims.ceil_div(shape.columns, shape.width)
    pitch = schedule.block_panels * shape.width
    run, levels = _runs(shape, a)
    multiply = microkernel(
        b.target,
        Microkernel(
            panels.dtype,
            schedule.rows,
            shape.width,
            schedule.unroll,
            run % schedule.unroll != 0,
            len(levels),
            pitch,
        ),
    )
    # Windows overlap, so a row brings about twice its last axis into the cache, and not its whole depth.
    row_bytes = min(dims.estimate(depth), 2 * dims.estimate(shape.depth[-1])) * panels.dtype.itemsize
    tiles = max(min(schedule.block_bytes // max(row_bytes, 1), schedule.block_rows) // schedule.rows, 1)
    most = tiles * schedule.rows
    row_blocks = dims.ceil_div(row_count, most)
    block = dims.ceil_div(dims.ceil_div(row_count, schedule.rows), row_blocks) * schedule.rows
    column_blocks = dims.ceil_div(shape.columns, pitch)

    with b.parallel((*shape.batch, row_blocks, column_blocks), block * depth * pitch // 4) as (
        *batch,
        down,
        across,
    ):
        first = down * block
        height = dims.minimum(row_count - first, block)

        def index(row: Dim) -> Index:
            return (*batch, *unflatten(first + row, shape.rows))

        starts, tile = b.local(DType.I32, most), b.local(panels.dtype, most * pitch)
        base = Pointer(_address(a, any_index(shape.batch + shape.rows + shape.depth)).base, panels.dtype)
        with b.loop(height) as row:
            b.store(starts + row, size(_address(a, index(row) + (0,) * len(shape.depth)).offset))
        first_panel = across * schedule.block_panels
        count = dims.minimum(panel_count - first_panel, schedule.block_panels)
        weights = panels + (flatten(batch, shape.batch) * panel_count + first_panel) * depth * shape.width
        b.call(
            multiply, base, starts, weights, tile, height, count, run, *(n for level in levels for n in level)
        )
        with b.loop(height) as row:
            length = dims.minimum(shape.columns - across * pitch, pitch)
            lanes = b.target.lanes(panels.dtype)
            whole = shape.columns % lanes == 0
            for column in b.vectorized(length // lanes * lanes if whole else length, lanes):
                sink((*index(row), across * pitch + column), tile[row * pitch + column])


def _address(a: Source, index: Index) -> Pointer:
    element = a(index)
    assert isinstance(element, Load), "the rows of a product must be stored"
    return element.pointer


def _runs(shape: GemmShape, a: Source) -> tuple[Dim, list[tuple[Dim, Dim]]]:
    """The depth as a run of neighbouring elements, and the `(count, stride)` of each loop around it."""
    index = any_index(shape.batch + shape.rows + shape.depth)
    offset = _address(a, index).offset
    loops: list[tuple[Dim, Dim]] = [(1, 1)]
    for axis, extent in zip(reversed(index), reversed(shape.depth), strict=False):
        if isinstance(axis, Symbol):
            stride = dims.stride_of(offset, axis)
            assert stride is not None, "the depth of a product must be evenly spaced"
            count, step = loops[0]
            if stride == count * step:
                loops[0] = (count * extent, step)
            else:
                loops.insert(0, (extent, stride))
    return loops[-1][0], loops[:-1]

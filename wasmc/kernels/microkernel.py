"""The innermost loops of every matrix product and convolution.

One such function serves a whole module. So the code stays small, and an engine moves it to its optimizing
tier within the first layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import add

from wasmc.base import dims
from wasmc.base.dims import Dim, Symbol
from wasmc.base.dtypes import DType
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Pointer, Var, as_dim, const, muladd, pinned, size
from wasmc.loop.stmt import Function
from wasmc.loop.target import Target

_CHAINS = 8  # multiply-adds in flight that keep two units with a latency of four busy


@dataclass(frozen=True)
class Microkernel:
    dtype: DType
    rows: int  # rows * width accumulators, a row of the panel and one operand must fit the registers
    width: int  # columns in a panel
    unroll: int  # steps along the depth in one iteration
    ragged: bool  # the run may be no multiple of `unroll`
    levels: int  # loops around the run, such as the rows of a convolution's window
    pitch: int  # elements between rows of the result


@cache
def microkernel(target: Target, shape: Microkernel) -> Function:
    """`f(a, starts, panels, result, rows, count, run, *(taps, stride))` multiplies rows by `count` panels.

    Row `r` begins `starts[r]` elements into `a`. Its depth is `run` neighbouring elements, `taps` times at
    a distance of `stride` for each level.
    """
    b = Builder(target)
    a, panels, result = (Pointer(name, shape.dtype) for name in ("a", "panels", "result"))
    starts = Pointer("starts", DType.I32)
    rows, count, run = Symbol("rows"), Symbol("count"), Symbol("run")
    levels = [(Symbol(f"taps{level}"), Symbol(f"stride{level}")) for level in range(shape.levels)]
    panel_size = dims.product(taps for taps, _ in levels) * run * shape.width

    with b.loop(count) as position:
        panel = b.cursor(panels + position * panel_size)

        def tile(first: Dim, height: int) -> None:
            sums = _multiply(
                b, shape, [a + as_dim(starts[first + r]) for r in range(height)], panel, run, levels
            )
            corner = b.cursor(result + first * shape.pitch + position * shape.width)
            for r, row in enumerate(sums):
                for v, vector in enumerate(row):
                    b.store(corner + r * shape.pitch + v * vector.lanes, vector)

        with b.loop(rows // shape.rows) as whole:
            tile(whole * shape.rows, shape.rows)
        for height in range(1, shape.rows):
            with b.when(size(rows % shape.rows).eq(height)):
                tile(rows // shape.rows * shape.rows, height)
    flat = (symbol for level in levels for symbol in level)
    return b.finish("multiply", (a, starts, panels, result, rows, count, run, *flat))


def _multiply(
    b: Builder,
    shape: Microkernel,
    rows: list[Pointer],
    panel: Pointer,
    run: Dim,
    levels: Sequence[tuple[Dim, Dim]],
) -> list[list[Var]]:
    lanes = b.target.lanes(shape.dtype)
    vectors = shape.width // lanes
    # With few rows, successive steps go to accumulators of their own: this is the matrix-vector path.
    chains = max(1, min(shape.unroll, _CHAINS // (len(rows) * vectors)))
    zero = const(0, shape.dtype, lanes)
    sums = [[[b.var(zero) for _ in range(vectors)] for _ in rows] for _ in range(chains)]
    weights = b.cursor(panel)

    def steps(cursors: list[Pointer], count: int) -> None:
        for k in range(count):
            columns = [b.var((weights + k * shape.width + v * lanes).load(lanes)) for v in range(vectors)]
            for cursor, totals in zip(cursors, sums[k % chains], strict=True):
                element = b.var(cursor[k])
                for total, column in zip(totals, columns, strict=True):
                    updated = muladd(element, column, total)
                    b.set(total, pinned(updated) if lanes > 1 else updated)
        for cursor in cursors:
            b.advance(cursor, count)
        b.advance(weights, count * shape.width)

    with b.loops(tuple(taps for taps, _ in levels)) as taps:
        offset = dims.total(tap * stride for tap, (_, stride) in zip(taps, levels, strict=True))
        cursors = [b.cursor(row + offset) for row in rows]
        with b.loop(run // shape.unroll):
            steps(cursors, shape.unroll)
        with b.loop(run % shape.unroll if shape.ragged else 0):
            steps(cursors, 1)
    return [
        [b.var(reduce(add, (chain[r][v] for chain in sums))) for v in range(vectors)]
        for r in range(len(rows))
    ]

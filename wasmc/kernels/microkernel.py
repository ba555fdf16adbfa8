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
from wasmc.loop.expr import Expr, Intrinsic, Pointer, Var, as_dim, const, muladd, pinned, size, splat
from wasmc.loop.stmt import Function
from wasmc.loop.target import Target

_CHAINS = 8  # multiply-adds in flight that keep two units with a latency of four busy


@dataclass(frozen=True)
class Microkernel:
    left: DType
    right: DType
    paired: bool  # int16 times int8 or int16, two steps of the depth at once
    rows: int  # rows * width accumulators, a row of the panel and one operand must fit the registers
    width: int  # columns in a panel
    unroll: int  # steps along the depth in one iteration
    ragged: bool  # the run may be no whole number of iterations
    levels: int  # loops around the run, such as the rows of a convolution's window

    @property
    def result(self) -> DType:
        return DType.I32 if self.paired else self.left

    @property
    def step(self) -> int:
        return 2 if self.paired else 1


@cache
def microkernel(target: Target, shape: Microkernel) -> Function:
    """`f(a, starts, rows, panels, count, result, pitch, run, *(taps, stride))`: rows times `count` panels.

    Row `r` begins `starts[r]` elements into `a`. Its depth is `run` neighbouring elements, `taps` times at
    a distance of `stride` for each level. Rows of the result are `pitch` elements apart.
    """
    b = Builder(target)
    a, starts = Pointer("a", shape.left), Pointer("starts", DType.I32)
    panels, result = Pointer("panels", shape.right), Pointer("result", shape.result)
    rows, count, pitch, run = map(Symbol, ("rows", "count", "pitch", "run"))
    levels = [(Symbol(f"taps{level}"), Symbol(f"stride{level}")) for level in range(shape.levels)]
    panel_size = dims.product(taps for taps, _ in levels) * run * shape.width

    with b.loop(count) as position:
        panel = b.cursor(panels + position * panel_size)

        def tile(first: Dim, height: int) -> None:
            beginnings = [a + as_dim(starts[first + r]) for r in range(height)]
            sums = _multiply(b, shape, beginnings, panel, run, levels)
            corner = b.cursor(result + first * pitch + position * shape.width)
            for row in sums:
                for v, vector in enumerate(row):
                    b.store(corner + v * vector.lanes, vector)
                b.advance(corner, pitch)

        with b.loop(rows // shape.rows) as whole:
            tile(whole * shape.rows, shape.rows)
        for height in range(1, shape.rows):
            with b.when(size(rows % shape.rows).eq(height)):
                tile(rows // shape.rows * shape.rows, height)
    flat = (symbol for level in levels for symbol in level)
    return b.finish("multiply", (a, starts, rows, panels, count, result, pitch, run, *flat))


def _multiply(
    b: Builder,
    shape: Microkernel,
    rows: list[Pointer],
    panel: Pointer,
    run: Dim,
    levels: Sequence[tuple[Dim, Dim]],
) -> list[list[Var]]:
    lanes = b.target.lanes(shape.result)
    vectors = shape.width // lanes
    # With few rows, successive steps go to accumulators of their own: this is the matrix-vector path.
    chains = 1 if shape.paired else max(1, min(shape.unroll, _CHAINS // (len(rows) * vectors)))
    zero = const(0, shape.result, lanes)
    sums = [[[b.var(zero) for _ in range(vectors)] for _ in rows] for _ in range(chains)]
    weights = b.cursor(panel)

    def steps(cursors: list[Pointer], count: int) -> None:
        for k in range(count):
            places = (weights + (k * shape.width + v * lanes) * shape.step for v in range(vectors))
            columns = [b.var(place.load(lanes * shape.step).to(shape.left)) for place in places]
            for cursor, totals in zip(cursors, sums[k % chains], strict=True):
                element = b.var(cursor.of(shape.result)[k])
                for total, column in zip(totals, columns, strict=True):
                    updated = (
                        total + _dot(element, column) if shape.paired else muladd(element, column, total)
                    )
                    b.set(total, pinned(updated) if lanes > 1 else updated)
        for cursor in cursors:
            b.advance(cursor, count * shape.step)
        b.advance(weights, count * shape.step * shape.width)

    with b.loops(tuple(taps for taps, _ in levels)) as taps:
        offset = dims.total(tap * stride for tap, (_, stride) in zip(taps, levels, strict=True))
        cursors = [b.cursor(row + offset) for row in rows]
        with b.loop(run // shape.step // shape.unroll):
            steps(cursors, shape.unroll)
        with b.loop(run // shape.step % shape.unroll if shape.ragged else 0):
            steps(cursors, 1)
    return [
        [b.var(reduce(add, (chain[r][v] for chain in sums))) for v in range(vectors)]
        for r in range(len(rows))
    ]


def _dot(pair: Expr, columns: Expr) -> Expr:
    """Two int16 in an int32, times pairs of int16. It is exact, so every CPU gives the same result."""
    if columns.lanes == 2:
        return (pair << 16 >> 16) * columns.lane(0).to(DType.I32) + (pair >> 16) * columns.lane(1).to(
            DType.I32
        )
    return Intrinsic(DType.I32, 4, "llvm.wasm.dot", (splat(pair, 4).bits(DType.I16), columns))

"""Kernels whose steps depend on each other: running totals, scattering, sorting and searching."""

from __future__ import annotations

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.loop.builder import Builder
from wasmc.loop.expr import Expr, Pointer, apply, as_dim, const, minimum, select, size
from wasmc.loop.stmt import Copy


def accumulate(b: Builder, fn: Fn, values: Pointer, outer: Dim, length: Dim, inner: Dim) -> None:
    """Replaces `[outer, length, inner]` values by their running totals along the middle axis."""
    with b.loop(outer) as i, b.loop(length, start=1) as j:
        row = values + (i * length + j) * inner
        for k in b.vectorized(inner, b.target.lanes(values.dtype)):
            b.store(row + k, apply(fn, row[k - inner], row[k]))


def scatter(
    b: Builder,
    fn: Fn | None,
    table: Pointer,
    rows: Dim,
    width: Dim,
    positions: Pointer,
    updates: Pointer,
    count: Dim,
) -> None:
    with b.loop(count) as i:
        position = b.var(positions[i])
        with b.when((position >= 0) & (position < rows)):
            row = table + as_dim(position) * width
            for k in b.vectorized(width, b.target.lanes(table.dtype)):
                update = updates[i * width + k]
                b.store(row + k, update if fn is None else apply(fn, row[k], update))


def argsort(b: Builder, values: Pointer, result: Pointer, rows: Dim, length: Dim, descending: bool) -> None:
    """A bottom-up merge sort of each row, which is stable and never quadratic."""
    merged = b.thread_scratch(DType.I32, length)
    with b.loop(rows, cost=length * 100) as row:
        keys, order = values + row * length, result + row * length

        def precedes(first: Expr, second: Expr) -> Expr:
            x, y = (
                keys[as_dim(position)] for position in ((second, first) if descending else (first, second))
            )
            return (x < y) | (x.eq(x) & y.ne(y))

        with b.loop(length) as i:
            b.store(order + i, size(i))
        span = b.var(const(1, DType.I32))
        with b.repeat(span < length):
            left = b.var(const(0, DType.I32))
            with b.repeat(left < length):
                middle = b.var(minimum(left + span, length))
                right, end = b.var(middle), b.var(middle + minimum(span, length - middle))
                with b.loop(as_dim(end), start=as_dim(b.var(left))) as i:
                    x, y = (b.var(order[as_dim(minimum(side, end - 1))]) for side in (left, right))
                    from_right = b.var((left >= middle) | ((right < end) & precedes(y, x)))
                    b.store(merged + i, select(from_right, y, x))
                    b.set(right, right + from_right.to(DType.I32))
                    b.set(left, left + (~from_right).to(DType.I32))
                b.set(left, end)
            b.emit(Copy(order, merged, length))
            b.set(span, span * 2)


def first_false(b: Builder, flags: Pointer, count: Dim) -> Expr:
    """The position of the first flag that is false, or `count`."""
    position = b.var(const(0, DType.I32))
    words = flags.of(DType.U64)
    all_true = int.from_bytes(b"\1" * 8)
    # Both conditions read up to eight bytes past the flags, which the arena has room for.
    with b.repeat((position < dims.floor_div(count, 8)) & words[as_dim(position)].eq(all_true)):
        b.set(position, position + 1)
    b.set(position, position * 8)
    with b.repeat((position < count) & flags[as_dim(position)]):
        b.set(position, position + 1)
    return position

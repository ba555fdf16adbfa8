"""Operators that read and write at positions, or that find positions."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import along, choose, fixed, one_of, scalar
from wasmc.frontend.onnx.operators.arithmetic import mod
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Requirement, Tensor, expect
from wasmc.graph.primitives.checks import Culprit

_REDUCTIONS = {"none": None, "add": Fn.ADD, "mean": Fn.ADD, "mul": Fn.MUL, "min": Fn.MIN, "max": Fn.MAX}


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.lookup_along(x, ops.checked_positions(indices, x.shape[ops.axis_of(axis, x.rank)]), axis)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    expect(0 <= batch_dims < min(x.rank, indices.rank), f"batch_dims cannot be {batch_dims}")
    indices = ops.with_shape(indices, x.shape[:batch_dims] + indices.shape[batch_dims:])
    return ops.lookup(*_as_rows(x, indices, batch_dims))


def _as_rows(x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with the axes that `indices` address joined into one, and the positions on that axis."""
    depth = batch_dims + fixed(indices.shape[-1:], "rank")[0]
    expect(depth <= x.rank, f"{indices.type} cannot index {x.type}")
    rows = ops.full(indices.shape[:-1], 0, DType.I32)
    for axis, size in enumerate(x.shape[:depth]):
        if axis < batch_dims:
            rows = rows * size + ops.positions_along(rows, axis)
        else:
            column = ops.take(indices, ops.constant(axis - batch_dims), -1)
            rows = rows * size + ops.checked_positions(column, size)
    return ops.reshape(x, (dims.product(x.shape[:depth]), *x.shape[depth:])), rows


def _scatter_rows(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
    fn = choose("reduction", reduction, _REDUCTIONS)
    if reduction == "mean":
        return _scatter_mean(rows, positions, updates)
    if rows.dtype is DType.BOOL and fn is not None:
        fn = Fn.MAX if fn in (Fn.ADD, Fn.MAX) else Fn.MIN
    updates = ops.with_shape(updates, positions.shape + rows.shape[1:])
    updates = ops.reshape(updates, (positions.size, *rows.shape[1:]))
    return ops.scatter(rows, ops.flatten(positions), updates, fn)


def _scatter_mean(rows: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    """The old value counts too, and an integer mean is rounded down."""
    wide = rows.dtype if rows.dtype.is_float or rows.dtype is DType.U64 else DType.I64
    total = _scatter_rows(ops.cast(rows, wide), positions, ops.cast(updates, wide), "add")
    ones = [ops.full(shape, 1, wide) for shape in (rows.shape[:1], positions.shape)]
    counts = along(_scatter_rows(ones[0], positions, ones[1], "add"), 0, rows.rank)
    return total / counts if wide.is_float else ops.cast((total - mod(total, counts)) / counts, rows.dtype)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    checked = ops.checked_positions(indices, x.shape[ops.axis_of(axis, x.rank)])
    positions = ops.flat_positions(x, checked, axis)
    return ops.reshape(_scatter_rows(ops.flatten(x), positions, updates, reduction), x.shape)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return ops.reshape(_scatter_rows(*_as_rows(x, indices), updates, reduction), x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    one_of("mode", mode, "linear", "circular")
    axis = ops.axis_of(axis, cache.rank)
    room, length = cache.shape[axis], update.shape[axis]
    update = ops.with_shape(update, (*cache.shape[:axis], length, *cache.shape[axis + 1 :]))
    message = ("the update is longer than the cache",)
    update = ops.require(update, Requirement(length, room, message, exact=False))
    starts = ops.full(cache.shape[:1], 0, DType.I64) if starts is None else starts
    if mode == "linear":
        fits = (starts >= 0) & (starts <= room - length)
        starts = ops.validate(starts, fits, "an update at ", Culprit.VALUE, " does not fit the cache")
    positions = along(starts, 0, cache.rank) + along(ops.iota(length, DType.I64), axis, cache.rank)
    return scatter_elements(cache, ops.expand(ops.fmod(positions, room), update.shape), update, axis=axis)


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count, indices = ops.size_from(depth), ops.unsqueeze(ops.cast(indices, DType.I64), axis)
    classes = along(ops.iota(count, DType.I64), axis, indices.rank)
    off, on = (ops.take(ops.reshape(values, (2,)), ops.constant(i)) for i in range(2))
    return ops.where(ops.equal(ops.where(indices < 0, indices + count, indices), classes), on, off)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    expect({batch_axis, time_axis} == {0, 1}, "the axes of batch and time must be 0 and 1")
    lengths = along(checked_lengths(lengths, x.shape[batch_axis], x.shape[time_axis]), batch_axis, 2)
    time = along(ops.iota(x.shape[time_axis]), time_axis, 2)
    source = ops.where(time < lengths, lengths - 1 - time, time)
    batch = along(ops.iota(x.shape[batch_axis]), batch_axis, 2)
    rows = source * x.shape[1] + batch if time_axis == 0 else batch * x.shape[1] + source
    return ops.lookup(ops.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])), rows)


def checked_lengths(lengths: Tensor, batch: Dim, longest: Dim) -> Tensor:
    lengths = ops.with_shape(lengths, (batch,))
    fits = (lengths >= 0) & (lengths <= longest)
    message = ("the sequence length ", Culprit.VALUE, " is outside 0 to ", longest)
    return ops.cast(ops.validate(lengths, fits, *message), DType.I32)


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    found = ops.nonzero(ops.flatten(ops.cast(x, DType.BOOL)))
    if x.rank == 0:
        return ops.full((0, found.size), 0, DType.I64)
    return ops.cast(ops.stack(unravel(found, x.shape), 0), DType.I64)


def unravel(positions: Tensor, shape: Sequence[Dim]) -> list[Tensor]:
    return [ops.fmod(positions / dims.product(shape[i + 1 :]), size) for i, size in enumerate(shape)]


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (ops.flatten(x), 0) if axis is None else (x, ops.axis_of(axis, x.rank))
    return ops.lookup(x, ops.nonzero(ops.slice_axis(condition, 0, 0, x.shape[axis])), axis)


@operator("TopK")
def top_k(
    x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    count, size = ops.size_from(scalar(k)) if isinstance(k, Tensor) else k, x.shape[ops.axis_of(axis, x.rank)]
    x = ops.require(x, Requirement(count, size, ("k is ", count, ", but there are only ", size), exact=False))
    x = ops.require(x, Requirement(0, count, ("k is ", count, ", which is negative"), exact=False))
    order = ops.narrow(ops.argsort(ops.move_axis(x, axis, -1), descending=bool(largest)), -1, 0, count)
    positions = ops.move_axis(order, -1, axis)
    return ops.lookup_along(x, positions, axis), ops.cast(positions, DType.I64)

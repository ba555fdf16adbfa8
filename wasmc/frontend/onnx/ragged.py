"""Sequences whose length or positions are known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import scalar
from wasmc.frontend.onnx.values import Ragged
from wasmc.graph import ops
from wasmc.graph.core import Tensor
from wasmc.graph.primitives.movement import Expand

Items = list[Tensor] | Ragged


def _common(shapes: Sequence[Sequence[Dim | None]]) -> tuple[int | None, ...]:
    columns = zip(*shapes, strict=True)
    return tuple(c[0] if isinstance(c[0], int) and len(set(c)) == 1 else None for c in columns)


def _kinds(items: Items) -> list[tuple[DType, Sequence[Dim | None]]]:
    if isinstance(items, Ragged):
        return [(items.elements.dtype, items.common)]
    return [(x.dtype, x.shape) for x in items]


def as_ragged(items: Items, *others: Items) -> Ragged:
    """`items`, in a form that can hold the items of `others` as well."""
    kinds = [kind for group in (items, *others) for kind in _kinds(group)]
    if not kinds:
        raise ModelError("the sequence is empty")
    if len({(dtype, len(shape)) for dtype, shape in kinds}) > 1:
        raise UnsupportedError(
            "the tensors of a sequence that changes at run time must agree in type and rank"
        )
    dtype, common = kinds[0][0], _common([shape for _, shape in kinds])
    if isinstance(items, Ragged):
        return Ragged(items.elements, items.shapes, common)
    elements = ops.concat([ops.full((0,), 0, dtype), *map(ops.flatten, items)], 0)
    shapes = ops.constant([size for x in items for size in x.shape], DType.I32)
    return Ragged(elements, ops.reshape(shapes, (len(items), len(common))), common)


def length_of(items: Items) -> Dim:
    return items.shapes.shape[0] if isinstance(items, Ragged) else len(items)


def _offset(items: Ragged, position: Dim) -> Dim:
    """Where the item at `position` starts."""
    if position in (0, length_of(items)):
        return 0 if position == 0 else items.elements.size
    return ops.size_from(ops.reduce_sum(ops.reduce(Fn.MUL, ops.narrow(items.shapes, 0, 0, position), 1)))


def part(items: Ragged, start: Dim, stop: Dim) -> Ragged:
    first = _offset(items, start)
    elements = ops.narrow(items.elements, 0, first, _offset(items, stop) - first)
    return Ragged(elements, ops.narrow(items.shapes, 0, start, stop - start), items.common)


def joined(*parts: Items) -> Ragged:
    alike = [as_ragged(items, *parts) for items in parts]
    elements, shapes = ops.concat([p.elements for p in alike], 0), ops.concat([p.shapes for p in alike], 0)
    return Ragged(elements, shapes, alike[0].common)


def item_at(items: Ragged, position: Dim) -> Tensor:
    row = ops.narrow(items.shapes, 0, position, 1)
    shape = [
        ops.size_from(ops.narrow(row, 1, axis, 1)) if size is None else size
        for axis, size in enumerate(items.common)
    ]
    return ops.reshape(ops.narrow(items.elements, 0, _offset(items, position), dims.product(shape)), shape)


def _shared_size(items: Ragged, axis: int) -> Dim:
    if (known := items.common[axis]) is not None:
        return known
    sizes = ops.narrow(items.shapes, 1, axis, 1)
    largest = ops.maximum(ops.reduce_max(sizes), 0)
    agree = scalar(ops.reduce_min(ops.equal(sizes, largest)))
    return ops.size_from(ops.validate(largest, agree, f"the tensors of a sequence differ on axis {axis}"))


def stacked(items: Ragged, axis: int) -> Tensor:
    shape = [_shared_size(items, i) for i in range(len(items.common))]
    return ops.move_axis(ops.reshape(items.elements, (length_of(items), *shape)), 0, axis)


def _rows_in_items(outer: Dim, lengths: Tensor, total: Dim) -> Tensor:
    """For a tensor `[outer, total, ...]` that is cut into `lengths`, where each row is among the items."""
    ends = ops.accumulate(Fn.ADD, lengths, 0)
    marks = ops.scatter(ops.full((total,), 0, DType.I32), ends, ops.full(ends.shape, 1, DType.I32), Fn.ADD)
    owner = ops.accumulate(Fn.ADD, marks, 0)
    start, length = ops.lookup(ends - lengths, owner), ops.lookup(lengths, owner)
    return start * outer + ops.unsqueeze(ops.iota(outer), 1) * length + ops.iota(total) - start


def concatenated(items: Ragged, axis: int) -> Tensor:
    axis = ops.axis_of(axis, len(items.common))
    lengths = ops.squeeze(ops.narrow(items.shapes, 1, axis, 1), 1)
    total = ops.size_from(ops.reduce_sum(lengths))
    shape = [total if i == axis else _shared_size(items, i) for i in range(len(items.common))]
    outer = dims.product(shape[:axis])
    rows = ops.reshape(items.elements, (outer * total, *shape[axis + 1 :]))
    return ops.reshape(rows if outer == 1 else ops.lookup(rows, _rows_in_items(outer, lengths, total)), shape)


def rows_of(x: Tensor) -> Ragged:
    shapes = ops.expand(ops.constant(x.shape[1:], DType.I32), (x.shape[0], x.rank - 1))
    return Ragged(ops.flatten(x), shapes, _common([x.shape[1:]]))


def cut(x: Tensor, axis: int, lengths: Tensor) -> Ragged:
    """The inverse of `concatenated`."""
    outer, total = dims.product(x.shape[:axis]), x.shape[axis]
    common = _common([(*x.shape[:axis], _repeated_length(lengths), *x.shape[axis + 1 :])])
    adds_up = ops.equal(ops.reduce_sum(ops.cast(lengths, DType.I64)), total)
    fits = (lengths >= 0) & (lengths <= total) & adds_up
    lengths = ops.cast(ops.validate(lengths, fits, "the parts do not add up to the size ", total), DType.I32)
    rows = ops.reshape(x, (outer * total, *x.shape[axis + 1 :]))
    if outer != 1:
        rows = ops.scatter(rows, ops.flatten(_rows_in_items(outer, lengths, total)), rows)
    is_cut = ops.equal(ops.iota(x.rank), axis)
    shapes = ops.where(is_cut, ops.unsqueeze(lengths, 1), ops.constant(x.shape, DType.I32))
    return Ragged(ops.flatten(rows), shapes, common)


def _repeated_length(lengths: Tensor) -> int | None:
    """The length of every part, if they are one constant repeated, as in PyTorch's `repeat_interleave`."""
    known = ops.value_of(lengths.inputs[0] if isinstance(lengths.op, Expand) else lengths)
    return int(known[0]) if known is not None and len(set(known.flat)) == 1 and known[0] >= 0 else None

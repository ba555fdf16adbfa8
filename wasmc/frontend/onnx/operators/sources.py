"""Operators that make tensors from attributes and sizes."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base import dims
from wasmc.base.dtypes import DType
from wasmc.frontend.onnx.arguments import known_sizes, scalar, shape_from
from wasmc.frontend.onnx.registry import MICROSOFT, operator
from wasmc.frontend.onnx.tensors import dtype_of
from wasmc.frontend.onnx.values import Coded, Value, decoded
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect


@operator("Constant")
def constant(
    *,
    value: Value = None,
    sparse_value: Value = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
) -> Value:
    given = [x for x in (value, sparse_value) if x is not None]
    given += [ops.constant(x, DType.I64) for x in (value_int, value_ints) if x is not None]
    given += [ops.constant(x, DType.F32) for x in (value_float, value_floats) if x is not None]
    expect(len(given) == 1, "a constant must have exactly one value")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    return ops.full(shape_from(shape), 0 if value is None else scalar(value), DType.F32)


@operator("Shape", raw=True)
def shape(x: Tensor | Coded, *, start: int = 0, end: int | None = None) -> Tensor:
    return ops.constant(decoded(x).shape[start:end], DType.I64)


@operator("Size")
def size(x: Tensor) -> Tensor:
    return ops.constant(x.size, DType.I64)


@operator("EyeLike", raw=True)
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    expect(x.rank == 2, f"{x.type} is no matrix")
    diagonal = ops.cast(ops.positions_along(x, 1) - ops.positions_along(x, 0), DType.I64)
    return ops.cast(ops.equal(diagonal, k), x.dtype if dtype is None else dtype_of(dtype))


@operator("Range", domain=MICROSOFT)
@operator("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor | None = None, *, stash_type: int = 1) -> Tensor:
    start, limit = scalar(start), scalar(limit)
    delta = ops.constant(1, start.dtype) if delta is None else scalar(delta)
    delta = ops.validate(delta, ops.not_equal(delta, 0), "the step of a range must not be 0")
    first, last, step = map(_whole, (start, limit, delta))
    if first is not None and last is not None and isinstance(step, int):
        length = dims.maximum(dims.ceil_div((last - first) * (1 if step > 0 else -1), abs(step)), 0)
    else:
        span = ops.cast(limit - start, DType.F64) / ops.cast(delta, DType.F64)
        length = ops.size_from(ops.maximum(ops.ceil(span), 0))
    return ops.iota(length, start.dtype) * delta + start


def _whole(x: Tensor) -> dims.Dim | None:
    """A scalar as a size, even if the exporter has converted it to a float."""
    if (value := ops.value_of(x)) is not None:
        return int(value) if float(value).is_integer() else None
    known = known_sizes(x)
    return None if known is None else known[0]

"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wasmc.base import dims
from wasmc.base.dtypes import DType
from wasmc.base.functions import Fn, identity
from wasmc.frontend.onnx.arguments import Ints, integer, integers
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Requirement, Tensor

Reduction = Callable[[Tensor, Sequence[int], bool], Tensor]


def _real(reduction: Reduction) -> Reduction:
    """Lets a reduction that needs floats take integers."""

    def lifted(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
        return ops.cast(reduction(x if x.dtype.is_float else ops.cast(x, DType.F64), axes, keep), x.dtype)

    return lifted


def _log_sum_exp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    top = ops.reduce_max(x, axes, keepdims=True)
    top = ops.where(abs(top) < np.inf, top, 0)
    result = ops.log(ops.reduce_sum(ops.exp(x - top), axes, keepdims=True)) + top
    return result if keep else ops.squeeze(result, *axes)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": ops.reduce_sum,
    "ReduceMax": ops.reduce_max,
    "ReduceMin": ops.reduce_min,
    "ReduceProd": partial(ops.reduce, Fn.MUL),
    "ReduceMean": _real(ops.mean),
    "ReduceL1": lambda x, axes, keep: ops.reduce_sum(abs(x), axes, keep),
    "ReduceSumSquare": lambda x, axes, keep: ops.reduce_sum(x * x, axes, keep),
    "ReduceL2": _real(lambda x, axes, keep: ops.sqrt(ops.reduce_sum(x * x, axes, keep))),
    "ReduceLogSum": _real(lambda x, axes, keep: ops.log(ops.reduce_sum(x, axes, keep))),
    "ReduceLogSumExp": _real(_log_sum_exp),
}


def _reduce(
    reduction: Reduction, x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduction(x, integers(axes) or range(0 if noop_with_empty_axes else x.rank), bool(keepdims))


def _arg_reduce(fn: Fn, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    size = x.shape[ops.axis_of(axis, x.rank)]
    positions = ops.arg_reduce(fn, x, axis, bool(keepdims), bool(select_last_index))
    message = ("an empty axis has no extreme",)
    needed = Requirement(dims.minimum(positions.size, 1), size, message, exact=False)
    return ops.cast(ops.require(positions, needed), DType.I64)


def _accumulate(fn: Fn, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    chosen = ops.axis_of(integer(axis), x.rank)
    x = ops.flip(x, chosen) if reverse else x
    if exclusive:
        shifted = ops.pad(x, [int(i == chosen) for i in range(x.rank)], [0] * x.rank, identity(fn, x.dtype))
        x = ops.narrow(shifted, chosen, 0, x.shape[chosen])
    x = ops.accumulate(fn, x, chosen)
    return ops.flip(x, chosen) if reverse else x


for _name, _reduction in _REDUCTIONS.items():
    operator(_name)(partial(_reduce, _reduction))
operator("ArgMax")(partial(_arg_reduce, Fn.MAX))
operator("ArgMin")(partial(_arg_reduce, Fn.MIN))
operator("CumSum")(partial(_accumulate, Fn.ADD))
operator("CumProd")(partial(_accumulate, Fn.MUL))

"""Builds reductions. `axes=None` means every axis."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base import dims
from wasmc.base.functions import Fn
from wasmc.graph.core import Tensor
from wasmc.graph.folding import apply
from wasmc.graph.ops.arithmetic import equal, isnan, where
from wasmc.graph.ops.shapes import axes_of, axis_of, iota, reshape, squeeze
from wasmc.graph.primitives.reduction import Accumulate, Normalize, Reduce, Softmax

Axes = int | Sequence[int] | None


def reduce(fn: Fn, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """`fn` is ADD, MUL, MIN or MAX. On bool, MIN is "all" and MAX is "any"."""
    chosen = axes_of(axes, x.rank)
    if long := tuple(axis for axis in chosen if x.shape[axis] != 1):
        x = apply(Reduce(fn, long), x)
    return x if keepdims else squeeze(x, *chosen)


def reduce_sum(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(Fn.ADD, x, axes, keepdims)


def reduce_max(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(Fn.MAX, x, axes, keepdims)


def reduce_min(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(Fn.MIN, x, axes, keepdims)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce_sum(x, axes, keepdims) / dims.product(x.shape[axis] for axis in axes_of(axes, x.rank))


def arg_reduce(fn: Fn, x: Tensor, axis: int, keepdims: bool = False, last: bool = False) -> Tensor:
    """The int32 position of the first, or `last`, MIN or MAX. As in NumPy, a NaN wins."""
    axis = axis_of(axis, x.rank)
    wins = equal(x, reduce(fn, x, axis, keepdims=True))
    if x.dtype.is_float:
        wins |= isnan(x)
    positions = positions_along(x, axis)
    if last:
        return reduce_max(where(wins, positions, 0), axis, keepdims)
    return reduce_min(where(wins, positions, x.shape[axis]), axis, keepdims)


def positions_along(x: Tensor, axis: int) -> Tensor:
    """The int32 position on `axis` of each element of `x`, shaped to broadcast with it."""
    axis = axis_of(axis, x.rank)
    return reshape(iota(x.shape[axis]), [size if i == axis else 1 for i, size in enumerate(x.shape)])


def accumulate(fn: Fn, x: Tensor, axis: int) -> Tensor:
    return apply(Accumulate(fn, axis_of(axis, x.rank)), x)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return apply(Softmax(axis_of(axis, x.rank)), x)


def normalize(x: Tensor, epsilon: float) -> Tensor:
    """Gives each row along the last axis a mean of 0 and a variance of 1."""
    return apply(Normalize(float(epsilon)), x)

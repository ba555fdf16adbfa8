"""Builds matrix products, convolutions and pooling. Images are channels-last."""

from __future__ import annotations

from collections.abc import Sequence

from wasmc.base.functions import Fn
from wasmc.graph.core import Tensor, expect
from wasmc.graph.folding import apply
from wasmc.graph.ops.reductions import reduce
from wasmc.graph.ops.shapes import (
    broadcast_shape,
    common_size,
    expand,
    reshape,
    squeeze,
    unsqueeze,
    with_shape,
)
from wasmc.graph.primitives.contraction import Conv, MatMul
from wasmc.graph.primitives.movement import Windows


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`numpy.matmul`."""
    expect(a.rank > 0 and b.rank > 0, "a scalar is no matrix")
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b), -2 if b.rank > 1 else -1)
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, 1)), -1)
    fixed = isinstance(a.shape[-1], int) and isinstance(b.shape[-2], int)
    expect(not fixed or a.shape[-1] == b.shape[-2], f"cannot multiply {a.type} by {b.type}")
    depth = common_size(b.shape[-2], a.shape[-1])
    a, b = with_shape(a, (*a.shape[:-1], depth)), with_shape(b, (*b.shape[:-2], depth, b.shape[-1]))
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    shared = all(size == 1 for size in b.shape[:-2])
    b = reshape(b, b.shape[-2:]) if shared else expand(b, batch + b.shape[-2:])
    return apply(MatMul(), expand(a, batch + a.shape[-2:]), b)


def conv(
    x: Tensor, weights: Tensor, strides: Sequence[int], dilations: Sequence[int], groups: int = 1
) -> Tensor:
    """Slides `[*window, channels / groups, filters]` over `[batch, *space, channels]`. Pad `x` first."""
    expect(x.rank == weights.rank >= 3, f"cannot convolve {x.type} with {weights.type}")
    x = with_shape(x, (*x.shape[:-1], weights.shape[-2] * groups))
    return apply(Conv(tuple(strides), tuple(dilations), groups), x, weights)


def windows(x: Tensor, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Tensor:
    """`[batch, *space, channels]` as `[batch, *positions, *window, channels]`, without a copy."""
    return apply(Windows(tuple(window), tuple(strides), tuple(dilations)), x)


def pool(
    fn: Fn, x: Tensor, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """Reduces each window of `[batch, *space, channels]`. Pad `x` first."""
    return reduce(fn, windows(x, window, strides, dilations), range(-1 - len(window), -1))

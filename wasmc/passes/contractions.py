"""Turns matrix products and convolutions into `Gemm` on packed weights, or into plain sums."""

from __future__ import annotations

import numpy as np

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.graph import ops
from wasmc.graph.core import Tensor, concrete
from wasmc.graph.primitives.contraction import Conv, MatMul
from wasmc.graph.primitives.lowered import Gemm
from wasmc.passes.integers import narrowed
from wasmc.passes.rewriting import Rule, Uses
from wasmc.passes.weights import precomputed

PANEL_BYTES = 32
"""Two vectors of the result. It is the same in every variant, because they share one weights file."""

_FEW_COLUMNS = 2  # up to here, most of a panel would be padding


def lower_matmul(x: Tensor, uses: Uses) -> Tensor | None:
    if not isinstance(x.op, MatMul):
        return None
    a, b = x.inputs
    if dims.at_most(b.shape[-1], _FEW_COLUMNS):
        columns = ops.unsqueeze(ops.move_axis(b, -1, -2), -3)
        return ops.reduce_sum(ops.unsqueeze(a, -2) * precomputed(columns), -1)
    if narrow := _narrow_operands(a, b):
        return gemm(*narrow, batch_rank=b.rank - 2, paired=True)
    return gemm(a, b, batch_rank=b.rank - 2)


def lower_conv(x: Tensor, uses: Uses) -> Tensor | None:
    if not isinstance(x.op, Conv):
        return None
    image, weights = x.inputs
    *window, depth, filters = concrete(weights.shape, {})
    groups = x.op.groups
    if groups == 1:
        narrow = _narrow_operands(image, weights)
        image, weights = narrow or (image, weights)
        return gemm(ops.windows(image, window, x.op.strides, x.op.dilations), weights, 0, bool(narrow))
    patches = ops.windows(image, window, x.op.strides, x.op.dilations)
    if depth == 1 and filters == groups:
        taps = range(x.rank - 1, patches.rank - 1)
        return ops.reduce_sum(patches * precomputed(ops.squeeze(weights, -2)), taps)
    patches = ops.move_axis(ops.reshape(patches, (*patches.shape[:-1], groups, depth)), -2, 0)
    weights = ops.move_axis(ops.reshape(weights, (*window, depth, groups, filters // groups)), -2, 0)
    return ops.reshape(ops.move_axis(gemm(patches, weights, batch_rank=1), 0, -2), x.shape)


def _narrow_operands(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor] | None:
    """The operands for the integer kernel, if they fit it: narrow, and of an even depth."""
    left = narrowed(a)
    right = None if left is None else narrowed(b)
    if left is None or right is None:
        return None
    odd = a.shape[-1] % 2
    return _lengthened(ops.cast(left, DType.I16), -1, odd), _lengthened(right, -2, odd)


def gemm(a: Tensor, b: Tensor, batch_rank: int, paired: bool = False) -> Tensor:
    """`[*batch, *rows, *depth]` times `[*batch, *depth, columns]`."""
    columns = b.shape[-1]
    width = PANEL_BYTES // (DType.I32 if paired else b.dtype).itemsize
    count = dims.ceil_div(columns, width)
    b = _lengthened(b, -1, count * width - columns)
    panels = ops.move_axis(ops.reshape(b, (*b.shape[:-1], count, width)), -2, batch_rank)
    if paired:
        pairs = ops.reshape(panels, (*panels.shape[:-2], panels.shape[-2] // 2, 2, width))
        panels = ops.reshape(ops.move_axis(pairs, -2, -1), panels.shape)
    return ops.apply(Gemm(batch_rank, columns, paired), a, precomputed(panels))


def _lengthened(x: Tensor, axis: int, zeros: Dim) -> Tensor:
    after: list[Dim] = [0] * x.rank
    after[axis] = zeros
    if zeros != 0 and (value := ops.value_of(x)) is not None:  # folding refuses whatever grows
        return ops.constant(np.pad(value, [(0, amount) for amount in concrete(after, {})]))
    return ops.pad(x, [0] * x.rank, after)


RULES: tuple[Rule, ...] = (lower_matmul, lower_conv)

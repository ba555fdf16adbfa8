"""Turns matrix products and convolutions into `Gemm` on packed weights, or into plain sums."""

from __future__ import annotations

import numpy as np

from wasmc.base import dims
from wasmc.graph import ops
from wasmc.graph.core import Tensor, concrete
from wasmc.graph.primitives.contraction import Conv, MatMul
from wasmc.graph.primitives.lowered import Gemm
from wasmc.passes.rewriting import Rule, Uses
from wasmc.passes.weights import precomputed

PANEL_BYTES = 32
"""Two vectors. It is the same in every variant, because they share one weights file."""

_FEW_COLUMNS = 2  # up to here, most of a panel would be padding


def lower_matmul(x: Tensor, uses: Uses) -> Tensor | None:
    if not isinstance(x.op, MatMul):
        return None
    a, b = x.inputs
    if dims.at_most(b.shape[-1], _FEW_COLUMNS):
        columns = ops.unsqueeze(ops.move_axis(b, -1, -2), -3)
        return ops.reduce_sum(ops.unsqueeze(a, -2) * columns, -1)
    return gemm(a, b, batch_rank=b.rank - 2)


def lower_conv(x: Tensor, uses: Uses) -> Tensor | None:
    if not isinstance(x.op, Conv):
        return None
    image, weights = x.inputs
    *window, depth, filters = concrete(weights.shape, {})
    groups = x.op.groups
    patches = ops.windows(image, window, x.op.strides, x.op.dilations)
    if groups == 1:
        return gemm(patches, weights, batch_rank=0)
    taps = range(x.rank - 1, patches.rank - 1)
    if depth == 1 and filters == groups:
        return ops.reduce_sum(patches * precomputed(ops.squeeze(weights, -2)), taps)
    patches = ops.move_axis(ops.reshape(patches, (*patches.shape[:-1], groups, depth)), -2, 0)
    weights = ops.move_axis(ops.reshape(weights, (*window, depth, groups, filters // groups)), -2, 0)
    return ops.reshape(ops.move_axis(gemm(patches, weights, batch_rank=1), 0, -2), x.shape)


def gemm(a: Tensor, b: Tensor, batch_rank: int) -> Tensor:
    """`[*batch, *rows, *depth]` times `[*batch, *depth, columns]`."""
    return ops.apply(Gemm(batch_rank, b.shape[-1]), a, precomputed(panels(b, batch_rank)))


def panels(b: Tensor, batch_rank: int) -> Tensor:
    width = PANEL_BYTES // b.dtype.itemsize
    count = dims.ceil_div(b.shape[-1], width)
    padding = [0] * (b.rank - 1) + [count * width - b.shape[-1]]
    if (value := ops.value_of(b)) is not None:  # folding would refuse, as the result is a little larger
        b = ops.constant(np.pad(value, [(0, amount) for amount in concrete(padding, {})]))
    else:
        b = ops.pad(b, [0] * b.rank, padding)
    return ops.move_axis(ops.reshape(b, (*b.shape[:-1], count, width)), -2, batch_rank)


RULES: tuple[Rule, ...] = (lower_matmul, lower_conv)

"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from wasmc.base import dims
from wasmc.base.dims import Dim
from wasmc.base.dtypes import DType
from wasmc.base.limits import MAX_DIM
from wasmc.frontend.onnx.arguments import scalar
from wasmc.frontend.onnx.operators.indexing import unravel
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each class of each image that has candidates is a row. A step picks one box in every row."""
    batch, classes, count = scores.shape
    boxes = ops.reshape(ops.with_shape(boxes, (batch, count, 4)), (batch * count, 4))
    scores = ops.reshape(scores, (batch * classes, count))
    passing = ~ops.isnan(scores) if threshold is None else scores > scalar(threshold)
    totals = ops.reduce_sum(ops.cast(passing, DType.I32), 1)
    rows, width = ops.nonzero(totals > 0), ops.size_from(ops.maximum(ops.reduce_max(totals), 0))
    ranking = ops.lookup(ops.where(passing, -scores, np.nan), rows)
    order = ops.narrow(ops.argsort(ranking), 1, 0, width)
    edges = _edges(ops.lookup(boxes, ops.unsqueeze(rows / classes * count, 1) + order), center_point_box)
    alive = ops.iota(width) < ops.unsqueeze(ops.lookup(totals, rows), 1)
    limit = 0 if most is None else ops.size_from(ops.clip(scalar(most), 0, MAX_DIM))
    overlap = ops.constant(0, boxes.dtype) if overlap is None else scalar(overlap)
    _, picks = ops.scan(dims.minimum(limit, width), [alive], [overlap, *edges], _pick, until=True)
    picks = ops.transpose(picks, (1, 0))
    row, step = unravel(ops.nonzero(ops.flatten(picks < width)), picks.shape)
    rank = ops.lookup(ops.flatten(picks), row * picks.shape[1] + step)
    box = ops.lookup(ops.flatten(order), row * width + rank)
    return ops.cast(ops.stack([*unravel(ops.lookup(rows, row), (batch, classes)), box], 1), DType.I64)


def _edges(boxes: Tensor, centred: int) -> list[Tensor]:
    """The low edge on both axes, then the high one."""
    a, b, c, d = (ops.take(boxes, ops.constant(i), -1) for i in range(4))
    if centred:
        return [a - c / 2, b - d / 2, a + c / 2, b + d / 2]
    return [ops.minimum(a, c), ops.minimum(b, d), ops.maximum(a, c), ops.maximum(b, d)]


def _pick(step: Dim, alive: Tensor, overlap: Tensor, *edges: Tensor) -> list[Tensor]:
    """Takes the best box that is alive in each row, or the width if there is none."""
    width, positions = alive.shape[1], ops.positions_along(alive, 1)
    best = ops.reduce_min(ops.where(alive, positions, width), 1, keepdims=True)
    chosen = [ops.lookup_along(edge, ops.minimum(best, width - 1), 1) for edge in edges]

    def area(low_a: Tensor, low_b: Tensor, high_a: Tensor, high_b: Tensor) -> Tensor:
        return ops.maximum(high_a - low_a, 0) * ops.maximum(high_b - low_b, 0)

    shared = area(*map(ops.maximum, edges[:2], chosen[:2]), *map(ops.minimum, edges[2:], chosen[2:]))
    alive &= (positions > best) & ~(shared / (area(*edges) + area(*chosen) - shared) > overlap)
    return [~ops.reduce_max(alive), alive, ops.squeeze(best, 1)]

"""What the predictors have in common: a matrix in, and labels and transformed scores out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.frontend.onnx.arguments import one_of
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect

ML = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def array(value: Tensor | Sequence[Any] | None, dtype: type = np.float64) -> Array:
    """An attribute that is a list or a tensor."""
    known = ops.value_of(value) if isinstance(value, Tensor) else value
    return np.asarray(() if known is None else known, dtype).ravel()


def matrix(x: Tensor) -> Tensor:
    """A vector is one row, and integers are read as float32."""
    expect(x.rank in (1, 2), f"it takes a matrix, not {x.type}")
    return ops.with_rank(x if x.dtype.is_float else ops.cast(x, DType.F32), 2)


def labels_at(labels: Sequence[int], positions: Tensor) -> Tensor:
    if tuple(labels) == tuple(range(len(labels))):
        return ops.cast(positions, DType.I64)
    return ops.lookup(ops.constant(labels, DType.I64), ops.cast(positions, DType.I32))


def transformed(scores: Tensor, transform: str) -> Tensor:
    one_of("post_transform", transform, *TRANSFORMS)
    if transform == "LOGISTIC":
        return ops.sigmoid(scores)
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "SOFTMAX":
        return ops.softmax(scores)
    top = ops.reduce_max(scores, 1, keepdims=True)
    powers = ops.where(abs(scores) > 1e-7, ops.exp(scores - top), scores * ops.exp(-top))
    return powers / ops.reduce_sum(powers, 1, keepdims=True)


def _probit(p: Tensor) -> Tensor:
    """By Winitzki's approximation of the inverse error function, as in both of ONNX's implementations."""
    x, shape = 2 * p - 1, 0.147
    log = ops.log((1 - x) * (1 + x))
    middle = 2 / (3.14159 * shape) + log / 2
    size = math.sqrt(2) * ops.sqrt(ops.sqrt(middle * middle - log / shape) - middle)
    return ops.where(x < 0, -size, size)

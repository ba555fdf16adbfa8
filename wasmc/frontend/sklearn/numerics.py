"""Arithmetic that many of scikit-learn's estimators share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wasmc.base.dims import resolve
from wasmc.base.dtypes import Array, DType
from wasmc.base.functions import Fn
from wasmc.frontend.tabular import (
    Data,
    Labels,
    Prediction,
    searchsorted,
)
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def names(*classes: str) -> list[str]:
    """The registry's keys for scikit-learn's classes. One argument may hold several names."""
    return [f"sklearn.{name}" for group in classes for name in group.split()]


def as_array(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def promoted(x: Tensor, other: Any) -> tuple[Tensor, Tensor]:
    """`x` and a constant, in the type in which NumPy would combine them."""
    dtype = DType.of(np.result_type(x.dtype.numpy, other))
    return ops.cast(x, dtype), ops.constant(other, dtype)


def in_place(fn: Fn, x: Tensor, other: Any) -> Tensor:
    """NumPy's `x += other` and its kin: computed in the common type, and stored in that of `x`."""
    return ops.cast(ops.elementwise(fn, *promoted(x, other)), x.dtype)


def affine(x: Data | Tensor, weights: Any, bias: Any = 0.0) -> Tensor:
    """`x @ weights + bias`. A vector of weights gives `[rows]`."""
    weights = as_array(weights)
    matrix = weights.reshape(len(weights), -1)
    product = ops.matmul(*promoted(x, matrix)) if isinstance(x, Tensor) else x.dot(matrix)
    if np.any(bias):
        product = ops.elementwise(Fn.ADD, *promoted(product, bias))
    return ops.squeeze(product, 1) if weights.ndim == 1 else product


def width_of(x: Tensor) -> int:
    return resolve(x.shape[1], {})


def column(x: Tensor, position: int) -> Tensor:
    return ops.squeeze(ops.narrow(x, 1, position % width_of(x), 1), 1)


def columns(x: Tensor, positions: Sequence[int] | Array) -> Tensor:
    if np.array_equal(positions, np.arange(width_of(x))):
        return x
    return ops.lookup(x, ops.constant(positions, DType.I32), 1)


def raveled(x: Tensor) -> Tensor:
    """`[rows, 1]` as `[rows]`, and any other shape as it is."""
    return ops.squeeze(x, 1) if x.shape[1:] == (1,) else x


def as_matrix(x: Tensor) -> Tensor:
    return ops.unsqueeze(x, 1) if x.rank == 1 else x


def wide(x: Tensor) -> Tensor:
    return ops.cast(x, DType.F64)


def total(terms: Iterable[Tensor]) -> Tensor:
    """The float64 sum, from first to last."""
    result, *others = map(wide, terms)
    for term in others:
        result = result + term
    return result


def one_hot(positions: Tensor, count: int) -> Tensor:
    """float64, with one more axis of `count` entries."""
    return wide(ops.equal(ops.unsqueeze(positions, -1), ops.iota(count)))


def both_classes(positive: Tensor) -> Tensor:
    return ops.stack([1 - positive, positive], 1)


def shares(weights: Tensor, if_none: float | None = None) -> Tensor:
    """Rows that sum to 1. A row of zeros becomes `if_none`, or else equal shares."""
    sums = ops.reduce_sum(weights, 1, keepdims=True)
    return ops.where(
        ops.equal(sums, 0), 1 / width_of(weights) if if_none is None else if_none, weights / sums
    )


def log_sum_exp(x: Tensor) -> Tensor:
    top = ops.reduce_max(x, 1)
    shift = ops.where(abs(top) < np.inf, top, 0)
    return ops.log(ops.reduce_sum(ops.exp(x - ops.unsqueeze(shift, 1)), 1)) + shift


def by_score(scores: Tensor, classes: Array) -> Labels:
    """The second class where a vector of scores is positive, or the class of each row's largest."""
    return Labels.at(scores > 0, classes) if scores.rank == 1 else Labels.of_largest(scores, classes)


def indicators(chosen: Tensor) -> Labels:
    """The 0 or 1 of each label of a multilabel classifier."""
    return Labels(ops.cast(chosen, DType.I32), (np.arange(2),) * width_of(chosen))


def inliers(decision: Tensor, scores: Tensor, inside: Tensor) -> Prediction:
    return Prediction(Labels.at(inside, [-1, 1]), decision_function=decision, score_samples=scores)


def pairwise_votes(second_wins: Tensor, count: int) -> Tensor:
    """The votes for each class, from a 0 or 1 for each pair of classes."""
    return affine(wide(second_wins), _pair_signs(count), np.arange(count - 1.0, -1, -1))


def one_against_rest(second_wins: Tensor, confidences: Tensor, count: int) -> Tensor:
    """Votes, with the summed confidences squeezed in to break their ties."""
    summed = affine(wide(confidences), _pair_signs(count))
    return pairwise_votes(second_wins, count) + summed / (3 * (abs(summed) + 1))


def _pair_signs(count: int) -> Array:
    first, second = np.triu_indices(count, 1)
    return np.asarray(np.eye(count)[second] - np.eye(count)[first])


def interpolate(x: Tensor, knots: Sequence[Array], heights: Sequence[Array]) -> Tensor:
    """`numpy.interp` for each column of `x`, with its own knots and heights."""
    x = wide(x)
    starts = np.cumsum([0, *(len(own) + 1 for own in knots[:-1])])
    piece = searchsorted(knots, x, right=True) + ops.constant(starts, DType.I32)

    def of_piece(tables: Sequence[Array]) -> Tensor:
        return ops.lookup(ops.constant(np.concatenate(tables), DType.F64), piece)

    left, base = (of_piece([np.r_[own[:1], own] for own in tables]) for tables in (knots, heights))
    with np.errstate(all="ignore"):
        slopes = [
            np.diff(np.float64(y)) / np.diff(np.float64(at)) for at, y in zip(knots, heights, strict=True)
        ]
    slope = of_piece([np.r_[0, own, 0] for own in slopes])
    return ops.where(ops.equal(x, left) | ops.equal(slope, 0), base, slope * (x - left) + base)

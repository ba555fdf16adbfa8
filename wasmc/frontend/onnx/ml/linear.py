"""Linear models and support vector machines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.functions import Fn
from wasmc.frontend.onnx.arguments import fixed, one_of
from wasmc.frontend.onnx.ml.scores import ML, array, labels_at, matrix, transformed
from wasmc.frontend.onnx.registry import operator
from wasmc.frontend.tabular.coupling import coupled, pair_weights, pairwise_votes
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect


def _rows_of(x: Tensor, flat: Sequence[float]) -> tuple[Tensor, Array]:
    """`x` as float32, and `flat` as rows that are as long as those of `x`."""
    x = ops.cast(matrix(x), DType.F32)
    (width,) = fixed(x.shape[1:], "number of features")
    expect(width > 0 and len(flat) % width == 0, f"{len(flat)} coefficients do not fit {width} features")
    return x, array(flat, np.float32).reshape(-1, width)


def _affine(x: Tensor, coefficients: Sequence[float], intercepts: Sequence[float]) -> Tensor:
    x, weights = _rows_of(x, coefficients)
    product = ops.matmul(x, ops.constant(weights.T))
    return product + ops.constant(intercepts, DType.F32) if intercepts else product


@operator("LinearRegressor", domain=ML)
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Tensor:
    scores = _affine(x, coefficients, intercepts)
    expect(scores.shape[1] == targets, f"its coefficients are not for {targets} targets")
    return transformed(scores, post_transform)


@operator("LinearClassifier", domain=ML)
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (0, 1),
    multi_class: int = 0,  # says how it was trained
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    scores = _affine(x, coefficients, intercepts)
    if scores.shape[1] == 1 and len(classlabels_ints) == 2:
        scores = ops.concat([-scores, scores], 1)
    expect(scores.shape[1] == len(classlabels_ints), "its coefficients and classes differ in number")
    return labels_at(classlabels_ints, ops.arg_reduce(Fn.MAX, scores, 1)), transformed(scores, post_transform)


def _kernel(x: Tensor, flat: Sequence[float], kind: str, parameters: Sequence[float]) -> Tensor:
    """In float64, as the sums that follow cancel."""
    one_of("kernel_type", kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    x, vectors = _rows_of(x, flat)
    x, vectors = ops.cast(x, DType.F64), vectors.astype(np.float64)
    gamma, offset, degree = parameters or (0, 0, 0)
    inner = ops.matmul(x, ops.cast(ops.constant(vectors.T, DType.F32), DType.F64))
    if kind == "RBF":
        lengths = ops.reduce_sum(x * x, 1, keepdims=True) + ops.constant((vectors**2).sum(axis=1))
        return ops.exp(-gamma * ops.maximum(lengths - 2 * inner, 0))
    if kind == "POLY":
        return ops.power(gamma * inner + offset, degree)
    return inner if kind == "LINEAR" else ops.tanh(gamma * inner + offset)


@operator("SVMRegressor", domain=ML)
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float] = (),
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    one_class: int = 0,
    post_transform: str = "NONE",
) -> Tensor:
    if n_supports:
        weights = ops.constant(array(coefficients)[:, None])
        score = ops.matmul(_kernel(x, support_vectors, kernel_type, kernel_params), weights) + rho[0]
    else:
        score = _affine(x, coefficients, rho[:1])
    score = 2 * ops.cast(score > 0, DType.F32) - 1 if one_class else ops.cast(score, DType.F32)
    return transformed(score, post_transform)


@operator("SVMClassifier", domain=ML)
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    classlabels_ints: Sequence[int],
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    count = len(classlabels_ints)
    if not sum(vectors_per_class):
        return linear_classifier(
            x,
            coefficients=coefficients,
            intercepts=rho[:1],
            classlabels_ints=classlabels_ints,
            post_transform=post_transform,
        )
    expect(len(vectors_per_class) == count > 1, "it must say how many vectors each class has")
    kernel = _kernel(x, support_vectors, kernel_type, kernel_params)
    expect(kernel.shape[1] == sum(vectors_per_class), "its classes do not add up to its support vectors")
    weights = pair_weights(array(coefficients).reshape(count - 1, -1), vectors_per_class)
    scores = ops.matmul(kernel, ops.constant(weights)) + ops.constant(array(rho))
    votes = pairwise_votes(~(scores > 0), count)
    if prob_a:
        first_wins = ops.sigmoid(-(scores * ops.constant(array(prob_a)) + ops.constant(array(prob_b))))
        scores = coupled(first_wins, count)
    elif count == 2:
        scores = ops.concat([-scores, scores], 1)
    labels = labels_at(classlabels_ints, ops.arg_reduce(Fn.MAX, votes, 1))
    return labels, transformed(ops.cast(scores, DType.F32), post_transform)

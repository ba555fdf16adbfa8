"""Transformers that reshape a column's distribution."""

from __future__ import annotations

from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import UnsupportedError
from wasmc.frontend.sklearn.scalers import scaler
from wasmc.frontend.tabular import Data, Scope, Sparse, Table, converter
from wasmc.frontend.tabular.matrices import wide
from wasmc.frontend.tabular.search import interpolate
from wasmc.graph import ops
from wasmc.graph.core import Tensor

_BOUND = 1e-7  # how close to 0 and 1 a quantile may come before the normal distribution's inverse
_TINY = float(np.spacing(1.0))


@converter("sklearn.PowerTransformer")
def power_transformer(model: Any, x: Data, scope: Scope) -> Data:
    assert isinstance(x, Table)
    values, lambdas = wide(scope.checked(x, missing=True).dense()), np.asarray(model.lambdas_, np.float64)
    if model.method == "box-cox":
        scope.require(~(values <= 0), "accepts only positive values")
        result = _box_cox(ops.log(values), ops.constant(lambdas))
    else:
        size = _box_cox(ops.log1p(abs(values)), _exponents(values, lambdas))
        result = ops.where(values < 0, -size, size)
    table = x.mapped(ops.cast(result, x.dtype))
    return scaler(model._scaler, table, scope) if model.standardize else table


def power_inverse(model: Any, y: Tensor) -> Tensor:
    values, lambdas = wide(y), np.asarray(model.lambdas_, np.float64)
    if model.method == "box-cox":
        return ops.cast(ops.exp(_logarithm(values, ops.constant(lambdas))), y.dtype)
    size = ops.expm1(_logarithm(abs(values), _exponents(values, lambdas)))
    return ops.cast(ops.where(values < 0, -size, size), y.dtype)


def _exponents(values: Tensor, lambdas: Array) -> Tensor:
    return ops.where(values < 0, ops.constant(2 - lambdas), ops.constant(lambdas))


def _box_cox(logarithm: Tensor, exponent: Tensor) -> Tensor:
    return ops.where(abs(exponent) < _TINY, logarithm, ops.expm1(exponent * logarithm) / exponent)


def _logarithm(transformed: Tensor, exponent: Tensor) -> Tensor:
    """The inverse of `_box_cox`."""
    return ops.where(abs(exponent) < _TINY, transformed, ops.log1p(exponent * transformed) / exponent)


@converter("sklearn.QuantileTransformer")
def quantile_transformer(model: Any, x: Data, scope: Scope) -> Data:
    if isinstance(x, Sparse):
        raise UnsupportedError("a sparse input is not supported")
    values = scope.checked(x, missing=True).dense()
    knots, levels = list(model.quantiles_.T), [model.references_] * x.width
    for own, quantiles in zip(x.columns, knots, strict=True):
        own.numbers().note(quantiles)
    mirrored = interpolate(-values, [-own[::-1] for own in knots], [-own[::-1] for own in levels])
    ranks = wide(ops.cast(0.5 * (interpolate(values, knots, levels) - mirrored), x.dtype))
    ranks = _with_ends(model, values, ranks, model.quantiles_[[0, -1]], np.array([0.0, 1.0]))
    if model.output_distribution == "normal":
        ranks = _normal_quantile(ranks)
    return x.mapped(ops.where(ops.isnan(values), values, ops.cast(ranks, x.dtype)))


def quantile_inverse(model: Any, y: Tensor) -> Tensor:
    ranks = wide(y)
    if model.output_distribution == "normal":
        ranks = 0.5 + 0.5 * ops.erf(ranks * 0.5**0.5)
    heights = list(model.quantiles_.T)
    result = interpolate(ranks, [model.references_] * len(heights), heights)
    result = _with_ends(model, ranks, result, np.array([0.0, 1.0]), model.quantiles_[[0, -1]])
    return ops.where(ops.isnan(y), y, ops.cast(result, y.dtype))


def _with_ends(model: Any, x: Tensor, y: Tensor, x_ends: Array, y_ends: Array) -> Tensor:
    (low, high), (bottom, top) = ([ops.constant(end, DType.F64) for end in ends] for ends in (x_ends, y_ends))
    if model.output_distribution == "normal":
        below, above = wide(x - _BOUND) < low, wide(x + _BOUND) > high
    else:
        below, above = ops.equal(wide(x), low), ops.equal(wide(x), high)
    return ops.where(below, bottom, ops.where(above, top, y))


def _normal_quantile(p: Tensor) -> Tensor:
    """As a Chebyshev series in `sqrt(-2 log(tail))`, where the function is nearly straight."""
    from scipy.special import ndtri

    smallest = _BOUND - _TINY
    low, high = np.sqrt(-2 * np.log([0.5, smallest]))
    series = np.polynomial.Chebyshev.interpolate(lambda t: -ndtri(np.exp(-t * t / 2)), 32, [low, high])
    t = ops.sqrt(-2 * ops.log(ops.maximum(ops.minimum(p, 1 - p), smallest)))
    twice = (t - float(low)) * float(4 / (high - low)) - 2
    later: Tensor | float = 0.0
    latest: Tensor | float = 0.0
    for coefficient in series.coef[:0:-1].tolist():
        later, latest = twice * later - latest + coefficient, later
    size = 0.5 * twice * later - latest + float(series.coef[0])
    ends = ndtri([smallest, 1 - smallest]).tolist()
    inner = ops.where(p < 0.5, -size, ops.where(p > 0.5, size, 0))
    return ops.where(p <= smallest, ends[0], ops.where(p >= 1 - smallest, ends[1], inner))

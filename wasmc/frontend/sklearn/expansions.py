"""Transformers that turn a column into bins, products or splines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wasmc.base.dtypes import DType
from wasmc.base.errors import UnsupportedError
from wasmc.frontend.sklearn.encoders import ones_at
from wasmc.frontend.sklearn.numerics import column, columns, wide
from wasmc.frontend.tabular import (
    Data,
    Scope,
    Sparse,
    Table,
    converter,
    searchsorted,
)
from wasmc.graph import ops
from wasmc.graph.core import Tensor

_MAX_SPARSE_PRODUCTS = 1 << 16


@converter("sklearn.KBinsDiscretizer")
def bins(model: Any, x: Data, scope: Scope) -> Data | Tensor:
    assert isinstance(x, Table)
    dtype = x.dtype if model.dtype is None else DType.of(model.dtype)
    for own, edges in zip(x.columns, model.bin_edges_, strict=True):
        own.numbers().note(edges)
    values = scope.checked(x, dtype).dense(dtype)
    found = searchsorted([edges[1:-1] for edges in model.bin_edges_], values, right=True)
    if model.encode == "ordinal":
        return ops.cast(found, dtype)
    starts = np.cumsum([0, *model.n_bins_])
    hot = found + ops.constant(starts[:-1], DType.I32)
    return ones_at(hot, int(starts[-1]), dtype.numpy, model.encode == "onehot")


@converter("sklearn.PolynomialFeatures")
def polynomial(model: Any, x: Data, scope: Scope) -> Data | Tensor:
    if isinstance(x, Sparse) and model.n_output_features_ > _MAX_SPARSE_PRODUCTS:
        raise UnsupportedError(
            f"more than {_MAX_SPARSE_PRODUCTS:,} products of a sparse input are not supported"
        )
    terms = list(
        model._combinations(
            x.width, model._min_degree, model._max_degree, model.interaction_only, model.include_bias
        )
    )
    factors = np.full((max(1, *map(len, terms)), len(terms)), x.width)
    for i, term in enumerate(terms):
        factors[: len(term), i] = term[::-1]  # the order in which scikit-learn multiplies
    values = ops.pad(scope.checked(x).dense(), (0, 0), (0, 1), 1)
    result = columns(values, factors[0])
    for positions in factors[1:]:
        result = result * columns(values, positions)
    return Sparse.from_dense(result) if isinstance(x, Sparse) else result


@converter("sklearn.SplineTransformer")
def splines(model: Any, x: Data, scope: Scope) -> Data | Tensor:
    assert isinstance(x, Table)
    if model.extrapolation == "linear" and model.degree <= 1 and x.width > 1:
        raise UnsupportedError(
            "scikit-learn's linear extrapolation of several columns is faulty below degree 2"
        )
    if model.extrapolation == "constant" and model.degree == 0:
        raise UnsupportedError("scikit-learn's constant extrapolation is faulty at degree 0")
    lenient = getattr(model, "handle_missing", "") == "zeros"
    values = wide(
        scope.checked(x, missing=lenient, infinite=lenient and model.extrapolation == "constant").dense()
    )
    parts = []
    for i, spline in enumerate(model.bsplines_):
        x.columns[i].numbers().note(spline.t[spline.k : len(spline.t) - spline.k])
        basis = _basis(spline, column(values, i), model.extrapolation, scope)
        basis = ops.where(ops.unsqueeze(ops.isnan(column(values, i)), 1), 0, basis)
        parts.append(ops.narrow(basis, 1, 0, spline.c.shape[1] - (not model.include_bias)))
    result = ops.concat(parts, 1)
    return Sparse.from_dense(result) if model.sparse_output else ops.cast(result, x.dtype)


def _basis(spline: Any, x: Tensor, extrapolation: str, scope: Scope) -> Tensor:
    """Each piece is a polynomial in the distance from its left knot. Two more pieces lie outside."""
    knots = spline.t[spline.k : len(spline.t) - spline.k]
    low, high = float(knots[0]), float(knots[-1])
    if extrapolation == "periodic":
        rest = ops.fmod(x - low, high - low or 1.0)
        x = low + ops.where(rest < 0, rest + (high - low), rest) if high > low else x * 0
    elif extrapolation == "error":
        scope.require(~((x < low) | (x > high)), "does not accept values outside its knots")
    lefts = np.r_[low, knots[:-1], high]
    orders = {"constant": 1, "linear": 2}.get(extrapolation, spline.k + 1)
    piece = ops.squeeze(
        searchsorted([np.r_[knots[:-1], np.nextafter(high, np.inf)]], ops.unsqueeze(x, 1), True), 1
    )
    x = ops.clip(x, low, high) if extrapolation == "constant" else x
    distance = ops.unsqueeze(x - ops.lookup(ops.constant(lefts), piece), 1)
    result = None
    for order in reversed(range(spline.k + 1)):
        coefficients = spline(lefts, nu=order, extrapolate=True) / math.factorial(order)
        if order >= orders:
            coefficients[[0, -1]] = 0
        term = ops.lookup(ops.constant(coefficients), piece)
        result = term if result is None else result * distance + term
    assert result is not None
    return result

"""Scalers, encoders and the other operators that prepare features."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wasmc.base import dims
from wasmc.base.dtypes import Array, DType
from wasmc.frontend.onnx.arguments import one_of
from wasmc.frontend.onnx.ml.scores import ML, array, matrix
from wasmc.frontend.onnx.registry import operator
from wasmc.graph import ops
from wasmc.graph.core import Tensor, expect
from wasmc.graph.primitives.checks import Culprit


@operator("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Tensor:
    x = x if x.dtype.is_float else ops.cast(x, DType.F32)
    return ops.cast((x - ops.constant(offset, x.dtype)) * ops.constant(scale, x.dtype), DType.F32)


@operator("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    one_of("norm", norm, "MAX", "L1", "L2")
    x = ops.cast(x, DType.F32)
    if norm == "MAX":
        size = ops.reduce_max(x, -1, keepdims=True)
    else:
        size = ops.reduce_sum(abs(x) if norm == "L1" else x * x, -1, keepdims=True)
    return x / ops.where(ops.equal(size, 0), 1, ops.sqrt(size) if norm == "L2" else size)


@operator("Binarizer", domain=ML)
def binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return ops.cast(ops.cast(x, DType.F64) > threshold, x.dtype)


@operator("Imputer", domain=ML)
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    fills = imputed_value_floats if x.dtype.is_float else imputed_value_int64s
    replaced = replaced_value_float if x.dtype.is_float else replaced_value_int64
    expect(len(fills) > 0, f"it has no imputed values for {x.dtype.value}")
    absent = ops.isnan(x) if math.isnan(replaced) else ops.equal(x, replaced)
    return ops.where(absent, ops.constant(fills, x.dtype), x)


@operator("OneHotEncoder", domain=ML)
def one_hot_encoder(x: Tensor, *, cats_int64s: Sequence[int], zeros: int = 1) -> Tensor:
    present = ~ops.isnan(x) if x.dtype.is_float else ops.constant(True)
    hot = ops.equal(ops.unsqueeze(ops.cast(x, DType.I64), -1), ops.constant(cats_int64s, DType.I64))
    hot &= ops.unsqueeze(present, -1)
    if not zeros:
        known = ops.reduce_max(hot, -1, keepdims=True)
        hot &= ops.validate(known, known, "row ", Culprit.ROW, " has a category that the model does not know")
    return ops.cast(hot, DType.F32)


@operator("LabelEncoder", "CategoryMapper", domain=ML)
def label_encoder(
    x: Tensor,
    *,
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    keys_tensor: Tensor | None = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_tensor: Tensor | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_tensor: Tensor | None = None,
) -> Tensor:
    """A CategoryMapper arrives with these attributes too: see `strings`."""
    dtype = DType.F32 if values_floats else DType.I64 if values_tensor is None else values_tensor.dtype
    keys = array(keys_floats or keys_int64s or keys_tensor, x.dtype.numpy.type)
    values = array(values_floats or values_int64s or values_tensor, dtype.numpy.type)
    fallback = [default_float if dtype.is_float else default_int64]
    default = array(fallback if default_tensor is None else default_tensor, dtype.numpy.type)
    expect(len(keys) == len(values) and len(default) == 1, "it needs a value for each key, and one default")
    return _mapped(x, keys, values, default)


def _mapped(x: Tensor, keys: Array, values: Array, default: Array) -> Tensor:
    """By bisection. NaN equals NaN here, and the first of equal keys counts."""
    keys, first = np.unique(keys, return_index=True)
    table = np.concatenate([values[first], default])
    if not len(keys):
        return ops.expand(ops.constant(default[0]), x.shape)
    last, listed = len(keys) - 1, ops.constant(keys)
    at = ops.full(x.shape, 0, DType.I32)
    for bit in reversed(range(last.bit_length())):
        further = ops.minimum(at + (1 << bit), last)
        at = ops.where(ops.lookup(listed, further) <= x, further, at)
    at = ops.where(ops.equal(ops.lookup(listed, at), x), at, last + 1)
    if np.isnan(keys[last]):
        at = ops.where(ops.isnan(x), last, at)
    return ops.lookup(ops.constant(table), at)


@operator("ZipMap", domain=ML)
def zip_map(x: Tensor) -> Tensor:
    """A bundle returns only tensors, so the scores stay a matrix, in the order of the classes."""
    return x


@operator("ArrayFeatureExtractor", domain=ML)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    return ops.take(ops.with_rank(x, max(x.rank, 2)), ops.flatten(indices), -1)


@operator("FeatureVectorizer", domain=ML)
def feature_vectorizer(*inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    parts = []
    for x, width in zip(inputs, inputdimensions, strict=True):
        x = matrix(x if x.rank < 3 else ops.reshape(x, (x.shape[0], dims.product(x.shape[1:]))))
        kept = ops.slice_axis(ops.cast(x, DType.F32), 1, 0, width)
        parts.append(ops.with_shape(ops.pad(kept, (0, 0), (0, width - kept.shape[1])), (x.shape[0], width)))
    return ops.concat(parts, 1)

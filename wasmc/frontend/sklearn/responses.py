"""Reads the results of a meta-estimator's members."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.base.errors import UnsupportedError
from wasmc.frontend.tabular import Labels, Prediction
from wasmc.frontend.tabular.matrices import column, wide
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def labels_of(prediction: Prediction) -> Labels:
    if not isinstance(prediction.predict, Labels):
        raise UnsupportedError("one of its members predicts no class labels")
    return prediction.predict


def numeric(prediction: Prediction, method: str) -> Tensor:
    """The result of a method as a float tensor. Labels must be numbers."""
    result = getattr(prediction, method)
    if isinstance(result, Labels):
        if any(classes.dtype.kind not in "biuf" for classes in result.classes):
            raise UnsupportedError("it computes with class labels that are no numbers")
        starts = np.cumsum([0, *map(len, result.classes[:-1])])
        values = ops.constant(np.concatenate(result.classes), DType.F64)
        return ops.lookup(values, result.positions + ops.constant(starts.squeeze(), DType.I32))
    if not isinstance(result, Tensor):
        raise UnsupportedError(f"it needs the {method} of a member, which is not supported")
    return result


def first_method(model: Any, methods: str | Sequence[str]) -> str:
    listed = [methods] if isinstance(methods, str) else methods
    return next((method for method in listed if hasattr(model, method)), listed[-1])


def response(model: Any, prediction: Prediction, method: str, positive: Any = None) -> Tensor:
    """Like `numeric`, but for two classes it gives only the score of `positive`, by default the second."""
    source = "predict_proba" if method == "predict_log_proba" else method
    result = numeric(prediction, source)
    result = result if source == method else ops.log(result)
    classes: Sequence[Any] = getattr(model, "classes_", [])
    if method == "predict" or len(classes) != 2:
        return result
    first = positive is not None and classes[0] == positive
    if source == "predict_proba":
        return column(result, 0 if first else 1)
    return -result if first else result


def positions_in(labels: Labels, classes: Array) -> Tensor:
    """Where one target's labels stand among the sorted `classes`."""
    return ops.lookup(ops.constant(np.searchsorted(classes, labels.classes[0]), DType.I32), labels.positions)


def spread(scores: Tensor, positions: Array, count: int) -> Tensor:
    """float64 `[rows, count]`, with the columns of `scores` at `positions` and zeros elsewhere."""
    if np.array_equal(positions, np.arange(count)):
        return wide(scores)
    source = np.full(count, len(positions))
    source[positions] = np.arange(len(positions))
    return ops.lookup(ops.pad(wide(scores), (0, 0), (0, 1)), ops.constant(source, DType.I32), 1)

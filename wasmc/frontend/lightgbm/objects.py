"""Boosters and their scikit-learn wrappers. Both stop at the best iteration, as their `predict` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.frontend.lightgbm.document import read_document
from wasmc.frontend.lightgbm.prediction import flattened, raw_scores, result_of
from wasmc.frontend.tabular.prediction import Labels, Prediction
from wasmc.frontend.tabular.registry import converter
from wasmc.frontend.tabular.scope import Scope
from wasmc.frontend.tabular.table import Data
from wasmc.graph import ops


def _columns(booster: Any, sample_names: Sequence[str] | None) -> Sequence[str] | int:
    return read_document(booster.model_to_string(num_iteration=1)).columns(sample_names)


@converter("lightgbm.Booster", columns=_columns)
def booster(model: Any, x: Data, scope: Scope) -> Prediction:
    document = read_document(model.model_to_string())
    return Prediction(flattened(result_of(document, raw_scores(document, x))))


def _wrapper_columns(model: Any, sample_names: Sequence[str] | None) -> Sequence[str] | int:
    if not model.__sklearn_is_fitted__():
        raise ModelError(f"{type(model).__name__}: it is not fitted. Call fit before compiling it.")
    return _columns(model.booster_, sample_names)


@converter(
    "lightgbm.LGBMModel",
    "lightgbm.LGBMClassifier",
    "lightgbm.LGBMRegressor",
    "lightgbm.LGBMRanker",
    columns=_wrapper_columns,
)
def wrapper(model: Any, x: Data, scope: Scope) -> Prediction:
    if model.get_params().get("pred_early_stop"):
        raise UnsupportedError("pred_early_stop is not supported. Turn it off with set_params.")
    document = read_document(model.booster_.model_to_string())
    raw = raw_scores(document, x)
    result = result_of(document, raw)
    if not hasattr(model, "predict_proba"):
        return Prediction(flattened(result))
    if callable(model.objective_):  # then the wrapper gives raw scores for everything
        return Prediction(flattened(result), flattened(result), flattened(raw))
    shares = result if document.outputs > 1 else ops.concat([1 - result, result], 1)
    classes = [*model.classes_] * (2 if len(model.classes_) == 1 else 1)
    return Prediction(Labels.of_largest(shares, classes), shares, flattened(raw))

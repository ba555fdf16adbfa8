"""Boosters and their scikit-learn wrappers. Both stop at the best iteration, as their `predict` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.frontend.lightgbm.document import read_document
from wasmc.frontend.lightgbm.prediction import booster_prediction, raw_scores, result_of
from wasmc.frontend.tabular import Data, Labels, Prediction, Scope, converter
from wasmc.frontend.tabular.matrices import both_classes, raveled
from wasmc.frontend.tabular.scope import NOT_FITTED


def _columns(booster: Any, sample_names: Sequence[str] | None) -> Sequence[str] | int:
    return read_document(booster.model_to_string(num_iteration=1)).columns(sample_names)


@converter("lightgbm.Booster", columns=_columns)
def booster(model: Any, x: Data, scope: Scope) -> Prediction:
    return booster_prediction(read_document(model.model_to_string()), x)


def _wrapper_columns(model: Any, sample_names: Sequence[str] | None) -> Sequence[str] | int:
    if not model.__sklearn_is_fitted__():
        raise ModelError(f"{type(model).__name__}: {NOT_FITTED}")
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
        return Prediction(raveled(result))
    if callable(model.objective_):  # then the wrapper gives raw scores for everything
        return Prediction(raveled(result), raveled(result), raveled(raw))
    shares = result if document.outputs > 1 else both_classes(raveled(result))
    classes = [*model.classes_] * (2 if len(model.classes_) == 1 else 1)
    return Prediction(Labels.of_largest(shares, classes), shares, raveled(raw))

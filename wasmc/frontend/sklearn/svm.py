"""Support vector machines from libsvm."""

from __future__ import annotations

from typing import Any

import numpy as np

from wasmc.base.dtypes import Array, DType
from wasmc.frontend.sklearn.conventions import names
from wasmc.frontend.sklearn.distances import kernel
from wasmc.frontend.sklearn.numerics import affine, as_array, inliers
from wasmc.frontend.tabular import Data, Labels, Prediction, Scope, converter
from wasmc.frontend.tabular.coupling import coupled, one_against_rest, pair_weights, pairwise_votes
from wasmc.frontend.tabular.matrices import raveled
from wasmc.graph import ops
from wasmc.graph.core import Tensor


def _decisions(model: Any, x: Data, scope: Scope, weights: Array) -> Tensor:
    """libsvm's own values, from `[support vectors, n]` weights."""
    x = scope.checked(x, DType.F64)
    if model.kernel == "linear":
        return affine(x, np.asarray(model.support_vectors_.T @ weights, np.float64), model._intercept_)
    if model.kernel == "precomputed":
        return affine(x.select(model.support_), weights, model._intercept_)
    gram = kernel(x, model.support_vectors_, model.kernel, model._gamma, model.degree, model.coef0)
    return affine(gram, weights, model._intercept_)


@converter(*names("SVR NuSVR"))
def regressor(model: Any, x: Data, scope: Scope) -> Prediction:
    if not len(model.support_):
        return Prediction(ops.full((scope.checked(x).height,), float(model._intercept_[0]), DType.F64))
    return Prediction(raveled(_decisions(model, x, scope, as_array(model._dual_coef_).T)))


@converter("sklearn.OneClassSVM")
def one_class(model: Any, x: Data, scope: Scope) -> Prediction:
    decision = raveled(_decisions(model, x, scope, as_array(model._dual_coef_).T))
    return inliers(decision, decision + float(model.offset_[0]), decision > 0)


@converter(*names("SVC NuSVC"))
def classifier(model: Any, x: Data, scope: Scope) -> Prediction:
    count = len(model.classes_)
    pairwise = _decisions(model, x, scope, pair_weights(as_array(model._dual_coef_), model._n_support))
    ranking = pairwise_votes(~(pairwise > 0), count)
    decision = -raveled(pairwise) if count == 2 else pairwise
    if count > 2 and model.decision_function_shape == "ovr":
        decision = one_against_rest(pairwise < 0, -pairwise, count)
        ranking = decision if model.break_ties else ranking
    probabilities = None
    if hasattr(model, "predict_proba") and model._probA.size:
        first_wins = ops.sigmoid(-(pairwise * ops.constant(model._probA) + ops.constant(model._probB)))
        probabilities = coupled(first_wins, count)
    return Prediction(Labels.of_largest(ranking, model.classes_), probabilities, decision)
